/* The search among the tilings of a GEMM. */
#include "device/opencl/gpu/tiling.h"

#include <math.h>

#include "device/opencl/gpu/subgroups.h"

#define TALLEST_TILE 256

/* Which tilings count: those that the architecture prefers, those whose sums fit its registers, or all. */
typedef enum demand { PREFERRED, FEW_SUMS, ANY } demand;

typedef struct search {
    const hk_gemm_problem *problem;
    const hk_gpu_limits *limits;
    int64_t splits, halo_pixels;
    const hk_cl_architecture *gpu;
    int64_t smallest_group;
    demand demand;
    hk_gpu_candidate *best;
    int count, capacity;
} search;

/* A preferred tile also fills its waves, and leaves room for other groups. */
static bool meets_demand(const search *s, const hk_gpu_tiling *t, const hk_gpu_footprint *f) {
    const hk_cl_tiles *tiles = &s->gpu->tiles;
    if (tiles->least_waves == 0 || s->demand == ANY) return true;
    if (!t->subgroups && f->sums > tiles->most_sums) return false;
    if (s->demand == FEW_SUMS) return true;
    int64_t waves = s->limits->unit_local_bytes / f->local_bytes * f->group_size / s->gpu->wave;
    return f->group_size % s->gpu->wave == 0 && waves >= (int64_t)tiles->least_waves * s->gpu->core.simds &&
           (t->subgroups || (f->turns <= tiles->most_turns && t->k / t->warps_k <= tiles->deepest));
}

static void consider(search *s, hk_gpu_tiling tiling) {
    hk_gpu_footprint footprint;
    if (!hk_gpu_footprint_with(s->problem, &tiling, s->limits, s->halo_pixels, &footprint)) return;
    if (tiling.stages > hk_max(footprint.stages, 2)) return;
    if (!meets_demand(s, &tiling, &footprint)) return;
    double time = hk_gpu_kernel_time(&hk_gpu_fitted_rates[hk_gpu_engine_of(s->problem, &tiling)], s->problem,
                                     &tiling, s->limits, &footprint) +
                  hk_gpu_extra_time(s->problem, &tiling);
    if (s->count == s->capacity && time >= s->best[s->count - 1].time) return;
    int place = s->count < s->capacity ? s->count++ : s->count - 1;
    for (; place > 0 && s->best[place - 1].time > time; place--) s->best[place] = s->best[place - 1];
    s->best[place] = (hk_gpu_candidate){tiling, time};
}

/* Slices of a launch cannot be shorter than one of its groups. */
static int64_t fewest_splits(const search *s, const hk_gpu_tiling *tiling) {
    double work = 2.0 * (double)(tiling->m * tiling->n) * (double)s->problem->depth;
    return s->limits->group_work > 0 ? (int64_t)(work / s->limits->group_work) + 1 : 1;
}

/* Beyond that, the depth is split only so as to give every compute unit one to four groups. */
static void try_splits_and_stages(search *s, hk_gpu_tiling tiling) {
    const hk_gemm_problem *p = s->problem;
    int64_t tiles = p->batches * hk_ceil_div(p->rows, tiling.m) * hk_ceil_div(p->columns, tiling.n);
    int64_t most = p->pooled ? 1 : hk_min(hk_ceil_div(p->depth, tiling.k), HK_GPU_MOST_SPLITS), tried = 0;
    for (int64_t groups = 0; groups <= 4; groups++) {
        int64_t wanted = hk_max(groups * s->limits->compute_units / tiles, fewest_splits(s, &tiling));
        tiling.splits = s->splits > 0 ? s->splits : hk_max(1, hk_min(most, wanted));
        if (tiling.splits == tried) continue;
        tried = tiling.splits;
        for (tiling.stages = 2; tiling.stages <= (hk_gpu_uses_tensor_cores(p) ? HK_GPU_MOST_STAGES : 2);
             tiling.stages++)
            consider(s, tiling);
    }
}

/* One to four warpgroups. A halo of columns is what they share out; otherwise they lie in one or two columns.
 * Packing never pays for a weight gradient, whose operands are both large.
 */
static void try_warpgroup_layouts(search *s, hk_gpu_tiling tiling) {
    bool holds_columns = tiling.halo && hk_gpu_halo_side(s->problem) == 1;
    tiling.wgmma = true;
    tiling.warps_k = 1;
    for (int64_t beside = 1; beside <= 2; beside++) {
        for (int64_t warps = 4; warps * beside <= 16; warps += 4) {
            tiling.warps_m = holds_columns ? beside : warps;
            tiling.warps_n = holds_columns ? warps : beside;
            for (tiling.packed = 0; tiling.packed <= (s->problem->kind != HK_GEMM_WEIGHT_GRAD);
                 tiling.packed++) {
                for (tiling.persistent = 0; tiling.persistent <= (s->problem->kind != HK_GEMM_WEIGHT_GRAD);
                     tiling.persistent++) {
                    if (hk_gpu_divides(s->problem, &tiling)) try_splits_and_stages(s, tiling);
                }
            }
        }
    }
}

static void try_warp_layouts(search *s, hk_gpu_tiling tiling) {
    if (s->limits->wgmma) try_warpgroup_layouts(s, tiling);
    if (tiling.m & (tiling.m - 1)) return;
    static const int64_t warps_across[] = {1, 2, 3, 4, 5, 9}, sums_across[] = {4, 8};
    bool tensor = hk_gpu_uses_tensor_cores(s->problem);
    int64_t largest_group = tensor ? 12 * HK_GPU_WARP : s->gpu->tiles.largest_group;
    for (int down = 0; down < (tensor ? 4 : 3); down++) {
        for (int across = 0; across < (tensor ? HK_COUNT(warps_across) : HK_COUNT(sums_across)); across++) {
            tiling.warps_m = tensor ? 1 << down : tiling.m / (4 << down);
            tiling.warps_n = tensor ? warps_across[across] : tiling.n / sums_across[across];
            for (tiling.warps_k = 1; tiling.warps_k <= 8; tiling.warps_k *= 2) {
                int64_t size = tiling.warps_m * tiling.warps_n * tiling.warps_k * (tensor ? HK_GPU_WARP : 1);
                if (size >= s->smallest_group && size <= largest_group && hk_gpu_divides(s->problem, &tiling))
                    try_splits_and_stages(s, tiling);
            }
        }
    }
}

/* Whether a side of a tile deserves a try: less than half of it is wasted, and an odd size fits well. */
static bool suits(int64_t tile, int64_t size, int64_t smallest) {
    if (tile & (tile - 1)) return hk_round_up(size, tile) * 10 <= size * 11;
    return tile < 2 * size || tile == smallest;
}

/* Three warpgroups often fill the last wave, where a power of two leaves a quarter of the GPU idle. */
static int64_t next_height(const search *s, int64_t m) {
    if (!s->limits->wgmma || m < 128) return 2 * m;
    return m % 3 == 0 ? m / 3 * 4 : m / 2 * 3;
}

static void try_plain_tiles(search *s) {
    static const int64_t widths[] = {16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 192, 256};
    const hk_gemm_problem *p = s->problem;
    int64_t shortest = hk_gpu_uses_tensor_cores(p) ? 2 * hk_gpu_block_k(p) : 8;
    for (int64_t m = 16; m <= TALLEST_TILE; m = next_height(s, m)) {
        for (int i = 0; i < HK_COUNT(widths); i++) {
            if (!suits(m, p->rows, 16) || !suits(widths[i], p->columns, 16)) continue;
            if ((widths[i] % 5 == 0 || widths[i] % 7 == 0) && !s->limits->wgmma) continue;
            for (int64_t k = shortest; k <= 8 * shortest && suits(k, p->depth, shortest); k *= 2)
                try_warp_layouts(s,
                                 (hk_gpu_tiling){.m = m, .n = widths[i], .k = k, .stages = 2, .splits = 1});
        }
    }
}

static void try_subgroup_layouts(search *s, hk_gpu_tiling tiling) {
    int64_t most = s->gpu->tiles.largest_group / tiling.subgroups;
    for (tiling.warps_m = 1; tiling.warps_m <= most; tiling.warps_m *= 2) {
        for (tiling.warps_n = 1; tiling.warps_m * tiling.warps_n <= most; tiling.warps_n *= 2) {
            int64_t plane = tiling.warps_m * tiling.warps_n;
            for (tiling.warps_k = 1; plane * tiling.warps_k <= most; tiling.warps_k *= 2) {
                if (plane * tiling.warps_k * tiling.subgroups >= s->smallest_group &&
                    hk_gpu_divides(s->problem, &tiling))
                    try_splits_and_stages(s, tiling);
            }
        }
    }
}

static void try_subgroup_tiles(search *s) {
    const hk_gemm_problem *p = s->problem;
    int64_t width = s->limits->subgroup_width, fewest_rows = p->operands[0].along_k ? 4 : width;
    for (int64_t m = fewest_rows; m <= 512 && suits(m, p->rows, fewest_rows); m *= 2) {
        for (int64_t n = width; n <= 256 && suits(n, p->columns, width); n *= 2) {
            for (int64_t k = 4; k <= 256 && (k <= width || k < 2 * p->depth); k *= 2)
                try_subgroup_layouts(
                    s, (hk_gpu_tiling){.m = m, .n = n, .k = k, .stages = 2, .splits = 1, .subgroups = width});
        }
    }
}

static void try_halo_tiles(search *s, const hk_gpu_canvas *canvas) {
    const hk_gemm_problem *p = s->problem;
    bool of_columns = hk_gpu_halo_side(p) == 1;
    int64_t fewest_channels = of_columns ? 16 : hk_gpu_block_k(p),
            shortest_run = of_columns ? 2 * hk_gpu_block_k(p) : 16;
    for (int64_t run = shortest_run; run <= TALLEST_TILE; run = of_columns ? 2 * run : next_height(s, run)) {
        if (!suits(run, of_columns ? p->depth : p->rows, shortest_run)) continue;
        s->halo_pixels = hk_gpu_halo_pixels(p, canvas, run);
        for (int64_t other = 16; other <= 256 && suits(other, of_columns ? p->rows : p->columns, 16);
             other *= 2) {
            for (int64_t channels = fewest_channels;
                 channels <= 64 && suits(channels, canvas->channels, fewest_channels); channels *= 2) {
                int64_t window = hk_gpu_taps(p) * channels;
                hk_gpu_tiling tiling = {
                    .m = run, .n = other, .k = window, .stages = 2, .splits = 1, .halo = true};
                if (of_columns)
                    tiling = (hk_gpu_tiling){
                        .m = other, .n = window, .k = run, .stages = 2, .splits = 1, .halo = true};
                try_warp_layouts(s, tiling);
            }
        }
    }
}

static void try_other_tiles(search *s) {
    hk_gpu_canvas canvas;
    try_plain_tiles(s);
    if (!s->limits->no_halo && hk_gpu_canvas_of(s->problem, &canvas)) try_halo_tiles(s, &canvas);
}

/* Small groups are for GEMMs, or devices, too small for any other. */
static void try_until_found(search *s, void (*try_tiles)(search *s)) {
    for (s->smallest_group = s->gpu->tiles.smallest_group; s->count == 0 && s->smallest_group > 0;
         s->smallest_group /= 3)
        try_tiles(s);
}

int hk_gpu_rank_tilings(const hk_gemm_problem *problem, const hk_gpu_limits *limits, int64_t splits,
                        hk_gpu_candidate *best, int capacity) {
    search s = {.problem = problem,
                .limits = limits,
                .splits = splits,
                .gpu = hk_gpu_architecture(problem, limits),
                .best = best,
                .capacity = capacity};
    if (!limits->uneven_batches && hk_gpu_takes_subgroups(problem, limits))
        try_until_found(&s, try_subgroup_tiles);
    for (; s.demand <= ANY; s.demand++) try_until_found(&s, try_other_tiles);
    return s.count;
}

/* A network repeats its layers, and a search takes milliseconds. */
bool hk_gpu_best_tiling(const hk_gemm_problem *problem, const hk_gpu_limits *limits, int64_t splits,
                        hk_gpu_candidate *best) {
    static _Thread_local struct {
        uint64_t question;
        hk_gpu_candidate answer;
    } memory[64];
    const int64_t bounds[] = {limits->architecture,
                              limits->group_size,
                              limits->local_bytes,
                              limits->compute_units,
                              limits->unit_local_bytes,
                              (int64_t)fmin(limits->group_work, 1e18),
                              limits->no_halo,
                              limits->no_persistence,
                              limits->wgmma,
                              limits->subgroup_width,
                              limits->subgroup_use,
                              limits->uneven_batches,
                              splits};
    uint64_t question = hk_hash(hk_hash(HK_HASH_START, problem, sizeof *problem), bounds, sizeof bounds);
    int place = (int)(question >> 32) & (HK_COUNT(memory) - 1);
    if (memory[place].question != question) {
        if (hk_gpu_rank_tilings(problem, limits, splits, best, 1) == 0) return false;
        memory[place].question = question;
        memory[place].answer = *best;
    }
    *best = memory[place].answer;
    return true;
}
