/* The gpu family's candidates for the tuner: the tilings that the cost model ranks first. */
#include <stdlib.h>

#include "device/opencl/gpu/search.h"
#include "device/opencl/gpu/subgroups.h"
#include "device/opencl/runtime/context.h"

#define RANKED 2000
#define TRIES_PER_TILE 3

static bool recognize(const hk_cl_target *target, const husk_tensor *node, hk_gemm_problem *problem,
                      const char **kernel) {
    if (node->op != &hk_gpu_op_gemm || node->dtype != HUSK_F32 ||
        ((const hk_gpu_attrs *)node->attrs)->grouping)
        return false;
    *problem = ((const hk_gpu_attrs *)node->attrs)->problem;
    *kernel = hk_gpu_kernel_name(problem);
    hk_gpu_limits limits;
    return hk_gpu_limits_for(target, (husk_precision)problem->precision, &limits);
}

/* The model errs alike on tilings that differ only in details, so each shape of tile gets few tries. */
static bool has_had_its_turn(const hk_gpu_candidate *candidates, int index) {
    const hk_gpu_tiling *own = &candidates[index].tiling;
    int alike = 0;
    for (int i = 0; i < index; i++) {
        const hk_gpu_tiling *other = &candidates[i].tiling;
        alike += other->m == own->m && other->n == own->n && other->halo == own->halo &&
                 other->wgmma == own->wgmma;
    }
    return alike >= TRIES_PER_TILE;
}

/* Enters tilings until the contest has had `until` of them. */
static husk_status enter_best(hk_cl_contest *c, const hk_gpu_limits *limits, int until) {
    hk_gpu_candidate *candidates = hk_alloc(RANKED, sizeof *candidates);
    if (!candidates) return HUSK_ERR_MEMORY;
    int count = hk_gpu_rank_tilings(&c->trial.problem, limits, 0, candidates, RANKED);
    for (int i = 0; i < count && c->result.tried < until; i++)
        if (!has_had_its_turn(candidates, i)) hk_cl_enter(c, &(hk_cl_choice){.gpu = candidates[i].tiling});
    free(candidates);
    return HUSK_OK;
}

/* No model compares the engine on sub-groups with the plain one, so each gets half of the tries. */
static husk_status propose(hk_cl_contest *c) {
    const hk_gemm_problem *problem = &c->trial.problem;
    hk_gpu_limits limits;
    if (!hk_gpu_limits_for(c->target, (husk_precision)problem->precision, &limits)) return HUSK_OK;
    if (limits.subgroup_width > 0) {
        HK_TRY(enter_best(c, &limits, (c->opts->candidates + 1) / 2));
        limits.subgroup_use =
            hk_gpu_takes_subgroups(problem, &limits) ? HK_GPU_SUBGROUPS_NEVER : HK_GPU_SUBGROUPS_FIRST;
    }
    HK_TRY(enter_best(c, &limits, c->opts->candidates));
    if (c->opts->baseline && !problem->pooled) hk_cl_enter(c, NULL);
    return HUSK_OK;
}

static husk_status run(hk_cl_contest *c, const hk_cl_choice *choice, double *time) {
    hk_cl_trial *trial = &c->trial;
    husk_tensor *result = trial->plain;
    if (choice) {
        hk_gpu_attrs attrs = {
            .problem = trial->problem, .tiling = choice->gpu, .sizes = hk_gemm_fixed_sizes(&trial->problem)};
        result = hk_gpu_multiply(&hk_gpu_op_gemm, &attrs, trial->operands, result);
    }
    c->target->device->baseline_only = !choice;
    husk_status status = hk_cl_trial_check(trial, result, false);
    if (status == HUSK_OK)
        status = hk_cl_trial_time(trial, result, choice ? choice->gpu.packed : HK_ALL_LAUNCHES, time);
    c->target->device->baseline_only = false;
    if (choice) *time += hk_gpu_extra_time(&trial->problem, &choice->gpu);
    return status;
}

const hk_cl_search hk_gpu_search = {recognize, propose, run};
