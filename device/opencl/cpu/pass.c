#include "device/opencl/cpu/pass.h"

#include <math.h>

#include "core/ops/pool.h"
#include "core/ops/reduce.h"
#include "core/ops/view.h"

/* A split's result is written, read and added once more, which must stay small beside this many terms. */
#define MIN_SPLIT_PIXELS 512

bool hk_cpu_is_conv(const husk_tensor *node) {
    return node->op == &hk_op_conv || node->op == &hk_op_conv_data_grad ||
           node->op == &hk_op_conv_weight_grad;
}

hk_cpu_conv hk_cpu_conv_of(const husk_tensor *node) {
    hk_conv_geometry g = hk_conv_geometry_of(node);
    bool transposed = node->op == &hk_op_conv_data_grad;
    int64_t x_size[2] = {g.h, g.w}, y_size[2] = {g.p, g.q};
    hk_cpu_pass pass = {.batch = g.n,
                        .groups = g.groups,
                        .inputs = (transposed ? g.k : g.c) / g.groups,
                        .outputs = (transposed ? g.c : g.k) / g.groups,
                        .transposed = transposed};
    for (int i = 0; i < 2; i++) {
        pass.in[i] = transposed ? y_size[i] : x_size[i];
        pass.out[i] = transposed ? x_size[i] : y_size[i];
        pass.kernel[i] = g.window.kernel[i];
        pass.step[i] = transposed ? 1 : g.window.stride[i];
        pass.phases[i] = transposed ? g.window.stride[i] : 1;
        pass.origin[i] = transposed ? g.window.pad_before[i] : -g.window.pad_before[i];
        pass.dilation[i] = transposed ? -g.window.dilation[i] : g.window.dilation[i];
    }
    int64_t terms = hk_cpu_taps(&pass) * (g.c / g.groups);
    hk_conv_sizes sizes = hk_conv_sizes_of(node);
    const hk_size *out = transposed ? sizes.in : sizes.out;
    return (hk_cpu_conv){.pass = pass,
                         .images = sizes.images,
                         .out = {out[0], out[1]},
                         .pool = 1,
                         .flops = 2.0 * (double)terms * (double)(g.n * g.k * g.p * g.q)};
}

hk_cpu_conv hk_cpu_at_nominal_size(hk_cpu_conv conv) {
    double flops_per_pixel = conv.flops / (double)hk_cpu_out_pixels(&conv.pass);
    conv.pass.batch = conv.images.nominal;
    for (int i = 0; i < 2; i++) conv.pass.out[i] = conv.out[i].nominal;
    conv.flops = rint(flops_per_pixel * (double)hk_cpu_out_pixels(&conv.pass));
    return conv;
}

hk_cpu_conv hk_cpu_tiled_conv(const hk_cl_target *target, const husk_tensor *node, hk_cpu_extent extent) {
    hk_cpu_conv conv = hk_cpu_conv_of(node);
    conv.tile = hk_cpu_tile_for(target->hardware, extent, hk_cpu_tuned(target, node));
    hk_gemm_problem problem;
    if (hk_gemm_describe(node, (hk_gemm_form){.precision = HUSK_PRECISION_FP32}, &problem))
        conv.problem = problem;
    return conv;
}

bool hk_cpu_pass_is_padded(const hk_cpu_pass *pass) {
    for (int i = 0; i < 2; i++) {
        int64_t reach = (pass->kernel[i] - 1) * pass->dilation[i];
        int64_t last_step = (hk_ceil_div(pass->out[i], pass->phases[i]) - 1) * pass->step[i];
        int64_t last_shift = (pass->phases[i] - 1 + pass->origin[i] + hk_max(reach, 0)) / pass->phases[i];
        if (pass->origin[i] + hk_min(reach, 0) < 0 || last_step + last_shift >= pass->in[i]) return true;
    }
    return false;
}

bool hk_cpu_is_pointwise(const hk_cpu_conv *conv) {
    const hk_cpu_pass *pass = &conv->pass;
    for (int i = 0; i < 2; i++) {
        if (pass->kernel[i] != 1 || pass->step[i] != 1 || pass->phases[i] != 1 || pass->origin[i] != 0 ||
            pass->in[i] != pass->out[i])
            return false;
    }
    return pass->groups == 1 && conv->pool == 1;
}

void hk_cpu_join_groups(hk_cpu_pass *pass) {
    pass->outputs *= pass->groups;
    pass->groups = 1;
    pass->transposed = false;
}

int64_t hk_cpu_grid_pixels(const hk_cpu_conv *conv) {
    const hk_cpu_pass *pass = &conv->pass;
    return pass->batch * hk_ceil_div(pass->out[0] / conv->pool, pass->phases[0]) *
           hk_ceil_div(pass->out[1] / conv->pool, pass->phases[1]);
}

bool hk_cpu_pools_2x2(const husk_tensor *pooling, const husk_tensor *pooled, const hk_cpu_pass *pass) {
    const hk_window *window = &((const hk_pool_attrs *)pooling->attrs)->window;
    for (int i = 0; i < 2; i++) {
        if (window->kernel[i] != 2 || window->stride[i] != 2 || window->dilation[i] != 1 ||
            window->pad_before[i] != 0 || pooled->shape.dims[2 + i] != pass->out[i] / 2)
            return false;
    }
    return !pass->transposed;
}

double hk_cpu_conv_flops(const husk_tensor *node) {
    return ((const hk_cpu_conv *)node->attrs)->flops;
}

husk_tensor *hk_cpu_node(const hk_op *op, const void *attrs, husk_shape shape, const hk_size *open_dims,
                         husk_tensor *const *inputs) {
    return hk_node_new(&(hk_node_spec){.op = op,
                                       .input_count = op->input_count,
                                       .inputs = inputs,
                                       .attrs = attrs,
                                       .dtype = HUSK_F32,
                                       .shape = shape,
                                       .open_dims = open_dims});
}

static int64_t most_splits(const hk_cl_target *target, const hk_cpu_conv *conv, int64_t tasks_per_split) {
    int64_t for_cores = hk_ceil_div(hk_cpu_tasks_wanted(target->hardware, conv->flops, 4), tasks_per_split);
    return hk_min(for_cores, hk_ceil_div(hk_cpu_out_pixels(&conv->pass), MIN_SPLIT_PIXELS));
}

husk_tensor *hk_cpu_weight_grad(const hk_cl_target *target, const hk_op *op, hk_cpu_conv conv,
                                husk_tensor *const *inputs, int64_t count, int64_t unit, int64_t blocks) {
    const hk_cpu_pass *pass = &conv.pass;
    conv.split_size = hk_round_up(hk_ceil_div(count, most_splits(target, &conv, blocks)), unit);
    husk_shape shape = HUSK_SHAPE(hk_ceil_div(count, conv.split_size), pass->groups * pass->outputs,
                                  pass->kernel[0], pass->kernel[1], pass->inputs);

    /* A smaller batch has fewer splits. */
    hk_size open_dims[HUSK_MAX_RANK] = {{0}};
    hk_cpu_conv nominal = hk_cpu_at_nominal_size(conv);
    if (hk_is_open(hk_size_times(conv.images, hk_size_times(conv.out[0], conv.out[1]))))
        open_dims[0] = hk_irregular_size(shape.dims[0], most_splits(target, &nominal, blocks));

    static const hk_permute_attrs logical_order = {{0, 1, 4, 2, 3}};
    husk_tensor *splits =
        hk_node(&hk_op_permute, &logical_order, hk_cpu_node(op, &conv, shape, open_dims, inputs));
    return hk_reduce(splits, HK_REDUCE_SUM, 1, false);
}

bool hk_cpu_usable(const hk_cl_target *target, const hk_cl_kernel *kernels) {
    for (; kernels->name; kernels++)
        if (!hk_cl_usable(target, kernels)) return false;
    return true;
}

static hk_cl_builder *begin(const hk_cl_job *job, const char *source) {
    const hk_cpu_conv *conv = job->node->attrs;
    /* Packing is little work, so all layers share its programs, whatever rows their tiles have. */
    hk_cpu_tile tile = {job->node->op->packs ? 1 : conv->tile.rows, conv->tile.vectors, conv->tile.width};
    hk_cl_builder *builder = hk_cpu_begin(job, job->kernel->name, source, tile);
    if (job->node->op->packs) hk_cl_specialize(builder, false);
    hk_cl_size(builder, "INPUTS", conv->pass.inputs);
    hk_cl_size(builder, "OUTPUTS", conv->pass.outputs);
    hk_cl_size(builder, "KERNEL_H", conv->pass.kernel[0]);
    hk_cl_size(builder, "KERNEL_W", conv->pass.kernel[1]);
    return builder;
}

const hk_cl_coordinates *hk_cpu_pixel_and_channel(const hk_cl_job *job) {
    static const hk_cl_coordinates of_images = {2, {3, 1}, {{0, 2, 3}, {1}}},
                                   of_matrix = {2, {1, 1}, {{0}, {1}}};
    return job->node->shape.rank == 2 ? &of_matrix : &of_images;
}

void hk_cpu_load_pixels(const hk_cl_job *job, hk_cl_builder *builder, int input, int64_t width) {
    const husk_tensor *tensor = job->node->inputs[input];
    hk_cl_loader(builder, input == 0 ? "load_x" : "load_dy", tensor, hk_cpu_pixel_and_channel(job),
                 (int)width);
    hk_cl_loader_prefetch(builder, input == 0 ? "request_x" : "request_dy", tensor,
                          hk_cpu_pixel_and_channel(job));
}

void hk_cpu_request_results(const hk_cl_job *job, hk_cl_builder *builder) {
    hk_cl_epilogue_prefetch(builder, "request_result", hk_cpu_pixel_and_channel(job));
}

bool hk_cpu_is_computed(const hk_cl_job *job, int input) {
    return hk_value_of(job->schedule, job->node->inputs[input])->in_prologue;
}

void hk_cpu_declare_window(hk_cl_builder *builder, const hk_cpu_pass *pass) {
    const struct {
        const char *names[2];
        const int64_t *values;
    } pairs[] = {{{"IN_H", "IN_W"}, pass->in},
                 {{"OUT_H", "OUT_W"}, pass->out},
                 {{"STEP_H", "STEP_W"}, pass->step},
                 {{"PHASES_H", "PHASES_W"}, pass->phases},
                 {{"ORIGIN_H", "ORIGIN_W"}, pass->origin},
                 {{"DILATION_H", "DILATION_W"}, pass->dilation}};
    for (int i = 0; i < HK_COUNT(pairs); i++)
        for (int axis = 0; axis < 2; axis++) hk_cl_size(builder, pairs[i].names[axis], pairs[i].values[axis]);
}

static hk_cl_builder *begin_pass(const hk_cl_job *job, const char *source) {
    const hk_cpu_pass *pass = &((const hk_cpu_conv *)job->node->attrs)->pass;
    hk_cl_builder *builder = begin(job, source);
    hk_cl_index(builder, "BATCH", pass->batch);
    hk_cl_size(builder, "GROUPS", pass->groups);
    hk_cpu_declare_window(builder, pass);
    if (!hk_cpu_is_computed(job, 0)) hk_cl_reads(builder, "x", job->node->inputs[0]);
    return builder;
}

hk_cl_builder *hk_cpu_begin_conv(const hk_cl_job *job, const char *source) {
    const hk_cpu_conv *conv = job->node->attrs;
    hk_cl_builder *builder = begin_pass(job, source);
    hk_cl_reads(builder, "weights", job->node->inputs[1]);
    hk_cl_epilogue(builder, "epilogue", hk_cpu_pixel_and_channel(job), (int)conv->tile.width);
    return builder;
}

hk_cl_builder *hk_cpu_begin_weight_grad(const hk_cl_job *job, const char *source, int64_t width) {
    static const hk_cl_coordinates coordinates = {3, {1, 1, 3}, {{0}, {1}, {2, 3, 4}}};
    const hk_cpu_conv *conv = job->node->attrs;
    hk_cl_builder *builder = begin_pass(job, source);
    hk_cl_index(builder, "SPLIT_SIZE", conv->split_size);
    if (!hk_cpu_is_computed(job, 1)) hk_cl_reads(builder, "dy", job->node->inputs[1]);
    hk_cl_epilogue(builder, "epilogue", &coordinates, (int)width);
    return builder;
}

hk_cl_builder *hk_cpu_begin_pack(const hk_cl_job *job, const char *source) {
    const husk_tensor *weights = job->node->inputs[0];
    hk_cl_builder *builder = begin(job, source);
    if (weights->dtype == HUSK_F32) hk_cpu_declare_weight_strides(job, builder, weights);
    hk_cl_reads(builder, "weights", weights);
    hk_cl_writes(builder, "packed", job->node);
    return builder;
}

void hk_cpu_declare_weight_strides(const hk_cl_job *job, hk_cl_builder *builder, const husk_tensor *weights) {
    const hk_cpu_pass *pass = &((const hk_cpu_conv *)job->node->attrs)->pass;
    const int64_t *strides = hk_cl_layout(job, weights)->strides;
    hk_cl_size(builder, "GROUP_STRIDE", weights->shape.dims[0] / pass->groups * strides[0]);
    hk_cl_size(builder, "OUTPUT_STRIDE", strides[pass->transposed ? 1 : 0]);
    hk_cl_size(builder, "INPUT_STRIDE", strides[pass->transposed ? 0 : 1]);
    hk_cl_size(builder, "ROW_STRIDE", strides[2]);
    hk_cl_size(builder, "COLUMN_STRIDE", strides[3]);
}
