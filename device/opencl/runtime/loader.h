/* The library does not link OpenCL, so that programs start without it. It loads OpenCL at the first call, and
 * these macros send each call through a table. A new call goes into both lists. */
#ifndef HK_CL_LOADER_H
#define HK_CL_LOADER_H

#include <stdbool.h>

#include "device/opencl/runtime/opencl_api.h"

/* clang-format off */
#define HK_CL_EACH_CALL(X) \
    X(clBuildProgram) X(clCreateBuffer) X(clCreateCommandQueue) X(clCreateContext) X(clCreateKernel) \
    X(clCreateProgramWithBinary) X(clCreateProgramWithSource) X(clEnqueueCopyBuffer) \
    X(clEnqueueBarrierWithWaitList) X(clEnqueueFillBuffer) \
    X(clEnqueueMapBuffer) X(clEnqueueMarkerWithWaitList) X(clEnqueueNDRangeKernel) \
    X(clEnqueueUnmapMemObject) \
    X(clEnqueueReadBuffer) X(clEnqueueWriteBuffer) X(clFinish) X(clFlush) X(clGetCommandQueueInfo) \
    X(clGetContextInfo) X(clGetDeviceIDs) X(clGetDeviceInfo) X(clGetEventInfo) \
    X(clGetEventProfilingInfo) X(clGetKernelInfo) X(clGetKernelWorkGroupInfo) X(clGetMemObjectInfo) \
    X(clGetPlatformIDs) X(clGetPlatformInfo) X(clGetProgramBuildInfo) X(clGetProgramInfo) \
    X(clReleaseCommandQueue) X(clReleaseContext) X(clReleaseEvent) X(clReleaseKernel) \
    X(clReleaseMemObject) X(clReleaseProgram) X(clRetainCommandQueue) X(clRetainContext) \
    X(clSetKernelArg) X(clWaitForEvents)
/* clang-format on */

typedef struct hk_cl_calls {
#define HK_CL_FIELD(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    HK_CL_EACH_CALL(HK_CL_FIELD)
} hk_cl_calls;

/* Without a loader, the calls that lead to a platform or to a queue's device fail. The others are NULL. */
const hk_cl_calls *hk_cl_loaded(void);
bool hk_cl_has_loader(void);

#ifdef HK_LOADS_OPENCL
#define clBuildProgram(...) hk_cl_loaded()->clBuildProgram(__VA_ARGS__)
#define clCreateBuffer(...) hk_cl_loaded()->clCreateBuffer(__VA_ARGS__)
#define clCreateCommandQueue(...) hk_cl_loaded()->clCreateCommandQueue(__VA_ARGS__)
#define clCreateContext(...) hk_cl_loaded()->clCreateContext(__VA_ARGS__)
#define clCreateKernel(...) hk_cl_loaded()->clCreateKernel(__VA_ARGS__)
#define clCreateProgramWithBinary(...) hk_cl_loaded()->clCreateProgramWithBinary(__VA_ARGS__)
#define clCreateProgramWithSource(...) hk_cl_loaded()->clCreateProgramWithSource(__VA_ARGS__)
#define clEnqueueCopyBuffer(...) hk_cl_loaded()->clEnqueueCopyBuffer(__VA_ARGS__)
#define clEnqueueBarrierWithWaitList(...) hk_cl_loaded()->clEnqueueBarrierWithWaitList(__VA_ARGS__)
#define clEnqueueFillBuffer(...) hk_cl_loaded()->clEnqueueFillBuffer(__VA_ARGS__)
#define clEnqueueMapBuffer(...) hk_cl_loaded()->clEnqueueMapBuffer(__VA_ARGS__)
#define clEnqueueMarkerWithWaitList(...) hk_cl_loaded()->clEnqueueMarkerWithWaitList(__VA_ARGS__)
#define clEnqueueNDRangeKernel(...) hk_cl_loaded()->clEnqueueNDRangeKernel(__VA_ARGS__)
#define clEnqueueReadBuffer(...) hk_cl_loaded()->clEnqueueReadBuffer(__VA_ARGS__)
#define clEnqueueUnmapMemObject(...) hk_cl_loaded()->clEnqueueUnmapMemObject(__VA_ARGS__)
#define clEnqueueWriteBuffer(...) hk_cl_loaded()->clEnqueueWriteBuffer(__VA_ARGS__)
#define clFinish(...) hk_cl_loaded()->clFinish(__VA_ARGS__)
#define clFlush(...) hk_cl_loaded()->clFlush(__VA_ARGS__)
#define clGetCommandQueueInfo(...) hk_cl_loaded()->clGetCommandQueueInfo(__VA_ARGS__)
#define clGetContextInfo(...) hk_cl_loaded()->clGetContextInfo(__VA_ARGS__)
#define clGetDeviceIDs(...) hk_cl_loaded()->clGetDeviceIDs(__VA_ARGS__)
#define clGetDeviceInfo(...) hk_cl_loaded()->clGetDeviceInfo(__VA_ARGS__)
#define clGetEventInfo(...) hk_cl_loaded()->clGetEventInfo(__VA_ARGS__)
#define clGetEventProfilingInfo(...) hk_cl_loaded()->clGetEventProfilingInfo(__VA_ARGS__)
#define clGetKernelInfo(...) hk_cl_loaded()->clGetKernelInfo(__VA_ARGS__)
#define clGetKernelWorkGroupInfo(...) hk_cl_loaded()->clGetKernelWorkGroupInfo(__VA_ARGS__)
#define clGetMemObjectInfo(...) hk_cl_loaded()->clGetMemObjectInfo(__VA_ARGS__)
#define clGetPlatformIDs(...) hk_cl_loaded()->clGetPlatformIDs(__VA_ARGS__)
#define clGetPlatformInfo(...) hk_cl_loaded()->clGetPlatformInfo(__VA_ARGS__)
#define clGetProgramBuildInfo(...) hk_cl_loaded()->clGetProgramBuildInfo(__VA_ARGS__)
#define clGetProgramInfo(...) hk_cl_loaded()->clGetProgramInfo(__VA_ARGS__)
#define clReleaseCommandQueue(...) hk_cl_loaded()->clReleaseCommandQueue(__VA_ARGS__)
#define clReleaseContext(...) hk_cl_loaded()->clReleaseContext(__VA_ARGS__)
#define clReleaseEvent(...) hk_cl_loaded()->clReleaseEvent(__VA_ARGS__)
#define clReleaseKernel(...) hk_cl_loaded()->clReleaseKernel(__VA_ARGS__)
#define clReleaseMemObject(...) hk_cl_loaded()->clReleaseMemObject(__VA_ARGS__)
#define clReleaseProgram(...) hk_cl_loaded()->clReleaseProgram(__VA_ARGS__)
#define clRetainCommandQueue(...) hk_cl_loaded()->clRetainCommandQueue(__VA_ARGS__)
#define clRetainContext(...) hk_cl_loaded()->clRetainContext(__VA_ARGS__)
#define clSetKernelArg(...) hk_cl_loaded()->clSetKernelArg(__VA_ARGS__)
#define clWaitForEvents(...) hk_cl_loaded()->clWaitForEvents(__VA_ARGS__)
#endif

#endif
