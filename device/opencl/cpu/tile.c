#include "device/opencl/cpu/tile.h"

/* A tile needs a register for each sum, one for each vector of the panel, and one for the broadcast value.
 * Each row may also need an address register, which keeps tiles to eight rows. */
static const struct {
    int registers, rows, vectors;
} tiles[] = {
    {16, 6, 2}, {16, 4, 3}, {16, 5, 2}, {16, 4, 2}, {16, 8, 1}, {32, 6, 4},
    {32, 8, 3}, {32, 5, 5}, {32, 5, 4}, {32, 4, 4}, {32, 8, 2},
};

#define MOST_FITTED_ROWS 14
#define MOST_FITTED_VECTORS 7

int64_t hk_cpu_width(const hk_cl_hardware *hardware, int64_t length) {
    int64_t width = hardware->vector_width;
    while (width > 1 && width > length) width /= 2;
    return width;
}

/* In half cycles. A core starts two multiply-adds a cycle, keeps up about two loads for three of them, and
 * can add to the same sum every fourth cycle. */
static int64_t step_cost(hk_cpu_tile tile) {
    return hk_max(hk_max(tile.rows * tile.vectors, (tile.rows + tile.vectors) * 3 / 2), 9) + 1;
}

int hk_cpu_best_tiles(const hk_cl_hardware *hardware, hk_cpu_extent extent, hk_cpu_tile *best, int limit) {
    bool listed[HK_COUNT(tiles)] = {false};
    for (int count = 0; count < limit; count++) {
        int next = -1;
        int64_t best_cost = INT64_MAX;
        for (int i = 0; i < HK_COUNT(tiles); i++) {
            if (listed[i] || tiles[i].registers > hardware->vector_registers) continue;
            hk_cpu_tile tile = {tiles[i].rows, tiles[i].vectors, extent.width};
            int64_t cost =
                hk_ceil_div(extent.rows, tile.rows) * hk_cpu_panels(tile, extent.columns) * step_cost(tile);
            /* Later entries must win clearly: fewer kinds of tile mean fewer programs. */
            if (cost + cost / 64 >= best_cost) continue;
            best[count] = tile;
            best_cost = cost;
            next = i;
        }
        if (next < 0) return count;
        listed[next] = true;
    }
    return limit;
}

hk_cpu_tile hk_cpu_tile_for(const hk_cl_hardware *hardware, hk_cpu_extent extent,
                            const hk_cpu_choice *tuned) {
    for (int i = 0; i < HK_COUNT(tiles) && tuned; i++) {
        if (tiles[i].rows == tuned->rows && tiles[i].vectors == tuned->vectors &&
            tiles[i].registers <= hardware->vector_registers)
            return (hk_cpu_tile){tuned->rows, tuned->vectors, extent.width};
    }
    hk_cpu_tile best = {0};
    hk_cpu_best_tiles(hardware, extent, &best, 1);
    return best;
}

hk_cpu_tile hk_cpu_fitted_tile(const hk_cl_hardware *hardware, hk_cpu_extent extent) {
    hk_cpu_tile best = {0};
    int64_t best_cost = INT64_MAX;
    for (int64_t vectors = 1; vectors <= MOST_FITTED_VECTORS; vectors++) {
        int64_t most_rows = hk_min((hardware->vector_registers - 1) / vectors - 1, MOST_FITTED_ROWS);
        for (int64_t rows = hk_min(most_rows, extent.rows); rows > 0; rows--) {
            hk_cpu_tile tile = {rows, vectors, extent.width};
            int64_t cost =
                hk_ceil_div(extent.rows, rows) * hk_cpu_panels(tile, extent.columns) * step_cost(tile);
            if (cost >= best_cost) continue;
            best = tile;
            best_cost = cost;
        }
    }
    return best;
}

hk_cl_builder *hk_cpu_begin(const hk_cl_job *job, const char *name, const char *source, hk_cpu_tile tile) {
    hk_cl_builder *builder = hk_cl_begin(job, name, source);
    hk_cl_define(builder, "WIDTH", tile.width);
    hk_cl_define(builder, "TILE_ROWS", tile.rows);
    hk_cl_define(builder, "TILE_VECTORS", tile.vectors);
    return builder;
}
