#include "tool/husk/head.h"

#include <stdlib.h>

#include "core/ops/elementwise.h"
#include "core/ops/matmul.h"
#include "io/scores.h"
#include "tool/husk/internals.h"

/* Shorter rows, or fewer, say too little about how they came to be. */
#define LEAST_SIDE 8
#define TRAINED_SPREAD 3.0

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

/* The variance of the rows' squared lengths, over what it would be if all values were drawn from one normal
 * distribution. No initializer comes above about 1. */
static double spread_of_rows(const float *values, int64_t rows, int64_t length) {
    double sum = 0, squares = 0;
    for (int64_t row = 0; row < rows; row++) {
        double own = 0;
        for (int64_t i = row * length; i < (row + 1) * length; i++) own += (double)values[i] * values[i];
        sum += own;
        squares += own * own;
    }
    return sum > 0 ? (squares * (double)rows / (sum * sum) - 1) * (double)length / 2 : 0;
}

/* A file does not say whether it was trained. But training makes some filters far stronger than others. */
static bool judge_weights(const husk_graph *model, bool *are_trained) {
    int votes = 0;
    for (int i = 0; i < husk_graph_count(model, HUSK_PARAMETERS); i++) {
        husk_tensor *weight = husk_graph_tensor(model, HUSK_PARAMETERS, i);
        int64_t rows = weight->shape.rank > 1 ? weight->shape.dims[0] : 0;
        if (weight->dtype != HUSK_F32 || rows < LEAST_SIDE || hk_count(weight) / rows < LEAST_SIDE) continue;
        float *values = hk_alloc((size_t)hk_count(weight), sizeof *values);
        bool ok = is_made(values) && is_ok(husk_read(weight, values, hk_tensor_bytes(weight)));
        if (ok) votes += spread_of_rows(values, rows, hk_count(weight) / rows) > TRAINED_SPREAD ? 1 : -1;
        free(values);
        if (!ok) return false;
    }
    *are_trained = votes > 0;
    return true;
}

static bool attach_head(session *s, husk_tensor *features, int64_t classes) {
    husk_graph *published = s->model;
    s->model = husk_graph_new(s->device, &published->opts);
    bool ok = is_made(s->model) && is_ok(hk_model_info_copy(s->model, published)) &&
              judge_weights(published, &s->has_trained_backbone);
    if (ok) {
        husk_tensor *copy = husk_cast(husk_copy_subgraph(s->model, features, NULL), HUSK_F32);
        add_scores(s, husk_dense(copy, &(husk_dense_opts){.name = NEW_HEAD, .units = classes}));
        if (s->model->model_info) hk_model_info_drop_head(s->model->model_info);
    }
    husk_graph_free(published);
    return ok && is_ok(husk_graph_status(s->model));
}

bool fit_head_to_data(session *s) {
    const husk_dataset *data = s->data[HUSK_TRAIN];
    husk_tensor *output = rows_of(s->model);
    if (!output || s->resumed || husk_class_count(s->model) > 0 || !hk_has_labels(data) ||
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
