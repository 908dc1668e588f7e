/* The cpu family's candidates for the tuner: the best few tiles of each method that applies. */
#include "device/opencl/cpu/search.h"
#include "core/ops/matmul.h"
#include "device/opencl/cpu/pass.h"
#include "device/opencl/runtime/context.h"

#define TILES_PER_METHOD 3
#define METHODS 3

const hk_cpu_choice *hk_cpu_tuned(const hk_cl_target *target, const husk_tensor *node) {
    const hk_cl_tuning *on_trial = target->device->on_trial;
    hk_gemm_problem problem;
    if (!hk_gemm_describe(node, HUSK_PRECISION_FP32, &problem)) return NULL;
    /* A trial has one product, but for the matmul that im2col makes of a convolution. */
    if (on_trial && on_trial->problem.kind == problem.kind) return &on_trial->choice.cpu;
    const hk_cl_choice *stored = hk_cl_tuned(target->device, &problem);
    return stored ? &stored->cpu : NULL;
}

static const hk_cpu_conv *conv_of(const husk_tensor *node) {
    return node->op->flops == hk_cpu_conv_flops ? node->attrs : NULL;
}

static bool recognize(const hk_cl_target *target, const husk_tensor *node, hk_gemm_problem *problem,
                      const char **kernel) {
    (void)target;
    const hk_cpu_conv *conv = conv_of(node);
    if (!conv) {
        *kernel = "cpu_matmul";
        return node->op == &hk_op_matmul && hk_gemm_describe(node, HUSK_PRECISION_FP32, problem);
    }
    *kernel = node->op->name;
    *problem = conv->problem;
    return problem->rows > 0;
}

typedef struct method {
    int64_t side;
    hk_cpu_tile tiles[TILES_PER_METHOD];
    int tile_count;
} method;

static method method_of(const hk_cl_hardware *hardware, const hk_cl_trial *trial, int64_t side) {
    const hk_gemm_problem *p = &trial->problem;
    hk_cpu_extent extent = p->kind == HK_GEMM_MATMUL ? hk_cpu_extent_of(hardware, p->rows, p->columns)
                           : side == 0               ? hk_cpu_direct_extent(hardware, trial->plain)
                                                     : hk_cpu_winograd_extent(hardware, trial->plain, side);
    method m = {.side = side};
    m.tile_count = hk_cpu_best_tiles(hardware, extent, m.tiles, TILES_PER_METHOD);
    return m;
}

/* Lists the default method first, and returns the count. */
static int list_methods(const hk_cl_contest *c, bool direct_only, method methods[METHODS]) {
    static const int64_t sides[METHODS] = {0, 6, 8};
    const hk_cl_hardware *hardware = c->target->hardware;
    int64_t usual = direct_only ? 0 : hk_cpu_winograd_side(hardware, c->trial.plain);
    int count = 0;
    methods[count++] = method_of(hardware, &c->trial, usual);
    for (int i = 0; i < METHODS && !direct_only; i++) {
        if (sides[i] != usual && (sides[i] == 0 || hk_cpu_winograd_applies(c->trial.plain, sides[i])))
            methods[count++] = method_of(hardware, &c->trial, sides[i]);
    }
    return count;
}

static husk_status propose(hk_cl_contest *c) {
    const hk_cpu_conv *conv = conv_of(c->node);
    /* Only the direct method takes over a pooling, a gain that the trial would not show. */
    bool pooled = conv && conv->pool > 1;
    method methods[METHODS];
    int count = list_methods(c, !conv || pooled, methods);
    for (int rank = 0; rank < TILES_PER_METHOD; rank++) {
        for (const method *m = methods; m < methods + count; m++) {
            if (rank >= m->tile_count || c->result.tried >= c->opts->candidates) continue;
            hk_cl_choice choice = {0};
            choice.cpu = (hk_cpu_choice){m->tiles[rank].rows, m->tiles[rank].vectors, m->side};
            hk_cl_enter(c, &choice);
        }
    }
    if (c->opts->baseline && !pooled) hk_cl_enter(c, NULL);
    return HUSK_OK;
}

/* Methods differ in the packing and summing around their kernel, so every launch counts. */
static husk_status run(hk_cl_contest *c, const hk_cl_choice *choice, double *time) {
    hk_cl_tuning tuning = {.problem = c->trial.problem};
    if (choice) tuning.choice = *choice;
    hk_cl_device *device = c->target->device;
    uint64_t stored = device->base.tuning;
    /* Under a name of its own, so that no other candidate's plan is taken from the cache. */
    device->base.tuning = hk_hash(HK_HASH_START, &tuning, sizeof tuning);
    device->on_trial = &tuning;
    husk_status status = hk_cl_trial_check(&c->trial, c->trial.plain, choice && choice->cpu.side > 0);
    if (status == HUSK_OK) status = hk_cl_trial_time(&c->trial, c->trial.plain, false, time);
    device->on_trial = NULL;
    device->base.tuning = stored;
    return status;
}

const hk_cl_search hk_cpu_search = {recognize, propose, run};
