/* Finding the blocks of mobile networks, backwards from the convolution that projects. A backward pass reads
 * the tensors inside a block, so only those that do not learn are found. */
#include "core/ops/elementwise.h"
#include "core/ops/reduce.h"
#include "device/opencl/cpu/bottleneck.h"
#include "device/opencl/cpu/pack.h"

/* Tiles lie along a row of one image, so narrower images are left to the separate kernels. */
#define LEAST_WIDTH 4
/* The kernel unrolls the taps of a row, and keeps whole windows of rows in the cache. */
#define MOST_TAPS 9
#define MOST_REACH 32
/* The width of indices follows from the operands, which may be much smaller than the tensors inside. */
#define MOST_ELEMENTS ((int64_t)1 << 28)

typedef struct block {
    const hk_rewriter *rewriter;
    const husk_tensor *stages[HK_CPU_STAGES]; /* original nodes, or NULL */
    hk_cpu_bottleneck attrs;
    hk_cpu_fused_inputs inputs;
} block;

static bool is_pointwise(const block *b, const husk_tensor *node) {
    /* Another block may have taken it as its last stage. */
    if (!node || node->op != &hk_op_conv ||
        (b->stages[HK_CPU_PROJECT] && hk_rewriter_remade(b->rewriter, node)->op != node->op))
        return false;
    hk_cpu_conv conv = hk_cpu_conv_of(node);
    return hk_cpu_is_pointwise(&conv);
}

/* Groups of a few channels count too, if a vector holds whole ones. */
static bool is_depthwise(const block *b, const husk_tensor *node) {
    const hk_cl_target *target = hk_rewriter_context(b->rewriter);
    if (!node || node->op != &hk_op_conv || hk_nominal_count(node) > MOST_ELEMENTS) return false;
    hk_cpu_pass pass = hk_cpu_conv_of(node).pass;
    for (int i = 0; i < 2; i++) {
        if (hk_is_open(hk_dim(node->inputs[0], 2 + i)) || pass.kernel[i] > MOST_TAPS ||
            pass.step[i] > MOST_TAPS || (pass.kernel[i] - 1) * pass.dilation[i] > MOST_REACH ||
            pass.origin[i] > 0 || pass.origin[i] < -MOST_REACH ||
            pass.out[i] * pass.step[i] > pass.in[i] + MOST_REACH)
            return false;
    }
    return pass.groups > 1 && pass.inputs == pass.outputs &&
           target->hardware->vector_width % pass.inputs == 0 &&
           hk_min(pass.in[1], pass.out[1]) >= LEAST_WIDTH;
}

/* Finds a stage behind the maps that lead to `end`. */
static const husk_tensor *find_stage(block *b, hk_cpu_stage stage, const husk_tensor *end, int uses) {
    b->stages[stage] = hk_cpu_find_chain(b->rewriter, end, uses, &b->attrs.after[stage], &b->inputs);
    return b->stages[stage];
}

static bool sums_pixels_of(const husk_tensor *node, const husk_tensor *x) {
    const int64_t pixel_axes = 1 << 2 | 1 << 3;
    const hk_reduce_attrs *attrs = node ? node->attrs : NULL;
    return node && node->op == &hk_op_reduce && node->inputs[0] == x && attrs->kind == HK_REDUCE_SUM &&
           attrs->axes == pixel_axes && attrs->keep_dims;
}

/* Whether `gates` come from the sums of `x`, through two dense layers. */
static bool find_excitation(block *b, const husk_tensor *gates, const husk_tensor *x) {
    if (gates->shape.rank != x->shape.rank || gates->shape.dims[1] != x->shape.dims[1]) return false;
    const husk_tensor *excite = find_stage(b, HK_CPU_EXCITE, gates, 1);
    if (!is_pointwise(b, excite)) return false;
    const husk_tensor *squeeze = find_stage(b, HK_CPU_SQUEEZE, excite->inputs[0], 1);
    return is_pointwise(b, squeeze) && sums_pixels_of(find_stage(b, HK_CPU_SUMS, squeeze->inputs[0], 1), x);
}

static bool find_depthwise(block *b, const husk_tensor *end) {
    const block before = *b;
    for (int i = 0; i < 2 && end->op == &hk_op_mul && hk_rewriter_uses(b->rewriter, end) == 1; i++) {
        const husk_tensor *x = end->inputs[i];
        if (hk_shapes_always_equal(x, end) && find_excitation(b, end->inputs[1 - i], x))
            return is_depthwise(b, find_stage(b, HK_CPU_DEPTHWISE, x, 2));
        *b = before;
    }
    return is_depthwise(b, find_stage(b, HK_CPU_DEPTHWISE, end, 1));
}

static void find_expansion(block *b) {
    const block before = *b;
    if (!is_pointwise(b, find_stage(b, HK_CPU_EXPAND, b->stages[HK_CPU_DEPTHWISE]->inputs[0], 1)))
        *b = before;
}

/* Packs them for panels of so many vectors. For 0 they are a row of floats for each filter. */
static void add_weights(block *b, hk_cpu_stage stage, int64_t vectors) {
    if (!b->stages[stage]) return;
    hk_cpu_conv conv = hk_cpu_conv_of(b->stages[stage]);
    husk_tensor *weights = hk_rewriter_remade(b->rewriter, b->stages[stage]->inputs[1]);
    if (stage == HK_CPU_DEPTHWISE) hk_cpu_join_groups(&conv.pass);
    conv.tile = vectors > 0 ? (hk_cpu_tile){1, vectors, b->attrs.project.width} : (hk_cpu_tile){1, 1, 1};
    b->attrs.flops += conv.flops;
    b->attrs.weights[stage] = b->inputs.count;
    b->inputs.nodes[b->inputs.count++] =
        vectors > 0 || hk_cpu_blocks_behind(weights) ? hk_cpu_pack_weights(&conv, weights) : weights;
}

static husk_tensor *make_node(block *b, const hk_cl_hardware *hardware, const husk_tensor *like) {
    const husk_tensor *first = b->stages[b->stages[HK_CPU_EXPAND] ? HK_CPU_EXPAND : HK_CPU_DEPTHWISE];
    hk_cpu_bottleneck *attrs = &b->attrs;
    const hk_cpu_pass *pass = &attrs->depthwise;
    attrs->depthwise = hk_cpu_conv_of(b->stages[HK_CPU_DEPTHWISE]).pass;
    attrs->depthwise.groups *= pass->outputs;
    attrs->hidden = b->stages[HK_CPU_SQUEEZE] ? b->stages[HK_CPU_SQUEEZE]->shape.dims[1] : 0;
    attrs->expand = hk_cpu_fitted_tile(hardware, hk_cpu_extent_of(hardware, pass->in[1], pass->groups));
    attrs->project = hk_cpu_fitted_tile(
        hardware, hk_cpu_extent_of(hardware, pass->out[0] * pass->out[1], like->shape.dims[1]));
    b->inputs.nodes[0] = hk_rewriter_remade(b->rewriter, first->inputs[0]);
    add_weights(b, HK_CPU_EXPAND, attrs->expand.vectors);
    add_weights(b, HK_CPU_DEPTHWISE, attrs->expand.vectors);
    add_weights(b, HK_CPU_SQUEEZE, 0);
    add_weights(b, HK_CPU_EXCITE, 1);
    add_weights(b, HK_CPU_PROJECT, attrs->project.vectors);
    return hk_node_new(&(hk_node_spec){.op = &hk_cpu_bottleneck_op,
                                       .input_count = b->inputs.count,
                                       .inputs = b->inputs.nodes,
                                       .attrs = attrs,
                                       .dtype = HUSK_F32,
                                       .shape = like->shape,
                                       .open_dims = like->open_dims});
}

husk_tensor *hk_cpu_fuse_bottleneck(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    const hk_cl_hardware *hardware = ((const hk_cl_target *)hk_rewriter_context(rewriter))->hardware;
    block b = {.rewriter = rewriter, .inputs.count = 1};
    if (!is_pointwise(&b, original) ||
        hk_min(original->shape.dims[1], original->inputs[0]->shape.dims[1]) < hardware->vector_width)
        return node;
    b.stages[HK_CPU_PROJECT] = original;
    if (!find_depthwise(&b, original->inputs[0])) return node;
    find_expansion(&b);
    return b.inputs.count + HK_CPU_STAGES <= HK_CPU_FUSED_INPUTS ? make_node(&b, hardware, node) : node;
}
