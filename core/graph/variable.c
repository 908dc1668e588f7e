#include "core/graph/variable.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/memory.h"

/* Values this small keep their host copy, which spares constant folding a wait for the device. */
#define KEPT_HOST_BYTES 256

hk_variable *hk_variable_new(husk_device *device, husk_dtype dtype, husk_shape shape) {
    hk_variable *variable = hk_alloc(1, sizeof *variable);
    if (!variable) return NULL;
    static atomic_uint_fast64_t made;
    atomic_init(&variable->references, 1);
    variable->serial = atomic_fetch_add(&made, 1) + 1;
    variable->device = hk_device_retain(device);
    variable->dtype = dtype;
    variable->shape = shape;
    return variable;
}

hk_variable *hk_variable_new_like(const hk_variable *other) {
    hk_variable *variable = hk_variable_new(other->device, other->dtype, other->shape);
    if (variable) variable->channels_last = other->channels_last;
    return variable;
}

hk_variable *hk_variable_retain(hk_variable *variable) {
    if (variable) atomic_fetch_add(&variable->references, 1);
    return variable;
}

void hk_variable_release(hk_variable *variable) {
    if (!variable || atomic_fetch_sub(&variable->references, 1) != 1) return;
    hk_buffer_release(variable->buffer);
    husk_device_free(variable->device);
    free(variable->host);
    free(variable);
}

size_t hk_variable_bytes(const hk_variable *variable) {
    return husk_bytes_of(variable->dtype, variable->shape);
}

hk_order hk_variable_order(const hk_variable *variable) {
    return variable->channels_last ? hk_order_channels_last(variable->shape.rank) : hk_order_row_major();
}

static void drop_host_copy(hk_variable *variable) {
    free(variable->host);
    variable->host = NULL;
}

void hk_variable_changed(hk_variable *variable) {
    variable->version++;
    drop_host_copy(variable);
}

static bool is_reordered(const hk_variable *variable) {
    hk_layout layout = hk_layout_dense(variable->shape, hk_variable_order(variable));
    return !hk_layout_is_dense(&layout, variable->shape, hk_order_row_major());
}

size_t hk_variable_stored_index(const hk_variable *variable, int64_t index) {
    if (!variable->channels_last) return (size_t)index;
    int64_t channels = variable->shape.dims[1];
    int64_t pixels = hk_shape_product(variable->shape, 2, variable->shape.rank);
    int64_t within = index % (channels * pixels);
    return (size_t)(index - within + within % pixels * channels + within / pixels);
}

/* Transposes each of the variable's outermost slices, taken as `rows` x `columns` elements. */
static void transpose_slices(const hk_variable *variable, char *to, const char *from, int64_t rows) {
    size_t size = hk_unit_size(variable->dtype);
    int64_t slice = hk_shape_product(variable->shape, 1, variable->shape.rank), columns = slice / rows;
    for (int64_t outer = 0; outer < variable->shape.dims[0]; outer++, to += (size_t)slice * size) {
        for (int64_t row = 0; row < rows; row++) {
            for (int64_t column = 0; column < columns; column++, from += size)
                memcpy(to + (size_t)(column * rows + row) * size, from, size);
        }
    }
}

static husk_status upload(const hk_variable *variable, const void *data) {
    size_t bytes = hk_variable_bytes(variable);
    const hk_backend *backend = variable->device->backend;
    if (bytes == 0) return HUSK_OK;
    if (!is_reordered(variable)) return backend->write(variable->buffer, variable->offset, data, bytes);
    char *stored = hk_alloc(bytes, 1);
    if (!stored) return HUSK_ERR_MEMORY;
    transpose_slices(variable, stored, data, variable->shape.dims[1]);
    husk_status status = backend->write(variable->buffer, variable->offset, stored, bytes);
    free(stored);
    return status;
}

static husk_status download(const hk_variable *variable, void *data) {
    size_t bytes = hk_variable_bytes(variable);
    const hk_backend *backend = variable->device->backend;
    if (!is_reordered(variable)) return backend->read(variable->buffer, variable->offset, data, bytes);
    char *stored = hk_alloc(bytes, 1);
    if (!stored) return HUSK_ERR_MEMORY;
    husk_status status = backend->read(variable->buffer, variable->offset, stored, bytes);
    if (status == HUSK_OK)
        transpose_slices(variable, data, stored, hk_shape_product(variable->shape, 2, variable->shape.rank));
    free(stored);
    return status;
}

static husk_status upload_first_value(const hk_variable *variable) {
    size_t bytes = hk_variable_bytes(variable);
    if (bytes == 0) return HUSK_OK;
    if (variable->host) return upload(variable, variable->host);
    if (variable->init.kind == HUSK_INIT_DEFAULT || variable->init.kind == HUSK_INIT_CONSTANT) {
        int64_t element = 0;
        hk_init_draw(variable->init, variable->stream, variable->dtype, HUSK_SCALAR, &element);
        return variable->device->backend->fill(variable->buffer, variable->offset, bytes, &element,
                                               hk_unit_size(variable->dtype));
    }
    void *drawn = hk_alloc(bytes, 1);
    if (!drawn) return HUSK_ERR_MEMORY;
    hk_init_draw(variable->init, variable->stream, variable->dtype, variable->shape, drawn);
    husk_status status = upload(variable, drawn);
    free(drawn);
    return status;
}

static husk_status settle(hk_variable *variable, hk_buffer *buffer) {
    variable->buffer = buffer;
    husk_status status = upload_first_value(variable);
    variable->buffer = status == HUSK_OK ? hk_buffer_retain(buffer) : NULL;
    if (status != HUSK_OK) return status;
    variable->placements++;
    if (hk_variable_bytes(variable) > KEPT_HOST_BYTES) drop_host_copy(variable);
    return HUSK_OK;
}

static bool is_unplaced(const hk_variable *variable) {
    return variable && !variable->buffer;
}

/* Places the longest run from `*first` on that fits one buffer. A capacity marks a variable as counted. */
static husk_status place_run(hk_variable *const *variables, int count, int *first) {
    husk_device *device = variables[*first]->device;
    size_t total = 0;
    int end = *first;
    for (; end < count; end++) {
        hk_variable *variable = variables[end];
        if (!is_unplaced(variable) || variable->capacity > 0) continue;
        size_t bytes = (size_t)hk_round_up(hk_max((int64_t)hk_variable_bytes(variable), 1), HK_ALIGNMENT);
        if (total > 0 && total + bytes > device->info.max_buffer_bytes) break;
        variable->offset = total;
        variable->capacity = bytes;
        total += bytes;
    }
    hk_buffer *buffer = hk_buffer_new(device, total);
    husk_status status = buffer ? HUSK_OK : hk_failure();
    for (; *first < end; ++*first) {
        hk_variable *variable = variables[*first];
        if (status == HUSK_OK && is_unplaced(variable)) status = settle(variable, buffer);
        if (is_unplaced(variable)) variable->capacity = 0;
    }
    hk_buffer_release(buffer);
    return status;
}

husk_status hk_variables_place(hk_variable *const *variables, int count) {
    for (int next = 0; next < count;) {
        if (is_unplaced(variables[next]))
            HK_TRY(place_run(variables, count, &next));
        else
            next++;
    }
    return HUSK_OK;
}

husk_status hk_variable_resize(hk_variable *variable, husk_shape shape) {
    if (hk_shape_equal(variable->shape, shape)) return HUSK_OK;
    HK_TRY(hk_shape_check(shape));
    variable->shape = shape;
    hk_variable_changed(variable);
    if (hk_variable_bytes(variable) > variable->capacity) {
        hk_buffer_release(variable->buffer);
        variable->buffer = NULL;
        variable->capacity = 0;
    }
    return HUSK_OK;
}

husk_status hk_variable_write(hk_variable *variable, const void *data) {
    if (variable->buffer) {
        hk_variable_changed(variable);
        return upload(variable, data);
    }
    size_t bytes = hk_variable_bytes(variable);
    void *copy = hk_resize(NULL, bytes, 1);
    if (!copy) return HUSK_ERR_MEMORY;
    if (bytes > 0) memcpy(copy, data, bytes);
    hk_variable_changed(variable);
    variable->host = copy;
    return HUSK_OK;
}

husk_status hk_variable_read(hk_variable *variable, void *data) {
    size_t bytes = hk_variable_bytes(variable);
    if (bytes == 0) return HUSK_OK;
    if (variable->host)
        memcpy(data, variable->host, bytes);
    else if (!variable->buffer)
        hk_init_draw(variable->init, variable->stream, variable->dtype, variable->shape, data);
    else
        return download(variable, data);
    return HUSK_OK;
}

husk_status hk_variable_write_scalars(hk_variable *variable, const hk_scalar *scalars, void *scratch) {
    int64_t count = hk_unit_count(variable->dtype, variable->shape);
    if (count == 0 || !variable->buffer || !is_reordered(variable)) {
        hk_scalars_store(scratch, scalars, variable->dtype, count);
        return hk_variable_write(variable, scratch);
    }
    size_t size = hk_unit_size(variable->dtype);
    for (int64_t i = 0; i < count; i++)
        hk_scalars_store((char *)scratch + hk_variable_stored_index(variable, i) * size, &scalars[i],
                         variable->dtype, 1);
    hk_variable_changed(variable);
    return variable->device->backend->write(variable->buffer, variable->offset, scratch,
                                            (size_t)count * size);
}

husk_status hk_variable_read_scalars(hk_variable *variable, hk_scalar *scalars, void *scratch) {
    int64_t count = hk_unit_count(variable->dtype, variable->shape);
    if (count == 0 || !variable->buffer || !is_reordered(variable)) {
        HK_TRY(hk_variable_read(variable, scratch));
        hk_scalars_load(scalars, scratch, variable->dtype, count);
        return HUSK_OK;
    }
    size_t size = hk_unit_size(variable->dtype);
    HK_TRY(
        variable->device->backend->read(variable->buffer, variable->offset, scratch, (size_t)count * size));
    for (int64_t i = 0; i < count; i++)
        hk_scalars_load(&scalars[i], (char *)scratch + hk_variable_stored_index(variable, i) * size,
                        variable->dtype, 1);
    return HUSK_OK;
}

husk_status hk_variable_copy_on_device(hk_variable *to, hk_variable *from) {
    HK_TRY(hk_variables_place(&to, 1));
    HK_TRY(hk_variables_place(&from, 1));
    hk_variable_changed(to);
    size_t bytes = hk_variable_bytes(from);
    return bytes ? to->device->backend->copy(to->buffer, to->offset, from->buffer, from->offset, bytes)
                 : HUSK_OK;
}

husk_status hk_variable_copy_value(hk_variable *to, hk_variable *from) {
    void *value = hk_alloc(hk_variable_bytes(from), 1);
    if (!value) return HUSK_ERR_MEMORY;
    husk_status status = hk_variable_read(from, value);
    if (status == HUSK_OK) status = hk_variable_write(to, value);
    free(value);
    return status;
}
