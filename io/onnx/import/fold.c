/* Shape arithmetic, done while importing. Exporters spell "[batch, 512]" as a chain of Shape, Gather and
 * Concat nodes; following such lists, symbols and all, lets the op at their end know its shape. */
#include "io/onnx/import/import.h"

/* Each fills in what it can of `result`, which starts unknown, from the first inputs in `in`. */
typedef void (*follower)(hk_onnx_node *node, const hk_numbers *in, hk_numbers *result);

static void copy_entry(hk_numbers *to, int at, const hk_numbers *from, int64_t index) {
    if (at >= to->count || index < 0 || index >= from->count) return;
    to->scalars[at] = from->scalars[index];
    to->open[at] = from->open[index];
}

static void set_entry(hk_numbers *to, int at, int64_t value) {
    to->scalars[at].i = value;
    to->open[at] = false;
}

static int broadcast_index(const hk_numbers *list, int index) {
    return list->count == 1 ? 0 : index;
}

static bool entry_is(const hk_numbers *list, int index, int64_t value) {
    return !list->open[index] && list->scalars[index].i == value;
}

static void follow_shape(hk_onnx_node *node, const hk_numbers *in, hk_numbers *result) {
    (void)in;
    husk_shape shape = node->inputs[0]->shape;
    int64_t start = hk_onnx_int(node, "start", 0);
    start = start < 0 ? hk_max(start + shape.rank, 0) : start;
    for (int i = 0; i < result->count; i++) {
        result->scalars[i].i = shape.dims[start + i];
        result->open[i] = shape.dims[start + i] < 0;
    }
}

static void follow_same(hk_onnx_node *node, const hk_numbers *in, hk_numbers *result) {
    (void)node;
    for (int i = 0; i < result->count; i++) copy_entry(result, i, in, i);
}

static void follow_gather(hk_onnx_node *node, const hk_numbers *in, hk_numbers *result) {
    (void)node;
    for (int i = 0; i < result->count; i++) {
        int64_t index = in[1].scalars[i].i;
        if (!in[1].open[i]) copy_entry(result, i, in, index < 0 ? index + in->count : index);
    }
}

static void follow_slice(hk_onnx_node *node, const hk_numbers *in, hk_numbers *result) {
    hk_onnx_argument starts = hk_onnx_argument_of(node, 1, "starts"),
                     steps = hk_onnx_argument_of(node, 4, NULL);
    if (starts.known.count != 1 || starts.known.open[0] || (steps.tensor && !entry_is(&steps.known, 0, 1)))
        return;
    int64_t start = starts.known.scalars[0].i;
    start = start < 0 ? hk_max(start + in->count, 0) : start;
    for (int i = 0; i < result->count; i++) copy_entry(result, i, in, start + i);
}

static void follow_concat(hk_onnx_node *node, const hk_numbers *in, hk_numbers *result) {
    (void)in;
    hk_numbers part;
    for (int i = 0, at = 0; i < node->input_count && hk_onnx_numbers(node->importer, node->values[i], &part);
         i++)
        for (int j = 0; j < part.count; j++) copy_entry(result, at++, &part, j);
}

static bool calculate(char operation, int64_t a, int64_t b, int64_t *result) {
    if (operation == 'A') return !__builtin_add_overflow(a, b, result);
    if (operation == 'S') return !__builtin_sub_overflow(a, b, result);
    if (operation == 'M') return !__builtin_mul_overflow(a, b, result);
    *result = b > 0 ? a / b : 0;
    return b > 0;
}

static void follow_arithmetic(hk_onnx_node *node, const hk_numbers *in, hk_numbers *result) {
    char operation = node->entry->name[0];
    int64_t neutral = operation == 'M' || operation == 'D', value;
    for (int i = 0; i < result->count; i++) {
        int a = broadcast_index(&in[0], i), b = broadcast_index(&in[1], i);
        if (entry_is(&in[1], b, neutral))
            copy_entry(result, i, &in[0], a);
        else if (entry_is(&in[0], a, neutral) && (operation == 'A' || operation == 'M'))
            copy_entry(result, i, &in[1], b);
        else if (!in[0].open[a] && !in[1].open[b] &&
                 calculate(operation, in[0].scalars[a].i, in[1].scalars[b].i, &value))
            set_entry(result, i, value);
    }
}

/* PyTorch's expand compares a shape with -1, which no symbol equals. */
static void follow_equal(hk_onnx_node *node, const hk_numbers *in, hk_numbers *result) {
    (void)node;
    for (int i = 0; i < result->count; i++) {
        int a = broadcast_index(&in[0], i), b = broadcast_index(&in[1], i);
        int64_t left = in[0].scalars[a].i, right = in[1].scalars[b].i;
        if (in[1].open[b]) continue;
        if (!in[0].open[a] || (left != HUSK_UNKNOWN && right < 0))
            set_entry(result, i, !in[0].open[a] && left == right);
    }
}

static void follow_where(hk_onnx_node *node, const hk_numbers *in, hk_numbers *result) {
    (void)node;
    for (int i = 0; i < result->count; i++) {
        int condition = broadcast_index(in, i);
        const hk_numbers *chosen = in->scalars[condition].i ? &in[1] : &in[2];
        if (!in->open[condition]) copy_entry(result, i, chosen, broadcast_index(chosen, i));
    }
}

static void follow_size(hk_onnx_node *node, const hk_numbers *in, hk_numbers *result) {
    (void)in;
    if (hk_count(node->inputs[0]) >= 0) set_entry(result, 0, hk_count(node->inputs[0]));
}

static const struct {
    const char *name;
    int lists; /* how many of the first inputs it reads */
    follower follow;
} followers[] = {
    {"Shape", 0, follow_shape},    {"Identity", 1, follow_same},  {"Cast", 1, follow_same},
    {"Reshape", 1, follow_same},   {"Squeeze", 1, follow_same},   {"Unsqueeze", 1, follow_same},
    {"Gather", 2, follow_gather},  {"Slice", 1, follow_slice},    {"Concat", 0, follow_concat},
    {"Add", 2, follow_arithmetic}, {"Sub", 2, follow_arithmetic}, {"Mul", 2, follow_arithmetic},
    {"Div", 2, follow_arithmetic}, {"Equal", 2, follow_equal},    {"Where", 3, follow_where},
    {"Size", 0, follow_size},
};

static bool is_short_list(const husk_tensor *tensor) {
    return tensor->shape.rank <= 1 && hk_count(tensor) >= 0 && hk_count(tensor) <= HK_MAX_NUMBERS &&
           !hk_is_float(tensor->dtype);
}

static void follow(hk_onnx_node *node, int rule, hk_onnx_value *output) {
    bool wanted = followers[rule].follow == follow_shape || followers[rule].follow == follow_size;
    for (int i = 0; i < node->input_count; i++) wanted |= node->values[i] && node->values[i]->sizes;
    bool keeps_sizes = output->tensor->dtype == HUSK_I64 || followers[rule].follow == follow_equal;
    if (!wanted || !keeps_sizes || output->carried || !is_short_list(output->tensor)) return;

    hk_numbers in[3], result;
    for (int i = 0; i < followers[rule].lists; i++)
        if (!node->values[i] || !is_short_list(node->inputs[i]) ||
            !hk_onnx_numbers(node->importer, node->values[i], &in[i]))
            return;
    hk_numbers_unknown(output->tensor, &result);
    followers[rule].follow(node, in, &result);
    if (hk_numbers_closed(&result)) {
        output->tensor = hk_onnx_constant_like(output->tensor, result.scalars);
        output->is_constant = true;
    } else {
        output->sizes = hk_pool_copy(&node->importer->pool, &result, 1, sizeof result);
        if (!output->sizes) hk_graph_failed(node->graph);
    }
}

void hk_onnx_fold(hk_onnx_node *node, hk_onnx_value *output) {
    for (int i = 0; i < HK_COUNT(followers) && !output->is_constant; i++)
        if (strcmp(followers[i].name, node->entry->name) == 0) follow(node, i, output);
}
