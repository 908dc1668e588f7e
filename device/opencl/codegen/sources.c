/* Generated code for the ops whose elements follow from their index. */
#include <stdio.h>

#include "core/ops/leaf.h"
#include "core/ops/random.h"
#include "device/opencl/codegen/function.h"
#include "kernels/codegen/threefry.cl.h"

/* Constants are arguments, so that changing one builds nothing. Zero is common, and worth seeing. */
static void emit_fill(const hk_cl_walk *walk, const husk_tensor *node, const char *name) {
    hk_scalar value = ((const hk_fill_attrs *)node->attrs)->value;
    hk_scalars_round(&value, node->dtype, 1);
    const char *type = hk_cl_register_type(node->dtype);
    hk_cl_word word = {"0"};
    if (value.i != 0 && hk_is_float(node->dtype))
        word = hk_cl_value(walk->builder, "const float", &(float){(float)value.f}, sizeof(float));
    else if (value.i != 0)
        word = hk_cl_value(walk->builder, "const long", &value.i, sizeof value.i);
    hk_text_printf(&walk->builder->functions, "    const %s%d %s = (%s%d)((%s)%s)%s;\n", type, walk->width,
                   name, type, walk->width, type, word.chars, node->dtype == HUSK_BOOL ? " != 0" : "");
}

/* Writes `long<width> <name>_index`. */
static hk_cl_lanes emit_index(const hk_cl_walk *walk, const husk_tensor *node, const char *name) {
    hk_text *out = &walk->builder->functions;
    hk_cl_strides strides = hk_cl_strides_in(walk->builder->job->schedule, node, walk->domain);
    hk_cl_word at;
    snprintf(at.chars, sizeof at.chars, "%s_at", name);
    hk_cl_lanes lanes = hk_cl_emit_offsets(walk, &strides, at.chars);
    hk_text_printf(out, "    long%d %s_index = (long%d)(", walk->width, name, walk->width);
    for (int lane = 0; lane < walk->width; lane++) {
        hk_text_printf(out, lanes == HK_CL_SCATTERED ? "(long)%s_%d" : "(long)%s + %d", at.chars,
                       lanes == HK_CL_SAME_ELEMENT ? 0 : lane);
        hk_text_printf(out, lane + 1 < walk->width ? ", " : ");\n");
    }
    return lanes;
}

static void emit_iota(const hk_cl_walk *walk, const husk_tensor *node, const char *name) {
    emit_index(walk, node, name);
    const char *type = hk_cl_register_type(node->dtype);
    const char *to = hk_is_float(node->dtype) ? "FLOAT" : node->dtype == HUSK_BOOL ? "BOOL" : "INT";
    hk_text_printf(&walk->builder->functions, "    const %s%d %s_exact = INT_to_%s(%s, %d, %s_index);\n",
                   type, walk->width, name, to, type, walk->width, name);
    hk_text_printf(&walk->builder->functions, "    ROUND_%s(%d, %s, %s_exact);\n",
                   husk_dtype_name(node->dtype), walk->width, name, name);
}

static void include_generator(hk_cl_builder *builder, int width) {
    if (builder->random_widths & width) return;
    builder->random_widths |= width;
    hk_text_printf(&builder->includes, "#define RANDOM_WIDTH %d\n%s\n#undef RANDOM_WIDTH\n", width,
                   kernel_codegen_threefry);
}

static void emit_random(const hk_cl_walk *walk, const husk_tensor *node, const char *name) {
    hk_cl_builder *builder = walk->builder;
    hk_text *out = &builder->functions;
    const hk_random_attrs *attrs = node->attrs;
    int n = walk->width;
    hk_cl_run_args(builder);
    include_generator(builder, 1);
    include_generator(builder, n);
    hk_cl_word stream = hk_cl_value(builder, "const uint", &node->stream, sizeof node->stream);
    bool one_block = emit_index(walk, node, name) == HK_CL_ALIGNED_VECTOR && n == 4;
    if (attrs->batched) {
        hk_size row = hk_dims(node, 1, node->shape.rank);
        hk_text_printf(out, "    %s_index += (long)run.s4 * %s;\n", name, hk_cl_number(builder, row).chars);
        one_block = one_block && row.grain % 4 == 0;
    }
    hk_text_printf(out, "    const %s%d %s = ", hk_cl_register_type(node->dtype), n, name);
    if (attrs->distribution == HK_RANDOM_BELOW) {
        hk_cl_word range = hk_cl_value(builder, "const ulong", &attrs->range, sizeof attrs->range);
        hk_text_printf(out, "(long%d)(", n);
        for (int lane = 0; lane < n; lane++)
            hk_text_printf(out, "random_below(run, %s, %s_index%s, %s)%s", stream.chars, name,
                           hk_cl_lane(n, lane).chars, range.chars, lane + 1 < n ? ", " : ");\n");
    } else if (attrs->distribution == HK_RANDOM_NORMAL) {
        hk_text_printf(out, "random_normal%d(run, %s, %s_index);\n", n, stream.chars, name);
    } else {
        hk_text_printf(out, attrs->distribution == HK_RANDOM_BITS ? "AS(int, %d, " : "UNIT_UNIFORM(%d, ", n);
        if (one_block)
            hk_text_printf(out, "random_four_words(run, %s, %s_index.s0));\n", stream.chars, name);
        else
            hk_text_printf(out, "random_bits%d(run, %s, %s_index));\n", n, stream.chars, name);
    }
}

void hk_cl_emit_source(const hk_cl_walk *walk, const husk_tensor *node, const char *name) {
    if (node->op == &hk_op_fill) {
        emit_fill(walk, node, name);
    } else if (node->op == &hk_op_iota) {
        emit_iota(walk, node, name);
    } else if (node->op == &hk_op_random) {
        emit_random(walk, node, name);
    } else {
        hk_cl_run_args(walk->builder);
        hk_text_printf(&walk->builder->functions, "    const int%d %s = (int%d)((int)run.s%d);\n",
                       walk->width, name, walk->width,
                       6 + (int)((const hk_run_scalar_attrs *)node->attrs)->slot);
    }
}
