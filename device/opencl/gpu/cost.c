/* A model of a tiling's time. A launch is bound by the throughput of a compute unit, by the latency of one
 * group's chain of steps, or by memory; the three are joined by a smooth maximum. */
#include <math.h>

#include "device/opencl/gpu/subgroups.h"
#include "device/opencl/gpu/tiling.h"

/* Microseconds that wgmma must gain to be chosen, since its kernels take longer to build. */
#define WGMMA_MARGIN 0.5

static double smooth_maximum(double a, double b, double exponent) {
    return exponent <= 1 ? a + b : pow(pow(a, exponent) + pow(b, exponent), 1 / exponent);
}

static double wanted_registers(const hk_gpu_rates *r, const hk_gpu_footprint *f) {
    return r->registers + r->registers_per_sum * (double)f->sums + r->registers_per_turn * (double)f->turns;
}

static double register_limit(const hk_cl_architecture *gpu, const hk_gpu_footprint *f) {
    return fmin(gpu->registers, gpu->core.registers / (double)(f->group_size * hk_max(f->resident, 1)));
}

static double resident_groups(const hk_gpu_rates *r, const hk_cl_architecture *gpu,
                              const hk_gpu_limits *limits, const hk_gpu_footprint *f) {
    if (f->resident > 0) return (double)f->resident;
    double registers = fmin(wanted_registers(r, f), register_limit(gpu, f));
    int64_t by_registers = (int64_t)(gpu->core.registers / registers) / f->group_size;
    int64_t by_memory = limits->unit_local_bytes / (f->local_bytes + 1024);
    return (double)hk_max(1, hk_min(hk_min(by_registers, by_memory), gpu->core.items / f->group_size));
}

static double result_bytes(const hk_gemm_problem *p) {
    return (double)(p->batches * p->rows * p->columns) * (p->pooled ? 1 : 4);
}

static double epilogue_bytes(const hk_gemm_problem *p) {
    return p->epilogue.bytes > 0 ? (double)p->epilogue.bytes : 4;
}

static double operand_bytes(const hk_gemm_problem *p) {
    const hk_conv_geometry *g = &p->conv;
    int64_t a = p->batches * p->rows * p->depth, b = p->batches * p->columns * p->depth,
            x = g->n * g->c * g->h * g->w;
    if (p->kind == HK_GEMM_CONV) a = x;
    if (p->kind == HK_GEMM_DATA_GRAD) a = g->n * g->k * g->p * g->q;
    if (p->kind == HK_GEMM_WEIGHT_GRAD) b = x;
    return (double)a * (double)p->operands[0].bytes + (double)b * (double)p->operands[1].bytes;
}

static double step_time(const hk_gpu_rates *r, const hk_cl_architecture *gpu, const hk_gemm_problem *problem,
                        const hk_gpu_tiling *t, const hk_gpu_footprint *f, bool crowded) {
    int64_t multiplied_bytes = t->m * t->n * t->k * (hk_gpu_multiplies_narrow(problem) ? 2 : 4);
    double turn =
        r->turn + (problem->kind == HK_GEMM_WEIGHT_GRAD ? r->pixel_turn : 0) + (t->halo ? r->halo_turn : 0);
    double moving = r->read_byte * (double)f->read_bytes + r->fetched_byte * (double)f->fetched_bytes +
                    r->transposed * (double)f->transposed + r->staged * (double)f->staged +
                    r->turned * (double)f->turned + r->packed_byte * (double)f->packed_bytes +
                    (r->cache_line + (crowded ? r->crowded_line : 0)) * (double)f->cache_lines +
                    (turn * (double)f->turns + r->work_item) * (double)f->group_size;
    double excess = fmax(wanted_registers(r, f) - register_limit(gpu, f), 0);
    return smooth_maximum(r->multiplied_byte * (double)multiplied_bytes, moving, r->overlap) *
           (1 + r->excess_register * excess);
}

double hk_gpu_kernel_time(const hk_gpu_rates *r, const hk_gemm_problem *problem, const hk_gpu_tiling *tiling,
                          const hk_gpu_limits *limits, const hk_gpu_footprint *footprint) {
    if (tiling->subgroups) return hk_gpu_subgroup_time(problem, tiling, limits, footprint);
    const hk_gpu_footprint *f = footprint;
    const hk_cl_architecture *gpu = hk_gpu_architecture(problem, limits);
    double size = (double)f->group_size, steps = (double)f->steps;
    double groups = (double)hk_ceil_div(f->groups, limits->compute_units),
           room = resident_groups(r, gpu, limits, f);
    double resident = fmin(groups, room), warps_each = resident * size / (gpu->wave * gpu->core.simds);
    double step =
        step_time(r, gpu, problem, tiling, f, resident * (double)(f->local_bytes + 1024) > 196 * 1024);
    const hk_gemm_epilogue *epilogue = &problem->epilogue;
    double results = (double)(tiling->m * tiling->n), finished = results / (problem->pooled ? 4 : 1);
    double leave =
        results * (r->spilled * (double)tiling->warps_k + r->stored / (double)problem->result_width) +
        finished * (r->epilogue_byte * epilogue_bytes(problem) + r->operation * (double)epilogue->operations +
                    r->reduction * (double)epilogue->reductions);
    double waste = r->uneven * (ceil(warps_each) / warps_each - 1) + (room == 1 ? r->alone : 0) +
                   r->few_warps / warps_each + (tiling->persistent ? r->looped : 0) +
                   (f->stages == 2 ? r->two_stages : 0);
    double waves = ceil(groups / room), idle_places = groups > room ? waves * room - groups : 0;
    /* A persistent group starts, and merges its reductions, only once. */
    double starts = tiling->persistent ? 1 + (waves - 1) * r->restart : waves;
    double merges = epilogue->reductions == 0 ? 0 : tiling->persistent ? 1 : waves;
    double throughput =
        (groups + r->bunched * idle_places) *
            (steps * step * (1 + waste) + leave * (1 + r->few_leaving_warps / warps_each)) +
        groups * starts / waves * (r->filled * (double)f->fetched_bytes + r->started_item * size) +
        merges * resident * size * r->merged_item;

    double step_latency = r->step + r->wait / (double)hk_max(1, f->stages - 1) + r->serial * step / size;
    if (f->staged > 0) step_latency = fmax(step_latency, r->staged_wait);
    double loading_turns =
        epilogue->bytes > 4 || epilogue->reductions > 1 ? finished / size / (double)problem->result_width : 0;
    double leave_latency = r->drain * leave / size + r->epilogue_wait * loading_turns +
                           r->slab_wait * (double)tiling->m / (double)f->slab_rows;
    double latency = starts * (r->start + r->fill_byte * (double)f->fetched_bytes) +
                     waves * (steps * step_latency + leave_latency) + merges * r->merge_wait;

    double stored = tiling->splits > 1 ? result_bytes(problem) * (double)tiling->splits
                                       : result_bytes(problem) / 4 * epilogue_bytes(problem);
    double memory = r->memory_byte * (operand_bytes(problem) + stored);
    double states = epilogue->reductions == 0
                        ? 0
                        : (double)((tiling->persistent ? f->persistent_groups : f->groups) * tiling->n);
    return 1.5 + (smooth_maximum(smooth_maximum(throughput, latency, r->bound), memory, r->bound) +
                  r->state * states) /
                     1000;
}

static double summing_time(const hk_gemm_problem *problem, int64_t splits) {
    if (splits == 1) return 0;
    /* The optimizer's launch adds up the splits of a weight's gradient; a dense layer's has a across k. */
    bool for_update = !problem->operands[0].along_k && problem->kind != HK_GEMM_CONV;
    return (for_update ? 0 : HK_GPU_LAUNCH_TIME) + result_bytes(problem) * (double)splits / 2.5e6;
}

static double packing_time(const hk_gemm_problem *p, const hk_gpu_tiling *tiling) {
    int side = hk_gpu_shared_side(p, tiling);
    double elements = (double)(p->batches * (side == 0 ? p->rows : p->columns)) * (double)p->depth;
    int64_t packed_bytes = hk_gpu_multiplies_narrow(p) ? 2 : 4;
    /* Weights are packed beside other launches, or once for all runs. */
    return (side == 1 ? 0.5 : 1) * HK_GPU_LAUNCH_TIME +
           elements * (double)(p->operands[side].bytes + packed_bytes) / 2e6;
}

double hk_gpu_extra_time(const hk_gemm_problem *problem, const hk_gpu_tiling *tiling) {
    /* Unless they are packed, weights in 16 bits need a cast, which other GEMMs share. */
    bool casts = (problem->kind == HK_GEMM_CONV || problem->kind == HK_GEMM_DATA_GRAD) &&
                 problem->operands[1].bytes == 2;
    double preparing = tiling->packed ? packing_time(problem, tiling) : casts ? HK_GPU_LAUNCH_TIME / 4 : 0;
    return summing_time(problem, tiling->splits) + preparing + (tiling->wgmma ? WGMMA_MARGIN : 0);
}
