/* Register tiles: the host's side of kernels/cpu/tile.cl. */
#ifndef HK_CPU_TILE_H
#define HK_CPU_TILE_H

#include "device/opencl/codegen/workers.h"
#include "device/opencl/cpu/choice.h"

/* A block of one operand stays in a core's second-level cache, beside the rest, up to this size. */
#define HK_CPU_BLOCK_FLOATS ((int64_t)48 * 1024)

/* `rows` x `vectors` registers of `width` floats. */
typedef struct hk_cpu_tile {
    int64_t rows, vectors, width;
} hk_cpu_tile;

/* The widest vector of the device that fits in `length` floats. */
int64_t hk_cpu_width(const hk_cl_hardware *hardware, int64_t length);

/* A result to cover with tiles, and the width of their vectors. */
typedef struct hk_cpu_extent {
    int64_t rows, columns, width;
} hk_cpu_extent;

static inline hk_cpu_extent hk_cpu_extent_of(const hk_cl_hardware *hardware, int64_t rows, int64_t columns) {
    return (hk_cpu_extent){rows, columns, hk_cpu_width(hardware, columns)};
}

/* Lists up to `limit` tiles, those that cover the extent soonest first, and returns their count. */
int hk_cpu_best_tiles(const hk_cl_hardware *hardware, hk_cpu_extent extent, hk_cpu_tile *best, int limit);
/* The tile of `tuned`, which may be NULL, if the device has it; otherwise the best. */
hk_cpu_tile hk_cpu_tile_for(const hk_cl_hardware *hardware, hk_cpu_extent extent, const hk_cpu_choice *tuned);

/* The best tile of any shape, for a kernel whose rows lie at constant distances and so need no registers. It
 * has no more rows than the extent. */
hk_cpu_tile hk_cpu_fitted_tile(const hk_cl_hardware *hardware, hk_cpu_extent extent);

static inline int64_t hk_cpu_panel_floats(hk_cpu_tile tile) {
    return tile.vectors * tile.width;
}

static inline int64_t hk_cpu_panels(hk_cpu_tile tile, int64_t columns) {
    return hk_ceil_div(columns, hk_cpu_panel_floats(tile));
}

/* hk_cl_begin(), with the tile's macros. */
hk_cl_builder *hk_cpu_begin(const hk_cl_job *job, const char *name, const char *source, hk_cpu_tile tile);

#endif
