/* A device's programs, and the threads that have helpers build the missing ones. Everything here is under the
 * device's program_lock, which is never held during a build. */
#ifndef HK_CL_BUILD_QUEUE_H
#define HK_CL_BUILD_QUEUE_H

#include "device/opencl/runtime/program.h"
#include "husk/kernels.h"

/* A thread that feeds one helper, and ends it when there has been nothing to do for a while. */
typedef struct hk_cl_feeder {
    hk_cl_device *device;
    pthread_t thread;
    bool is_running, needs_joining;
    hk_child helper;
} hk_cl_feeder;

typedef struct hk_cl_build_queue {
    hk_cl_program **programs; /* oldest first, in every state */
    int count, capacity;
    pthread_cond_t changed;

    husk_build_opts opts;
    hk_cl_feeder feeders[HK_CL_MOST_HELPERS];
    int feeder_count, feeder_limit; /* the limit is -1 until the first build, and falls when a helper fails */
    char helper_path[HK_PATH_BYTES];
    hk_cl_device_address address;
    char helper_failure[256]; /* why the last helper is gone, until a caller has reported it */
    bool is_closing;
} hk_cl_build_queue;

/* The queued program that should be built next, or NULL: the longest of those that someone waits for. */
hk_cl_program *hk_cl_next_in_queue(const hk_cl_build_queue *queue);
/* Starts as many helpers as the queued programs are worth. False if the callers must build them. With
 * `caller_is_free`, a helper has to save more time than it takes to start. */
bool hk_cl_employ_helpers(hk_cl_device *device, bool caller_is_free);
/* Starts all helpers before anything is queued. Call it without the lock. */
void hk_cl_expect_builds(hk_cl_device *device);
/* Waits for a change, or for `seconds` to pass. */
void hk_cl_await_change(hk_cl_device *device, double seconds);
/* Ends all helpers, also in the middle of a build. Call it without the lock. */
void hk_cl_dismiss_helpers(hk_cl_device *device);

#endif
