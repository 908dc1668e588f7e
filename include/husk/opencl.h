/* Husk inside a program that uses OpenCL itself. husk.h leaves this header out, and a library built without
 * OpenCL lacks its functions. */
#ifndef HUSK_OPENCL_H
#define HUSK_OPENCL_H

#ifdef __APPLE__
#include <OpenCL/opencl.h>
#else
#ifndef CL_TARGET_OPENCL_VERSION
#define CL_TARGET_OPENCL_VERSION 120
#endif
#include <CL/cl.h>
#endif

#include "graph.h"

/* A device that works in the program's own in-order queue, and so in its context. It retains both. Husk's
 * work and the program's then run in the order in which they were enqueued. */
HUSK_API husk_device *husk_opencl_device(cl_command_queue queue);

/* The queue of any OpenCL device, valid as long as the device; NULL for the reference device. */
HUSK_API cl_command_queue husk_opencl_queue(husk_device *device);

/* Sets an input from the row-major data at `offset` bytes into a buffer of the device's context. The copy
 * stays on the device and is only enqueued. */
HUSK_API husk_status husk_opencl_write(husk_tensor *input, husk_shape shape, cl_mem buffer, size_t offset);

/* Like husk_read(), into exactly `bytes` at `offset` of such a buffer, and without waiting: a fault shows at
 * the next husk_graph_wait(). */
HUSK_API husk_status husk_opencl_read(husk_tensor *tensor, cl_mem buffer, size_t offset, size_t bytes);

#endif
