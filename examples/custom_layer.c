/* An activation of one's own: the snake x + sin(a x)^2 / a, with a learned a for each filter. As a map it is
 * computed inside the convolution's kernel. rms_norm.c has a layer with whole kernels. */
#include <math.h>
#include <stdio.h>

#include <husk/husk.h>
#include <husk/testing.h>

static double snake_reference(const double *x, void *user) {
    (void)user;
    return x[0] + pow(sin(x[1] * x[0]), 2) / x[1];
}

/* Built from ordinary ops, the gradient is fused with the rest of the backward pass. */
static husk_tensor *snake_gradient(const husk_op_call *call, husk_tensor *y, husk_tensor *dy, int index) {
    husk_tensor *x = call->inputs[0], *a = call->inputs[1];
    husk_tensor *wave = husk_sin(husk_scale(2, husk_mul(a, x)));
    if (index == 0) return husk_mul(dy, husk_add(husk_scalar(y, 1), wave));
    return husk_mul(dy, husk_div(husk_sub(husk_mul(x, wave), husk_sub(y, x)), a));
}

static const husk_map_def snake_map = {
    .name = "snake",
    .input_count = 2,
    .reference = snake_reference,
    .gradient = snake_gradient,
    .file = __FILE__,
    .line = __LINE__ + 1,
    .opencl = "T compute(T x, T a) {\n"
              "    T s = sin(a * x);\n"
              "    return x + s * s / a;\n"
              "}\n",
};

static husk_tensor *snake_convolution(husk_tensor *x, void *user) {
    (void)user;
    husk_tensor *a = husk_parameter(husk_tensor_graph(x), "snake.a", HUSK_SHAPE(4, 1, 1), HUSK_ONES);
    x = husk_conv2d(x, &(husk_conv2d_opts){.filters = 4, .kernel = {3, 3}, .pad = HUSK_PAD_SAME});
    return husk_op_apply("snake", 2, (husk_tensor *[]){x, a}, NULL, 0);
}

int main(void) {
    husk_layer_test test = {
        .smallest = HUSK_SHAPE(1, 3, 5, 5), .largest = HUSK_SHAPE(4, 3, 5, 5), .shapes = 2};
    if (husk_map_register(&snake_map) != HUSK_OK || husk_test_layer(snake_convolution, &test) != HUSK_OK) {
        fprintf(stderr, "%s\n", husk_last_error());
        return 1;
    }
    puts("the values and gradients agree with the reference and with finite differences");
    return 0;
}
