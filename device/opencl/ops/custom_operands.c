#include "device/opencl/ops/custom.h"

/* A copy, or without `from` a fill with zeros. */
typedef struct transfer {
    hk_cl_operand to;
    const husk_tensor *from;
} transfer;

hk_cl_operand hk_cl_tensor_operand(const husk_tensor *tensor) {
    return (hk_cl_operand){tensor, {-1, tensor->dtype}, hk_count(tensor)};
}

hk_cl_operand hk_cl_scratch_operand(const hk_cl_job *job, husk_dtype dtype, int64_t count) {
    return (hk_cl_operand){NULL, hk_cl_scratch_new(job, dtype, count), count};
}

void hk_cl_declare_operand(hk_cl_builder *builder, const char *name, hk_cl_operand operand, bool writes) {
    if (!operand.tensor)
        hk_cl_uses(builder, name, operand.scratch);
    else if (writes)
        hk_cl_writes(builder, name, operand.tensor);
    else
        hk_cl_reads(builder, name, operand.tensor);
}

static husk_status enqueue_transfer(const hk_cl_call *call, const hk_cl_command *command) {
    const transfer *work = command->context;
    hk_cl_memory to = work->to.tensor ? hk_cl_tensor_memory(call->executable, work->to.tensor)
                                      : hk_cl_memory_of(call->executable, work->to.scratch.storage);
    size_t size = husk_dtype_size(work->to.scratch.dtype), bytes = (size_t)work->to.count * size;
    cl_int code;
    if (work->from) {
        hk_cl_memory from = hk_cl_tensor_memory(call->executable, work->from);
        code = clEnqueueCopyBuffer(call->queue, from.buffer->handle, to.buffer->handle, from.offset,
                                   to.offset, bytes, 0, NULL, call->event);
    } else {
        code = clEnqueueFillBuffer(call->queue, to.buffer->handle, &(cl_long){0}, size, to.offset, bytes, 0,
                                   NULL, call->event);
    }
    return hk_cl_check(call->executable->device, code, command->name);
}

static husk_status append_transfer(const hk_cl_job *job, const char *name, transfer work) {
    if (!work.to.tensor && work.to.scratch.storage < 0) return HUSK_ERR_MEMORY;
    if (work.to.count == 0) return HUSK_OK;
    hk_cl_command command = {.name = name,
                             .enqueue = enqueue_transfer,
                             .context = hk_pool_copy(&job->schedule->pool, &work, 1, sizeof work)};
    if (!command.context) return HUSK_ERR_MEMORY;
    hk_cl_default_costs(job, &command);
    return hk_cl_append(job, command);
}

husk_status hk_cl_zero_operand(const hk_cl_job *job, hk_cl_operand operand) {
    return append_transfer(job, "custom_zeros", (transfer){operand, NULL});
}

husk_status hk_cl_input_operands(const hk_cl_job *job, hk_cl_operand inputs[HUSK_OP_MAX_INPUTS]) {
    for (int i = 0; i < job->node->input_count; i++) {
        const husk_tensor *input = job->node->inputs[i];
        inputs[i] = hk_cl_tensor_operand(input);
        if (!job->target->device->base.guarded || !hk_value_of(job->schedule, input)->base->variable)
            continue;
        /* Only temporaries have NaN behind them, which shows a read past the end. */
        inputs[i] = hk_cl_scratch_operand(job, input->dtype, hk_count(input));
        HK_TRY(append_transfer(job, "custom_guard", (transfer){inputs[i], input}));
    }
    return HUSK_OK;
}
