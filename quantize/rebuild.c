#include "quantize/rebuild.h"

#include "core/ops/int8.h"
#include "core/ops/leaf.h"
#include "husk/nn.h"
#include "io/model_info.h"

typedef struct copier {
    hk_rebuilder *self;
    husk_tensor **twins, **passed; /* by the original's id: its twin, and what its users get */
} copier;

husk_tensor *hk_leaf_with(husk_graph *graph, const hk_op *op, const char *name, husk_dtype dtype,
                          husk_shape shape, const void *data) {
    hk_variable *variable = hk_variable_new(graph->device, dtype, shape);
    husk_tensor *leaf = hk_leaf(graph, op, name, variable);
    hk_variable_release(variable);
    return !leaf || hk_variable_write(leaf->variable, data) == HUSK_OK ? leaf : hk_graph_failed(graph);
}

husk_status hk_read_weight_rows(const hk_weight_use *nodes, const husk_tensor *leaf, hk_pool *pool,
                                hk_weight_rows *weight) {
    const hk_weight_use *use = &nodes[leaf->id];
    bool transposed = use->kind == HK_OUTPUTS_LAST;
    int64_t experts = use->kind == HK_OUTPUTS_BY_EXPERT ? leaf->shape.dims[0] : 0;
    int64_t rows = use->kind == HK_OUTPUTS_BY_EXPERT ? experts * leaf->shape.dims[1]
                                                     : leaf->shape.dims[transposed ? 1 : 0];
    int64_t length = hk_count(leaf) / rows;
    *weight = (hk_weight_rows){.values = hk_pool_alloc(pool, hk_tensor_bytes(leaf), 1),
                               .rows = rows,
                               .length = length,
                               .row_stride = transposed ? 1 : length,
                               .stride = transposed ? rows : 1,
                               .experts = experts};
    if (!weight->values) return hk_failure();
    HK_TRY(hk_variable_read(leaf->variable, weight->values));
    for (int64_t row = 0; use->fold && row < rows; row++) {
        for (int64_t i = 0; i < length; i++)
            weight->values[row * weight->row_stride + i * weight->stride] *= use->fold->scale[row];
    }
    return HUSK_OK;
}

static husk_tensor *remake_leaf(hk_rebuilder *self, const husk_tensor *leaf, hk_pool *pool) {
    if (leaf->op == &hk_op_input) return husk_input(self->into, leaf->name, leaf->dtype, leaf->shape);
    if (self->nodes[leaf->id].kind != HK_NO_WEIGHT) {
        hk_weight_rows weight;
        if (hk_read_weight_rows(self->nodes, leaf, pool, &weight) != HUSK_OK)
            return hk_graph_failed(self->into);
        return self->convert_weight(self, leaf, &weight, pool);
    }
    void *data = hk_pool_alloc(pool, hk_tensor_bytes(leaf), 1);
    if (!data || hk_variable_read(leaf->variable, data) != HUSK_OK) return hk_graph_failed(self->into);
    return hk_leaf_with(self->into, leaf->op, leaf->op == &hk_op_constant ? NULL : leaf->name, leaf->dtype,
                        leaf->shape, data);
}

/* All that is left of a batch norm. A bias that something else needs keeps its name. */
static husk_tensor *add_shift(const copier *c, const husk_tensor *norm, const hk_fold *fold) {
    const husk_tensor *bias = fold->bias;
    husk_graph *into = c->self->into;
    bool named = bias->op == &hk_op_parameter && bias->name && !c->self->nodes[bias->id].needed &&
                 !hk_lookup(into, bias->name);
    husk_tensor *shift =
        hk_leaf_with(into, named ? &hk_op_parameter : &hk_op_constant, named ? bias->name : NULL, HUSK_F32,
                     HUSK_SHAPE(norm->shape.dims[1]), fold->shift);
    return husk_add_bias(c->twins[fold->product->id], shift);
}

static husk_tensor *remake(const copier *c, const husk_tensor *node, hk_pool *pool) {
    const hk_fold *fold = c->self->nodes[node->id].fold;
    if (node->variable) return remake_leaf(c->self, node, pool);
    if (fold) return add_shift(c, node, fold);
    if (node->op == &hk_op_simulate_int8 || node->op == &hk_op_simulate_int8_weights)
        return c->passed[node->inputs[0]->id];
    husk_tensor **inputs = hk_pool_alloc(pool, (size_t)node->input_count, sizeof *inputs);
    if (!inputs) return hk_graph_failed(c->self->into);
    for (int i = 0; i < node->input_count; i++) inputs[i] = c->passed[node->inputs[i]->id];
    hk_node_spec spec = hk_spec_of(node);
    spec.graph = c->self->into;
    spec.inputs = inputs;
    return hk_node_new(&spec);
}

static void copy_names(const copier *c) {
    const husk_graph *model = c->self->model;
    const hk_named_list *all = &model->roles[HUSK_NAMED], *outputs = &model->roles[HUSK_OUTPUTS];
    for (const hk_named *named = all->items; named < all->items + all->count; named++) {
        int id = named->tensor->id;
        if (c->twins[id] && !c->self->nodes[id].altered && !hk_lookup(c->self->into, named->name))
            husk_name(c->twins[id], named->name);
    }
    for (int i = 0; i < outputs->count; i++)
        husk_output(c->twins[outputs->items[i].tensor->id], outputs->items[i].name);
}

static husk_status copy_node(const copier *c, const husk_tensor *node) {
    hk_rebuilder *self = c->self;
    hk_pool scratch = {0};
    const char *outer = hk_enter_layer(self->into, node->layer);
    husk_tensor *twin = c->twins[node->id] = remake(c, node, &scratch);
    c->passed[node->id] = twin && self->pass_on ? self->pass_on(self, node, twin) : twin;
    self->into->layer = outer;
    hk_pool_free(&scratch);
    HK_TRY(husk_graph_status(self->into));
    return c->passed[node->id] ? HUSK_OK : hk_failure();
}

static husk_status copy_model(hk_rebuilder *self, hk_pool *pool) {
    const husk_graph *model = self->model;
    husk_graph *into = self->into;
    copier c = {self, hk_pool_alloc(pool, (size_t)model->node_count, sizeof *c.twins),
                hk_pool_alloc(pool, (size_t)model->node_count, sizeof *c.passed)};
    if (!c.twins || !c.passed) return hk_failure();
    /* Made in the same order, symbols have the same numbers in both graphs. */
    for (int i = 0; i < model->symbol_count; i++) {
        if (husk_symbol(into, model->symbols[i].name) == HUSK_UNKNOWN) return hk_failure();
        into->symbols[i].size = model->symbols[i].size;
    }
    into->next_stream = model->next_stream;
    into->random_counter = model->random_counter;
    for (int id = 0; id < model->node_count; id++) {
        if (self->nodes[id].needed) HK_TRY(copy_node(&c, model->nodes[id]));
    }
    copy_names(&c);
    HK_TRY(husk_graph_status(into));
    return hk_model_info_copy(into, model);
}

husk_graph *hk_rebuild(hk_rebuilder *self) {
    hk_pool pool = {0};
    self->into = husk_graph_new(self->model->device, &self->model->opts);
    husk_status status = self->into ? copy_model(self, &pool) : hk_failure();
    hk_pool_free(&pool);
    if (status == HUSK_OK) return self->into;
    husk_graph_free(self->into);
    return NULL;
}

husk_status hk_check_model_to_quantize(const husk_graph *model) {
    if (!model) return hk_null_handle("graph");
    HK_TRY(husk_graph_status(model));
    if (model->roles[HUSK_OUTPUTS].count > 0) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "a model to quantize needs an output, and this has none");
}
