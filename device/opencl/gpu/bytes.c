/* Exact convolutions of bytes on tensor cores. A product of 32 bytes has the operand layout of one of 16
 * elements of bf16, so the engines run it as a convolution of half as many channels, with another
 * instruction. */
#include "core/ops/integer_conv.h"
#include "device/opencl/gpu/groups.h"
#include "device/opencl/gpu/narrow.h"
#include "device/opencl/gpu/tiling.h"
#include "husk/husk.h"

/* So many products of bytes sum to less than 2^24, and so exactly in fp32. */
#define EXACT_FLOAT_DEPTH 514
/* From here on, a launch for a zero point pays for itself. */
#define LEAST_PRODUCTS 2e8

static husk_tensor *as_images(husk_tensor *x) {
    return x->shape.rank == 4 ? x : husk_unsqueeze(x, HUSK_AXES(2, 3));
}

/* It only stands in for the node while its GEMM is described. */
static husk_tensor *conv_of_pairs(const husk_tensor *node) {
    husk_tensor *operands[2];
    for (int side = 0; side < 2; side++) {
        husk_tensor *all = as_images(node->inputs[side]);
        operands[side] = husk_cast(husk_slice(all, 1, 0, node->inputs[side]->shape.dims[1] / 2, 1), HUSK_F32);
    }
    return hk_node(&hk_op_conv, &((const hk_int8_conv_attrs *)node->attrs)->conv, operands[0], operands[1]);
}

/* The sums of the codes as they are, with zeros for the padding; or else `node`. */
static husk_tensor *multiply_bytes(const hk_cl_target *target, husk_tensor *node) {
    husk_tensor *pairs = conv_of_pairs(node);
    if (!pairs) return NULL;
    hk_gpu_attrs attrs = {.is_provisional = true};
    hk_gpu_limits limits;
    hk_gpu_candidate best;
    if (!hk_gpu_limits_for(target, HUSK_PRECISION_BF16, &limits) ||
        !hk_gemm_describe(pairs, (hk_gemm_form){.precision = HUSK_PRECISION_BF16, .narrow = {true, true}},
                          &attrs.problem))
        return node;
    attrs.problem.of_bytes = true;
    attrs.sizes = hk_gemm_sizes_of(pairs, false);
    limits.no_halo = hk_gemm_has_open_pixels(&attrs.sizes);
    if (!hk_gpu_best_tiling(&attrs.problem, &limits, 1, &best)) return node;
    attrs.tiling = best.tiling;
    hk_node_spec spec = hk_spec_of(node);
    spec.op = &hk_gpu_op_gemm;
    spec.attrs = &attrs;
    spec.dtype = HUSK_I32;
    spec.shape = node->shape;
    return hk_node_new(&spec);
}

/* Without padding, the zero point takes the same amount off all sums of a filter. */
static husk_tensor *less_zero_point(husk_tensor *sums, husk_tensor *weights, int64_t zero) {
    husk_tensor *totals = husk_sum(husk_cast(as_images(weights), HUSK_I32), HUSK_AXES(1, 2, 3));
    totals = husk_cast(husk_mul(totals, husk_scalar(totals, (double)zero)), HUSK_I32);
    return husk_sub(sums, weights->shape.rank == 4 ? husk_unsqueeze(totals, HUSK_AXES(1, 2)) : totals);
}

/* bf16 holds every difference of two bytes. This serves first layers, which have padding and a zero point. */
static husk_tensor *multiply_as_floats(const hk_cl_target *target, const husk_tensor *node) {
    const hk_int8_conv_attrs *attrs = node->attrs;
    hk_cl_target in_bf16 = *target;
    in_bf16.precision = HUSK_PRECISION_BF16;
    husk_tensor *x = husk_cast(node->inputs[0], HUSK_F32), *weights = husk_cast(node->inputs[1], HUSK_F32);
    husk_tensor *conv =
        hk_node(&hk_op_conv, &attrs->conv, husk_sub(x, husk_scalar(x, (double)attrs->zero)), weights);
    if (conv) conv = hk_gpu_rearrange_stem(&in_bf16, conv);
    return conv ? husk_cast(hk_gpu_gemm_for(&in_bf16, conv), HUSK_I32) : NULL;
}

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    (void)original;
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    hk_gpu_limits limits;
    if (node->op != &hk_op_int8_conv || node->inputs[1]->dtype != HUSK_I8 ||
        !hk_gpu_has_tensor_cores(target) || !hk_gpu_limits_for(target, HUSK_PRECISION_BF16, &limits))
        return node;
    hk_conv_geometry g = hk_int8_conv_geometry(node);
    const hk_window *w = &g.window;
    int64_t channels = g.c / g.groups, zero = ((const hk_int8_conv_attrs *)node->attrs)->zero;
    bool is_padded = w->pad_before[0] || w->pad_before[1] || w->pad_after[0] || w->pad_after[1];
    bool is_large = hk_gpu_is_large(
        target, (double)hk_nominal_count(node) * (double)(channels * w->kernel[0] * w->kernel[1]),
        LEAST_PRODUCTS);
    if (!is_large && (zero != 0 || channels % 8 != 0)) return node;
    if (channels % 8 == 0 && (zero == 0 || !is_padded)) {
        husk_tensor *sums = multiply_bytes(target, node);
        return sums == node || zero == 0 ? sums : less_zero_point(sums, node->inputs[1], zero);
    }
    bool is_exact = channels * w->kernel[0] * w->kernel[1] <= EXACT_FLOAT_DEPTH;
    return is_exact && g.groups == 1 && node->shape.rank == 4 ? multiply_as_floats(target, node) : node;
}

const hk_cl_kernel_group hk_gpu_bytes_group = {.rewrite = rewrite, .rewrites_only_with = &hk_op_int8_conv};
