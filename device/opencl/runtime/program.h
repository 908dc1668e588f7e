/* One program on its way from source to machine code. These calls take no lock: the caller must be the one
 * thread that is working on the program. */
#ifndef HK_CL_PROGRAM_H
#define HK_CL_PROGRAM_H

#include "device/opencl/runtime/context.h"
#include "device/opencl/runtime/helper.h"

typedef enum hk_cl_program_state {
    HK_CL_UNSOUGHT, /* no cache has been asked for it yet */
    HK_CL_SOUGHT,   /* a thread is asking them */
    HK_CL_QUEUED,   /* none has it */
    HK_CL_BUILDING,
    HK_CL_DONE /* built, or failed */
} hk_cl_program_state;

typedef struct hk_cl_program {
    char *source;
    size_t length;
    uint64_t hash;
    bool is_custom;

    cl_program built;
    hk_text binary;     /* that it was loaded from, where the driver could not give it back */
    husk_status status; /* of its build */
    char *complaint;    /* why it failed, or with HUSK_OK why its first try did; NULL if memory ran out */

    /* These belong to the table of programs, and to its lock. */
    hk_cl_program_state state;
    int waiters;
    bool is_wanted_later;
    int crashes;
} hk_cl_program;

/* Sets `built` if the prepared kernels or the cache on disk have it. */
bool hk_cl_program_load(hk_cl_device *device, hk_cl_program *program);

typedef enum hk_cl_build_end {
    HK_CL_BUILD_ENDED, /* `status` says how */
    HK_CL_HELPER_DIED,
    HK_CL_HELPER_UNFIT /* this process cannot use what it gave */
} hk_cl_build_end;

/* Builds it in `helper`, or with NULL in this process, and stores it on disk at once. */
hk_cl_build_end hk_cl_program_build(hk_cl_device *device, const hk_child *helper, hk_cl_program *program);
/* Makes the thread's cause the program's. */
void hk_cl_program_fail(hk_cl_program *program);

/* Whether a binary is worth having for its own sake. If not, neither is a helper. */
bool hk_cl_wants_binaries(const hk_cl_device *device);

/* The binary of a built program, for free(); or NULL. */
unsigned char *hk_cl_program_binary(const hk_cl_device *device, const hk_cl_program *program, size_t *bytes);

void hk_cl_program_free(hk_cl_program *program);

#endif
