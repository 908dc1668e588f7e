/* Runs of variables that lie side by side on the device, and so can be handled as one array. */
#ifndef HK_TRAIN_SPANS_H
#define HK_TRAIN_SPANS_H

#include "core/graph/variable.h"

/* Variables `first` to `first + count - 1`, with the padding between them. */
typedef struct hk_variable_span {
    hk_buffer *buffer;
    size_t offset, bytes;
    int first, count;
} hk_variable_span;

/* Cuts placed variables into spans, from the last variable to the first, ending each once it has
 * `enough_bytes`. `spans` has room for `count`. Returns their number. */
int hk_spans_of(hk_variable *const *variables, int count, size_t enough_bytes, hk_variable_span *spans);

/* The span as an f32 vector that shares its memory. NULL on failure. */
hk_variable *hk_span_variable(const hk_variable_span *span);

#endif
