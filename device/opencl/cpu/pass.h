/* What the convolution kernels share. Each rewrites the three convolution ops into ops of its own, whose
 * attributes are an hk_cpu_conv. */
#ifndef HK_CPU_PASS_H
#define HK_CPU_PASS_H

#include "core/ops/conv.h"
#include "device/opencl/cpu/tile.h"

/* A convolution or a data gradient, as a walk over its result; kernels/cpu/pass.cl has the rule. A weight
 * gradient has the pass of its convolution. Pairs are (height, width). */
typedef struct hk_cpu_pass {
    int64_t batch, in[2], out[2];
    int64_t groups, inputs, outputs; /* channels of one group */
    int64_t kernel[2], step[2], phases[2], origin[2], dilation[2];
    int64_t transposed; /* a data gradient: its inputs are the weights' filters */
} hk_cpu_pass;

typedef struct hk_cpu_conv {
    hk_cpu_pass pass;
    hk_size images, out[2]; /* the pass's batch and `out`, which may be open */
    hk_cpu_tile tile;
    int64_t side;            /* Winograd's points along one axis */
    int64_t pool;            /* 2 where the result is max-pooled in windows of 2 x 2, otherwise 1 */
    int64_t split_size;      /* of a weight gradient's sum, in the kernel's own units */
    double flops;            /* of the direct method */
    hk_gemm_problem problem; /* its name for the tuner; zeros if it is not to be tuned */
} hk_cpu_conv;

bool hk_cpu_is_conv(const husk_tensor *node);
/* The pass and the flops of any of the three ops. */
hk_cpu_conv hk_cpu_conv_of(const husk_tensor *node);

/* The same with the nominal batch and result, by which tiles and blocks are chosen. */
hk_cpu_conv hk_cpu_at_nominal_size(hk_cpu_conv conv);

/* Whether some tap falls outside the input. */
bool hk_cpu_pass_is_padded(const hk_cpu_pass *pass);

/* Whether each output pixel is a matrix product of the input pixel at the same place. */
bool hk_cpu_is_pointwise(const hk_cpu_conv *conv);

/* Makes a depthwise pass one group with one input, so that vectors run along the groups. */
void hk_cpu_join_groups(hk_cpu_pass *pass);

/* The output pixels of one phase, after any pooling. */
int64_t hk_cpu_grid_pixels(const hk_cpu_conv *conv);

/* Whether a max pooling, or its gradient, cuts the pass's result into whole windows of 2 x 2. `pooled` is the
 * smaller of the pooling's two tensors. */
bool hk_cpu_pools_2x2(const husk_tensor *pooling, const husk_tensor *pooled, const hk_cpu_pass *pass);

static inline int64_t hk_cpu_taps(const hk_cpu_pass *pass) {
    return pass->kernel[0] * pass->kernel[1];
}

static inline int64_t hk_cpu_out_pixels(const hk_cpu_pass *pass) {
    return pass->batch * pass->out[0] * pass->out[1];
}

/* hk_cpu_conv_of(), with a tile for `extent` and a name for the tuner. */
hk_cpu_conv hk_cpu_tiled_conv(const hk_cl_target *target, const husk_tensor *node, hk_cpu_extent extent);

/* --- Making nodes ------------------------------------------------------------------------------------- */

double hk_cpu_conv_flops(const husk_tensor *node);

/* Descriptors of an op that convolves, and of one that rearranges weights. */
#define HK_CPU_OP(op_name, ...)                                                                              \
    { .name = (op_name), .op_class = HK_KERNEL, .given_type = true, __VA_ARGS__ }
#define HK_CPU_CONV_OP(name, inputs)                                                                         \
    HK_CPU_OP(name, .input_count = (inputs), .blocks = true, .attr_bytes = sizeof(hk_cpu_conv),              \
              .flops = hk_cpu_conv_flops)
#define HK_CPU_PACK_OP(name)                                                                                 \
    HK_CPU_OP(name, .input_count = 1, .attr_bytes = sizeof(hk_cpu_conv), .blocks = true, .packs = true)

#define HK_CPU_CONV_TRAITS                                                                                   \
    {                                                                                                        \
        .inputs = {HK_CHANNELS_LAST}, .result = HK_CHANNELS_LAST, .extra_outputs = HK_CHANNELS_LAST,         \
        .epilogue = true                                                                                     \
    }
#define HK_CPU_WEIGHT_GRAD_TRAITS                                                                            \
    { .inputs = {HK_CHANNELS_LAST, HK_CHANNELS_LAST, HK_CHANNELS_LAST}, .epilogue = true }
#define HK_CPU_PACK_TRAITS                                                                                   \
    {                                                                                                        \
        .inputs = { HK_STRIDED }                                                                             \
    }

#define HK_CPU_INPUTS(...) ((husk_tensor *[]){__VA_ARGS__})

/* An f32 node. `open_dims` is as in hk_node_spec. */
husk_tensor *hk_cpu_node(const hk_op *op, const void *attrs, husk_shape shape, const hk_size *open_dims,
                         husk_tensor *const *inputs);

/* Makes a weight gradient of `op`, which gives [split, filter, row, column, input channel], and the sum of
 * its splits. It chooses the split size: the sum has `count` terms, to be cut at multiples of `unit`, and
 * each split takes `blocks` tasks. */
husk_tensor *hk_cpu_weight_grad(const hk_cl_target *target, const hk_op *op, hk_cpu_conv conv,
                                husk_tensor *const *inputs, int64_t count, int64_t unit, int64_t blocks);

/* Whether the device can use all of a kernel group's kernels. */
bool hk_cpu_usable(const hk_cl_target *target, const hk_cl_kernel *kernels);

/* --- Describing launches ------------------------------------------------------------------------------ */

/* How the kernels name an element of images, or of a matrix whose rows stand for pixels. */
const hk_cl_coordinates *hk_cpu_pixel_and_channel(const hk_cl_job *job);

/* IN_, OUT_, STEP_, PHASES_, ORIGIN_ and DILATION_H, and the same for _W. */
void hk_cpu_declare_window(hk_cl_builder *builder, const hk_cpu_pass *pass);
/* Begins the kernel of a convolving op. It sees the pass as sizes, `x`, `weights` and epilogue(pixel,
 * channel). */
hk_cl_builder *hk_cpu_begin_conv(const hk_cl_job *job, const char *source);
/* The same with `x`, `dy`, SPLIT_SIZE and epilogue(split, filter, tap * INPUTS + channel) for `width` values.
 */
hk_cl_builder *hk_cpu_begin_weight_grad(const hk_cl_job *job, const char *source, int64_t width);
/* Whether an input is computed in the kernel's prologue. It then has no pointer, only a loader. */
bool hk_cpu_is_computed(const hk_cl_job *job, int input);
/* Declares load_x(pixel, channel) and request_x(pixel, channel) for input 0, or load_dy() and request_dy().
 */
void hk_cpu_load_pixels(const hk_cl_job *job, hk_cl_builder *builder, int input, int64_t width);
/* Declares request_result(pixel, channel). */
void hk_cpu_request_results(const hk_cl_job *job, hk_cl_builder *builder);
/* Begins the kernel of a packing op, with `weights`, their strides as the pass sees them, and `packed`. */
hk_cl_builder *hk_cpu_begin_pack(const hk_cl_job *job, const char *source);
/* The layout of weights that are not packed: GROUP_STRIDE, OUTPUT_, INPUT_, ROW_ and COLUMN_STRIDE. */
void hk_cpu_declare_weight_strides(const hk_cl_job *job, hk_cl_builder *builder, const husk_tensor *weights);

#endif
