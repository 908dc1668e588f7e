/* Which tilings the kernels can run, and the search among them. */
#include "device/opencl/gpu/tiling.h"

#define WARP 32
#define MOST_SUMS 144
#define MOST_TURNS 36
#define MOST_STAGES 4
#define MOST_SPLITS 4096
#define LARGEST_TILE 4096

static bool uses_tensor_cores(const hk_gemm_problem *problem) {
    return problem->precision != HUSK_PRECISION_FP32;
}

/* The depth of one tensor-core instruction. */
static int64_t block_k(const hk_gemm_problem *problem) {
    return problem->precision == HUSK_PRECISION_BF16 ? 16 : 8;
}

static int64_t taps_of(const hk_gemm_problem *problem) {
    return problem->conv.window.kernel[0] * problem->conv.window.kernel[1];
}

static int halo_side(const hk_gemm_problem *problem) {
    return problem->kind == HK_GEMM_WEIGHT_GRAD ? 1 : 0;
}

/* Sizes within bounds, and whole blocks for every warp or work-item. */
static bool divides(const hk_gemm_problem *problem, const hk_gpu_tiling *t) {
    const int64_t sizes[] = {t->m, t->n, t->k, t->warps_m, t->warps_n, t->warps_k};
    for (int i = 0; i < HK_COUNT(sizes); i++)
        if (sizes[i] < 1 || sizes[i] > LARGEST_TILE) return false;
    if (t->splits < 1 || t->splits > (problem->pooled ? 1 : MOST_SPLITS)) return false;
    bool tensor = uses_tensor_cores(problem);
    if (t->stages < 2 || t->stages > (tensor ? MOST_STAGES : 2)) return false;
    int64_t block = tensor ? 16 : 4;
    if (t->m % (block * t->warps_m) != 0 || t->n % (block * t->warps_n) != 0) return false;
    if (t->k % ((tensor ? block_k(problem) : 4) * t->warps_k) != 0) return false;
    if (!t->halo) return (t->k & (t->k - 1)) == 0;
    if (halo_side(problem) == 1) return t->n % (taps_of(problem) * 16) == 0;
    return t->k % (taps_of(problem) * block_k(problem)) == 0;
}

/* PIECE in the engines: the local memory for `lines` of `length` elements. */
static int64_t piece_bytes(const hk_gemm_problem *problem, const hk_gpu_tiling *t, int side, int64_t lines,
                           int64_t length) {
    if (!uses_tensor_cores(problem)) return t->k * ((side == 0 ? t->m : t->n) + 4) * 4;
    const hk_gemm_operand *operand = &problem->operands[side];
    bool converted = problem->precision == HUSK_PRECISION_BF16 && operand->bytes == 4;
    int64_t padding = converted ? 4 : 8;
    if (operand->along_k)
        padding = converted || (t->halo && halo_side(problem) == 0) ? block_k(problem) / 2 : 0;
    return lines * (length + padding) * operand->bytes;
}

/* Adds one operand's share of a step; false if a line has more chunks than the group has work-items. */
static bool add_operand(const hk_gemm_problem *problem, const hk_gpu_tiling *t, int side,
                        hk_gpu_footprint *f) {
    const hk_gemm_operand *operand = &problem->operands[side];
    int64_t extent = side == 0 ? t->m : t->n;
    int64_t lines = operand->along_k ? extent : t->k, length = operand->along_k ? t->k : extent;
    if (t->halo && side == halo_side(problem)) {
        lines = f->halo_pixels;
        length = f->halo_channels;
    }
    int64_t chunks = length / operand->width;
    if (chunks > f->group_size) return false;
    int64_t contiguous = t->halo && operand->along_k ? f->halo_channels : length;
    int64_t reads = extent * t->k * (side == 0 ? t->warps_n : t->warps_m);
    f->turns += hk_ceil_div(lines, f->group_size / chunks);
    f->cache_lines += lines * (length / contiguous) * hk_ceil_div(contiguous * operand->bytes, 128);
    f->fetched_bytes += lines * length * operand->bytes;
    f->local_bytes += f->stages * piece_bytes(problem, t, side, lines, length);
    if (uses_tensor_cores(problem)) {
        f->read_bytes += reads * operand->bytes;
        f->transposed += !operand->along_k && operand->bytes == 4 ? reads : 0;
    } else {
        f->read_bytes += reads / 2; /* neighbouring work-items share most of their reads */
        f->transposed += operand->along_k ? extent * t->k : 0;
    }
    return true;
}

/* Results leave in as few slabs as fit the memory that the steps need anyway, or a modest amount. */
static void add_slabs(const hk_gemm_problem *problem, const hk_gpu_tiling *t, const hk_gpu_limits *limits,
                      hk_gpu_footprint *f) {
    bool tensor = uses_tensor_cores(problem);
    int64_t row_bytes = t->warps_k * (t->n + (tensor ? 8 : 4)) * 4, unit = t->warps_m * (tensor ? 16 : 4);
    int64_t room = hk_max(f->local_bytes, hk_min(limits->local_bytes, limits->unit_local_bytes / 6));
    f->slab_rows = t->m;
    while (f->slab_rows * row_bytes > room && f->slab_rows % (2 * unit) == 0) f->slab_rows /= 2;
    int64_t moment_bytes = problem->kind == HK_GEMM_CONV ? 2 * f->group_size * problem->result_width * 4 : 0;
    f->local_bytes = hk_max(f->local_bytes, hk_max(f->slab_rows * row_bytes, moment_bytes));
}

static bool footprint_with(const hk_gemm_problem *problem, const hk_gpu_tiling *t,
                           const hk_gpu_limits *limits, int64_t halo_pixels, hk_gpu_footprint *f) {
    int64_t tiles = problem->batches * hk_ceil_div(problem->rows, t->m) * hk_ceil_div(problem->columns, t->n);
    *f = (hk_gpu_footprint){
        .group_size = t->warps_m * t->warps_n * t->warps_k * (uses_tensor_cores(problem) ? WARP : 1),
        .groups = tiles * t->splits,
        .steps = hk_ceil_div(hk_ceil_div(problem->depth, t->k), t->splits),
        .halo_pixels = halo_pixels,
        .halo_channels = t->halo ? (halo_side(problem) == 0 ? t->k : t->n) / taps_of(problem) : 0,
    };
    f->stages = f->steps == 1 ? 1 : hk_min(t->stages, f->steps + 1);
    f->sums = t->m * t->n * t->warps_k / f->group_size;
    if (f->group_size > limits->group_size || f->sums > (f->group_size > 256 ? 96 : MOST_SUMS)) return false;
    if (t->n / problem->result_width > f->group_size) return false;
    if (t->splits > 1 && f->groups * t->m * t->n > INT32_MAX) return false;
    if (!add_operand(problem, t, 0, f) || !add_operand(problem, t, 1, f)) return false;
    add_slabs(problem, t, limits, f);
    return f->turns <= MOST_TURNS && f->local_bytes <= limits->local_bytes;
}

static int64_t halo_run(const hk_gemm_problem *problem, const hk_gpu_tiling *t) {
    return halo_side(problem) == 0 ? t->m : t->k;
}

bool hk_gpu_footprint_of(const hk_gemm_problem *problem, const hk_gpu_tiling *tiling,
                         const hk_gpu_limits *limits, hk_gpu_footprint *footprint) {
    hk_gpu_canvas canvas;
    if ((tiling->halo && (limits->no_halo || !hk_gpu_canvas_of(problem, &canvas))) ||
        !divides(problem, tiling))
        return false;
    int64_t pixels = tiling->halo ? hk_gpu_halo_pixels(problem, &canvas, halo_run(problem, tiling)) : 0;
    return footprint_with(problem, tiling, limits, pixels, footprint);
}

/* --- The search --------------------------------------------------------------------------------------- */

typedef struct search {
    const hk_gemm_problem *problem;
    const hk_gpu_limits *limits;
    int64_t splits, halo_pixels;
    int64_t smallest_group;
    hk_gpu_candidate *best;
    int count, capacity;
} search;

static void consider(search *s, hk_gpu_tiling tiling) {
    hk_gpu_footprint footprint;
    if (!footprint_with(s->problem, &tiling, s->limits, s->halo_pixels, &footprint)) return;
    if (tiling.stages > hk_max(footprint.stages, 2)) return;
    double time = hk_gpu_kernel_time(s->problem, &tiling, s->limits, &footprint) +
                  hk_gpu_summing_time(s->problem, tiling.splits);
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
    int64_t most = p->pooled ? 1 : hk_min(hk_ceil_div(p->depth, tiling.k), MOST_SPLITS), tried = 0;
    for (int64_t groups = 0; groups <= 4; groups++) {
        int64_t wanted = hk_max(groups * s->limits->compute_units / tiles, fewest_splits(s, &tiling));
        tiling.splits = s->splits > 0 ? s->splits : hk_max(1, hk_min(most, wanted));
        if (tiling.splits == tried) continue;
        tried = tiling.splits;
        for (tiling.stages = 2; tiling.stages <= (uses_tensor_cores(p) ? MOST_STAGES : 2); tiling.stages++)
            consider(s, tiling);
    }
}

static void try_warp_layouts(search *s, hk_gpu_tiling tiling) {
    static const int64_t warps_across[] = {1, 2, 3, 4, 5, 9}, sums_across[] = {4, 8};
    bool tensor = uses_tensor_cores(s->problem);
    int64_t largest_group = tensor ? 12 * WARP : 256;
    for (int down = 0; down < (tensor ? 4 : 3); down++) {
        for (int across = 0; across < (tensor ? HK_COUNT(warps_across) : HK_COUNT(sums_across)); across++) {
            tiling.warps_m = tensor ? 1 << down : tiling.m / (4 << down);
            tiling.warps_n = tensor ? warps_across[across] : tiling.n / sums_across[across];
            for (tiling.warps_k = 1; tiling.warps_k <= 8; tiling.warps_k *= 2) {
                int64_t size = tiling.warps_m * tiling.warps_n * tiling.warps_k * (tensor ? WARP : 1);
                if (size >= s->smallest_group && size <= largest_group && divides(s->problem, &tiling))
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

static void try_plain_tiles(search *s) {
    static const int64_t widths[] = {16, 32, 48, 64, 96, 128, 144, 256};
    const hk_gemm_problem *p = s->problem;
    int64_t shortest = uses_tensor_cores(p) ? 2 * block_k(p) : 8;
    for (int64_t m = 16; m <= 256 && suits(m, p->rows, 16); m *= 2) {
        for (int i = 0; i < HK_COUNT(widths); i++) {
            if (!suits(widths[i], p->columns, 16)) continue;
            for (int64_t k = shortest; k <= 8 * shortest && suits(k, p->depth, shortest); k *= 2)
                try_warp_layouts(s,
                                 (hk_gpu_tiling){.m = m, .n = widths[i], .k = k, .stages = 2, .splits = 1});
        }
    }
}

static void try_halo_tiles(search *s, const hk_gpu_canvas *canvas) {
    const hk_gemm_problem *p = s->problem;
    bool of_columns = halo_side(p) == 1;
    int64_t fewest_channels = of_columns ? 16 : block_k(p), shortest_run = of_columns ? 2 * block_k(p) : 16;
    for (int64_t run = shortest_run; run <= 256 && suits(run, of_columns ? p->depth : p->rows, shortest_run);
         run *= 2) {
        s->halo_pixels = hk_gpu_halo_pixels(p, canvas, run);
        for (int64_t other = 16; other <= 256 && suits(other, of_columns ? p->rows : p->columns, 16);
             other *= 2) {
            for (int64_t channels = fewest_channels;
                 channels <= 64 && suits(channels, canvas->channels, fewest_channels); channels *= 2) {
                int64_t window = taps_of(p) * channels;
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

int hk_gpu_rank_tilings(const hk_gemm_problem *problem, const hk_gpu_limits *limits, int64_t splits,
                        hk_gpu_candidate *best, int capacity) {
    search s = {.problem = problem, .limits = limits, .splits = splits, .best = best, .capacity = capacity};
    hk_gpu_canvas canvas;
    bool has_halo = !limits->no_halo && hk_gpu_canvas_of(problem, &canvas);
    /* Small groups are for GEMMs, or devices, too small for any other. */
    for (s.smallest_group = 3 * WARP; s.count == 0 && s.smallest_group > 0; s.smallest_group /= 3) {
        try_plain_tiles(&s);
        if (has_halo) try_halo_tiles(&s, &canvas);
    }
    return s.count;
}
