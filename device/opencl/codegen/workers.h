/* Work queues on a CPU: the host's side of kernels/codegen/worker.cl. */
#ifndef HK_CL_WORKERS_H
#define HK_CL_WORKERS_H

#include "device/opencl/codegen/kernel.h"

/* The size, a multiple of `unit`, of the fewest equal blocks that cover `count` and are about `limit` or
 * less. */
int64_t hk_cpu_block(int64_t count, int64_t limit, int64_t unit);

/* Into how many tasks to cut `flops` of work: `per_core` for each core, unless they would get too small. */
int64_t hk_cpu_tasks_wanted(const hk_cl_hardware *hardware, double flops, int per_core);

/* Whether so many equal tasks keep all cores busy for nearly all of the time. */
bool hk_cpu_is_balanced(const hk_cl_hardware *hardware, int64_t tasks);

/* The fewest parts, up to `most`, to cut each of `count` things into for `wanted` tasks that are balanced. */
int64_t hk_cpu_balanced_parts(const hk_cl_hardware *hardware, int64_t count, int64_t wanted, int64_t most);

/* Rounds a stride up to an odd number of cache lines, so that its multiples fall in different cache sets. */
int64_t hk_cpu_spread_stride(int64_t floats);

/* Launches a kernel that loops with FOR_EACH_TASK, and gives each worker its OWN_SCRATCH if it needs any. */
husk_status hk_cpu_launch(const hk_cl_job *job, hk_cl_builder *builder, int64_t tasks,
                          int64_t scratch_floats);
/* The same for kernels/codegen/phases.cl, where `tasks` are those of the first phase. */
husk_status hk_cpu_launch_phases(const hk_cl_job *job, hk_cl_builder *builder, int phases, int64_t tasks,
                                 int64_t scratch_floats);

#endif
