/* A layer of one's own: the snake activation x + sin(a x)^2 / a, with an OpenCL kernel and a gradient check.
 */
#include <math.h>
#include <stdio.h>

#include <husk/husk.h>

static void snake_reference(const husk_op_call *call, const double *const *inputs, double *y) {
    double a = *(const float *)call->attrs;
    for (int64_t i = 0; i < husk_shape_count(call->shape); i++)
        y[i] = inputs[0][i] + pow(sin(a * inputs[0][i]), 2) / a;
}

/* The slope is 1 + sin(2 a x). Built from ordinary ops, it is fused with the rest of the backward pass. */
static husk_tensor *snake_gradient(const husk_op_call *call, husk_tensor *y, husk_tensor *dy, int index) {
    husk_tensor *wave = husk_sin(husk_scale(2 * *(const float *)call->attrs, call->inputs[index]));
    return husk_mul(dy, husk_add(husk_scalar(y, 1), wave));
}

static const husk_op_def snake_op = {
    .name = "snake",
    .input_count = 1,
    .attr_bytes = sizeof(float),
    .reference = snake_reference,
    .gradient = snake_gradient,
    .file = __FILE__,
    .line = __LINE__ + 1,
    .opencl = "void compute(long i, __global float *y, __global const float *x) {\n"
              "    float a = *ATTRS(float), s = sin(a * x[i]);\n"
              "    y[i] = x[i] + s * s / a;\n"
              "}\n",
};

static husk_tensor *snake(husk_tensor *x, float a) {
    return husk_op_apply("snake", 1, &x, &a, sizeof a);
}

int main(void) {
    husk_status status = husk_op_register(&snake_op);
    husk_device *device = husk_device_open(NULL);
    husk_graph *graph = husk_graph_new(device, NULL);
    husk_tensor *x = husk_normal(graph, HUSK_SHAPE(4, 3), 0, 1);
    husk_tensor *y = snake(husk_dense(x, &(husk_dense_opts){.name = "fc", .units = 5}), 1.5f);

    husk_gradcheck_result result;
    if (status == HUSK_OK) status = husk_gradcheck(y, NULL, &result);
    if (status == HUSK_OK)
        printf("%d gradients agree with finite differences on %s\n", (int)result.checked,
               husk_device_name(device));
    else
        fprintf(stderr, "%s\n", husk_last_error());
    husk_graph_free(graph);
    husk_device_free(device);
    return status == HUSK_OK ? 0 : 1;
}
