/* Rebuilding a model over quantized weights. */
#include <math.h>
#include <stdlib.h>

#include "core/base/blocks.h"
#include "core/ops/leaf.h"
#include "core/ops/quantize.h"
#include "husk/quantize.h"
#include "husk/shape.h"
#include "io/model_info.h"
#include "quantize/weight_uses.h"

typedef struct quantizer {
    const husk_graph *model;
    husk_graph *into;
    husk_dtype dtype;
    husk_quantize_opts opts;
    hk_pool pool;
    const hk_weight_use *nodes;
    husk_tensor **twins; /* by the original's id */
} quantizer;

/* A weight's values, seen as one row for each output. */
typedef struct matrix {
    float *values;
    int64_t rows, length, row_stride, stride;
    int64_t experts; /* that the rows are divided among, or 0 */
} matrix;

static husk_tensor *new_leaf(husk_graph *graph, const hk_op *op, const char *name, husk_dtype dtype,
                             husk_shape shape, const void *data) {
    hk_variable *variable = hk_variable_new(graph->device, dtype, shape);
    husk_tensor *leaf = hk_leaf(graph, op, name, variable);
    hk_variable_release(variable);
    return !leaf || hk_variable_write(leaf->variable, data) == HUSK_OK ? leaf : hk_graph_failed(graph);
}

static void scale_rows(const matrix *m, const float *factors) {
    for (int64_t row = 0; row < m->rows; row++) {
        for (int64_t i = 0; i < m->length; i++)
            m->values[row * m->row_stride + i * m->stride] *= factors[row];
    }
}

/* `row` has room for one. */
static void quantize_rows(const matrix *m, float *row, char *blocks, husk_quantized_weight *report) {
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

static husk_tensor *store_blocks(quantizer *q, const matrix *m, husk_quantized_weight *report,
                                 hk_pool *pool) {
    husk_shape stored = HUSK_SHAPE(m->rows, hk_round_up(m->length, HK_BLOCK_ELEMENTS));
    if (m->experts) stored = HUSK_SHAPE(m->experts, m->rows / m->experts, stored.dims[1]);
    report->dtype = q->dtype;
    report->bytes = husk_bytes_of(q->dtype, stored);
    float *row = hk_pool_alloc(pool, (size_t)m->length, sizeof *row);
    char *blocks = hk_pool_alloc(pool, report->bytes, 1);
    if (!row || !blocks) return hk_graph_failed(q->into);
    quantize_rows(m, row, blocks, report);
    if (!isfinite(report->relative_error))
        return hk_graph_fail(q->into, HUSK_ERR_ARGUMENT,
                             "'%s' holds values that are not finite or too large for %s", report->name,
                             husk_dtype_name(q->dtype));
    return new_leaf(q->into, &hk_op_variable, report->name, q->dtype, stored, blocks);
}

/* A tensor of the leaf's shape, so that it serves every use of a tied weight. */
static husk_tensor *convert_weight(quantizer *q, const husk_tensor *leaf, hk_pool *pool) {
    const hk_weight_use *found = &q->nodes[leaf->id];
    bool transposed = found->kind == HK_OUTPUTS_LAST;
    int64_t experts = found->kind == HK_OUTPUTS_BY_EXPERT ? leaf->shape.dims[0] : 0;
    int64_t rows = found->kind == HK_OUTPUTS_BY_EXPERT ? experts * leaf->shape.dims[1]
                                                       : leaf->shape.dims[transposed ? 1 : 0];
    int64_t length = hk_count(leaf) / rows;
    size_t bytes = hk_tensor_bytes(leaf);
    matrix m = {hk_pool_alloc(pool, bytes, 1), rows,   length, transposed ? 1 : length,
                transposed ? rows : 1,         experts};
    if (!m.values || hk_variable_read(leaf->variable, m.values) != HUSK_OK) return hk_graph_failed(q->into);
    if (found->fold) scale_rows(&m, found->fold->scale);

    husk_quantized_weight report = {leaf->name, leaf->shape, HUSK_F32, found->fold != NULL,
                                    bytes,      bytes,       0,        0};
    husk_tensor *twin;
    if (length < HK_BLOCK_ELEMENTS) {
        twin = new_leaf(q->into, leaf->op, leaf->name, HUSK_F32, leaf->shape, m.values);
    } else {
        twin = husk_dequantize_as(store_blocks(q, &m, &report, pool),
                                  transposed ? HUSK_SHAPE(rows, length) : leaf->shape);
        if (transposed) twin = husk_transpose(twin, 0, 1);
    }
    if (twin && q->opts.on_weight) q->opts.on_weight(&report, q->opts.user);
    return twin;
}

static husk_tensor *remake_leaf(quantizer *q, const husk_tensor *leaf, hk_pool *pool) {
    if (leaf->op == &hk_op_input) return husk_input(q->into, leaf->name, leaf->dtype, leaf->shape);
    if (q->nodes[leaf->id].kind != HK_NO_WEIGHT) return convert_weight(q, leaf, pool);
    void *data = hk_pool_alloc(pool, hk_tensor_bytes(leaf), 1);
    if (!data || hk_variable_read(leaf->variable, data) != HUSK_OK) return hk_graph_failed(q->into);
    return new_leaf(q->into, leaf->op, leaf->op == &hk_op_constant ? NULL : leaf->name, leaf->dtype,
                    leaf->shape, data);
}

/* All that is left of a batch norm. A bias that something else needs keeps its name. */
static husk_tensor *add_shift(quantizer *q, const husk_tensor *norm, const hk_fold *fold) {
    const husk_tensor *bias = fold->bias;
    bool named = bias->op == &hk_op_parameter && bias->name && !q->nodes[bias->id].needed &&
                 !hk_lookup(q->into, bias->name);
    husk_tensor *shift =
        new_leaf(q->into, named ? &hk_op_parameter : &hk_op_constant, named ? bias->name : NULL, HUSK_F32,
                 HUSK_SHAPE(norm->shape.dims[1]), fold->shift);
    return husk_add_bias(q->twins[fold->product->id], shift);
}

static husk_tensor *remake(quantizer *q, const husk_tensor *node, hk_pool *pool) {
    if (node->variable) return remake_leaf(q, node, pool);
    if (q->nodes[node->id].fold) return add_shift(q, node, q->nodes[node->id].fold);
    husk_tensor **inputs = hk_pool_alloc(pool, (size_t)node->input_count, sizeof *inputs);
    if (!inputs) return hk_graph_failed(q->into);
    for (int i = 0; i < node->input_count; i++) inputs[i] = q->twins[node->inputs[i]->id];
    hk_node_spec spec = hk_spec_of(node);
    spec.graph = q->into;
    spec.inputs = inputs;
    return hk_node_new(&spec);
}

static void copy_names(const quantizer *q) {
    const hk_named_list *all = &q->model->roles[HUSK_NAMED], *outputs = &q->model->roles[HUSK_OUTPUTS];
    for (const hk_named *named = all->items; named < all->items + all->count; named++) {
        int id = named->tensor->id;
        if (q->twins[id] && !q->nodes[id].altered && !hk_lookup(q->into, named->name))
            husk_name(q->twins[id], named->name);
    }
    for (int i = 0; i < outputs->count; i++)
        husk_output(q->twins[outputs->items[i].tensor->id], outputs->items[i].name);
}

static husk_status rebuild(quantizer *q) {
    const husk_graph *model = q->model;
    q->nodes = hk_find_weight_uses(model, &q->pool);
    q->twins = hk_pool_alloc(&q->pool, (size_t)model->node_count, sizeof *q->twins);
    if (!q->nodes || !q->twins) return hk_failure();
    /* Made in the same order, symbols have the same numbers in both graphs. */
    for (int i = 0; i < model->symbol_count; i++) {
        int64_t symbol = husk_symbol(q->into, model->symbols[i].name);
        if (symbol == HUSK_UNKNOWN) return hk_failure();
        q->into->symbols[i].size = model->symbols[i].size;
    }
    q->into->next_stream = model->next_stream;
    q->into->random_counter = model->random_counter;

    for (int id = 0; id < model->node_count; id++) {
        if (!q->nodes[id].needed) continue;
        hk_pool scratch = {0};
        const char *outer = hk_enter_layer(q->into, model->nodes[id]->layer);
        q->twins[id] = remake(q, model->nodes[id], &scratch);
        q->into->layer = outer;
        hk_pool_free(&scratch);
        HK_TRY(husk_graph_status(q->into));
        if (!q->twins[id]) return hk_failure();
    }
    copy_names(q);
    HK_TRY(husk_graph_status(q->into));
    return hk_model_info_copy(q->into, model);
}

static husk_status check_model(const husk_graph *model) {
    if (!model) return hk_null_handle("graph");
    HK_TRY(husk_graph_status(model));
    if (model->roles[HUSK_OUTPUTS].count > 0) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "a model to quantize needs an output, and this has none");
}

husk_graph *husk_quantize_model_sized(husk_graph *model, husk_dtype dtype, const husk_quantize_opts *opts,
                                      size_t size) {
    quantizer q = {.model = model, .dtype = dtype};
    if (check_model(model) != HUSK_OK || hk_check_block_type(dtype) != HUSK_OK ||
        hk_read_opts(&q.opts, sizeof q.opts, opts, size) != HUSK_OK)
        return NULL;
    q.into = husk_graph_new(model->device, &model->opts);
    husk_status status = q.into ? rebuild(&q) : hk_failure();
    hk_pool_free(&q.pool);
    if (status == HUSK_OK) return q.into;
    husk_graph_free(q.into);
    return NULL;
}
