/* Tensors to and from .npy files, and as text. */
#include "core/base/dtype.h"
#include "core/base/shape.h"
#include "core/base/text.h"
#include "core/graph/graph.h"
#include "husk/npy.h"
#include "io/file.h"

#include <string.h>

#define PRINT_WHOLE 1000
#define PRINT_EDGE 3
#define PRINT_DIGITS 6

husk_tensor *husk_load_npy(husk_graph *graph, const char *path) {
    if (!graph) {
        hk_null_handle("graph");
        return NULL;
    }
    husk_array *array = husk_array_load(path);
    if (!array) return hk_graph_failed(graph);
    husk_tensor *tensor = husk_constant(graph, array->dtype, array->shape, array->data, array->bytes);
    husk_array_free(array);
    return tensor;
}

husk_status husk_save_npy(husk_tensor *tensor, const char *path) {
    husk_array *array = husk_array_read(tensor);
    husk_status status = array ? husk_array_save(array, path) : hk_failure();
    husk_array_free(array);
    return status;
}

/* Walks the elements that are shown. */
typedef struct walk {
    const husk_array *array;
    bool shortened;
    int64_t index[HUSK_MAX_RANK];
} walk;

/* Moves on and returns the outermost axis that changed, or -1 at the end. */
static int advance(walk *at, bool *skipped) {
    for (int axis = at->array->shape.rank - 1; axis >= 0; axis--) {
        int64_t size = at->array->shape.dims[axis];
        *skipped = ++at->index[axis] == PRINT_EDGE && at->shortened && size > 2 * PRINT_EDGE;
        if (*skipped) at->index[axis] = size - PRINT_EDGE;
        if (at->index[axis] < size) return axis;
        at->index[axis] = 0;
    }
    return -1;
}

static hk_number_chars value_text(const walk *at) {
    const husk_array *array = at->array;
    int64_t place = 0;
    for (int axis = 0; axis < array->shape.rank; axis++)
        place = place * array->shape.dims[axis] + at->index[axis];
    hk_scalar scalar;
    hk_scalars_load(&scalar, (const char *)array->data + (size_t)place * husk_dtype_size(array->dtype),
                    array->dtype, 1);
    if (hk_is_float(array->dtype)) return hk_number_text(scalar.f, PRINT_DIGITS);
    hk_number_chars text;
    if (array->dtype == HUSK_BOOL)
        snprintf(text.chars, sizeof text.chars, "%s", scalar.i ? "true" : "false");
    else
        snprintf(text.chars, sizeof text.chars, "%lld", (long long)scalar.i);
    return text;
}

static void repeat(hk_text *text, char c, int count) {
    for (int i = 0; i < count; i++) hk_text_append(text, &c, 1);
}

static void put_separator(hk_text *text, int axis, int rank) {
    repeat(text, ',', 1);
    repeat(text, '\n', rank - 1 - axis);
    repeat(text, ' ', axis == rank - 1 ? 1 : axis + 1);
}

static void put_values(hk_text *text, const husk_array *array) {
    walk at = {array, husk_shape_count(array->shape) > PRINT_WHOLE, {0}};
    int rank = array->shape.rank, width = 0;
    bool skipped = false;
    do width = (int)hk_max(width, (int64_t)strlen(value_text(&at).chars));
    while (advance(&at, &skipped) >= 0);

    int axis = -1;
    do {
        repeat(text, '[', rank - 1 - axis);
        hk_text_printf(text, "%*s", width, value_text(&at).chars);
        axis = advance(&at, &skipped);
        repeat(text, ']', rank - 1 - axis);
        if (axis >= 0) put_separator(text, axis, rank);
        if (axis >= 0 && skipped) {
            repeat(text, '.', 3);
            put_separator(text, axis, rank);
        }
    } while (axis >= 0);
}

husk_status husk_print(husk_tensor *tensor, FILE *stream) {
    if (!stream) return hk_fail(HUSK_ERR_ARGUMENT, "the stream is NULL");
    husk_array *array = husk_array_read(tensor);
    if (!array) return hk_failure();
    const char *name = husk_tensor_name(tensor);
    hk_text text = {0};
    hk_text_printf(&text, "%s%s%s %s\n", name, *name ? ": " : "", husk_dtype_name(array->dtype),
                   hk_shape_text(array->shape).chars);
    if (array->bytes > 0)
        put_values(&text, array);
    else
        hk_text_printf(&text, "[]");
    repeat(&text, '\n', 1);
    husk_array_free(array);

    husk_status status = text.failed ? HUSK_ERR_MEMORY : HUSK_OK;
    if (status == HUSK_OK && fputs(hk_text_chars(&text), stream) < 0)
        status = hk_fail_errno("tensor", "print");
    hk_text_free(&text);
    return status;
}
