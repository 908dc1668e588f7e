/* A second queue, for the launches that hk_schedule_overlap() has put aside. */
#ifndef HK_CL_SIDE_QUEUE_H
#define HK_CL_SIDE_QUEUE_H

#include "device/opencl/runtime/executable.h"

/* Gives the executable its side queue, if any of its fusion groups is aside. */
husk_status hk_cl_open_side_queue(hk_cl_executable *executable);
void hk_cl_close_side_queue(hk_cl_executable *executable);

typedef husk_status (*hk_cl_launcher)(hk_cl_call call, const hk_cl_command *command);

/* Before the fusion group `position` is queued on the call's queue: starts the bursts that are due, and has
 * that queue wait for those that must have ended. */
husk_status hk_cl_tend_side_queue(hk_cl_call call, int position, hk_cl_launcher launch);

/* After a run. If it has failed, this waits for what it has left on the side queue. */
void hk_cl_rewind_side_queue(hk_cl_executable *executable);

#endif
