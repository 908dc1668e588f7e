#include "device/opencl/gemm/clblast.h"

#ifdef HUSK_HAVE_CLBLAST

#include <clblast_c.h>

#include "core/base/library.h"
#include "device/opencl/codegen/commands.h"
#include "device/opencl/gemm/last_resort.h"

/* Each slice reads and writes the whole result. */
#define LEAST_SLICE_DEPTH 16

static struct {
    __typeof__(CLBlastSgemmWithTempBuffer) *gemm;
    __typeof__(CLBlastSgemmStridedBatched) *batched_gemm;
    __typeof__(CLBlastSGemmTempBufferSize) *scratch_bytes;
    __typeof__(CLBlastClearCache) *clear_cache;
    bool is_whole;
} clblast;

static void load(void) {
    void *library = hk_library_open(HK_CLBLAST_LIBRARY);
#define FIND(field, name) (clblast.field = (__typeof__(name) *)hk_library_function(library, #name))
    clblast.is_whole =
        FIND(gemm, CLBlastSgemmWithTempBuffer) && FIND(batched_gemm, CLBlastSgemmStridedBatched) &&
        FIND(scratch_bytes, CLBlastSGemmTempBufferSize) && FIND(clear_cache, CLBlastClearCache);
    if (!clblast.is_whole)
        hk_notice("CLBlast is not installed, so a product that has no tuned kernel runs slowly");
}

bool hk_cl_has_clblast(const hk_cl_device *device) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (device->avoids_clblast || device->hardware.barriers_fail) return false;
    pthread_once(&once, load);
    return clblast.is_whole;
}

typedef struct gemm_call {
    const husk_tensor *node;
    hk_buffer *scratch;
} gemm_call;

static husk_status check(const hk_cl_device *device, CLBlastStatusCode code) {
    return hk_cl_check(device, (cl_int)code, "CLBlast's GEMM");
}

typedef struct gemm_operand {
    CLBlastTranspose transpose;
    size_t leading, stride;
} gemm_operand;

static gemm_operand operand_of(const husk_tensor *node, int index) {
    hk_cl_gemm_operand operand = hk_cl_gemm_operand_of(node, index);
    return (gemm_operand){operand.is_transposed ? CLBlastTransposeYes : CLBlastTransposeNo,
                          (size_t)operand.leading, (size_t)operand.stride};
}

static husk_status enqueue(const hk_cl_call *call, const hk_cl_command *command) {
    const gemm_call *gemm = command->context;
    const hk_cl_gemm_attrs *attrs = gemm->node->attrs;
    size_t m = (size_t)attrs->m, n = (size_t)attrs->n;
    /* A slice is a range of the sum, which it adds to those before it. */
    size_t first = (size_t)hk_cl_slice_start(command, attrs->k, call->slice);
    size_t k = (size_t)hk_cl_slice_start(command, attrs->k, call->slice + 1) - first;
    float beta = call->slice > 0 ? 1 : 0;
    size_t batch = (size_t)hk_count(gemm->node) / (m * n);
    gemm_operand a = operand_of(gemm->node, 0), b = operand_of(gemm->node, 1);
    hk_cl_memory left = hk_cl_tensor_memory(call->executable, gemm->node->inputs[0]);
    hk_cl_memory right = hk_cl_tensor_memory(call->executable, gemm->node->inputs[1]);
    hk_cl_memory result = hk_cl_tensor_memory(call->executable, gemm->node);
    size_t a_at = left.offset / sizeof(float) + first * (attrs->transposed[0] ? a.leading : 1);
    size_t b_at = right.offset / sizeof(float) + first * (attrs->transposed[1] ? 1 : b.leading);
    size_t c_at = result.offset / sizeof(float);
    cl_command_queue queue = call->queue;
    CLBlastStatusCode code =
        batch == 1
            ? clblast.gemm(CLBlastLayoutRowMajor, a.transpose, b.transpose, m, n, k, 1, left.buffer->handle,
                           a_at, a.leading, right.buffer->handle, b_at, b.leading, beta,
                           result.buffer->handle, c_at, n, &queue, call->event, gemm->scratch->handle)
            : clblast.batched_gemm(CLBlastLayoutRowMajor, a.transpose, b.transpose, m, n, k, 1,
                                   left.buffer->handle, a_at, a.leading, a.stride, right.buffer->handle, b_at,
                                   b.leading, b.stride, beta, result.buffer->handle, c_at, n, m * n, batch,
                                   &queue, call->event);
    return check(call->executable->device, code);
}

husk_status hk_cl_emit_clblast(const hk_cl_job *job) {
    hk_cl_device *device = job->target->device;
    const hk_cl_gemm_attrs *attrs = job->node->attrs;
    gemm_call *gemm = hk_pool_alloc(&job->schedule->pool, 1, sizeof *gemm);
    if (!gemm) return HUSK_ERR_MEMORY;
    atomic_store(&device->used_clblast, true);

    /* Offsets of 1 stand for any: at 0, CLBlast may plan on using a matrix in place. */
    gemm_operand a = operand_of(job->node, 0), b = operand_of(job->node, 1);
    size_t bytes = 0;
    HK_TRY(
        check(device, clblast.scratch_bytes(CLBlastLayoutRowMajor, a.transpose, b.transpose, (size_t)attrs->m,
                                            (size_t)attrs->n, (size_t)attrs->k, 1, a.leading, 1, b.leading, 1,
                                            (size_t)attrs->n, &device->queue, &bytes)));
    *gemm = (gemm_call){job->node, hk_cl_own_buffer(job->executable, bytes)};
    if (!gemm->scratch) return hk_failure();
    hk_cl_command command = {.name = "clblast_gemm",
                             .flops = 2.0 * (double)hk_count(job->node) * (double)attrs->k,
                             .enqueue = enqueue,
                             .context = gemm};
    command.slices = hk_cl_slices(job->target->hardware, command.flops, attrs->k / LEAST_SLICE_DEPTH);
    hk_cl_default_costs(job, &command);
    return hk_cl_append(job, command);
}

void hk_cl_release_clblast(hk_cl_device *device) {
    if (atomic_load(&device->used_clblast) && hk_cl_has_clblast(device)) clblast.clear_cache();
}

#else

bool hk_cl_has_clblast(const hk_cl_device *device) {
    (void)device;
    return false;
}

husk_status hk_cl_emit_clblast(const hk_cl_job *job) {
    (void)job;
    return hk_fail(HUSK_ERR_UNSUPPORTED, "this build has no CLBlast");
}

void hk_cl_release_clblast(hk_cl_device *device) {
    (void)device;
}

#endif
