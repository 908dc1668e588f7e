/* Matrix products through CLBlast: the fallback for what no kernel of ours takes, and the baseline. */
#include "device/opencl/runtime/executable.h"

#include <clblast_c.h>

#include "core/ops/matmul.h"
#include "core/ops/view.h"
#include "device/opencl/codegen/commands.h"
#include "device/opencl/gemm/clblast.h"

/* Each slice reads and writes the whole result. */
#define LEAST_SLICE_DEPTH 16

typedef struct gemm_attrs {
    int64_t transposed[2];
    int64_t m, n, k;
} gemm_attrs;

/* Two row-major operands, each one matrix or one for each of the result's. */
static const hk_op gemm_op = {
    .name = "clblast_gemm",
    .op_class = HK_KERNEL,
    .input_count = 2,
    .attr_bytes = sizeof(gemm_attrs),
    .given_type = true,
};

typedef struct gemm_call {
    const husk_tensor *node;
    hk_buffer *scratch;
} gemm_call;

/* The matrices behind a broadcast of one matrix, and behind a transpose: CLBlast does both itself. */
static husk_tensor *stored_operand(husk_tensor *operand, int64_t *transposed) {
    if (operand->op == &hk_op_broadcast) {
        husk_shape all = operand->shape, one = operand->inputs[0]->shape;
        int64_t rows = all.dims[all.rank - 2], columns = all.dims[all.rank - 1];
        if (one.rank >= 2 && one.dims[one.rank - 2] == rows && one.dims[one.rank - 1] == columns &&
            husk_shape_count(one) == rows * columns)
            operand = operand->inputs[0];
    }
    if (operand->op != &hk_op_permute) return operand;
    const hk_permute_attrs *attrs = operand->attrs;
    int rank = operand->shape.rank;
    *transposed = attrs->order[rank - 1] == rank - 2;
    for (int i = 0; i < rank - 2; i++) *transposed = *transposed && attrs->order[i] == i;
    return *transposed ? operand->inputs[0] : operand;
}

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    (void)original;
    if (node->op != &hk_op_matmul || hk_cl_has_kernel(hk_rewriter_context(rewriter), node)) return node;
    int rank = node->shape.rank;
    gemm_attrs attrs = {.m = node->shape.dims[rank - 2],
                        .n = node->shape.dims[rank - 1],
                        .k = node->inputs[0]->shape.dims[rank - 1]};
    husk_tensor *operands[2];
    for (int i = 0; i < 2; i++) operands[i] = stored_operand(node->inputs[i], &attrs.transposed[i]);
    return hk_node_new(&(hk_node_spec){.op = &gemm_op,
                                       .input_count = 2,
                                       .inputs = operands,
                                       .attrs = &attrs,
                                       .dtype = HUSK_F32,
                                       .shape = node->shape});
}

static husk_status check(const hk_cl_device *device, CLBlastStatusCode code) {
    return hk_cl_check(device, (cl_int)code, "CLBlast's GEMM");
}

typedef struct gemm_operand {
    CLBlastTranspose transpose;
    size_t leading, stride;
} gemm_operand;

static gemm_operand operand_of(const husk_tensor *node, int index) {
    const gemm_attrs *attrs = node->attrs;
    int64_t rows = index == 0 ? attrs->m : attrs->k, columns = index == 0 ? attrs->k : attrs->n;
    return (gemm_operand){attrs->transposed[index] ? CLBlastTransposeYes : CLBlastTransposeNo,
                          (size_t)(attrs->transposed[index] ? rows : columns),
                          hk_count(node->inputs[index]) > rows * columns ? (size_t)(rows * columns) : 0};
}

static husk_status enqueue(const hk_cl_call *call, const hk_cl_command *command) {
    const gemm_call *gemm = command->context;
    const gemm_attrs *attrs = gemm->node->attrs;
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
            ? CLBlastSgemmWithTempBuffer(CLBlastLayoutRowMajor, a.transpose, b.transpose, m, n, k, 1,
                                         left.buffer->handle, a_at, a.leading, right.buffer->handle, b_at,
                                         b.leading, beta, result.buffer->handle, c_at, n, &queue, call->event,
                                         gemm->scratch->handle)
            : CLBlastSgemmStridedBatched(CLBlastLayoutRowMajor, a.transpose, b.transpose, m, n, k, 1,
                                         left.buffer->handle, a_at, a.leading, a.stride, right.buffer->handle,
                                         b_at, b.leading, b.stride, beta, result.buffer->handle, c_at, n,
                                         m * n, batch, &queue, call->event);
    return check(call->executable->device, code);
}

static husk_status emit(const hk_cl_job *job) {
    hk_cl_device *device = job->target->device;
    const gemm_attrs *attrs = job->node->attrs;
    if (device->hardware.barriers_fail)
        return hk_fail(HUSK_ERR_DEVICE, "CLBlast needs barriers, which fail on %s", device->base.info.name);
    gemm_call *gemm = hk_pool_alloc(&job->schedule->pool, 1, sizeof *gemm);
    if (!gemm) return HUSK_ERR_MEMORY;
    atomic_store(&device->used_clblast, true);

    /* Offsets of 1 stand for any: at 0, CLBlast may plan on using a matrix in place. */
    gemm_operand a = operand_of(job->node, 0), b = operand_of(job->node, 1);
    size_t bytes = 0;
    HK_TRY(check(device,
                 CLBlastSGemmTempBufferSize(CLBlastLayoutRowMajor, a.transpose, b.transpose, (size_t)attrs->m,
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

static const hk_cl_kernel kernels[] = {{.name = "clblast_gemm", .op = &gemm_op, .emit = emit},
                                       {.name = NULL}};

const hk_cl_kernel_group hk_cl_clblast_group = {.kernels = kernels, .rewrite = rewrite};

void hk_cl_release_clblast(hk_cl_device *device) {
    if (atomic_load(&device->used_clblast)) CLBlastClearCache();
}
