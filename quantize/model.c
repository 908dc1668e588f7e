/* Rebuilding a model over weights in blocks. */
#include <math.h>

#include "core/base/blocks.h"
#include "core/ops/leaf.h"
#include "core/ops/quantize.h"
#include "husk/quantize.h"
#include "husk/shape.h"
#include "quantize/rebuild.h"

typedef struct settings {
    husk_dtype dtype;
    husk_quantize_opts opts;
} settings;

/* `row` has room for one. */
static void quantize_rows(const hk_weight_rows *m, float *row, char *blocks, husk_quantized_weight *report) {
    double errors = 0, squares = 0;
    for (int64_t r = 0; r < m->rows; r++, blocks += report->bytes / (size_t)m->rows) {
        const float *from = m->values + r * m->row_stride;
        for (int64_t i = 0; i < m->length; i++) row[i] = from[i * m->stride];
        hk_quantize_row(report->dtype, row, m->length, blocks);
        hk_dequantize_row(report->dtype, blocks, m->length, row);
        for (int64_t i = 0; i < m->length; i++) {
            double value = from[i * m->stride], error = fabs(row[i] - value);
            errors += error * error;
            squares += value * value;
            if (error > report->largest_error) report->largest_error = error;
        }
    }
    report->relative_error = squares == 0 ? 0 : sqrt(errors / squares);
}

static husk_tensor *store_blocks(hk_rebuilder *q, const hk_weight_rows *m, husk_quantized_weight *report,
                                 hk_pool *pool) {
    husk_shape stored = HUSK_SHAPE(m->rows, hk_round_up(m->length, HK_BLOCK_ELEMENTS));
    if (m->experts) stored = HUSK_SHAPE(m->experts, m->rows / m->experts, stored.dims[1]);
    husk_dtype dtype = report->dtype = ((const settings *)q->context)->dtype;
    report->bytes = husk_bytes_of(dtype, stored);
    float *row = hk_pool_alloc(pool, (size_t)m->length, sizeof *row);
    char *blocks = hk_pool_alloc(pool, report->bytes, 1);
    if (!row || !blocks) return hk_graph_failed(q->into);
    quantize_rows(m, row, blocks, report);
    if (!isfinite(report->relative_error))
        return hk_graph_fail(q->into, HUSK_ERR_ARGUMENT,
                             "'%s' holds values that are not finite or too large for %s", report->name,
                             husk_dtype_name(dtype));
    return hk_leaf_with(q->into, &hk_op_variable, report->name, dtype, stored, blocks);
}

/* A tensor of the leaf's shape, so that it serves every use of a tied weight. */
static husk_tensor *convert_weight(hk_rebuilder *q, const husk_tensor *leaf, const hk_weight_rows *m,
                                   hk_pool *pool) {
    const husk_quantize_opts *opts = &((const settings *)q->context)->opts;
    bool transposed = q->nodes[leaf->id].kind == HK_OUTPUTS_LAST;
    husk_quantized_weight report = {.name = leaf->name,
                                    .shape = leaf->shape,
                                    .dtype = HUSK_F32,
                                    .folded = q->nodes[leaf->id].fold != NULL,
                                    .float_bytes = hk_tensor_bytes(leaf),
                                    .bytes = hk_tensor_bytes(leaf)};
    husk_tensor *twin;
    if (m->length < HK_BLOCK_ELEMENTS) {
        twin = hk_leaf_with(q->into, leaf->op, leaf->name, HUSK_F32, leaf->shape, m->values);
    } else {
        twin = husk_dequantize_as(store_blocks(q, m, &report, pool),
                                  transposed ? HUSK_SHAPE(m->rows, m->length) : leaf->shape);
        if (transposed) twin = husk_transpose(twin, 0, 1);
    }
    if (twin && opts->on_weight) opts->on_weight(&report, opts->user);
    return twin;
}

husk_graph *husk_quantize_model_sized(husk_graph *model, husk_dtype dtype, const husk_quantize_opts *opts,
                                      size_t size) {
    settings given = {.dtype = dtype};
    if (hk_check_model_to_quantize(model) != HUSK_OK || hk_check_block_type(dtype) != HUSK_OK ||
        hk_read_opts(&given.opts, sizeof given.opts, opts, size) != HUSK_OK)
        return NULL;
    hk_pool pool = {0};
    hk_rebuilder rebuilder = {.model = model,
                              .nodes = hk_find_weight_uses(model, &pool),
                              .convert_weight = convert_weight,
                              .context = &given};
    husk_graph *quantized = rebuilder.nodes ? hk_rebuild(&rebuilder) : NULL;
    hk_pool_free(&pool);
    return quantized;
}
