/* Convolutions with one channel in each group, or with fewer than a vector holds. Their passes are rewritten
 * as one group whose inputs are a group's members, so that vectors run along all channels. */
#include "device/opencl/cpu/groups.h"
#include "device/opencl/cpu/pack.h"
#include "husk/shape.h"
#include "kernels/cpu/depthwise.cl.h"
#include "kernels/cpu/depthwise_weight_grad.cl.h"

/* Tiles of pixels, and of taps. Each has enough independent sums to keep up with a load for each one. */
#define PIXEL_TILE_ROWS 4
#define PIXEL_TILE_VECTORS 2
#define TAP_TILE_ROWS 3
#define TAP_TILE_VECTORS 4
/* Padding and strides that need more spare pixels in a staged row are left to the direct method. */
#define MOST_SPARE_PIXELS 1024
/* Beyond this, most of the next input rows are skipped. */
#define MOST_REQUESTED_STRIDE 2

static const hk_op conv_op = HK_CPU_CONV_OP("cpu_depthwise", 2);
static const hk_op weight_grad_op = HK_CPU_CONV_OP("cpu_depthwise_weight_grad", 2);

static int64_t out_lines(const hk_cpu_pass *pass) {
    return pass->batch * pass->out[0];
}

typedef struct range {
    int64_t least, most;
} range;

/* Bounds on what a tap adds to an input position; see kernels/cpu/pass.cl. */
static range shifts_of(const hk_cpu_pass *pass, int axis) {
    int64_t reach = (pass->kernel[axis] - 1) * pass->dilation[axis], phases = pass->phases[axis];
    /* Only exact divisions count, so rounding towards zero loses none. */
    return (range){(pass->origin[axis] + hk_min(reach, 0)) / phases,
                   (pass->origin[axis] + hk_max(reach, 0) + phases - 1) / phases};
}

/* The input columns that the image has or a tile reads. */
static range staged_columns(const hk_cpu_pass *pass) {
    range shifts = shifts_of(pass, 1);
    int64_t last = hk_round_up(hk_ceil_div(pass->out[1], pass->phases[1]), PIXEL_TILE_ROWS) - 1;
    return (range){hk_min(shifts.least, 0), hk_max(last * pass->step[1] + shifts.most, pass->in[1] - 1)};
}

/* Declares what kernels/cpu/line_ring.cl needs, and returns the floats that it takes. */
static int64_t declare_ring(const hk_cl_job *job, hk_cl_builder *builder) {
    const hk_cpu_conv *conv = job->node->attrs;
    const hk_cpu_pass *pass = &conv->pass;
    range shifts = shifts_of(pass, 0), columns = staged_columns(pass);
    int64_t rows = hk_min(shifts.most - shifts.least + 1, pass->in[0]),
            pixels = columns.most - columns.least + 1;
    hk_cl_define(builder, "MEMBERS", pass->inputs);
    hk_cl_size(builder, "LEAST_SHIFT", shifts.least);
    hk_cl_size(builder, "MOST_SHIFT", shifts.most);
    hk_cl_size(builder, "RING_ROWS", rows);
    hk_cl_size(builder, "RING_PIXELS", pixels);
    hk_cl_size(builder, "RING_LEFT", -columns.least);
    hk_cl_size(builder, "REQUESTS", hk_max(pass->step[0], pass->step[1]) <= MOST_REQUESTED_STRIDE);
    hk_cpu_load_pixels(job, builder, 0, conv->tile.width);
    return rows * pixels * pass->outputs;
}

static husk_status emit_conv(const hk_cl_job *job) {
    const hk_cpu_conv *conv = job->node->attrs;
    int64_t lines = out_lines(&conv->pass);
    int64_t block_rows = hk_ceil_div(lines, hk_cpu_tasks_wanted(job->target->hardware, conv->flops, 8));
    hk_cl_builder *builder = hk_cpu_begin_conv(job, kernel_cpu_depthwise);
    hk_cl_index(builder, "BLOCK_ROWS", block_rows);
    hk_cpu_request_results(job, builder);
    return hk_cpu_launch(job, builder, hk_ceil_div(lines, block_rows), declare_ring(job, builder));
}

static husk_status emit_weight_grad(const hk_cl_job *job) {
    const hk_cpu_conv *conv = job->node->attrs;
    const hk_cpu_pass *pass = &conv->pass;
    int64_t totals = hk_round_up(pass->outputs, hk_cpu_panel_floats(conv->tile)) * pass->kernel[0] *
                     hk_round_up(pass->kernel[1], conv->tile.rows) * pass->inputs;
    hk_cl_builder *builder = hk_cpu_begin_weight_grad(job, kernel_cpu_depthwise_weight_grad, 1);
    hk_cpu_load_pixels(job, builder, 1, conv->tile.width);
    return hk_cpu_launch(job, builder, job->node->shape.dims[0],
                         declare_ring(job, builder) + pass->out[1] * pass->outputs + totals);
}

static bool accepts(const hk_cl_target *target, const husk_tensor *node, hk_traits *traits) {
    (void)target;
    traits->prologue[0] = true;
    traits->prologue[1] = node->op == &weight_grad_op;
    return true;
}

static const hk_cl_kernel kernels[] = {
    {"cpu_depthwise", &conv_op, HK_CL_CPU, true, HK_CPU_CONV_TRAITS, accepts, emit_conv},
    {"cpu_depthwise_weight_grad", &weight_grad_op, HK_CL_CPU, true, HK_CPU_WEIGHT_GRAD_TRAITS, accepts,
     emit_weight_grad},
    {0},
};

static husk_tensor *transposed_within_groups(husk_tensor *weights, int64_t groups) {
    const int64_t *dims = weights->shape.dims;
    husk_tensor *apart = husk_reshape(weights, HUSK_SHAPE(groups, dims[1], dims[1], dims[2], dims[3]));
    return husk_reshape(husk_transpose(apart, 1, 2), weights->shape);
}

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    (void)original;
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    if (!hk_cpu_is_conv(node) || !hk_cpu_may_rewrite(target, node, kernels)) return node;
    hk_cpu_conv conv = hk_cpu_conv_of(node);
    hk_cpu_pass *pass = &conv.pass;
    if (pass->inputs != pass->outputs || pass->groups == 1 ||
        (pass->inputs > 1 && target->hardware->vector_width % (2 * pass->inputs) != 0))
        return node;
    range columns = staged_columns(pass);
    if (columns.most - columns.least >= pass->in[1] + MOST_SPARE_PIXELS) return node;

    husk_tensor *weights = pass->transposed && pass->inputs > 1
                               ? transposed_within_groups(node->inputs[1], pass->groups)
                               : node->inputs[1];
    if (!weights) return NULL;
    hk_cpu_join_groups(pass);
    int64_t width = hk_cpu_width(target->hardware, pass->outputs);
    int64_t slots = hk_ceil_div(pass->outputs, width);
    if (node->op == &hk_op_conv_weight_grad) {
        conv.tile = (hk_cpu_tile){TAP_TILE_ROWS, hk_cpu_block(slots, TAP_TILE_VECTORS, 1), width};
        return hk_cpu_weight_grad(target, &weight_grad_op, conv, node->inputs, out_lines(pass), 1, 1);
    }
    conv.tile = (hk_cpu_tile){PIXEL_TILE_ROWS, hk_min(slots, PIXEL_TILE_VECTORS), width};
    return hk_cpu_node(&conv_op, &conv, node->shape, node->open_dims,
                       HK_CPU_INPUTS(node->inputs[0], hk_cpu_pack_weights(&conv, weights)));
}

const hk_cl_kernel_group hk_cpu_depthwise_group = {.kernels = kernels, .rewrite = rewrite};
