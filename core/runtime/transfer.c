/* Moving values between the program and its tensors. */
#include <stdlib.h>

#include "core/ops/leaf.h"
#include "core/runtime/plan.h"

#define MAX_PATTERN_BYTES 128
/* Reads of up to this many tensors allocate nothing. */
#define FEW_OUTPUTS 32

static husk_status check_writable(const husk_tensor *tensor) {
    if (!tensor) return hk_null_handle("tensor");
    if (tensor->variable && tensor->op != &hk_op_constant) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "only inputs and variables can be written, not a result of %s",
                   tensor->op->name);
}

static husk_status write_input(husk_tensor *input, husk_shape shape, const void *data) {
    HK_TRY(hk_input_resize(input, shape));
    /* An input has a buffer to itself, which it can trade for a larger one. */
    husk_status status = hk_variables_place(&input->variable, 1);
    if (status == HUSK_OK) status = hk_variable_write(input->variable, data);
    if (status != HUSK_OK) input->variable->shape.rank = -1;
    return status;
}

husk_status husk_write_shaped(husk_tensor *tensor, husk_shape shape, const void *data, size_t bytes) {
    HK_TRY(check_writable(tensor));
    HK_TRY(hk_shape_check(shape));
    if (husk_shape_count(shape) < 0)
        return hk_fail(HUSK_ERR_SHAPE, "data cannot have the open shape %s", hk_shape_text(shape).chars);
    if (hk_check_bytes(tensor->dtype, shape, data, bytes) != HUSK_OK) {
        hk_add_context("writing '%s'", husk_tensor_name(tensor));
        return hk_failure();
    }
    if (tensor->op == &hk_op_input) return write_input(tensor, shape, data);
    HK_TRY(hk_input_resize(tensor, shape));
    return hk_variable_write(tensor->variable, data);
}

husk_status husk_write(husk_tensor *tensor, const void *data, size_t bytes) {
    HK_TRY(check_writable(tensor));
    husk_shape shape = tensor->shape;
    int open = -1;
    for (int i = 0; i < shape.rank; i++) {
        if (shape.dims[i] < 0 && open >= 0)
            return hk_fail(HUSK_ERR_SHAPE, "'%s' has several open dimensions: use husk_write_shaped",
                           husk_tensor_name(tensor));
        if (shape.dims[i] < 0) open = i;
    }
    if (open >= 0) {
        shape.dims[open] = 1;
        size_t slice_bytes = husk_bytes_of(tensor->dtype, shape);
        if (slice_bytes == 0 || bytes % slice_bytes != 0 || bytes > (size_t)INT64_MAX)
            return hk_fail(HUSK_ERR_SHAPE, "writing '%s': %s %s takes a multiple of %zu bytes, not %zu",
                           husk_tensor_name(tensor), husk_dtype_name(tensor->dtype),
                           hk_shape_text(tensor->shape).chars, slice_bytes, bytes);
        shape.dims[open] = (int64_t)(bytes / slice_bytes);
    }
    return husk_write_shaped(tensor, shape, data, bytes);
}

static husk_status check_written(const husk_tensor *leaf) {
    if (leaf->variable->shape.rank >= 0) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "input '%s' has not been written", husk_tensor_name(leaf));
}

static husk_status read_leaf(husk_tensor *leaf, void *data, size_t bytes) {
    HK_TRY(check_written(leaf));
    HK_TRY(hk_check_bytes(leaf->dtype, leaf->variable->shape, data, bytes));
    HK_TRY(hk_variable_read(leaf->variable, data));
    return hk_report_fault(leaf->graph);
}

static husk_status read_all(int count, husk_tensor *const *tensors, void *const *data, const size_t *bytes,
                            hk_output *outputs) {
    hk_request request = {.mode = HUSK_MODE_EVAL, .outputs = outputs};
    for (int i = 0; i < count; i++) {
        if (!tensors[i]->variable) outputs[request.output_count++] = (hk_output){.tensor = tensors[i]};
    }
    hk_plan *plan = NULL;
    if (request.output_count > 0) {
        HK_TRY(hk_plan_get(tensors[0]->graph, &request, &plan));
        HK_TRY(hk_plan_run(plan, NULL));
    }
    for (int i = 0, output = 0; i < count; i++) {
        HK_TRY(tensors[i]->variable ? read_leaf(tensors[i], data[i], bytes[i])
                                    : hk_plan_read(plan, output++, data[i], bytes[i]));
    }
    return HUSK_OK;
}

husk_status husk_read_many(int count, husk_tensor *const *tensors, void *const *data, const size_t *bytes) {
    if (count < 0 || (count > 0 && (!tensors || !data || !bytes)))
        return hk_fail(HUSK_ERR_ARGUMENT, "a read needs a list of tensors, of memory and of sizes");
    for (int i = 0; i < count; i++) {
        if (!tensors[i]) return hk_null_handle("tensor");
        HK_TRY(husk_graph_status(tensors[i]->graph));
        if (tensors[i]->graph != tensors[0]->graph)
            return hk_fail(HUSK_ERR_ARGUMENT, "the tensors belong to different graphs");
    }
    hk_output few[FEW_OUTPUTS];
    hk_output *outputs = count <= FEW_OUTPUTS ? few : hk_alloc((size_t)count, sizeof *outputs);
    if (!outputs) return HUSK_ERR_MEMORY;
    husk_status status = read_all(count, tensors, data, bytes, outputs);
    if (outputs != few) free(outputs);
    return status;
}

husk_status husk_read(husk_tensor *tensor, void *data, size_t bytes) {
    return husk_read_many(1, &tensor, &data, &bytes);
}

husk_status husk_resolve_shape(husk_tensor *tensor, husk_shape *shape) {
    if (!tensor) return hk_null_handle("tensor");
    if (!shape) return hk_fail(HUSK_ERR_ARGUMENT, "there is nowhere to put the shape");
    if (hk_count(tensor) >= 0) {
        *shape = tensor->shape;
        return HUSK_OK;
    }
    hk_request request = {
        .mode = HUSK_MODE_EVAL, .outputs = &(hk_output){.tensor = tensor}, .output_count = 1};
    HK_TRY(hk_plan_run_cuts(tensor->graph, &request));
    const hk_plan *cached = hk_plan_find(tensor->graph, &request);
    if (cached) {
        *shape = hk_plan_output_shape(cached, 0);
        return HUSK_OK;
    }
    hk_program program;
    HK_TRY(hk_program_lower(tensor->graph, &request, &program));
    *shape = program.outputs[0].tensor->shape;
    hk_program_free(&program);
    return HUSK_OK;
}

/* Checks a range of a leaf's bytes, and puts the leaf on the device. */
static husk_status reach_bytes(husk_tensor *leaf, size_t offset, size_t bytes) {
    if (!leaf) return hk_null_handle("tensor");
    if (!leaf->variable)
        return hk_fail(HUSK_ERR_ARGUMENT, "a result of %s has no bytes to reach", leaf->op->name);
    HK_TRY(check_written(leaf));
    size_t size = hk_variable_bytes(leaf->variable);
    if (offset > size || bytes > size - offset)
        return hk_fail(HUSK_ERR_SHAPE, "%zu bytes at %zu reach past the %zu bytes of '%s'", bytes, offset,
                       size, husk_tensor_name(leaf));
    return hk_variables_place(&leaf->variable, 1);
}

/* A row-major stand-in on the device for a variable that is stored in another order; otherwise itself. */
static husk_status open_row_major(hk_variable *variable, hk_variable **twin) {
    if (!variable->channels_last) {
        *twin = hk_variable_retain(variable);
        return HUSK_OK;
    }
    *twin = hk_variable_new(variable->device, variable->dtype, variable->shape);
    if (!*twin) return HUSK_ERR_MEMORY;
    HK_TRY(hk_variable_copy_value(*twin, variable));
    return hk_variables_place(twin, 1);
}

static husk_status write_back(hk_variable *variable, hk_variable *twin) {
    hk_variable_changed(twin);
    return twin == variable ? HUSK_OK : hk_variable_copy_value(variable, twin);
}

husk_status husk_fill_bytes(husk_tensor *tensor, size_t offset, size_t bytes, const void *pattern,
                            size_t pattern_bytes) {
    HK_TRY(check_writable(tensor));
    if (!pattern || pattern_bytes < 1 || pattern_bytes > MAX_PATTERN_BYTES)
        return hk_fail(HUSK_ERR_ARGUMENT, "a fill needs a pattern of 1 to %d bytes", MAX_PATTERN_BYTES);
    HK_TRY(reach_bytes(tensor, offset, bytes));
    if (bytes == 0) return HUSK_OK;
    hk_variable *to;
    husk_status status = open_row_major(tensor->variable, &to);
    if (status == HUSK_OK)
        status = to->device->backend->fill(to->buffer, to->offset + offset, bytes, pattern, pattern_bytes);
    if (status == HUSK_OK) status = write_back(tensor->variable, to);
    hk_variable_release(to);
    return status;
}

husk_status husk_copy_bytes(husk_tensor *to, size_t to_offset, husk_tensor *from, size_t from_offset,
                            size_t bytes) {
    HK_TRY(check_writable(to));
    HK_TRY(reach_bytes(to, to_offset, bytes));
    HK_TRY(reach_bytes(from, from_offset, bytes));
    if (to->graph->device != from->graph->device)
        return hk_fail(HUSK_ERR_ARGUMENT, "bytes can be copied only within one device");
    if (bytes == 0) return HUSK_OK;
    if (to->variable == from->variable && to_offset < from_offset + bytes && from_offset < to_offset + bytes)
        return hk_fail(HUSK_ERR_ARGUMENT, "the two ranges of a copy overlap");
    hk_variable *target, *source = NULL;
    husk_status status = open_row_major(to->variable, &target);
    if (status == HUSK_OK) status = open_row_major(from->variable, &source);
    if (status == HUSK_OK)
        status = target->device->backend->copy(target->buffer, target->offset + to_offset, source->buffer,
                                               source->offset + from_offset, bytes);
    if (status == HUSK_OK) status = write_back(to->variable, target);
    hk_variable_release(target);
    hk_variable_release(source);
    return status;
}
