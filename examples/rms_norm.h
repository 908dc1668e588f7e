/* A layer with a weight and hand-written kernels: y = x / sqrt(mean(x^2) + epsilon) * weight, for each row.
 * rms_norm.c tests and trains it, and docs/custom-ops.md explains it. */
#ifndef RMS_NORM_H
#define RMS_NORM_H

#include <math.h>

#include <husk/husk.h>

/* A work-group takes `run` rows, and its work-items share the WIDTH vectors of each. The forward pass saves
 * each row's scale. The backward pass leaves one part of the weight's gradient for each work-group. */
enum { RMS_SOURCE_LINE = __LINE__ + 2 };
static const char rms_source[] =
    "typedef HUSK_FLOATS(LANES) floats;\n"
    "#define FIRST_ROW ((long)get_group_id(0) * run)\n"
    "#define EACH_ROW for (long row = FIRST_ROW; row < min(rows, FIRST_ROW + run); row++)\n"
    "#define EACH_COLUMN for (int c = get_local_id(0); c < WIDTH; c += GROUP_SIZE)\n"
    "#define ROW_MEAN(v) (husk_group_sum(shared, HUSK_LANE_SUM(LANES, v)) / (WIDTH * LANES))\n"
    "\n"
    "__kernel void forward(__global const floats *x, __global const floats *weight, __global floats *y,\n"
    "                      __global float *scales, long rows, long run, float epsilon) {\n"
    "    __local uint shared[GROUP_SIZE];\n"
    "    EACH_ROW {\n"
    "        floats squares = 0;\n"
    "        EACH_COLUMN squares += x[row * WIDTH + c] * x[row * WIDTH + c];\n"
    "        const float scale = rsqrt(ROW_MEAN(squares) + epsilon);\n"
    "        EACH_COLUMN y[row * WIDTH + c] = x[row * WIDTH + c] * scale * weight[c];\n"
    "        if (get_local_id(0) == 0) scales[row] = scale;\n"
    "    }\n"
    "}\n"
    "\n"
    "__kernel void backward(__global const floats *x, __global const floats *weight,\n"
    "                       __global const float *scales, __global const floats *dy,\n"
    "                       __global floats *dx, __global floats *parts, long rows, long run) {\n"
    "    __local uint shared[GROUP_SIZE];\n"
    "    __global floats *part = parts + get_group_id(0) * WIDTH;\n"
    "    EACH_COLUMN part[c] = 0;\n"
    "    EACH_ROW {\n"
    "        floats products = 0;\n"
    "        EACH_COLUMN products += dy[row * WIDTH + c] * weight[c] * x[row * WIDTH + c];\n"
    "        const float scale = scales[row], pull = ROW_MEAN(products) * scale * scale;\n"
    "        EACH_COLUMN {\n"
    "            const long at = row * WIDTH + c;\n"
    "            dx[at] = (dy[at] * weight[c] - x[at] * pull) * scale;\n"
    "            part[c] += dy[at] * x[at] * scale;\n"
    "        }\n"
    "    }\n"
    "}\n"
    "\n"
    "__kernel void add_parts(__global const floats *parts, __global floats *dweight, int count) {\n"
    "    __local floats sums[GROUP_SIZE];\n"
    "    floats sum = 0;\n"
    "    for (int i = get_local_id(0); i < count; i += GROUP_SIZE)\n"
    "        sum += parts[(long)i * WIDTH + get_group_id(0)];\n"
    "    sums[get_local_id(0)] = sum;\n"
    "    barrier(CLK_LOCAL_MEM_FENCE);\n"
    "    if (get_local_id(0) > 0) return;\n"
    "    for (int i = 1; i < GROUP_SIZE; i++) sum += sums[i];\n"
    "    dweight[get_group_id(0)] = sum;\n"
    "}\n";

/* --- Launches ------------------------------------------------------------------------------------------ */

typedef struct rms_grid {
    int64_t rows, width, vectors, run, groups;
    int group_size;
} rms_grid;

/* A CPU wants few work-groups of one work-item with wide vectors, and a GPU many work-items. */
static rms_grid rms_choose_grid(const husk_op_call *call, husk_launcher *launcher) {
    rms_grid grid = {.rows = call->shape.dims[0], .width = call->shape.dims[1], .group_size = 1};
    int lanes = launcher->vector_width;
    while (grid.width % lanes != 0) lanes /= 2;
    grid.vectors = grid.width / lanes;
    while (!launcher->cpu && grid.group_size < grid.vectors && grid.group_size < 128 &&
           2 * grid.group_size <= launcher->max_group_size)
        grid.group_size *= 2;
    int groups_on_a_unit = launcher->cpu || grid.group_size > 32 ? 8 : 32;
    grid.run = 1 + (grid.rows - 1) / (groups_on_a_unit * launcher->compute_units);
    grid.groups = 1 + (grid.rows - 1) / grid.run;
    husk_define(launcher, "LANES", lanes);
    husk_define(launcher, "WIDTH", grid.vectors);
    return grid;
}

// clang-format off
static void rms_launch_forward(const husk_op_call *call, husk_launcher *launcher) {
    rms_grid grid = rms_choose_grid(call, launcher);
    float epsilon = *(const float *)call->attrs;
    husk_launch(launcher, &(husk_launch_opts){
        .kernel = "forward", .groups = {grid.groups}, .group_size = {grid.group_size},
        .args = {husk_input_arg(0), husk_input_arg(1), husk_result_arg(0), husk_result_arg(1),
                 husk_int_arg(grid.rows), husk_int_arg(grid.run), husk_float_arg(epsilon)}});
}

static void rms_launch_backward(const husk_op_call *call, husk_launcher *launcher) {
    rms_grid grid = rms_choose_grid(call, launcher);
    husk_arg parts = husk_scratch_arg(launcher, HUSK_F32, grid.groups * grid.width);
    husk_launch(launcher, &(husk_launch_opts){
        .kernel = "backward", .groups = {grid.groups}, .group_size = {grid.group_size},
        .args = {husk_input_arg(0), husk_input_arg(1), husk_input_arg(2), husk_input_arg(3),
                 husk_result_arg(0), parts, husk_int_arg(grid.rows), husk_int_arg(grid.run)}});
    husk_launch(launcher, &(husk_launch_opts){
        .kernel = "add_parts", .groups = {grid.vectors}, .group_size = {grid.group_size},
        .args = {parts, husk_result_arg(1), husk_int_arg(grid.groups)}});
}
// clang-format on

/* --- The same in plain C, which the kernels are tested against ----------------------------------------- */

static void rms_forward(const husk_op_call *call, const double *const *inputs, double *const *results) {
    const double *weight = inputs[1];
    for (int64_t row = 0, width = call->shape.dims[1]; row < call->shape.dims[0]; row++) {
        const double *x = inputs[0] + row * width;
        double squares = 0;
        for (int64_t c = 0; c < width; c++) squares += x[c] * x[c];
        double scale = results[1][row] = 1 / sqrt(squares / (double)width + *(const float *)call->attrs);
        for (int64_t c = 0; c < width; c++) results[0][row * width + c] = x[c] * scale * weight[c];
    }
}

static void rms_backward(const husk_op_call *call, const double *const *inputs, double *const *results) {
    const double *weight = inputs[1];
    for (int64_t row = 0, width = call->shape.dims[1]; row < call->shape.dims[0]; row++) {
        const double *x = inputs[0] + row * width, *dy = inputs[3] + row * width, scale = inputs[2][row];
        double pull = 0;
        for (int64_t c = 0; c < width; c++) pull += dy[c] * weight[c] * x[c] * scale * scale / (double)width;
        for (int64_t c = 0; c < width; c++) {
            results[0][row * width + c] = (dy[c] * weight[c] - x[c] * pull) * scale;
            results[1][c] += dy[c] * x[c] * scale;
        }
    }
}

/* --- The two ops, and the layer ------------------------------------------------------------------------ */

/* (x, weight) gives y, and saves the scales. */
static const char *rms_forward_types(const husk_op_call *call, husk_op_type *results) {
    husk_shape weight = husk_tensor_shape(call->inputs[1]);
    if (call->shape.rank != 2 || weight.rank != 1 || weight.dims[0] != call->shape.dims[1])
        return "it takes rows, and a weight for each column";
    results[1].shape = HUSK_SHAPE(call->shape.dims[0]);
    return NULL;
}

/* (x, weight, scales, dy) gives the gradients for x and the weight. */
static const char *rms_backward_types(const husk_op_call *call, husk_op_type *results) {
    results[1].shape = husk_tensor_shape(call->inputs[1]);
    return NULL;
}

static void rms_gradients(const husk_op_call *call, husk_tensor *const *y, husk_tensor *const *dy,
                          husk_tensor **dx) {
    husk_tensor *inputs[] = {call->inputs[0], call->inputs[1], y[1], dy[0]};
    dx[0] = husk_op_apply("rms_norm_backward", 4, inputs, NULL, 0);
    dx[1] = husk_op_result(dx[0], 1);
}

static const husk_kernel_op_def rms_forward_op = {
    .name = "rms_norm",
    .input_count = 2,
    .attr_bytes = sizeof(float),
    .saved_count = 1,
    .types = rms_forward_types,
    .gradients = rms_gradients,
    .reference = rms_forward,
    .launch = rms_launch_forward,
    .opencl = rms_source,
    .file = __FILE__,
    .line = RMS_SOURCE_LINE,
};

static const husk_kernel_op_def rms_backward_op = {
    .name = "rms_norm_backward",
    .input_count = 4,
    .result_count = 2,
    .types = rms_backward_types,
    .reference = rms_backward,
    .launch = rms_launch_backward,
    .opencl = rms_source,
    .file = __FILE__,
    .line = RMS_SOURCE_LINE,
};

static husk_status register_rms_norm(void) {
    husk_status status = husk_kernel_op_register(&rms_forward_op);
    return status != HUSK_OK ? status : husk_kernel_op_register(&rms_backward_op);
}

/* Normalizes the rows of `x`, with a parameter called `weight_name`. */
static husk_tensor *rms_norm(husk_tensor *x, const char *weight_name) {
    husk_shape row = HUSK_SHAPE(husk_tensor_shape(x).dims[1]);
    husk_tensor *inputs[] = {x, husk_parameter(husk_tensor_graph(x), weight_name, row, HUSK_ONES)};
    return husk_op_apply("rms_norm", 2, inputs, &(float){1e-5f}, sizeof(float));
}

#endif
