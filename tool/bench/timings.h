/* The table of timed tilings that time_tilings.c writes and fit_rates.c reads: a row of integers for each. */
#ifndef HUSK_BENCH_TIMINGS_H
#define HUSK_BENCH_TIMINGS_H

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/ops/conv.h"
#include "device/opencl/gpu/tiling.h"
#include "husk/husk.h"

#define TIMINGS_HEADER                                                                                       \
    "# images channels size filters taps stride kind precision narrow pooled ending "                        \
    "m n k warps_m warps_n warps_k stages splits halo wgmma packed subgroups persistent nanoseconds"

/* A square convolution that keeps the size, apart from its stride. With a size of 1 it is a dense layer. */
typedef struct layer {
    int64_t images, channels, size, filters, taps, stride;
} layer;

/* The epilogues of real steps: before a batch norm, in its backward pass, and those of a transformer. */
typedef enum ending { STORED, STATISTICS, MASKED_SUMS, RESIDUAL, GELU, GELU_GRAD } ending;

typedef struct gemm_case {
    layer layer;
    int64_t kind, precision;
    int64_t narrow; /* a bit for each operand that has 16 bits in memory */
    int64_t pooled, ending;
} gemm_case;

typedef struct timing {
    gemm_case gemm;
    hk_gpu_tiling tiling;
    int64_t nanoseconds;
} timing;

/* An event's time includes this much of the launch, which back-to-back launches hide. */
#define EVENT_MICROSECONDS 2.0

enum { TIMING_FIELDS = sizeof(timing) / sizeof(int64_t) };

static const hk_gpu_limits h100_limits = {.group_size = 1024,
                                          .local_bytes = 227 * 1024 - 64,
                                          .compute_units = 132,
                                          .unit_local_bytes = 227 * 1024,
                                          .wgmma = true};

/* Skips lines that start with #. Free the result. */
static inline timing *read_timings(FILE *file, int *count) {
    timing *rows = NULL;
    int capacity = 0;
    *count = 0;
    for (char line[256]; fgets(line, sizeof line, file);) {
        if (line[0] == '#' || !hk_reserve(&rows, &capacity, *count + 1, sizeof *rows)) continue;
        int64_t fields[TIMING_FIELDS];
        char *rest = line;
        for (int i = 0; i < TIMING_FIELDS; i++) fields[i] = strtoll(rest, &rest, 10);
        memcpy(&rows[(*count)++], fields, sizeof fields);
    }
    return rows;
}

/* Images of this shape with their channels last, from the start of `values`. */
static inline husk_tensor *images_from(husk_tensor *values, int64_t count, int64_t channels, int64_t size) {
    husk_shape shape = HUSK_SHAPE(count, size, size, channels);
    return husk_permute(husk_reshape(husk_slice(values, 0, 0, husk_shape_count(shape), 1), shape),
                        HUSK_AXES(0, 3, 1, 2));
}

/* Operand `side` of the case's GEMM. */
static inline husk_tensor *operand_from(husk_tensor *values, const gemm_case *gemm, int side) {
    const layer *l = &gemm->layer;
    if (side == 0 && gemm->kind != HK_GEMM_CONV)
        return images_from(values, l->images, l->filters, hk_ceil_div(l->size, l->stride));
    if (side == 0 || gemm->kind == HK_GEMM_WEIGHT_GRAD)
        return images_from(values, l->images, l->channels, l->size);
    return images_from(values, l->filters, l->channels, l->taps);
}

/* The case's op on floats from `values`, and its problem. */
static inline husk_tensor *describe_case(husk_tensor *values, const gemm_case *gemm,
                                         hk_gemm_problem *problem) {
    const layer *l = &gemm->layer;
    hk_conv_attrs attrs = {.window = {.kernel = {l->taps, l->taps},
                                      .stride = {l->stride, l->stride},
                                      .dilation = {1, 1},
                                      .pad_before = {l->taps / 2, l->taps / 2},
                                      .pad_after = {l->taps / 2, l->taps / 2}},
                           .groups = 1};
    husk_tensor *a = operand_from(values, gemm, 0), *b = operand_from(values, gemm, 1);
    if (gemm->kind == HK_GEMM_DATA_GRAD) attrs.input_size[0] = attrs.input_size[1] = l->size;
    husk_tensor *node = gemm->kind == HK_GEMM_CONV        ? hk_node(&hk_op_conv, &attrs, a, b)
                        : gemm->kind == HK_GEMM_DATA_GRAD ? hk_node(&hk_op_conv_data_grad, &attrs, a, b)
                                                          : hk_node(&hk_op_conv_weight_grad, &attrs, b, a);
    hk_gemm_form form = {(husk_precision)gemm->precision, gemm->pooled, {gemm->narrow & 1, gemm->narrow & 2}};
    if (!node || !hk_gemm_describe(node, form, problem)) return NULL;
    int64_t bytes = gemm->precision == HUSK_PRECISION_BF16 ? 2 : 4;
    const hk_gemm_epilogue epilogues[] = {[STATISTICS] = {bytes, 2, 2},
                                          [MASKED_SUMS] = {2 * bytes, 8, 2},
                                          [RESIDUAL] = {8, 1, 0},
                                          [GELU] = {2 * bytes, 16, 0},
                                          [GELU_GRAD] = {2 * bytes, 32, 0}};
    problem->epilogue = epilogues[gemm->ending];
    return node;
}

/* More than the largest operand of any case. */
#define VALUE_COUNT (1 << 27)

#endif
