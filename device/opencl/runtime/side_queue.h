/* A second queue, for the launches that hk_schedule_overlap() has put aside. */
#ifndef HK_CL_SIDE_QUEUE_H
#define HK_CL_SIDE_QUEUE_H

#include "device/opencl/runtime/executable.h"

/* NVIDIA's driver is known to run two queues at once, and to order them on the device. A CPU runs the gpu
 * family only to test it. */
static inline bool hk_cl_can_overlap(const hk_cl_hardware *hardware) {
    return hardware->family == HK_CL_GPU && (hardware->nvidia_sm > 0 || hardware->is_cpu);
}

/* Puts launches of a training step aside, if that pays, and makes their queue. Its memory is not yet placed.
 */
husk_status hk_cl_open_side_queue(hk_cl_executable *executable);
void hk_cl_close_side_queue(hk_cl_executable *executable);

typedef husk_status (*hk_cl_launcher)(hk_cl_call call, const hk_cl_command *command);

/* Before the fusion group `position` is queued on the call's queue: starts the bursts that are due, and has
 * that queue wait for those that must have ended. */
husk_status hk_cl_tend_side_queue(hk_cl_call call, int position, hk_cl_launcher launch);

/* Whether this run is to use the side queue. It does unless the device was past the middle of a recent run
 * when the host had queued all of it. Every run calls hk_cl_pass_halfway() in its middle. */
bool hk_cl_uses_side_queue(const hk_cl_executable *executable);
husk_status hk_cl_pass_halfway(hk_cl_call call);

/* After a run. If it has failed, this waits for what it has left on the side queue. */
void hk_cl_rewind_side_queue(hk_cl_executable *executable);

#endif
