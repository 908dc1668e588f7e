/* The table of operators, and the one message that lists all that a model has beyond it. */
#include "core/base/text.h"
#include "io/onnx/import/operators/operators.h"

#define MAX_LISTED 48
#define ITEM_BYTES 128

typedef struct findings {
    char items[MAX_LISTED][ITEM_BYTES];
    int count;
    bool overflowed;
} findings;

bool hk_onnx_is_default_domain(const char *domain) {
    return domain[0] == '\0' || strcmp(domain, "ai.onnx") == 0;
}

static const hk_onnx_operator *find_in(const hk_onnx_operator *entry, const Hk__Onnx__Node *message) {
    while (entry->name && strcmp(entry->name, message->op_type) != 0) entry++;
    return entry->name ? entry : NULL;
}

const hk_onnx_operator *hk_onnx_find_operator(const Hk__Onnx__Node *message) {
    static const hk_onnx_operator *const groups[] = {
        hk_onnx_math_operators,      hk_onnx_selection_operators,  hk_onnx_recurrent_operators,
        hk_onnx_attention_operators, hk_onnx_activation_operators, hk_onnx_product_operators,
        hk_onnx_cast_operators,      hk_onnx_source_operators,     hk_onnx_index_operators,
        hk_onnx_resize_operators,    hk_onnx_sampling_operators,   hk_onnx_control_operators,
        hk_onnx_shape_operators,     hk_onnx_reduce_operators,     hk_onnx_window_operators,
        hk_onnx_layer_operators,     hk_onnx_quantized_operators};
    if (strcmp(message->domain, "com.microsoft") == 0) return find_in(hk_onnx_microsoft_operators, message);
    const hk_onnx_operator *entry = NULL;
    for (int i = 0; i < HK_COUNT(groups) && !entry; i++) entry = find_in(groups[i], message);
    return hk_onnx_is_default_domain(message->domain) ? entry : NULL;
}

static void note(findings *found, const char *first, const char *link, const char *second) {
    char item[ITEM_BYTES];
    snprintf(item, sizeof item, "%.48s%.24s%.48s", first, link, second);
    for (int i = 0; i < found->count; i++)
        if (strcmp(found->items[i], item) == 0) return;
    if (found->count == MAX_LISTED)
        found->overflowed = true;
    else
        memcpy(found->items[found->count++], item, sizeof item);
}

static void check_type(findings *found, int64_t type) {
    husk_dtype dtype;
    if (!hk_onnx_dtype(type, &dtype)) note(found, "type", " ", hk_onnx_type_name(type));
}

static bool has_word(const char *words, const char *word) {
    size_t length = strlen(word);
    for (const char *at = words ? words : ""; *at; at += strspn(at, " ")) {
        size_t span = strcspn(at, " ");
        if (span == length && memcmp(at, word, length) == 0) return true;
        at += span;
    }
    return false;
}

/* The first opsets gave these to many operators. Only a broadcast along an axis affects a result. */
static bool is_early_attribute(const hk_onnx_operator *entry, const char *name, int64_t opset) {
    return opset < 7 && (has_word("consumed_inputs is_test broadcast", name) ||
                         (entry->max_inputs == 2 && strcmp(name, "axis") == 0));
}

static void check_node(findings *found, const hk_onnx_step *step, int64_t opset) {
    const Hk__Onnx__Node *node = step->message;
    const hk_onnx_operator *entry = step->entry;
    if (!entry) {
        bool is_own = hk_onnx_is_default_domain(node->domain);
        note(found, is_own ? "" : node->domain, is_own ? "" : ".", node->op_type);
        return;
    }
    for (size_t i = 0; i < node->n_attribute; i++) {
        const Hk__Onnx__Attribute *attribute = node->attribute[i];
        if (!has_word(entry->attributes, attribute->name) &&
            !is_early_attribute(entry, attribute->name, opset))
            note(found, entry->name, " with attribute ", attribute->name);
        if (attribute->t) check_type(found, attribute->t->data_type);
        if (has_word("to dtype output_dtype", attribute->name) && attribute->i != 0)
            check_type(found, attribute->i);
    }
    const char *feature = entry->refuses ? entry->refuses(node) : NULL;
    if (feature) note(found, feature, " ", entry->name);
}

static void check_input(findings *found, const Hk__Onnx__ValueInfo *input) {
    if (!input->type || !input->type->tensor_type)
        note(found, "inputs", " ", "that are not tensors");
    else
        check_type(found, input->type->tensor_type->elem_type);
}

static void check_body(findings *found, const hk_onnx_body *body, int64_t opset) {
    const Hk__Onnx__Graph *graph = body->message;
    for (size_t i = 0; i < graph->n_node; i++) check_node(found, &body->steps[i], opset);
    for (size_t i = 0; i < graph->n_input && !body->parent; i++) check_input(found, graph->input[i]);
    for (size_t i = 0; i < graph->n_initializer; i++) check_type(found, graph->initializer[i]->data_type);
    if (graph->n_sparse_initializer > 0) note(found, "sparse", " ", "initializers");
}

husk_status hk_onnx_check_support(const hk_onnx_body *bodies, int64_t opset) {
    findings found = {0};
    for (const hk_onnx_body *body = bodies; body; body = body->next) check_body(&found, body, opset);
    if (found.count == 0) return HUSK_OK;

    hk_text list = {0};
    for (int i = 0; i < found.count; i++) hk_text_printf(&list, "%s%s", i ? ", " : "", found.items[i]);
    hk_set_error(HUSK_ERR_UNSUPPORTED, "unsupported: %s%s", hk_text_chars(&list),
                 found.overflowed ? " and more" : "");
    hk_text_free(&list);
    return HUSK_ERR_UNSUPPORTED;
}
