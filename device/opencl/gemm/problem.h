/* A matmul, a convolution or one of its gradients as a GEMM: `batches` products of a [rows, depth] matrix
 * and a [depth, columns] one. Both kernel families and the tuner describe their work so. */
#ifndef HK_GEMM_PROBLEM_H
#define HK_GEMM_PROBLEM_H

#include "core/ops/conv.h"
#include "device/opencl/codegen/kernel.h"

/* Kernels compute offsets in 32 bits, and tiles overhang. */
#define HK_GEMM_LARGEST ((int64_t)INT32_MAX - 65536)

typedef enum hk_gemm_kind {
    HK_GEMM_MATMUL,
    HK_GEMM_CONV,
    HK_GEMM_DATA_GRAD,
    HK_GEMM_WEIGHT_GRAD
} hk_gemm_kind;

typedef struct hk_gemm_operand {
    int64_t bytes;   /* of an element in memory: 4, or 2 for hk_gemm_narrow_type() */
    int64_t along_k; /* whether neighbouring work-items fetch along k, rather than across it */
    int64_t width;   /* the elements that one access can fetch, whatever the real sizes are */
} hk_gemm_operand;

/* What is done with each result. Zeros mean that it is only stored, as a float. */
typedef struct hk_gemm_epilogue {
    int64_t bytes; /* loaded and stored */
    int64_t operations, reductions;
} hk_gemm_epilogue;

/* All that decides which tiling is fastest, at the nominal sizes. Tunings are stored under its bytes. */
typedef struct hk_gemm_problem {
    int64_t kind, precision;
    int64_t batches, rows, columns, depth;
    hk_gemm_operand operands[2];
    int64_t result_width;
    int64_t pooled;            /* a convolution that gives the maxima of 2 x 2 windows */
    int64_t of_bytes;          /* each element of 16 bits is two: u8 in a, i8 in b. The sums are i32. */
    hk_conv_geometry conv;     /* zero for a matmul */
    hk_gemm_epilogue epilogue; /* known only after fusion; zero in a stored tuning */
} hk_gemm_problem;

/* Without tensor cores, only fp16 is stored in 16 bits. */
static inline husk_dtype hk_gemm_narrow_type(const hk_gemm_problem *problem) {
    return problem->precision == HUSK_PRECISION_BF16 ? HUSK_BF16 : HUSK_F16;
}

/* The sizes at which a GEMM runs. */
typedef struct hk_gemm_sizes {
    hk_size batches, rows, columns, depth;
    hk_conv_sizes conv;
} hk_gemm_sizes;

/* How a convolution or matmul is computed, beyond what its node says. */
typedef struct hk_gemm_form {
    husk_precision precision;
    bool pooled;    /* a convolution gives the maxima of 2 x 2 windows */
    bool narrow[2]; /* the operand has 16 bits in memory */
} hk_gemm_form;

/* Describes a convolution, one of its gradients or a matmul, with its operands as their layouts are likely to
 * be. False for any other node, and for one too large for 32-bit offsets. */
bool hk_gemm_describe(const husk_tensor *node, hk_gemm_form form, hk_gemm_problem *problem);
/* For a node that hk_gemm_describe() takes. */
hk_gemm_sizes hk_gemm_sizes_of(const husk_tensor *node, bool pooled);
/* For a problem without open sizes. */
hk_gemm_sizes hk_gemm_fixed_sizes(const hk_gemm_problem *problem);
/* Whether the height or the width of a convolution's images is open. */
bool hk_gemm_has_open_pixels(const hk_gemm_sizes *sizes);
/* The floating-point operations at the nominal sizes. */
double hk_gemm_flops(const hk_gemm_problem *problem);

/* The input of the original node that is operand `side`. */
husk_tensor *hk_gemm_operand_of(const husk_tensor *node, int side);
/* How a matmul's operand is fetched, now that its layout is known. */
hk_gemm_operand hk_gemm_strided_operand(const hk_gemm_problem *problem, const hk_schedule *schedule,
                                        const husk_tensor *operand, int side);

/* Whether x is fetched along its rows, in any layout, because it has too few channels for a vector. */
bool hk_gemm_has_few_channels(const hk_gemm_problem *problem);
/* The distance between the taps that reach one input pixel, along an axis. */
int64_t hk_gemm_tap_step(const hk_window *window, int axis);

#endif
