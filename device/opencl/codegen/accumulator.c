#include "device/opencl/codegen/accumulator.h"

#include <stdio.h>

#include "core/ops/reduce.h"

/* The kind's macros in kernels/codegen/reduce.cl. */
static const char *kind_name(const husk_tensor *node) {
    static const char *const names[] = {"SUM", "MAX", "MIN", "VARIANCE", "ARGMAX", "ARGMIN"};
    int64_t kind = ((const hk_reduce_attrs *)node->attrs)->kind;
    return kind == HK_REDUCE_SUM && !hk_is_float(node->dtype) ? "INTEGER_SUM" : names[kind];
}

int64_t hk_cl_state_bytes(const hk_fusion_group *fusion, int width) {
    int64_t words = 2;
    for (int i = 0; i < fusion->reductions.count; i++)
        words += fusion->reductions.nodes[i]->dtype == HUSK_I64 ? 6 : 3;
    return 4 * words * width;
}

/* Writes one macro call for each reduction: KIND_<action>(type, width, number<operands>). */
static void for_each_reduction(hk_cl_builder *builder, const char *action, int width, const char *operands) {
    const hk_node_list *reductions = &builder->job->fusion->reductions;
    for (int i = 0; i < reductions->count; i++) {
        const husk_tensor *node = reductions->nodes[i];
        hk_text_printf(&builder->functions, "    %s_%s(%s, %d, %d%s);\n", kind_name(node), action,
                       hk_cl_register_type(node->inputs[0]->dtype), width, i, operands);
    }
}

static bool merges_without_branches(const hk_cl_job *job) {
    for (int i = 0; i < job->fusion->reductions.count; i++) {
        int64_t kind = ((const hk_reduce_attrs *)job->fusion->reductions.nodes[i]->attrs)->kind;
        if (kind != HK_REDUCE_SUM && kind != HK_REDUCE_VARIANCE) return false;
    }
    return job->target->hardware->family == HK_CL_GPU;
}

void hk_cl_emit_state(hk_cl_builder *builder, int width) {
    hk_text *out = &builder->functions;
    hk_text_printf(out, "typedef struct {\n");
    for_each_reduction(builder, "FIELDS", width, "");
    hk_text_printf(out, "    float count;\n");
    /* A GPU's compiler copies padding through scratch memory, unless it has a name that some statement uses.
     */
    int padding = builder->job->target->hardware->family == HK_CL_GPU ? width - 1 : 0;
    for (int i = 0; i < padding; i++) hk_text_printf(out, "    float padding%d;\n", i);
    hk_text_printf(out, "} state%d;\nINLINE void close%d(state%d *s, const idx count) {\n", width, width,
                   width);
    hk_text_printf(out, "    s->count = (float)count;\n");
    for_each_reduction(builder, "CLOSE", width, "");
    hk_text_printf(out, "}\nINLINE void merge%d(state%d *s, const state%d t) {\n", width, width, width);
    if (!merges_without_branches(builder->job)) hk_text_printf(out, "    MERGE_EMPTY(s, t);\n");
    for_each_reduction(builder, "MERGE", width, "");
    for (int i = 0; i < padding; i++) hk_text_printf(out, "    s->padding%d = t.padding%d;\n", i, i);
    hk_text_printf(out, "    s->count += t.count;\n}\n");
}

void hk_cl_emit_terms(hk_cl_function *function, const char *action) {
    hk_cl_builder *builder = function->walk.builder;
    const hk_node_list *reductions = &builder->job->fusion->reductions;
    for (int i = 0; i < reductions->count; i++) {
        const husk_tensor *node = reductions->nodes[i];
        hk_cl_word value = hk_cl_function_value(function, node->inputs[0]);
        hk_text_printf(&builder->functions, "    %s_%s(%s, %d, %d, %s);\n", kind_name(node), action,
                       hk_cl_register_type(node->inputs[0]->dtype), function->walk.width, i, value.chars);
    }
}

void hk_cl_emit_lane_of(hk_cl_builder *builder, int width) {
    hk_text_printf(&builder->functions, "INLINE state1 lane_of(const state%d *t, const int lane) {\n", width);
    hk_text_printf(&builder->functions, "    state1 s;\n    s.count = t->count;\n");
    for_each_reduction(builder, "LANE", width, "");
    hk_text_printf(&builder->functions, "    return s;\n}\n");
}

void hk_cl_emit_finish(hk_cl_builder *builder, const hk_cl_coordinates *results, int width) {
    const hk_fusion_group *fusion = builder->job->fusion;
    char text[96];
    snprintf(text, sizeof text, ", const state%d s", width);
    hk_cl_function function;
    hk_cl_function_begin(&function, hk_cl_walk_of(builder, fusion->reductions.nodes[0], results, width),
                         "void", "finish", text);
    for (int i = 0; i < fusion->reductions.count; i++) {
        snprintf(text, sizeof text, "%s_RESULT(%d, %d)", kind_name(fusion->reductions.nodes[i]), width, i);
        hk_cl_function_take(&function, fusion->reductions.nodes[i], text, true);
    }
    hk_cl_function_compute(&function, &fusion->finish);
    hk_cl_function_end(&function);
}
