/* Sharing a queue and buffers with the program. */
#include "husk/opencl.h"

#include "core/ops/leaf.h"
#include "core/runtime/plan.h"
#include "device/opencl/device.h"
#include "device/opencl/runtime/context.h"
#include "device/reference/reference.h"

static husk_status device_of_queue(cl_command_queue queue, cl_device_id *id) {
    cl_command_queue_properties properties;
    if (!queue ||
        clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof(cl_device_id), id, NULL) != CL_SUCCESS ||
        clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof properties, &properties, NULL) != CL_SUCCESS)
        return hk_fail(HUSK_ERR_ARGUMENT, "that is not an OpenCL command queue");
    if (properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "the queue runs out of order, and Husk needs one that does not");
    return HUSK_OK;
}

husk_device *husk_opencl_device(cl_command_queue queue) {
    cl_device_id id;
    if (device_of_queue(queue, &id) != HUSK_OK) return NULL;
    return hk_cl_open(id, queue, hk_reference_evaluate);
}

cl_command_queue husk_opencl_queue(husk_device *device) {
    return device && hk_cl_is_device(device) ? hk_cl_device_of(device)->queue : NULL;
}

/* Checks a range of the program's buffer, and wraps it for one copy. */
static husk_status borrow(husk_device *device, cl_mem memory, size_t offset, size_t bytes,
                          hk_buffer *buffer) {
    if (!hk_cl_is_device(device)) return hk_fail(HUSK_ERR_ARGUMENT, "the graph is not on an OpenCL device");
    cl_context context;
    *buffer = (hk_buffer){.device = device, .handle = memory};
    if (!memory ||
        clGetMemObjectInfo(memory, CL_MEM_SIZE, sizeof buffer->bytes, &buffer->bytes, NULL) != CL_SUCCESS ||
        clGetMemObjectInfo(memory, CL_MEM_CONTEXT, sizeof(cl_context), &context, NULL) != CL_SUCCESS ||
        context != hk_cl_device_of(device)->context)
        return hk_fail(HUSK_ERR_ARGUMENT, "that is not a buffer of the device's context");
    if (offset > buffer->bytes || bytes > buffer->bytes - offset)
        return hk_fail(HUSK_ERR_SHAPE, "%zu bytes at %zu reach past the buffer's %zu", bytes, offset,
                       buffer->bytes);
    return HUSK_OK;
}

husk_status husk_opencl_write(husk_tensor *input, husk_shape shape, cl_mem buffer, size_t offset) {
    if (!input) return hk_null_handle("tensor");
    if (input->op != &hk_op_input)
        return hk_fail(HUSK_ERR_ARGUMENT, "only an input can be set from a buffer");
    HK_TRY(hk_shape_check(shape));
    size_t bytes = husk_bytes_of(input->dtype, shape);
    hk_buffer from;
    HK_TRY(borrow(input->graph->device, buffer, offset, bytes, &from));
    HK_TRY(hk_input_resize(input, shape));
    hk_variable *variable = input->variable;
    HK_TRY(hk_variables_place(&variable, 1));
    hk_variable_changed(variable);
    return bytes > 0 ? hk_cl_copy(variable->buffer, variable->offset, &from, offset, bytes) : HUSK_OK;
}

husk_status husk_opencl_read(husk_tensor *tensor, cl_mem buffer, size_t offset, size_t bytes) {
    if (!tensor) return hk_null_handle("tensor");
    hk_buffer to;
    HK_TRY(borrow(tensor->graph->device, buffer, offset, bytes, &to));
    hk_plan *plan;
    HK_TRY(hk_plan_get(tensor->graph,
                       &(hk_request){.outputs = &(hk_output){.tensor = tensor}, .output_count = 1}, &plan));
    HK_TRY(hk_check_bytes(tensor->dtype, hk_plan_output_shape(plan, 0), &to, bytes));
    HK_TRY(hk_plan_run(plan, NULL));
    size_t from_offset;
    hk_buffer *from = hk_plan_output_memory(plan, 0, &from_offset);
    return bytes > 0 ? hk_cl_copy(&to, offset, from, from_offset, bytes) : HUSK_OK;
}
