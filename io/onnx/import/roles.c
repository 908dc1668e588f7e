/* Which initializers train. ONNX does not say, so this goes by how a tensor is used, by what the exporter
 * noted, and by its values and name. The doubtful ones are those that are only added or multiplied: a layer
 * scale and a learned position look much like a mask and a fixed scale. docs/onnx.md lists the rules. */
#include "io/onnx/import/import.h"

#include <math.h>
#include <strings.h>

#define PYTORCH_KIND_KEY "pkg.torch.export.graph_signature.InputSpec.kind"
/* Masks use this, or a larger number, for infinity. */
#define MASKING_MAGNITUDE 1e4

static bool is_one_of(const hk_onnx_operator *entry, const char *const *names) {
    while (entry && *names && strcmp(*names, entry->name) != 0) names++;
    return entry && *names;
}

static bool applies(const hk_onnx_operator *entry) {
    return is_one_of(entry, (const char *[]){"Add", "Mul", "Sum", NULL});
}

static bool passes_on(const hk_onnx_operator *entry) {
    return is_one_of(entry, (const char *[]){"Cast", "CastLike", "Expand", "Flatten", "Identity", "Reshape",
                                             "Slice", "Squeeze", "Tile", "Transpose", "Unsqueeze", NULL});
}

static bool takes_weight(const hk_onnx_operator *entry, size_t input) {
    return entry->weights >> hk_min((int64_t)input, 31) & 1;
}

/* --- Uses -------------------------------------------------------------------------------------------- */

static void mark_layers(const hk_onnx_body *body, const hk_onnx_step *step) {
    const Hk__Onnx__Node *node = step->message;
    bool follows_layer = step->body != NULL;
    for (size_t i = 0; i < node->n_input; i++) {
        const hk_onnx_value *input = hk_onnx_value_find(body, node->input[i]);
        bool is_layer = takes_weight(step->entry, i) && !applies(step->entry) && !passes_on(step->entry);
        follows_layer |= input && (input->follows_layer || (is_layer && (input->stored.data || i > 0)));
    }
    for (size_t i = 0; i < node->n_output; i++) {
        hk_onnx_value *output = hk_onnx_value_find(body, node->output[i]);
        if (output) output->follows_layer = follows_layer;
    }
}

static hk_onnx_use use_by(const hk_onnx_body *body, const hk_onnx_step *step, size_t input) {
    const Hk__Onnx__Node *node = step->message;
    const hk_onnx_value *result = node->n_output > 0 ? hk_onnx_value_find(body, node->output[0]) : NULL;
    if (!takes_weight(step->entry, input) || !result || result->stored.data) return HK_ONNX_NO_WEIGHT;
    if (passes_on(step->entry)) return result->use != HK_ONNX_NO_WEIGHT ? result->use : HK_ONNX_APPLIED;
    if (!applies(step->entry)) return HK_ONNX_WEIGHT;
    if (!result->follows_layer && !body->parent) return HK_ONNX_APPLIED_TO_INPUT;

    const hk_onnx_value *own = hk_onnx_value_find(body, node->input[input]);
    const hk_onnx_value *other = node->n_input == 2 ? hk_onnx_value_find(body, node->input[1 - input]) : NULL;
    bool is_bias = strcmp(step->entry->name, "Add") == 0 && own->stored.shape.rank == 1 && other &&
                   is_one_of(other->producer, (const char *[]){"Gemm", "MatMul", NULL});
    return is_bias ? HK_ONNX_WEIGHT : HK_ONNX_APPLIED;
}

/* Uses pass backwards through reshapes and their like, so the last node comes first. */
static void mark_uses(const hk_onnx_body *body) {
    const Hk__Onnx__Graph *graph = body->message;
    for (size_t i = 0; i < graph->n_node; i++) mark_layers(body, &body->steps[i]);
    for (size_t i = graph->n_node; i-- > 0;) {
        for (size_t j = 0; j < graph->node[i]->n_input; j++) {
            hk_onnx_value *value = hk_onnx_value_find(body, graph->node[i]->input[j]);
            if (value) value->use = (hk_onnx_use)hk_max(value->use, use_by(body, &body->steps[i], j));
        }
    }
    for (size_t i = 0; i < graph->n_value_info; i++) {
        hk_onnx_value *value = hk_onnx_value_find(body, graph->value_info[i]->name);
        if (value) value->info = graph->value_info[i];
    }
}

/* --- Evidence ---------------------------------------------------------------------------------------- */

static const char *noted(const hk_onnx_value *value, const char *key) {
    for (size_t i = 0; value->info && i < value->info->n_metadata_props; i++)
        if (strcmp(value->info->metadata_props[i]->key, key) == 0)
            return value->info->metadata_props[i]->value;
    return NULL;
}

static bool name_has(const char *name, const char *const *words) {
    for (; *words; words++)
        for (const char *at = name; *at; at++)
            if (strncasecmp(at, *words, strlen(*words)) == 0) return true;
    return false;
}

/* By the last part of the name: "embeddings.scale" says nothing. */
static bool is_named_as_learned(const char *name) {
    const char *dot = strrchr(name, '.');
    return name_has(dot ? dot : name, (const char *[]){"weight", "bias", "kernel", "gamma", "beta", "lambda",
                                                       "layer_scale", "emb", "token", "param", NULL});
}

/* An exporter makes a name up for what it has folded, which may well be a reshaped weight. */
static bool is_named_by_exporter(const char *name) {
    return !name[strspn(name, "0123456789")] || strncmp(name, "onnx::", 6) == 0 ||
           strncmp(name, "val_", 4) == 0;
}

typedef enum look { LOOKS_FRESH, LOOKS_LIKE_TABLE, LOOKS_UNIFORM, LOOKS_IRREGULAR } look;

/* Training never ends on round numbers. Masks and tables of sines have exact zeros, and a largest value of 0
 * or 1. */
static look look_of(const hk_stored *stored) {
    double lowest = INFINITY, highest = -INFINITY;
    bool has_zero = false;
    for (int64_t i = 0; i < husk_shape_count(stored->shape); i++) {
        double element = hk_onnx_stored_element(stored, i);
        lowest = fmin(lowest, element);
        highest = fmax(highest, element);
        has_zero |= element == 0;
    }
    bool ends_round = highest == 0 || highest == 1;
    if (lowest == highest) return ends_round ? LOOKS_FRESH : LOOKS_UNIFORM;
    return lowest <= -MASKING_MAGNITUDE || (has_zero && ends_round) ? LOOKS_LIKE_TABLE : LOOKS_IRREGULAR;
}

static bool is_per_channel(const hk_stored *stored) {
    for (int axis = 0; axis < stored->shape.rank; axis++)
        if (stored->shape.dims[axis] == husk_shape_count(stored->shape)) return true;
    return false;
}

static bool trains(const hk_onnx_importer *importer, const hk_onnx_value *value, bool model_has_layers) {
    if (!hk_onnx_is_variable(value) || (value->carried && value->carried->type != HK_ONNX_DOUBLE))
        return false;
    if (importer->is_from_husk) return !noted(value, HK_ONNX_VARIABLE_KEY);
    const char *kind = noted(value, PYTORCH_KIND_KEY);
    if (kind) return strcmp(kind, "PARAMETER") == 0;
    if (value->use == HK_ONNX_WEIGHT) return true;

    look values = look_of(&value->stored);
    if (values == LOOKS_LIKE_TABLE) return false;
    if (!model_has_layers || is_named_as_learned(value->name)) return true;
    if (values == LOOKS_FRESH) return !name_has(value->name, (const char *[]){"mask", NULL});
    bool normalizes_input = value->use == HK_ONNX_APPLIED_TO_INPUT && is_per_channel(&value->stored);
    return values == LOOKS_IRREGULAR && !normalizes_input && is_named_by_exporter(value->name);
}

void hk_onnx_find_roles(hk_onnx_importer *importer) {
    bool has_layers = false;
    for (const hk_onnx_body *body = importer->body; body; body = body->next) mark_uses(body);
    for (const hk_onnx_body *body = importer->body; body; body = body->next)
        for (size_t i = 0; i < body->value_count; i++)
            has_layers |= hk_onnx_is_variable(&body->values[i]) && body->values[i].use == HK_ONNX_WEIGHT;
    for (const hk_onnx_body *body = importer->body; body; body = body->next) {
        for (size_t i = 0; i < body->value_count; i++) {
            hk_onnx_value *value = &body->values[i];
            value->trains = trains(importer, value, has_layers);
            importer->widens_halves |= value->trains && value->stored.dtype != HUSK_F32;
        }
    }
}
