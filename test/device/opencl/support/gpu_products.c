#include "test/device/opencl/support/gpu_products.h"

#include <stdlib.h>
#include <string.h>

#include "core/ops/matmul.h"
#include "core/ops/pool.h"
#include "core/runtime/plan.h"

husk_device *devices[2]; /* the one under test, and the reference */

pair new_pair(int precision) {
    husk_graph_opts opts = {.precision = (husk_precision)precision};
    return (pair){{husk_graph_new(devices[0], &opts), husk_graph_new(devices[1], NULL)}};
}

void free_pair(pair p) {
    husk_graph_free(p.graphs[0]);
    husk_graph_free(p.graphs[1]);
}

static husk_tensor *scaled_integers(husk_graph *graph, const char *name, husk_shape shape, float scale) {
    int64_t count = husk_shape_count(shape);
    float *data = hk_alloc((size_t)count, sizeof *data);
    assert_non_null(data);
    uint64_t state = (uint64_t)name[0];
    for (int64_t i = 0; i < count; i++) data[i] = scale * ((float)floor(seeded_fraction(&state) * 9) - 4);
    husk_tensor *input = husk_input(graph, name, HUSK_F32, shape);
    assert_ok(husk_write(input, data, (size_t)count * sizeof *data));
    free(data);
    return input;
}

husk_tensor *integers(husk_graph *graph, const char *name, husk_shape shape) {
    return scaled_integers(graph, name, shape, 1);
}

/* Integers with an excess that the graph's precision rounds away and a finer one keeps. So a product agrees
 * with the reference, whose graph gets no excess, only if it really ran in that precision. */
husk_tensor *operand(husk_graph *graph, const char *name, husk_shape shape) {
    int precision = graph->opts.precision;
    return scaled_integers(graph, name, shape,
                           precision == TF32 || precision == FP16 ? 1 + 0x1p-12f
                           : precision == BF16                    ? 1 + 0x1p-9f
                                                                  : 1);
}

enum { MOST_LAUNCHES = 64 };

static int profile(husk_tensor *tensor, hk_launch_profile launches[MOST_LAUNCHES]) {
    hk_output output = {.tensor = tensor};
    hk_plan *plan = NULL;
    assert_ok(hk_plan_get(tensor->graph, &(hk_request){.outputs = &output, .output_count = 1}, &plan));
    assert_in_range(hk_plan_launch_count(plan), 1, MOST_LAUNCHES);
    assert_ok(hk_plan_profile(plan, NULL, launches));
    return hk_plan_launch_count(plan);
}

/* How many launches of the plan for `tensor` have `text` in their kernel's name, apart from packing. */
int launches_named(husk_tensor *tensor, const char *text) {
    hk_launch_profile launches[MOST_LAUNCHES];
    int count = 0;
    for (int i = profile(tensor, launches) - 1; i >= 0; i--)
        count += strstr(launches[i].kernel, text) && strcmp(launches[i].kernel, "gpu_pack") != 0;
    return count;
}

/* The launches that read whole images to reduce them. One that merges an epilogue's states counts no bytes,
 * and a weight's gradient may add its splits up. */
int passes_that_reduce(husk_tensor *tensor) {
    hk_launch_profile launches[MOST_LAUNCHES];
    int count = 0;
    for (int i = profile(tensor, launches) - 1; i > 0; i--)
        count += strcmp(launches[i].kernel, "reduce") == 0 && launches[i].bytes > 0 &&
                 !strstr(launches[i - 1].kernel, "weight_grad");
    return count;
}

/* --- Convolutions --------------------------------------------------------------------------------------- */

husk_tensor *conv_node(husk_graph *graph, const layer *l, hk_gemm_kind kind) {
    hk_conv_attrs attrs = {.groups = l->groups};
    int64_t out[2];
    for (int axis = 0; axis < 2; axis++) {
        attrs.window.kernel[axis] = l->kernel[axis];
        attrs.window.stride[axis] = l->stride[axis];
        attrs.window.dilation[axis] = l->dilation[axis];
        attrs.window.pad_before[axis] = l->before[axis];
        attrs.window.pad_after[axis] = l->after[axis];
        int64_t padded = (axis == 0 ? l->h : l->w) + l->before[axis] + l->after[axis];
        out[axis] = (padded - (l->kernel[axis] - 1) * l->dilation[axis] - 1) / l->stride[axis] + 1;
    }
    /* Depthwise kernels compute in fp32 whatever the precision. */
    bool is_depthwise = l->groups > 1 && l->c == l->groups && l->k == l->groups;
    husk_tensor *(*values)(husk_graph *, const char *, husk_shape) = is_depthwise ? integers : operand;
    husk_tensor *x = values(graph, "x", HUSK_SHAPE(l->n, l->c, l->h, l->w));
    husk_tensor *weight =
        values(graph, "weight", HUSK_SHAPE(l->k, l->c / l->groups, l->kernel[0], l->kernel[1]));
    husk_tensor *dy = values(graph, "dy", HUSK_SHAPE(l->n, l->k, out[0], out[1]));
    if (kind == HK_GEMM_CONV) return hk_node(&hk_op_conv, &attrs, x, weight);
    if (kind == HK_GEMM_WEIGHT_GRAD) return hk_node(&hk_op_conv_weight_grad, &attrs, x, dy);
    attrs.input_size[0] = l->h;
    attrs.input_size[1] = l->w;
    return hk_node(&hk_op_conv_data_grad, &attrs, dy, weight);
}

hk_gpu_limits usual_limits = {
    .group_size = 512, .local_bytes = 49000, .compute_units = 6, .unit_local_bytes = 65536};

hk_gemm_problem problem_of(const husk_tensor *node, const variant *v) {
    hk_gemm_problem problem;
    assert_non_null(node);
    hk_gemm_form form = {.precision = (husk_precision)v->precision, .narrow = {v->narrow & 1, v->narrow & 2}};
    assert_true(hk_gemm_describe(node, form, &problem));
    return problem;
}

husk_tensor *tiled(const husk_tensor *node, const variant *v, const hk_gpu_limits *limits) {
    hk_gpu_attrs attrs = {
        .problem = problem_of(node, v), .tiling = v->tiling, .sizes = hk_gemm_sizes_of(node, false)};
    hk_gpu_footprint footprint;
    assert_true(hk_gpu_footprint_of(&attrs.problem, &attrs.tiling, limits, &footprint));
    husk_tensor *operands[2];
    for (int side = 0; side < 2; side++)
        operands[side] = husk_cast(hk_gemm_operand_of(node, side),
                                   v->narrow >> side & 1 ? hk_gemm_narrow_type(&attrs.problem) : HUSK_F32);
    return hk_gpu_multiply(&hk_gpu_op_gemm, &attrs, operands, node);
}

void check_planned(const layer *l, int precision, const char *kernel) {
    for (hk_gemm_kind kind = HK_GEMM_CONV; kind <= HK_GEMM_WEIGHT_GRAD; kind++) {
        pair p = new_pair(precision);
        husk_tensor *got = conv_node(p.graphs[0], l, kind);
        assert_agree(got, conv_node(p.graphs[1], l, kind), 0);
        assert_int_equal(launches_named(got, kernel), 1);
        free_pair(p);
    }
}

void check_variant(const layer *l, hk_gemm_kind kind, variant v) {
    pair p = new_pair(v.precision);
    assert_agree(tiled(conv_node(p.graphs[0], l, kind), &v, &usual_limits), conv_node(p.graphs[1], l, kind),
                 0);
    free_pair(p);
}

const layer awkward = {2, 10, 11, 13, 14, 2, {3, 2}, {2, 3}, {2, 1}, {2, 0}, {1, 3}};
const layer common = {3, 24, 7, 5, 40, 1, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};

/* Each maximum and its tap, packed into one number. */
husk_tensor *pooled_node(husk_graph *graph, const layer *l, bool with_nan) {
    husk_tensor *conv = conv_node(graph, l, HK_GEMM_CONV);
    if (with_nan) {
        int64_t count = 0;
        float *x = read_all(conv->inputs[0], &count);
        x[count / 3] = NAN;
        assert_ok(husk_write(conv->inputs[0], x, (size_t)count * sizeof *x));
        free(x);
    }
    hk_pool_attrs attrs = {.window = {.kernel = {2, 2}, .stride = {2, 2}, .dilation = {1, 1}}};
    attrs.input_size[0] = conv->shape.dims[2];
    attrs.input_size[1] = conv->shape.dims[3];
    husk_tensor *maxima = hk_node(&hk_op_max_pool, &attrs, conv);
    husk_tensor *taps = husk_cast(hk_node(&hk_op_max_pool_tap, &attrs, conv, maxima), HUSK_F32);
    husk_tensor *packed = husk_mul(maxima, husk_scalar(maxima, 4));
    return husk_add(husk_where(husk_eq(maxima, maxima), packed, husk_scalar(maxima, 0.5)), taps);
}

/* --- Matrix products ------------------------------------------------------------------------------------ */

static husk_tensor *matrix(husk_graph *graph, const char *name, int64_t batches, int64_t rows,
                           int64_t columns, bool transposed) {
    if (!transposed) return operand(graph, name, HUSK_SHAPE(batches, rows, columns));
    return husk_transpose(operand(graph, name, HUSK_SHAPE(batches, columns, rows)), 1, 2);
}

husk_tensor *matmul_node(husk_graph *graph, const matrices *m) {
    husk_tensor *a = matrix(graph, "a", m->batches, m->m, m->k, m->a_transposed);
    husk_tensor *b = matrix(graph, "b", m->batches, m->k, m->n, m->b_transposed);
    return hk_node(&hk_op_matmul, NULL, a, b);
}

int run_gpu_tests(const struct CMUnitTest *tests, int count, const char *filter) {
    setenv("HUSK_KERNELS", "gpu", 1);
    setenv("HUSK_TENSOR_CORES", "emulate", 0);
    devices[0] = open_test_device();
    devices[1] = open_reference_device();
    if (filter) cmocka_set_test_filter(filter);
    const int skipped = 77;
    bool has_opencl = devices[0] && devices[0]->info.kind != HUSK_DEVICE_REFERENCE;
    usual_limits.wgmma = has_opencl && hk_cl_device_of(devices[0])->hardware.wgmma;
    int result = has_opencl ? _cmocka_run_group_tests("tests", tests, (size_t)count, NULL, NULL) : skipped;
    husk_device_free(devices[0]);
    husk_device_free(devices[1]);
    return result;
}
