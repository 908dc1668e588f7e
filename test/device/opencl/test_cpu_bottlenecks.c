/* Blocks of mobile networks, which the cpu family runs as one launch, against the reference device.
 *
 * HUSK_SWEEP=N adds N seeded shapes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/graph/device.h"
#include "core/runtime/plan.h"
#include "husk/husk.h"
#include "test/support/comparing.h"

typedef struct block_case {
    int64_t batch, height, width;
    int64_t inputs, channels, hidden,
        outputs; /* no expansion without inputs, and no excitation without hidden */
    int64_t kernel[2];
    husk_conv_opts opts;
    husk_tensor *(*activation)(husk_tensor *);
    bool shows_expanded; /* another result reads the expanded tensor */
} block_case;

static husk_tensor *seeded(husk_graph *graph, husk_shape shape) {
    char name[32];
    int number = husk_graph_count(graph, HUSK_INPUTS);
    snprintf(name, sizeof name, "input %d", number);
    return seeded_input(graph, name, HUSK_F32, shape, (uint64_t)number + 1);
}

/* A convolution, and a scale and a shift for each filter. */
static husk_tensor *layer(husk_tensor *x, husk_shape filters, const husk_conv_opts *opts) {
    husk_graph *graph = husk_tensor_graph(x);
    husk_tensor *y = husk_conv(x, seeded(graph, filters), opts);
    y = husk_mul(y, seeded(graph, HUSK_SHAPE(filters.dims[0], 1, 1)));
    return husk_add_bias(y, seeded(graph, HUSK_SHAPE(filters.dims[0])));
}

static husk_tensor *excited(husk_tensor *x, const block_case *c) {
    husk_tensor *means = husk_reduce(x, HUSK_MEAN, HUSK_AXES(2, 3), true);
    husk_tensor *hidden = c->activation(layer(means, HUSK_SHAPE(c->hidden, c->channels, 1, 1), NULL));
    /* Scaled so that the gates do not saturate. */
    hidden = husk_div(hidden, husk_scalar(hidden, (double)c->channels));
    return husk_mul(x, husk_sigmoid(layer(hidden, HUSK_SHAPE(c->channels, c->hidden, 1, 1), NULL)));
}

static husk_tensor *build(husk_graph *graph, const block_case *c) {
    husk_tensor *x =
        seeded(graph, HUSK_SHAPE(c->batch, c->inputs ? c->inputs : c->channels, c->height, c->width));
    if (c->inputs) x = c->activation(layer(x, HUSK_SHAPE(c->channels, c->inputs, 1, 1), NULL));
    husk_conv_opts opts = c->opts;
    if (opts.groups == 0) opts.groups = c->channels;
    husk_shape filters = HUSK_SHAPE(c->channels, c->channels / opts.groups, c->kernel[0], c->kernel[1]);
    husk_tensor *y = c->activation(layer(x, filters, &opts));
    y = layer(c->hidden ? excited(y, c) : y, HUSK_SHAPE(c->outputs, c->channels, 1, 1), NULL);
    assert_ok(husk_graph_status(graph));
    y = husk_add(y, seeded(graph, y->shape));
    return c->shows_expanded ? husk_add(y, husk_mean(x, HUSK_AXES(0, 1, 2, 3))) : y;
}

/* The launches that convolve. */
static int convolutions_of(husk_tensor *result) {
    hk_plan *plan;
    assert_ok(hk_plan_get(
        result->graph, &(hk_request){.outputs = &(hk_output){.tensor = result}, .output_count = 1}, &plan));
    hk_launch_profile profile[32];
    int count = hk_plan_launch_count(plan), convolutions = 0;
    assert_in_range(count, 1, HK_COUNT(profile));
    assert_ok(hk_plan_profile(plan, NULL, profile));
    for (int i = 0; i < count; i++)
        convolutions += strncmp(profile[i].kernel, "cpu_", 4) == 0 && profile[i].flops > 0;
    return convolutions;
}

/* The second run finds the counters as the first left them. */
static void check(const block_case *c, int convolutions) {
    husk_graph *graph = husk_graph_new(tested_device, NULL), *oracle = husk_graph_new(reference_device, NULL);
    husk_tensor *got = build(graph, c);
    assert_agree(got, build(oracle, c), 1e-5);
    int64_t count;
    float *first = read_all(got, &count), *again = read_all(got, NULL);
    assert_memory_equal(first, again, (size_t)count * sizeof *first);
    if (tested_device->info.kind == HUSK_DEVICE_CPU) assert_int_equal(convolutions_of(got), convolutions);
    free(first);
    free(again);
    husk_graph_free(graph);
    husk_graph_free(oracle);
}

static void bands_are_projected_in_one_pass(void **state) {
    (void)state;
    check(
        &(block_case){
            3, 67, 17, 5, 41, 0, 19, {3, 3}, {.stride = {2, 1}, .padding = {1, 1}}, husk_relu6, false},
        1);
}

static void small_images_run_in_phases(void **state) {
    (void)state;
    check(&(block_case){1, 7, 5, 19, 293, 0, 83, {5, 5}, {.padding = {2, 2}}, husk_hard_swish, false}, 1);
}

static void excitation_joins_the_launch(void **state) {
    (void)state;
    /* In a batch of one, biases have the shape of the means. */
    check(&(block_case){1, 9, 11, 17, 277, 23, 37, {3, 3}, {.padding = {1, 1}}, husk_silu, false}, 1);
    husk_conv_opts uneven = {.stride = {1, 2}, .dilation = {2, 1}, .pad_before = {3, 0}, .pad_after = {0, 2}};
    check(&(block_case){2, 31, 33, 0, 21, 3, 16, {2, 3}, uneven, husk_relu, false}, 1);
}

static void narrow_groups_run_like_depthwise_layers(void **state) {
    (void)state;
    check(&(block_case){2, 9, 11, 17, 44, 5, 19, {3, 3}, {.padding = {1, 1}, .groups = 11}, husk_relu, false},
          1);
    check(&(block_case){1, 12, 9, 0, 18, 0, 16, {3, 2}, {.stride = {2, 2}, .groups = 9}, husk_relu, false},
          1);
    check(&(block_case){1, 6, 6, 16, 18, 0, 16, {3, 3}, {.groups = 6}, husk_relu, false}, 3);
}

static void a_tensor_that_others_read_is_stored(void **state) {
    (void)state;
    check(&(block_case){2, 5, 6, 7, 16, 0, 16, {3, 3}, {.padding = {1, 1}}, husk_relu, true}, 2);
}

static block_case drawn_block(uint64_t seed) {
    husk_tensor *(*const activations[])(husk_tensor *) = {husk_relu, husk_hard_swish, husk_silu, husk_gelu};
    block_case c = {.activation = activations[seed % 4]};
    c.batch = draw(&seed, 1, 4);
    c.inputs = hk_max(draw(&seed, -20, 60), 0);
    c.channels = draw(&seed, 16, 200);
    c.hidden = hk_max(draw(&seed, -40, 40), 0);
    c.outputs = draw(&seed, 16, 130);
    int64_t sizes[2];
    for (int i = 0; i < 2; i++) {
        c.kernel[i] = draw(&seed, 1, 7);
        c.opts.stride[i] = draw(&seed, 1, 3);
        c.opts.dilation[i] = draw(&seed, 1, 2);
        c.opts.pad_before[i] = draw(&seed, 0, 4);
        c.opts.pad_after[i] = draw(&seed, 0, 4);
        sizes[i] = (c.kernel[i] - 1) * c.opts.dilation[i] + draw(&seed, 10, 30);
    }
    c.height = sizes[0];
    c.width = sizes[1];
    return c;
}

static void seeded_shapes_agree(void **state) {
    (void)state;
    long count = sweep_count_or_skip();
    for (long seed = 0; seed < count; seed++) {
        print_message("seed %ld\n", seed);
        block_case c = drawn_block((uint64_t)seed);
        check(&c, 1);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bands_are_projected_in_one_pass),
        cmocka_unit_test(small_images_run_in_phases),
        cmocka_unit_test(excitation_joins_the_launch),
        cmocka_unit_test(narrow_groups_run_like_depthwise_layers),
        cmocka_unit_test(a_tensor_that_others_read_is_stored),
        cmocka_unit_test(seeded_shapes_agree),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    setenv("HUSK_KERNELS", "cpu", 1);
    return cmocka_run_group_tests(tests, open_both_devices, free_both_devices);
}
