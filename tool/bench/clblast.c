/* Times CLBlast's vector and matrix-vector routines on the sizes of `ops`, which times Husk's own.
 * These are the figures by which husk/blas.h uses fused kernels instead. $HUSK_DEVICE chooses the device. */
#include "device/opencl/runtime/context.h"

#include <clblast_c.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/base/clock.h"

#define SIDE ((size_t)8192)
#define COUNT (SIDE * SIDE)
#define RUNS 3

typedef enum routine { AXPY, SCAL, DOT, NRM2, ASUM, AMAX, GEMV, GEMV_TRANSPOSED, GER, ROUTINES } routine;

static CLBlastStatusCode call(routine which, cl_mem x, cl_mem y, cl_mem result, cl_command_queue *queue) {
    const CLBlastLayout rows = CLBlastLayoutRowMajor;
    switch (which) {
    case AXPY: return CLBlastSaxpy(COUNT, 0.5f, x, 0, 1, y, 0, 1, queue, NULL);
    case SCAL: return CLBlastSscal(COUNT, -1, y, 0, 1, queue, NULL);
    case DOT: return CLBlastSdot(COUNT, result, 0, x, 0, 1, y, 0, 1, queue, NULL);
    case NRM2: return CLBlastSnrm2(COUNT, result, 0, x, 0, 1, queue, NULL);
    case ASUM: return CLBlastSasum(COUNT, result, 0, x, 0, 1, queue, NULL);
    case AMAX: return CLBlastiSamax(COUNT, result, 0, x, 0, 1, queue, NULL);
    case GER: return CLBlastSger(rows, SIDE, SIDE, 1, x, 0, 1, x, SIDE, 1, y, 0, SIDE, queue, NULL);
    default:
        return CLBlastSgemv(rows, which == GEMV ? CLBlastTransposeNo : CLBlastTransposeYes, SIDE, SIDE, 0.5f,
                            x, 0, SIDE, y, 0, 1, 0.5f, result, 0, 1, queue, NULL);
    }
}

static husk_status measure(husk_device *device, hk_buffer *const *buffers) {
    static const char *const names[] = {"axpy", "scale",           "dot",  "nrm2", "asum", "amax",
                                        "gemv", "gemv_transposed", "outer"};
    hk_cl_device *cl = hk_cl_device_of(device);
    printf("%s\n%-22s %10s\n", husk_device_name(device), "routine", "best ms");
    for (routine which = AXPY; which < ROUTINES; which++) {
        double best = 0;
        for (int run = 0; run <= RUNS; run++) { /* run 0 builds */
            double start = hk_seconds();
            HK_TRY(hk_cl_check(
                cl,
                (cl_int)call(which, buffers[0]->handle, buffers[1]->handle, buffers[2]->handle, &cl->queue),
                names[which]));
            HK_TRY(hk_cl_finish(device));
            double seconds = hk_seconds() - start;
            if (run == 0 || seconds < best) best = seconds;
        }
        printf("%-22s %10.3f\n", names[which], best * 1e3);
    }
    return HUSK_OK;
}

static husk_status run(husk_device *device, hk_buffer **buffers) {
    const float one = 1;
    if (device->info.kind == HUSK_DEVICE_REFERENCE)
        return hk_fail(HUSK_ERR_DEVICE, "it needs an OpenCL device");
    atomic_store(&hk_cl_device_of(device)->used_clblast, true);
    for (int i = 0; i < 3; i++) {
        buffers[i] = hk_buffer_new(device, (i < 2 ? COUNT : SIDE) * sizeof one);
        if (!buffers[i]) return hk_failure();
        HK_TRY(hk_cl_fill(buffers[i], 0, buffers[i]->bytes, &one, sizeof one));
    }
    return measure(device, buffers);
}

int main(void) {
    husk_device *device = husk_device_open(NULL);
    hk_buffer *buffers[3] = {NULL};
    bool done = device && run(device, buffers) == HUSK_OK;
    if (!done) fprintf(stderr, "clblast: %s\n", husk_last_error());
    for (int i = 0; i < 3; i++) hk_buffer_release(buffers[i]);
    husk_device_free(device);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
