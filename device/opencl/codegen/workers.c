#include "device/opencl/codegen/workers.h"

#define LINE_FLOATS 16
/* Less than this does not repay waking another core. */
#define MIN_TASK_FLOPS 2e5
/* In cycles. */
#define LEAST_PATIENCE 200000

int64_t hk_cpu_block(int64_t count, int64_t limit, int64_t unit) {
    int64_t blocks = hk_ceil_div(count, hk_round_up(hk_max(limit, 1), unit));
    return hk_round_up(hk_ceil_div(count, blocks), unit);
}

int64_t hk_cpu_tasks_wanted(const hk_cl_hardware *hardware, double flops, int per_core) {
    int64_t wanted = (int64_t)hardware->compute_units * per_core;
    return flops >= MIN_TASK_FLOPS * (double)wanted ? wanted : (int64_t)(flops / MIN_TASK_FLOPS) + 1;
}

bool hk_cpu_is_balanced(const hk_cl_hardware *hardware, int64_t tasks) {
    return 10 * tasks > 9 * hk_round_up(tasks, hardware->compute_units);
}

int64_t hk_cpu_balanced_parts(const hk_cl_hardware *hardware, int64_t count, int64_t wanted, int64_t most) {
    int64_t parts = hk_min(hk_ceil_div(wanted, count), most);
    for (int64_t more = parts; wanted >= hardware->compute_units && more <= most; more++)
        if (hk_cpu_is_balanced(hardware, more * count)) return more;
    return parts;
}

int64_t hk_cpu_spread_stride(int64_t floats) {
    return (hk_ceil_div(floats, LINE_FLOATS) | 1) * LINE_FLOATS;
}

static husk_status launch_workers(const hk_cl_job *job, hk_cl_builder *builder, int64_t tasks,
                                  int64_t scratch_floats) {
    int64_t workers = hk_min(tasks, job->target->hardware->compute_units);
    if (scratch_floats > 0) {
        /* A page apart, so that no core's prefetcher takes lines from another. */
        int64_t stride = hk_cpu_spread_stride(scratch_floats + 1024);
        hk_cl_index(builder, "SCRATCH_FLOATS", stride);
        hk_cl_uses(builder, "scratch", hk_cl_scratch_new(job, HUSK_F32, workers * stride));
    }
    return hk_cl_launch(builder, (hk_cl_grid){.groups = {workers}});
}

husk_status hk_cpu_launch(const hk_cl_job *job, hk_cl_builder *builder, int64_t tasks,
                          int64_t scratch_floats) {
    hk_cl_counters(builder, "queue", (job->target->hardware->compute_units + 1) * LINE_FLOATS);
    hk_cl_index(builder, "TASKS", tasks);
    return launch_workers(job, builder, tasks, scratch_floats);
}

husk_status hk_cpu_launch_phases(const hk_cl_job *job, hk_cl_builder *builder, int phases, int64_t tasks,
                                 int64_t scratch_floats) {
    /* Several times as long as a task can take, so that a worker leaves only if another has lost its core. */
    double flops_for_core =
        job->node->op->flops(job->node) / (double)hk_min(tasks, job->target->hardware->compute_units);
    hk_cl_long(builder, "PATIENCE", LEAST_PATIENCE + (int64_t)(flops_for_core / 16));
    hk_cl_define(builder, "PHASES", phases);
    hk_cl_counters(builder, "counters",
                   (phases * (job->target->hardware->compute_units + 1) + 1) * LINE_FLOATS);
    return launch_workers(job, builder, tasks, scratch_floats);
}
