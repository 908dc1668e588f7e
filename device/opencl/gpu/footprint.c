/* Which tilings the kernels can run, and what each takes of a device. */
#include "device/opencl/gpu/subgroups.h"
#include "device/opencl/gpu/tiling.h"

#define MOST_TURNS 36
#define LARGEST_TILE 4096
#define WARPGROUP 4
#define WIDEST_WGMMA 256
/* A few more than the 255 that there are, since a few spills cost less than a smaller tile. */
#define MOST_WANTED_REGISTERS 280

/* A tiling's sizes on the side of one operand. */
typedef struct side_sizes {
    int64_t extent, warps;
} side_sizes;

static side_sizes sizes_on(const hk_gpu_tiling *t, int side) {
    return side == 0 ? (side_sizes){t->m, t->warps_m} : (side_sizes){t->n, t->warps_n};
}

/* Offsets in the packed operand have 32 bits. */
static bool fits_packed(const hk_gemm_problem *p, const hk_gpu_tiling *t, int64_t tile) {
    int64_t extent = hk_round_up(hk_gpu_shared_side(p, t) == 0 ? p->rows : p->columns, tile);
    return (double)(p->batches * extent) * (double)hk_round_up(p->depth, t->k) * 4 < HK_GEMM_LARGEST;
}

static bool suits_wgmma(const hk_gemm_problem *problem, const hk_gpu_tiling *t) {
    int held = 1 - hk_gpu_shared_side(problem, t);
    side_sizes shared = sizes_on(t, 1 - held);
    const hk_gemm_operand *operand = &problem->operands[1 - held];
    return hk_gpu_uses_tensor_cores(problem) && t->warps_k == 1 && sizes_on(t, held).warps % WARPGROUP == 0 &&
           shared.extent / shared.warps <= WIDEST_WGMMA && (held == 0 || shared.warps == 1) &&
           (t->packed ? fits_packed(problem, t, shared.extent) : operand->width * operand->bytes == 16) &&
           t->k >= 2 * hk_gpu_block_k(problem);
}

bool hk_gpu_divides(const hk_gemm_problem *problem, const hk_gpu_tiling *t) {
    const int64_t sizes[] = {t->m, t->n, t->k, t->warps_m, t->warps_n, t->warps_k};
    for (int i = 0; i < HK_COUNT(sizes); i++)
        if (sizes[i] < 1 || sizes[i] > LARGEST_TILE) return false;
    if (t->splits < 1 || t->splits > (problem->pooled ? 1 : HK_GPU_MOST_SPLITS)) return false;
    if (t->subgroups) return hk_gpu_subgroups_divide(problem, t);
    if (t->wgmma ? !suits_wgmma(problem, t) : t->packed || t->persistent) return false;
    bool tensor = hk_gpu_uses_tensor_cores(problem);
    if (t->stages < 2 || t->stages > (tensor ? HK_GPU_MOST_STAGES : 2)) return false;
    int64_t block = tensor ? 16 : 4;
    if (t->m % (block * t->warps_m) != 0 || t->n % (block * t->warps_n) != 0) return false;
    if (t->k % ((tensor ? hk_gpu_block_k(problem) : 4) * t->warps_k) != 0) return false;
    if (!t->halo) return (t->k & (t->k - 1)) == 0;
    if (hk_gpu_halo_side(problem) == 1) return t->n % (hk_gpu_taps(problem) * 16) == 0;
    return t->k % (hk_gpu_taps(problem) * hk_gpu_block_k(problem)) == 0;
}

/* PIECE in the engines: the local memory for `lines` of `length` elements. */
static int64_t piece_bytes(const hk_gemm_problem *problem, const hk_gpu_tiling *t, int side, int64_t lines,
                           int64_t length) {
    if (!hk_gpu_uses_tensor_cores(problem)) return t->k * ((side == 0 ? t->m : t->n) + 4) * 4;
    const hk_gemm_operand *operand = &problem->operands[side];
    bool converted = hk_gpu_multiplies_narrow(problem) && operand->bytes == 4;
    int64_t padding = converted ? 4 : 8;
    if (operand->along_k)
        padding = converted || (t->halo && hk_gpu_halo_side(problem) == 0) ? hk_gpu_block_k(problem) / 2 : 0;
    return lines * (length + padding) * operand->bytes;
}

/* CORES_BYTES in kernels/gpu/cores.cl. */
static int64_t shared_piece_bytes(const hk_gemm_problem *problem, const hk_gpu_tiling *t, int side) {
    int64_t cores_across = sizes_on(t, side).extent / 8, cores_down = t->k / (hk_gpu_block_k(problem) / 2);
    if (problem->operands[side].along_k) return cores_down * (cores_across * 128 + 16);
    return hk_gpu_multiplies_narrow(problem) ? cores_across * (t->k * 16 + 16)
                                             : cores_down * cores_across * 144;
}

/* The tensor cores read this operand once for each block of a warpgroup. */
static void add_wgmma_reads(const hk_gemm_problem *problem, const hk_gpu_tiling *t, int side,
                            hk_gpu_footprint *f) {
    side_sizes own = sizes_on(t, side);
    f->read_bytes += own.extent * t->k * (32 / hk_gpu_block_k(problem)) * sizes_on(t, 1 - side).extent / 64;
    f->wgmma_columns = own.extent / own.warps;
}

static void add_packed_operand(const hk_gemm_problem *problem, const hk_gpu_tiling *t, int side,
                               hk_gpu_footprint *f) {
    int64_t bytes = sizes_on(t, side).extent * t->k * (32 / hk_gpu_block_k(problem));
    f->packed_bytes += bytes;
    f->fetched_bytes += bytes;
    f->local_bytes += f->stages * bytes;
}

static void add_shared_operand(const hk_gemm_problem *problem, const hk_gpu_tiling *t, int side,
                               int64_t lines_at_once, hk_gpu_footprint *f) {
    const hk_gemm_operand *operand = &problem->operands[side];
    int64_t extent = sizes_on(t, side).extent;
    int64_t turn_lines = problem->precision == HUSK_PRECISION_TF32 && !operand->along_k ? 4 : 1;
    int64_t turns = hk_ceil_div(operand->along_k ? extent : t->k, lines_at_once * turn_lines) * turn_lines;
    f->turns += turns;
    f->turned += turn_lines > 1 ? turns * f->group_size : 0;
    f->local_bytes += f->stages * shared_piece_bytes(problem, t, side);
    f->staged += operand->bytes == 4 ? extent * t->k : 0;
}

/* Adds one operand's share of a step; false if a line has more chunks than the group has work-items. */
static bool add_operand(const hk_gemm_problem *problem, const hk_gpu_tiling *t, int side,
                        hk_gpu_footprint *f) {
    const hk_gemm_operand *operand = &problem->operands[side];
    bool is_shared = t->wgmma && side == hk_gpu_shared_side(problem, t);
    if (is_shared) add_wgmma_reads(problem, t, side, f);
    if (is_shared && t->packed) {
        add_packed_operand(problem, t, side, f);
        return true;
    }
    int64_t extent = sizes_on(t, side).extent;
    int64_t lines = operand->along_k ? extent : t->k, length = operand->along_k ? t->k : extent;
    if (t->halo && side == hk_gpu_halo_side(problem)) {
        lines = f->halo_pixels;
        length = f->halo_channels;
    }
    int64_t chunks = length / operand->width;
    if (chunks > f->group_size) return false;
    int64_t contiguous = t->halo && operand->along_k ? f->halo_channels : length;
    f->cache_lines += lines * (length / contiguous) * hk_ceil_div(contiguous * operand->bytes, 128);
    f->fetched_bytes += lines * length * operand->bytes;
    if (is_shared) {
        add_shared_operand(problem, t, side, f->group_size / chunks, f);
        return true;
    }
    int64_t reads = extent * t->k * sizes_on(t, 1 - side).warps;
    f->turns += hk_ceil_div(lines, f->group_size / chunks);
    f->local_bytes += f->stages * piece_bytes(problem, t, side, lines, length);
    if (hk_gpu_uses_tensor_cores(problem)) {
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
    bool tensor = hk_gpu_uses_tensor_cores(problem);
    int64_t row_bytes = t->warps_k * (t->n + (tensor ? 8 : 4)) * 4, unit = t->warps_m * (tensor ? 16 : 4);
    int64_t room = hk_max(f->local_bytes, hk_min(limits->local_bytes, limits->unit_local_bytes / 6));
    f->slab_rows = t->m;
    while (f->slab_rows * row_bytes > room && f->slab_rows % (2 * unit) == 0) f->slab_rows /= 2;
    f->local_bytes = hk_max(f->local_bytes, f->slab_rows * row_bytes);
}

/* A compute unit has 65,536 registers, of which a work-item gets up to 255. wgmma needs few beside its sums.
 */
static int64_t most_sums(const hk_gpu_tiling *t, int64_t group_size) {
    if (t->wgmma) return group_size > 384 ? 64 : group_size > 256 ? 96 : 192;
    return group_size > 256 ? 96 : 144;
}

/* Beside its sums, a work-item holds addresses, its next blocks, and what it stages. */
static int64_t wgmma_registers(const hk_gpu_footprint *f) {
    int64_t staged = hk_min(f->staged / f->group_size, 24);
    return hk_round_up(f->sums + 32 + 8 * (2 * f->sums / f->wgmma_columns) + staged + f->turns, 8);
}

/* Where there are more tiles than resident groups, a group can fetch its next tile while it delivers one, if
 * there is room for a slab beside those stages. */
static bool make_persistent(const hk_gemm_problem *problem, const hk_gpu_tiling *t,
                            const hk_gpu_limits *limits, int64_t engine_bytes, hk_gpu_footprint *f) {
    bool runs_long =
        limits->group_work > 0 && hk_gemm_flops(problem) > limits->group_work * (double)limits->compute_units;
    if (problem->batches > 1 || t->splits > 1 || problem->kind == HK_GEMM_WEIGHT_GRAD || f->staged > 0 ||
        runs_long || limits->no_persistence)
        return false;
    int64_t start = engine_bytes / f->stages * hk_max(f->stages - 1, 1), row_bytes = (t->n + 8) * 4;
    int64_t room =
        hk_min((limits->unit_local_bytes + 1024) / f->resident - 1024, limits->local_bytes) - start;
    f->slab_rows = t->m;
    while (f->slab_rows * row_bytes > room && f->slab_rows % (2 * t->warps_m * 16) == 0) f->slab_rows /= 2;
    f->local_bytes = hk_max(engine_bytes, start + f->slab_rows * row_bytes);
    f->resident = hk_min(f->resident, (limits->unit_local_bytes + 1024) / (f->local_bytes + 1024));
    int64_t across = hk_ceil_div(problem->columns, t->n), places = f->resident * limits->compute_units;
    f->persistent_groups = places - places % across;
    return f->groups > places && across <= places / 4;
}

bool hk_gpu_footprint_with(const hk_gemm_problem *problem, const hk_gpu_tiling *t,
                           const hk_gpu_limits *limits, int64_t halo_pixels, hk_gpu_footprint *f) {
    if (t->subgroups) return hk_gpu_subgroup_footprint(problem, t, limits, f);
    int64_t tiles = problem->batches * hk_ceil_div(problem->rows, t->m) * hk_ceil_div(problem->columns, t->n);
    *f = (hk_gpu_footprint){
        .group_size =
            t->warps_m * t->warps_n * t->warps_k * (hk_gpu_uses_tensor_cores(problem) ? HK_GPU_WARP : 1),
        .groups = tiles * t->splits,
        .steps = hk_ceil_div(hk_ceil_div(problem->depth, t->k), t->splits),
        .halo_pixels = halo_pixels,
        .halo_channels = t->halo ? (hk_gpu_halo_side(problem) == 0 ? t->k : t->n) / hk_gpu_taps(problem) : 0,
    };
    if (limits->uneven_batches && (t->packed || t->persistent)) return false;
    f->stages = f->steps == 1 && !limits->uneven_batches ? 1 : hk_min(t->stages, f->steps + 1);
    f->sums = t->m * t->n * t->warps_k / f->group_size;
    if (f->group_size > limits->group_size || f->sums > most_sums(t, f->group_size)) return false;
    if (t->n / problem->result_width > f->group_size) return false;
    if (t->splits > 1 && f->groups * t->m * t->n > INT32_MAX) return false;
    if (!add_operand(problem, t, 0, f) || !add_operand(problem, t, 1, f)) return false;
    int64_t engine_bytes = f->local_bytes;
    add_slabs(problem, t, limits, f);
    if (t->wgmma) {
        if (wgmma_registers(f) > MOST_WANTED_REGISTERS) return false;
        int64_t by_registers = 65536 / wgmma_registers(f) / f->group_size;
        f->resident =
            hk_max(hk_min(by_registers, (limits->unit_local_bytes + 1024) / (f->local_bytes + 1024)), 1);
        if (t->persistent && !make_persistent(problem, t, limits, engine_bytes, f)) return false;
    }
    return f->turns <= MOST_TURNS && f->local_bytes <= limits->local_bytes;
}

static int64_t halo_run(const hk_gemm_problem *problem, const hk_gpu_tiling *t) {
    return hk_gpu_halo_side(problem) == 0 ? t->m : t->k;
}

bool hk_gpu_footprint_of(const hk_gemm_problem *problem, const hk_gpu_tiling *tiling,
                         const hk_gpu_limits *limits, hk_gpu_footprint *footprint) {
    hk_gpu_canvas canvas;
    if ((tiling->halo && (limits->no_halo || !hk_gpu_canvas_of(problem, &canvas))) ||
        (tiling->wgmma && !limits->wgmma) || !hk_gpu_divides(problem, tiling))
        return false;
    int64_t pixels = tiling->halo ? hk_gpu_halo_pixels(problem, &canvas, halo_run(problem, tiling)) : 0;
    return hk_gpu_footprint_with(problem, tiling, limits, pixels, footprint);
}
