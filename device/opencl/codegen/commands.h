/* Adding commands to an executable. */
#ifndef HK_CL_COMMANDS_H
#define HK_CL_COMMANDS_H

#include "device/opencl/codegen/kernel.h"
#include "device/opencl/runtime/executable.h"

/* The node after which a fusion group is named in messages and profiles. */
const husk_tensor *hk_cl_main_node(const hk_fusion_group *fusion);
/* The job's kernel, if another can stand in for it. */
hk_cl_replaceable hk_cl_replaceable_of(const hk_cl_job *job);

/* Gives a fusion group's first command the op's flops and the bytes of its operands, unless it has its own.
 */
void hk_cl_default_costs(const hk_cl_job *job, hk_cl_command *command);
/* Into how many slices, `most` at most, to cut `work` operations so that none runs long. */
int64_t hk_cl_slices(const hk_cl_hardware *hardware, double work, int64_t most);

/* Adds a command for the job's fusion group. Its kernel is built later, with all the others. */
husk_status hk_cl_append(const hk_cl_job *job, hk_cl_command command);

/* A zeroed buffer that lives as long as the executable. */
hk_buffer *hk_cl_own_buffer(hk_cl_executable *executable, size_t bytes);

/* The launches of fusion groups without a kernel of their own, and of the program's updates. */
husk_status hk_cl_emit_map(const hk_cl_job *job);
husk_status hk_cl_emit_reduce(const hk_cl_job *job);
husk_status hk_cl_emit_update(const hk_cl_job *job);

#endif
