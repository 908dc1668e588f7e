#include "tool/husk/head.h"

#include "core/ops/elementwise.h"
#include "core/ops/matmul.h"
#include "io/scores.h"
#include "tool/husk/internals.h"

/* The first output that is a row of floats for each sample, or NULL. */
static husk_tensor *rows_of(const husk_graph *model) {
    for (int i = 0; i < husk_graph_count(model, HUSK_OUTPUTS); i++) {
        husk_tensor *output = husk_graph_tensor(model, HUSK_OUTPUTS, i);
        if (output->shape.rank == 2 && output->shape.dims[1] > 0 && hk_is_float(output->dtype)) return output;
    }
    return NULL;
}

static bool is_weight(const husk_tensor *x) {
    while (x->op->op_class == HK_VIEW) x = x->inputs[0];
    return x->variable && x->op != &hk_op_input;
}

/* What the last dense layer takes. A model that ends in none is a backbone, and gives its features itself. */
static husk_tensor *features_of(husk_tensor *output) {
    husk_tensor *logits;
    hk_score_kind_of(output, &logits);
    if (logits->shape.rank != 2) return output;
    const husk_tensor *product =
        logits->op == &hk_op_add && is_weight(logits->inputs[1]) ? logits->inputs[0] : logits;
    bool is_dense =
        product->op == &hk_op_matmul && product->inputs[0]->shape.rank == 2 && is_weight(product->inputs[1]);
    return is_dense ? product->inputs[0] : logits;
}

static bool attach_head(session *s, husk_tensor *features, int64_t classes) {
    husk_graph *published = s->model;
    s->model = husk_graph_new(s->device, &published->opts);
    bool ok = is_made(s->model) && is_ok(hk_model_info_copy(s->model, published));
    if (ok) {
        husk_tensor *copy = husk_cast(husk_copy_subgraph(s->model, features, NULL), HUSK_F32);
        add_scores(s, husk_dense(copy, &(husk_dense_opts){.name = NEW_HEAD, .units = classes}));
        if (s->model->model_info) hk_model_info_drop_head(s->model->model_info);
        s->has_new_head = true;
    }
    husk_graph_free(published);
    return ok && is_ok(husk_graph_status(s->model));
}

bool fit_head_to_data(session *s) {
    const husk_dataset *data = s->data[HUSK_TRAIN];
    husk_tensor *output = rows_of(s->model);
    if (!output || s->has_new_head || s->resumed || husk_class_count(s->model) > 0 || !hk_has_labels(data) ||
        hk_lookup(s->model, NEW_HEAD ".weight"))
        return true;
    int64_t classes = data->info.class_count, outputs = output->shape.dims[1];
    bool is_binary = outputs == 1 && classes == 2 && hk_score_kind_of(output, NULL) == HK_SCORES_SIGMOID;
    /* Labels that are numbers may be some of the model's own. */
    if (classes < 2 || is_binary || outputs == classes || (outputs > classes && !data->named_classes))
        return true;
    husk_tensor *features = features_of(output);
    say("note: %s has %lld outputs, and the data has %lld classes. It gets a new last layer, %s",
        s->args.model, (long long)outputs, (long long)classes, NEW_HEAD);
    return attach_head(s, features, classes);
}

bool restore_head(session *s) {
    const husk_graph *file = s->resumed ? s->resumed : s->weights;
    const husk_tensor *weight = file ? hk_lookup(file, NEW_HEAD ".weight") : NULL;
    husk_tensor *output = rows_of(s->model);
    if (!weight || weight->shape.rank != 2 || !output || hk_lookup(s->model, NEW_HEAD ".weight")) return true;
    return attach_head(s, features_of(output), weight->shape.dims[0]);
}
