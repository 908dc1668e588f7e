/* The gpu family computes convolutions, their gradients and matmuls as one op, a tiled GEMM.
 * kernels/gpu/terms.cl gives its terms, and docs/gpu-kernels.md the overview. */
#ifndef HK_GPU_GEMM_H
#define HK_GPU_GEMM_H

#include "device/opencl/gemm/choice.h"

/* What the slots of experts are to a matmul; see kernels/gpu/grouped.cl. */
typedef enum hk_gpu_grouping { HK_GPU_UNGROUPED, HK_GPU_GROUPED_ROWS, HK_GPU_GROUPED_DEPTH } hk_gpu_grouping;

typedef struct hk_gpu_attrs {
    hk_gemm_problem problem;
    hk_gpu_tiling tiling;
    hk_gemm_sizes sizes;
    int64_t is_provisional; /* the tiling is the cost model's, which may choose again once it knows the
                               epilogue */
    int64_t grouping, experts;
} hk_gpu_attrs;

/* (a, b) -> the original op's result. With several splits it is [splits, ...], with the channels last. A
 * grouped one also takes the starts of its runs. */
extern const hk_op hk_gpu_op_gemm;
/* The same for a depthwise convolution. Of its tiling, only the splits count. */
extern const hk_op hk_gpu_op_depthwise;
/* The extra output of a pooled GEMM or of a scaled pooling, with the meaning of hk_op_max_pool_tap. */
extern const hk_op hk_gpu_op_pool_tap;

/* An extra output of a GEMM on tensor cores: [splits, rows or columns], the sums over k of the operand whose
 * side is its attribute, an int64_t. */
extern const hk_op hk_gpu_op_operand_sums;

/* --- halo.c ------------------------------------------------------------------------------------------- */

/* The padded images that halo tiles are cut from. */
typedef struct hk_gpu_canvas {
    int64_t channels;                 /* of one group */
    int64_t source[2], pad_before[2]; /* the image that is read */
    int64_t size[2];
    int64_t windows[2];
} hk_gpu_canvas;

/* False if the problem cannot use halo tiles. */
bool hk_gpu_canvas_of(const hk_gemm_problem *problem, hk_gpu_canvas *canvas);
/* The most positions that `run` windows cover, if runs start at its multiples. */
int64_t hk_gpu_halo_pixels(const hk_gemm_problem *problem, const hk_gpu_canvas *canvas, int64_t run);

/* --- nodes.c ------------------------------------------------------------------------------------------ */

/* The nodes that compute `attrs` into a tensor like `result`, with the sum of the splits. */
husk_tensor *hk_gpu_multiply(const hk_op *op, const hk_gpu_attrs *attrs, husk_tensor *const *inputs,
                             const husk_tensor *result);

/* --- wgmma.c ------------------------------------------------------------------------------------------ */

/* Appends the macros of kernels/gpu/wgmma.cl that depend on the columns of one instruction. */
void hk_gpu_define_wgmma(const hk_cl_hardware *hardware, int64_t columns, hk_text *macros);

/* --- Launches ----------------------------------------------------------------------------------------- */

/* When a search among tilings takes the engine on sub-groups, if any of its tilings fits. */
typedef enum hk_gpu_subgroup_use {
    HK_GPU_SUBGROUPS_NEVER,
    HK_GPU_SUBGROUPS_WHERE_SUITED,
    HK_GPU_SUBGROUPS_FIRST
} hk_gpu_subgroup_use;

/* What a tiling may use. */
typedef struct hk_gpu_limits {
    hk_cl_architecture_id architecture;
    int64_t group_size, local_bytes;
    int64_t compute_units;    /* the architecture's cores */
    int64_t unit_local_bytes; /* what the groups on one compute unit share */
    double group_work;        /* the operations above which a group's sum is split; 0 for no limit */
    bool no_halo;             /* for images of open size, whose halo has no fixed size */
    bool no_persistence;      /* for an open number of columns */
    bool uneven_batches;      /* their sizes are known only on the device */
    bool wgmma;               /* that engine may be used */
    int64_t subgroup_width;   /* at which the engine on sub-groups may be used, or 0 */
    hk_gpu_subgroup_use subgroup_use;
} hk_gpu_limits;

/* Entries of the kernel table, best first. Those after the first stand in where a driver refuses it. */
extern const hk_cl_kernel hk_gpu_kernels[];

/* The limits of the kernel that would take a GEMM in `precision`; false if there is none. */
bool hk_gpu_limits_for(const hk_cl_target *target, husk_precision precision, hk_gpu_limits *limits);
bool hk_gpu_depthwise_usable(const hk_cl_target *target);

const char *hk_gpu_kernel_name(const hk_gemm_problem *problem);
husk_status hk_gpu_emit_gemm(const hk_cl_job *job, const hk_gpu_limits *limits);

/* Whether the depthwise kernels suit the problem, and if so in how many splits. */
bool hk_gpu_plan_depthwise(const hk_gemm_problem *problem, const hk_cl_hardware *hardware,
                           hk_gpu_tiling *tiling);
/* How many reductions their epilogue can take. */
int hk_gpu_depthwise_reductions(const husk_tensor *node, const hk_cl_hardware *hardware);
husk_status hk_gpu_emit_depthwise(const hk_cl_job *job);

/* --- rewrite.c ---------------------------------------------------------------------------------------- */

/* The GEMM for a convolution, one of its gradients or a matmul; or else `node`. */
husk_tensor *hk_gpu_gemm_for(const hk_cl_target *target, husk_tensor *node);
husk_tensor *hk_gpu_rewrite_pooling(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original);
husk_tensor *hk_gpu_rewrite_gemms(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original);

/* --- experts.c ---------------------------------------------------------------------------------------- */

/* The GEMM for a grouped product or its gradient; or else `node`. */
husk_tensor *hk_gpu_grouped_gemm_for(const hk_cl_target *target, husk_tensor *node);

/* --- stems.c ------------------------------------------------------------------------------------------ */

/* A faster form of a first layer, or else `node`. */
husk_tensor *hk_gpu_rearrange_stem(const hk_cl_target *target, husk_tensor *node);
husk_tensor *hk_gpu_rewrite_stems(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original);

/* --- norms.c ------------------------------------------------------------------------------------------ */

extern const hk_op hk_gpu_op_scaled_pool;

/* Whether a batch norm in training takes this node of the program that is being rewritten. */
bool hk_gpu_is_normalized(const hk_rewriter *rewriter, const husk_tensor *original);

husk_tensor *hk_gpu_rewrite_norms(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original);
husk_status hk_gpu_emit_scaled_pool(const hk_cl_job *job);

#endif
