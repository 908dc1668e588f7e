/* The cpu family's candidates for the tuner.
 *
 * A candidate is a method with a register tile. A matmul has one method. A convolution has up to three: the
 * direct one, and Winograd's on 6 or on 8 points. Each method offers its three best tiles by the cost model.
 * The tuner gets every method's best tile first, then every method's second best, so a small budget still
 * tries each. */
#include "device/opencl/cpu/search.h"

#include "core/ops/matmul.h"
#include "device/opencl/cpu/methods.h"
#include "device/opencl/runtime/context.h"

#define TILES_PER_METHOD 3
#define DIRECT 0

/* As in hk_cpu_choice.side. */
static const int64_t methods[] = {DIRECT, 6, 8};

typedef struct method_tiles {
    int64_t side;
    hk_cpu_tile tiles[TILES_PER_METHOD]; /* best first */
    int count;
} method_tiles;

/* The attributes of a node that one of the family's convolution rewrites made; NULL for any other node. */
static const hk_cpu_conv *rewritten_conv(const husk_tensor *node) {
    return node->op->flops == hk_cpu_conv_flops ? node->attrs : NULL;
}

static bool recognize(const hk_cl_target *target, const husk_tensor *node, hk_gemm_problem *problem,
                      const char **kernel) {
    (void)target;
    if (node->op == &hk_op_matmul) {
        *kernel = "cpu_matmul";
        return hk_gemm_describe(node, (hk_gemm_form){.precision = HUSK_PRECISION_FP32}, problem);
    }
    const hk_cpu_conv *conv = rewritten_conv(node);
    /* A depthwise convolution has nothing to choose, and so no problem. */
    if (!conv || conv->problem.rows == 0) return false;
    *kernel = node->op->name;
    *problem = conv->problem;
    return true;
}

static hk_cpu_extent extent_of(const hk_cl_hardware *hardware, const hk_cl_trial *trial, int64_t side) {
    if (trial->problem.kind == HK_GEMM_MATMUL)
        return hk_cpu_extent_of(hardware, trial->problem.rows, trial->problem.columns);
    return side == DIRECT ? hk_cpu_direct_extent(hardware, trial->plain)
                          : hk_cpu_winograd_extent(hardware, trial->plain, side);
}

static method_tiles tiles_of(const hk_cl_contest *contest, int64_t side) {
    const hk_cl_hardware *hardware = contest->target->hardware;
    method_tiles result = {.side = side};
    result.count = hk_cpu_best_tiles(hardware, extent_of(hardware, &contest->trial, side), result.tiles,
                                     TILES_PER_METHOD);
    return result;
}

/* Lists the methods that apply to a convolution, the default first, and returns their count. */
static int list_conv_methods(const hk_cl_contest *contest, method_tiles *list) {
    const husk_tensor *conv = contest->trial.plain;
    int64_t usual = hk_cpu_winograd_side(contest->target->hardware, conv);
    int count = 0;
    list[count++] = tiles_of(contest, usual);
    for (int i = 0; i < HK_COUNT(methods); i++) {
        bool applies = methods[i] == DIRECT || hk_cpu_winograd_applies(conv, methods[i]);
        if (applies && methods[i] != usual) list[count++] = tiles_of(contest, methods[i]);
    }
    return count;
}

static husk_status propose(hk_cl_contest *contest) {
    const hk_cpu_conv *conv = rewritten_conv(contest->node);
    /* Only the direct method takes over a pooling. A trial has no pooling, so it would not show that gain. */
    bool pooled = conv && conv->pool > 1;
    method_tiles list[HK_COUNT(methods)];
    int count = 1;
    if (conv && !pooled)
        count = list_conv_methods(contest, list);
    else
        list[0] = tiles_of(contest, DIRECT);

    for (int rank = 0; rank < TILES_PER_METHOD; rank++) {
        for (int i = 0; i < count; i++) {
            if (rank >= list[i].count || contest->result.tried >= contest->opts->candidates) continue;
            /* The whole union is stored and hashed, so all of it must be zero first. */
            hk_cl_choice choice = {0};
            choice.cpu = (hk_cpu_choice){list[i].tiles[rank].rows, list[i].tiles[rank].vectors, list[i].side};
            hk_cl_enter(contest, &choice);
        }
    }
    if (contest->opts->baseline && !pooled) hk_cl_enter(contest, NULL);
    return HUSK_OK;
}

/* A candidate is run by planning the trial's ordinary ops while hk_cpu_tuned() answers with that candidate.
 * Methods differ in the packing and summing around their kernel, so the time of every launch counts. */
static husk_status run(hk_cl_contest *contest, const hk_cl_choice *choice, double *time) {
    hk_cl_trial *trial = &contest->trial;
    hk_cl_tuning tuning = {.problem = trial->problem};
    if (choice) tuning.choice = *choice;

    /* Plans are cached under the name of the device's tunings, so each candidate needs a name of its own. */
    hk_cl_device *device = contest->target->device;
    uint64_t stored_name = device->base.tuning;
    device->base.tuning = hk_hash(HK_HASH_START, &tuning, sizeof tuning);
    device->on_trial = &tuning;

    bool rounds = choice && choice->cpu.side != DIRECT;
    husk_status status = hk_cl_trial_check(trial, trial->plain, rounds);
    if (status == HUSK_OK) status = hk_cl_trial_time(trial, trial->plain, HK_ALL_LAUNCHES, time);

    device->on_trial = NULL;
    device->base.tuning = stored_name;
    return status;
}

const hk_cl_search hk_cpu_search = {recognize, propose, run};
