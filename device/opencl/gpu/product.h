/* The gpu family computes convolutions, their gradients and matrix products as one op, a tiled product.
 * kernels/gpu/product.cl gives its terms, and docs/gpu-kernels.md the overview. */
#ifndef HK_GPU_PRODUCT_H
#define HK_GPU_PRODUCT_H

#include "core/ops/conv.h"
#include "device/opencl/kernel.h"

typedef enum hk_gpu_kind { HK_GPU_MATMUL, HK_GPU_CONV, HK_GPU_DATA_GRAD, HK_GPU_WEIGHT_GRAD } hk_gpu_kind;

typedef struct hk_gpu_operand {
    int64_t bytes;   /* of an element in memory: 4, or 2 for bf16 */
    int64_t along_k; /* whether neighbouring work-items fetch along k, rather than across it */
    int64_t width;   /* the elements that one access can fetch */
} hk_gpu_operand;

/* All that decides which tiling is fastest. Tunings are stored under its bytes. */
typedef struct hk_gpu_problem {
    int64_t kind, precision;
    int64_t batches, rows, columns, depth;
    hk_gpu_operand operands[2];
    int64_t result_width;
    int64_t pooled;        /* a convolution that gives the maxima of 2 x 2 windows */
    hk_conv_geometry conv; /* zero for a matmul */
} hk_gpu_problem;

/* How the work is cut up. */
typedef struct hk_gpu_tiling {
    int64_t m, n, k;                      /* a work-group's rows and columns, and the depth of a step */
    int64_t spread_m, spread_n, spread_k; /* its warps along each, or in fp32 its work-items */
    int64_t stages;                       /* steps in local memory at once */
    int64_t parts;                        /* ranges of k that different groups sum, to be added afterwards */
    int64_t patched;                      /* see kernels/gpu/patch.cl */
} hk_gpu_tiling;

typedef struct hk_gpu_attrs {
    hk_gpu_problem problem;
    hk_gpu_tiling tiling;
} hk_gpu_attrs;

/* (a, b) -> the original op's result. With several parts it is [parts, ...], with the channels last. */
extern const hk_op hk_gpu_op_product;
/* The same for a depthwise convolution. Of its tiling, only the parts count. */
extern const hk_op hk_gpu_op_depthwise;
/* The sibling of a pooled product or of a scaled pooling, with the meaning of hk_op_max_pool_tap. */
extern const hk_op hk_gpu_op_pool_tap;

/* --- problem.c ---------------------------------------------------------------------------------------- */

/* Describes a convolution, one of its gradients or a matmul, with operands in fp32 and as their layouts are
 * likely to be. False for any other node, and for one too large for 32-bit offsets. */
bool hk_gpu_describe(const husk_tensor *node, husk_precision precision, hk_gpu_problem *problem);
/* Makes a convolution a pooled one. */
void hk_gpu_pool(hk_gpu_problem *problem);
/* Makes an operand bf16 in memory. */
void hk_gpu_narrow(hk_gpu_problem *problem, int side);
/* The input of the original node that is operand `side`. */
husk_tensor *hk_gpu_operand_of(const husk_tensor *node, int side);
/* How a matmul's operand is fetched, now that its layout is known. */
hk_gpu_operand hk_gpu_strided_operand(const husk_tensor *operand, const hk_layout *layout, int side);

/* Whether x is fetched along its rows, in any layout, because it has too few channels for a vector. */
bool hk_gpu_has_few_channels(const hk_gpu_problem *problem);
/* The distance between the taps that reach one input pixel, along an axis. */
int64_t hk_gpu_tap_step(const hk_window *window, int axis);

/* The padded images that patches are cut from. */
typedef struct hk_gpu_canvas {
    int64_t channels;                 /* of one group */
    int64_t source[2], pad_before[2]; /* the image that is read */
    int64_t size[2];
    int64_t windows[2];
} hk_gpu_canvas;

/* False if the problem cannot be patched. */
bool hk_gpu_canvas_of(const hk_gpu_problem *problem, hk_gpu_canvas *canvas);
/* The most positions that `run` windows cover, if runs start at its multiples. */
int64_t hk_gpu_patch_pixels(const hk_gpu_problem *problem, const hk_gpu_canvas *canvas, int64_t run);

/* The nodes that compute `attrs` into a result of `shape`, with the sum of the parts. */
husk_tensor *hk_gpu_multiply(const hk_op *op, const hk_gpu_attrs *attrs, husk_tensor *a, husk_tensor *b,
                             husk_shape shape);

/* A second result of `kernel`, which has two inputs. */
husk_tensor *hk_gpu_sibling(const hk_op *op, husk_tensor *kernel, husk_dtype dtype, husk_shape shape);

/* --- Launches ----------------------------------------------------------------------------------------- */

/* What a tiling may use. */
typedef struct hk_gpu_limits {
    int64_t group_size, local_bytes;
    int64_t compute_units;
    int64_t unit_local_bytes; /* what the groups on one compute unit share */
    double group_work;        /* the operations above which a group's sum is split; 0 for no limit */
} hk_gpu_limits;

/* Entries of the kernel table, best first. Those after the first stand in where a driver refuses it. */
extern const hk_cl_kernel hk_gpu_kernels[];

/* The limits of the kernel that would take a product in `precision`; false if there is none. */
bool hk_gpu_limits_for(const hk_cl_target *target, husk_precision precision, hk_gpu_limits *limits);
bool hk_gpu_depthwise_usable(const hk_cl_target *target);

const char *hk_gpu_kernel_name(const hk_gpu_problem *problem);
husk_status hk_gpu_emit_product(const hk_cl_job *job, const hk_gpu_limits *limits);

/* Begins the launch of either op: its operands, geometry and an epilogue for `width` results at a time. */
hk_cl_builder *hk_gpu_begin(const hk_cl_job *job, const char *name, const char *source, int width);

/* Whether the depthwise kernels suit the problem, and if so in how many parts. */
bool hk_gpu_plan_depthwise(const hk_gpu_problem *problem, const hk_cl_hardware *hardware,
                           hk_gpu_tiling *tiling);
husk_status hk_gpu_emit_depthwise(const hk_cl_job *job);

/* --- rewrite.c ---------------------------------------------------------------------------------------- */

husk_tensor *hk_gpu_rewrite_pooling(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original);
husk_tensor *hk_gpu_rewrite_products(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original);

/* --- norms.c ------------------------------------------------------------------------------------------ */

extern const hk_op hk_gpu_op_moments, hk_gpu_op_scaled_pool;

/* Whether the graph takes the variance of each channel of `x`, as a batch norm does in training. */
bool hk_gpu_is_normalized(const husk_tensor *x);

husk_tensor *hk_gpu_rewrite_norms(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original);
husk_status hk_gpu_emit_scaled_pool(const hk_cl_job *job);

#endif
