/* OpenCL's header, wherever the system keeps it. */
#ifndef HK_CL_OPENCL_API_H
#define HK_CL_OPENCL_API_H

#ifdef __APPLE__
#include <OpenCL/opencl.h>
#else
#include <CL/cl.h>
#endif

#endif
