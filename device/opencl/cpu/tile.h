/* Register tiles and workers: the host's side of kernels/cpu/tile.cl and worker.cl. */
#ifndef HK_CPU_TILE_H
#define HK_CPU_TILE_H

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

static inline int64_t hk_cpu_panel_floats(hk_cpu_tile tile) {
    return tile.vectors * tile.width;
}

static inline int64_t hk_cpu_panels(hk_cpu_tile tile, int64_t columns) {
    return hk_ceil_div(columns, hk_cpu_panel_floats(tile));
}

/* The size, a multiple of `unit`, of the fewest equal blocks that cover `count` and are about `limit` or
 * less. */
int64_t hk_cpu_block(int64_t count, int64_t limit, int64_t unit);

/* Into how many tasks to cut `flops` of work: `per_core` for each core, unless they would get too small. */
int64_t hk_cpu_tasks_wanted(const hk_cl_hardware *hardware, double flops, int per_core);

/* Rounds a stride up to an odd number of cache lines, so that its multiples fall in different cache sets. */
int64_t hk_cpu_spread_stride(int64_t floats);

/* hk_cl_begin(), with the tile's macros. */
hk_cl_builder *hk_cpu_begin(const hk_cl_job *job, const char *name, const char *source, hk_cpu_tile tile);

/* Launches a kernel that loops with FOR_EACH_TASK, and gives each worker its OWN_SCRATCH if it needs any. */
husk_status hk_cpu_launch(const hk_cl_job *job, hk_cl_builder *builder, int64_t tasks,
                          int64_t scratch_floats);

#endif
