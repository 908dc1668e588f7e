/* Convolutions and matmuls for the tests of the gpu family. Their operands round to small integers, which
 * every precision multiplies and sums exactly. */
#ifndef HUSK_TEST_GPU_PRODUCTS_H
#define HUSK_TEST_GPU_PRODUCTS_H

#include "device/opencl/gpu/tiling.h"
#include "device/opencl/runtime/context.h"
#include "husk/husk.h"
#include "test/support/comparing.h"

enum {
    FP32 = HUSK_PRECISION_FP32,
    TF32 = HUSK_PRECISION_TF32,
    BF16 = HUSK_PRECISION_BF16,
    FP16 = HUSK_PRECISION_FP16
};

typedef struct pair {
    husk_graph *graphs[2];
} pair;

typedef struct layer {
    int64_t n, c, h, w, k, groups;
    int64_t kernel[2], stride[2], dilation[2], before[2], after[2];
} layer;

/* A way to run a product, rather than the one that planning would choose. */
typedef struct variant {
    int precision;
    int narrow; /* a bit for each operand that is bf16 in memory */
    hk_gpu_tiling tiling;
} variant;

typedef struct matrices {
    int64_t batches, m, n, k;
    bool a_transposed, b_transposed;
} matrices;

extern husk_device *devices[2];
extern hk_gpu_limits usual_limits;
extern const layer awkward, common;

/* Opens the devices around the tests whose names match `filter`, which may be NULL. Gives the exit status. */
int run_gpu_tests(const struct CMUnitTest *tests, int count, const char *filter);

pair new_pair(int precision);
void free_pair(pair p);
husk_tensor *integers(husk_graph *graph, const char *name, husk_shape shape);
husk_tensor *operand(husk_graph *graph, const char *name, husk_shape shape);

husk_tensor *conv_node(husk_graph *graph, const layer *l, hk_gemm_kind kind);
husk_tensor *pooled_node(husk_graph *graph, const layer *l, bool with_nan);
husk_tensor *matmul_node(husk_graph *graph, const matrices *m);
hk_gemm_problem problem_of(const husk_tensor *node, const variant *v);
husk_tensor *tiled(const husk_tensor *node, const variant *v, const hk_gpu_limits *limits);

int launches_named(husk_tensor *tensor, const char *text);
int passes_that_reduce(husk_tensor *tensor);
void check_planned(const layer *l, int precision, const char *kernel);
void check_variant(const layer *l, hk_gemm_kind kind, variant v);

#endif
