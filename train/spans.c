#include "train/spans.h"

#include "core/base/memory.h"

static bool precedes(const hk_variable *variable, const hk_variable_span *span) {
    size_t end = variable->offset + hk_variable_bytes(variable);
    return variable->buffer == span->buffer && end <= span->offset && span->offset - end < HK_ALIGNMENT;
}

int hk_spans_of(hk_variable *const *variables, int count, size_t enough_bytes, hk_variable_span *spans) {
    int span_count = 0;
    for (int i = count - 1; i >= 0; i--) {
        const hk_variable *variable = variables[i];
        hk_variable_span *last = span_count ? &spans[span_count - 1] : NULL;
        if (last && last->bytes < enough_bytes && precedes(variable, last))
            *last = (hk_variable_span){last->buffer, variable->offset,
                                       last->offset + last->bytes - variable->offset, i, last->count + 1};
        else
            spans[span_count++] =
                (hk_variable_span){variable->buffer, variable->offset, hk_variable_bytes(variable), i, 1};
    }
    return span_count;
}

hk_variable *hk_span_variable(const hk_variable_span *span) {
    int64_t count = (int64_t)(span->bytes / sizeof(float));
    hk_variable *vector = hk_variable_new(span->buffer->device, HUSK_F32, HUSK_SHAPE(count));
    if (!vector) return NULL;
    vector->buffer = hk_buffer_retain(span->buffer);
    vector->offset = span->offset;
    vector->capacity = span->bytes;
    vector->placements = 1;
    return vector;
}
