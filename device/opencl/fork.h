/* OpenCL drivers do not survive fork(): the child has their locks and queues, but none of their threads, so
 * its first wait would never return. In such a child, every use of an OpenCL device fails instead. */
#ifndef HK_CL_FORK_H
#define HK_CL_FORK_H

#include "core/runtime/executor.h"

/* To be called before a driver is: from then on, a child of fork() finds these two tables replaced by ones
 * that refuse all work and free nothing. Fails in such a child. */
husk_status hk_cl_guard_against_fork(hk_backend *backend, hk_executor *executor);

#endif
