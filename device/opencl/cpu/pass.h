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
    hk_cpu_tile tile;
    int64_t side;            /* Winograd's points along one axis */
    int64_t pool;            /* 2 where the result is max-pooled in windows of 2 x 2, otherwise 1 */
    int64_t part_size;       /* of a weight gradient's sum, in the kernel's own units */
    double flops;            /* of the direct method */
    hk_gemm_problem problem; /* its name for the tuner; zeros if it is not to be tuned */
} hk_cpu_conv;

bool hk_cpu_is_conv(const husk_tensor *node);
/* The pass and the flops of any of the three ops. */
hk_cpu_conv hk_cpu_conv_of(const husk_tensor *node);

/* Whether some tap falls outside the input. */
bool hk_cpu_pass_is_padded(const hk_cpu_pass *pass);

/* Whether each output pixel is a matrix product of the input pixel at the same place. */
bool hk_cpu_is_pointwise(const hk_cpu_conv *conv);

static inline int64_t hk_cpu_taps(const hk_cpu_pass *pass) {
    return pass->kernel[0] * pass->kernel[1];
}

static inline int64_t hk_cpu_out_pixels(const hk_cpu_pass *pass) {
    return pass->batch * pass->out[0] * pass->out[1];
}

/* --- Methods, for a node of any of the three ops ------------------------------------------------------ */

hk_cpu_extent hk_cpu_direct_extent(const hk_cl_hardware *hardware, const husk_tensor *node);
hk_cpu_extent hk_cpu_winograd_extent(const hk_cl_hardware *hardware, const husk_tensor *node, int64_t side);
bool hk_cpu_winograd_applies(const husk_tensor *node, int64_t side);
/* The number of points that is expected to be fastest, or 0 for the direct method. */
int64_t hk_cpu_winograd_side(const hk_cl_hardware *hardware, const husk_tensor *node);

/* hk_cpu_conv_of(), with a tile for `extent` and a name for the tuner. */
hk_cpu_conv hk_cpu_tiled_conv(const hk_cl_target *target, const husk_tensor *node, hk_cpu_extent extent);

/* --- Making nodes ------------------------------------------------------------------------------------- */

husk_status hk_cpu_infer(husk_tensor *node);
double hk_cpu_conv_flops(const husk_tensor *node);

/* Descriptors of an op that convolves, and of one that rearranges weights. */
#define HK_CPU_OP(op_name, ...)                                                                              \
    { .name = (op_name), .op_class = HK_KERNEL, .given_type = true, .infer = hk_cpu_infer, __VA_ARGS__ }
#define HK_CPU_CONV_OP(name, inputs)                                                                         \
    HK_CPU_OP(name, .input_count = (inputs), .attr_bytes = sizeof(hk_cpu_conv), .flops = hk_cpu_conv_flops)
#define HK_CPU_PACK_OP(name)                                                                                 \
    HK_CPU_OP(name, .input_count = 1, .attr_bytes = sizeof(hk_cpu_conv), .packs = true)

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

/* An f32 node. */
husk_tensor *hk_cpu_node(const hk_op *op, const void *attrs, husk_shape shape, husk_tensor *const *inputs);

/* Makes a weight gradient of `op`, which gives [part, filter, row, column, input channel], and the sum of
 * its parts. It chooses the part size: the sum has `count` terms, to be cut at multiples of `unit`, and each
 * part takes `blocks` tasks. */
husk_tensor *hk_cpu_weight_grad(const hk_cl_target *target, const hk_op *op, hk_cpu_conv conv,
                                husk_tensor *const *inputs, int64_t count, int64_t unit, int64_t blocks);

/* Whether the device can use all of a kernel group's kernels. */
bool hk_cpu_usable(const hk_cl_target *target, const hk_cl_kernel *kernels);

/* --- Describing launches ------------------------------------------------------------------------------ */

/* Begins the kernel of a convolving op. It sees the pass as sizes, `x`, `weights` and epilogue(pixel,
 * channel). */
hk_cl_builder *hk_cpu_begin_conv(const hk_cl_job *job, const char *source);
/* The same with `x`, `dy`, PART_SIZE and epilogue(part, filter, tap * INPUTS + channel) for `width` values.
 */
hk_cl_builder *hk_cpu_begin_weight_grad(const hk_cl_job *job, const char *source, int64_t width);
/* Whether an input is computed in the kernel's prologue. It then has no pointer, only a loader. */
bool hk_cpu_is_computed(const hk_cl_job *job, int input);
/* Declares load_x(pixel, channel) and request_x(pixel, channel) for input 0, or load_dy() and request_dy().
 */
void hk_cpu_load_pixels(const hk_cl_job *job, hk_cl_builder *builder, int input, int64_t width);
/* Declares request_result(pixel, channel). */
void hk_cpu_request_results(hk_cl_builder *builder);
/* Begins the kernel of a packing op, with `weights`, their strides as the pass sees them, and `packed`. */
hk_cl_builder *hk_cpu_begin_pack(const hk_cl_job *job, const char *source);

#endif
