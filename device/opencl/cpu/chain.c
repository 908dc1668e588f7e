#include "device/opencl/cpu/chain.h"

#include <inttypes.h>
#include <string.h>

#include "core/ops/elementwise.h"
#include "core/ops/leaf.h"
#include "device/opencl/codegen/builder.h"

enum { CHANNELS = 1, NO_VALUE = -1 };

/* --- Finding one --------------------------------------------------------------------------------------- */

typedef struct search {
    const hk_rewriter *rewriter;
    const husk_tensor *end, *start;
    hk_cpu_chain *chain;
    hk_cpu_fused_inputs *inputs;
    const husk_tensor *nodes[HK_CPU_CHAIN_VALUES]; /* by value */
    int uses[HK_CPU_CHAIN_VALUES];                 /* within the chain */
} search;

static bool can_start(const husk_tensor *node) {
    return node->op->op_class == HK_KERNEL || node->op->op_class == HK_REDUCE;
}

/* In a batch of one, a bias has the shape of the sums that it is added to. This tells them apart. */
static bool follows_start(const husk_tensor *node, const husk_tensor *end, int *budget) {
    if (--*budget < 0 || !hk_shapes_always_equal(node, end)) return false;
    for (int i = 0; node->op->op_class == HK_MAP && i < node->input_count; i++)
        if (follows_start(node->inputs[i], end, budget)) return true;
    return can_start(node);
}

static bool is_per_channel(const husk_tensor *node, const husk_tensor *end) {
    int axis = node->shape.rank - end->shape.rank + CHANNELS;
    int64_t channels = end->shape.dims[CHANNELS];
    return node->dtype == HUSK_F32 && axis >= 0 && node->shape.dims[axis] == channels &&
           hk_nominal_count(node) == channels;
}

static bool is_plain_map(const husk_tensor *node) {
    return !node->op->custom && node->op != &hk_op_cast && node->op != &hk_op_check_finite &&
           node->input_count <= HK_CPU_CHAIN_MAP_INPUTS;
}

static int64_t bits_of(const husk_tensor *fill) {
    float value = (float)((const hk_fill_attrs *)fill->attrs)->value.f;
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static int visit(search *s, const husk_tensor *node, int depth);

static bool describe(search *s, const husk_tensor *node, int depth, hk_cpu_chain_value *value) {
    int budget = 8 * HK_CPU_CHAIN_VALUES;
    if (node->op == &hk_op_fill) {
        *value = (hk_cpu_chain_value){.kind = HK_CPU_CONSTANT, .what = bits_of(node)};
        return node->dtype == HUSK_F32;
    }
    if (!follows_start(node, s->end, &budget)) {
        if (!is_per_channel(node, s->end) || s->inputs->count == HK_CPU_FUSED_INPUTS) return false;
        *value = (hk_cpu_chain_value){.kind = HK_CPU_PER_CHANNEL, .what = s->inputs->count};
        s->inputs->nodes[s->inputs->count++] = hk_rewriter_remade(s->rewriter, node);
        return true;
    }
    if (can_start(node)) {
        if (s->start) return false;
        s->start = node;
        *value = (hk_cpu_chain_value){.kind = HK_CPU_START};
        return node->dtype == HUSK_F32;
    }
    *value = (hk_cpu_chain_value){HK_CPU_MAP, node->dtype == HUSK_BOOL, (intptr_t)node->op, {0}};
    if (!is_plain_map(node) || (node->dtype != HUSK_F32 && node->dtype != HUSK_BOOL)) return false;
    for (int i = 0; i < node->input_count; i++) {
        value->inputs[i] = visit(s, node->inputs[i], depth + 1);
        if (value->inputs[i] == NO_VALUE) return false;
        s->uses[value->inputs[i]]++;
    }
    return true;
}

/* The number of the node's value. */
static int visit(search *s, const husk_tensor *node, int depth) {
    hk_cpu_chain *chain = s->chain;
    for (int i = 0; i < chain->count; i++)
        if (s->nodes[i] == node) return i;
    hk_cpu_chain_value value;
    if (depth == HK_CPU_CHAIN_VALUES || !describe(s, node, depth, &value) ||
        chain->count == HK_CPU_CHAIN_VALUES)
        return NO_VALUE;
    s->nodes[chain->count] = node;
    chain->values[chain->count] = value;
    return (int)chain->count++;
}

const husk_tensor *hk_cpu_find_chain(const hk_rewriter *rewriter, const husk_tensor *end, int uses,
                                     hk_cpu_chain *chain, hk_cpu_fused_inputs *inputs) {
    search s = {.rewriter = rewriter, .end = end, .chain = chain, .inputs = inputs};
    *chain = (hk_cpu_chain){0};
    int last = visit(&s, end, 0);
    if (last == NO_VALUE) return NULL;
    s.uses[last] = uses;
    for (int i = 0; i < chain->count; i++) {
        bool is_inner = chain->values[i].kind == HK_CPU_MAP || chain->values[i].kind == HK_CPU_START;
        if (is_inner && hk_rewriter_uses(rewriter, s.nodes[i]) != s.uses[i]) return NULL;
    }
    return s.start;
}

/* --- Its source ---------------------------------------------------------------------------------------- */

static void write_map(hk_text *out, const hk_cpu_chain *chain, const hk_cpu_chain_value *value, int width) {
    const hk_op *op = (const hk_op *)(intptr_t)value->what; /* NOLINT(performance-no-int-to-ptr) */
    bool of_bools = chain->values[value->inputs[op->input_count - 1]].is_bool;
    hk_text_printf(out, of_bools ? "BOOL_%s(int, %d" : "FLOAT_%s(float, %d", op->name, width);
    for (int i = 0; i < op->input_count; i++) hk_text_printf(out, ", v%d", (int)value->inputs[i]);
    hk_text_printf(out, ")");
}

void hk_cpu_declare_chain(hk_cl_builder *builder, const char *name, const hk_cpu_chain *chain,
                          int64_t width) {
    if (!builder) return;
    hk_text *out = &builder->functions;
    int n = (int)width;
    hk_text_printf(out, "INLINE float%d %s(PARAMS, const idx channel, const float%d value) {\n", n, name, n);
    for (int i = 0; i < chain->count; i++) {
        const hk_cpu_chain_value *value = &chain->values[i];
        hk_text_printf(out, "    const %s%d v%d = ", value->is_bool ? "int" : "float", n, i);
        if (value->kind == HK_CPU_START) hk_text_printf(out, "value");
        if (value->kind == HK_CPU_CONSTANT) hk_text_printf(out, "as_float(%" PRId64 "u)", value->what);
        if (value->kind == HK_CPU_PER_CHANNEL)
            hk_text_printf(out, "LOAD_GLOBAL(float, %d, %s + channel)", n,
                           hk_cl_pointer(builder, builder->job->node->inputs[value->what], false).chars);
        if (value->kind == HK_CPU_MAP) write_map(out, chain, value, n);
        hk_text_printf(out, ";\n");
    }
    hk_text_printf(out, "    return v%d;\n}\n", (int)chain->count - 1);
}
