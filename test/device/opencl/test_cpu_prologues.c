/* Convolutions of the cpu family between two batch norms, whose maps they compute as they load.
 *
 * HUSK_SWEEP=N adds N seeded shapes. */
#include "test/support/comparing.h"

#include <stdlib.h>
#include <string.h>

#include "core/runtime/plan.h"
#include "husk/husk.h"

typedef struct layer_case {
    int64_t batch, channels, height, width, filters, kernel[2];
    husk_conv_opts opts;
} layer_case;

enum { FORWARD, SHIFT_GRAD, WEIGHT_GRAD, RESULTS };

static husk_tensor *channels_last(husk_graph *graph, const char *name, husk_shape shape) {
    const int64_t *dims = shape.dims;
    husk_shape stored = HUSK_SHAPE(dims[0], dims[2], dims[3], dims[1]);
    return husk_permute(seeded_input(graph, name, HUSK_F32, stored, (uint64_t)name[0]),
                        HUSK_AXES(0, 3, 1, 2));
}

/* The gradient of the shift that precedes the ReLU takes the convolution's data gradient. */
static void build(husk_graph *graph, const layer_case *c, husk_tensor *results[RESULTS]) {
    husk_tensor *x = channels_last(graph, "x", HUSK_SHAPE(c->batch, c->channels, c->height, c->width));
    husk_tensor *shift = seeded_input(graph, "shift", HUSK_F32, HUSK_SHAPE(c->channels, 1, 1), 1);
    husk_tensor *w = channels_last(
        graph, "w",
        HUSK_SHAPE(c->filters, c->channels / hk_max(c->opts.groups, 1), c->kernel[0], c->kernel[1]));
    husk_norm_opts plain = {.no_affine = true};
    husk_tensor *y = husk_conv(husk_relu(husk_add(husk_batch_norm(x, &plain), shift)), w, &c->opts);
    assert_ok(husk_graph_status(graph));
    husk_tensor *loss = husk_mul(husk_batch_norm(y, &plain), channels_last(graph, "dy", y->shape));
    results[FORWARD] = husk_in_mode(husk_permute(y, HUSK_AXES(0, 2, 3, 1)), HUSK_MODE_TRAIN);
    results[SHIFT_GRAD] = husk_grad(loss, shift, HUSK_MODE_TRAIN);
    results[WEIGHT_GRAD] = husk_grad(loss, w, HUSK_MODE_TRAIN);
    assert_ok(husk_graph_status(graph));
}

/* The launches that are only maps and move more than `bytes`. */
static int passes_of(husk_graph *graph, husk_tensor *const results[RESULTS], double bytes) {
    hk_output outputs[RESULTS];
    for (int i = 0; i < RESULTS; i++) outputs[i] = (hk_output){.tensor = results[i]};
    hk_plan *plan;
    assert_ok(hk_plan_get(graph, &(hk_request){.outputs = outputs, .output_count = RESULTS}, &plan));
    hk_launch_profile profile[32];
    int count = hk_plan_launch_count(plan), passes = 0;
    assert_in_range(count, 1, HK_COUNT(profile));
    assert_ok(hk_plan_profile(plan, NULL, profile));
    for (int i = 0; i < count; i++)
        passes += strcmp(profile[i].kernel, "map") == 0 && profile[i].bytes > bytes;
    return passes;
}

/* Returns the number of passes that only normalize. */
static int check(const layer_case *c) {
    husk_graph *graph = husk_graph_new(tested_device, NULL), *oracle = husk_graph_new(reference_device, NULL);
    husk_tensor *got[RESULTS], *want[RESULTS];
    build(graph, c, got);
    build(oracle, c, want);
    assert_all_agree(RESULTS, got, want, 1e-5);
    int passes = passes_of(graph, got, 2.0 * (double)hk_tensor_bytes(got[WEIGHT_GRAD]));
    husk_graph_free(graph);
    husk_graph_free(oracle);
    return passes;
}

static void pointwise_layers_need_no_pass(void **state) {
    (void)state;
    assert_int_equal(check(&(layer_case){3, 19, 7, 5, 21, {1, 1}, {.groups = 1}}), 0);
    /* Several blocks of weights and of pixels, in a program of its own. */
    assert_int_equal(check(&(layer_case){3, 293, 11, 7, 173, {1, 1}, {.groups = 1}}), 0);
}

static void depthwise_layers_need_no_pass(void **state) {
    (void)state;
    assert_int_equal(check(&(layer_case){3, 21, 9, 7, 21, {3, 3}, {.padding = {1, 1}, .groups = 21}}), 0);
    assert_int_equal(
        check(&(layer_case){5, 40, 27, 31, 40, {3, 5}, {.stride = {2, 2}, .padding = {1, 2}, .groups = 40}}),
        0);
}

static void other_layers_store_what_they_read_often(void **state) {
    (void)state;
    assert_int_equal(check(&(layer_case){3, 19, 19, 17, 21, {3, 3}, {.stride = {2, 2}, .padding = {1, 1}}}),
                     2);
}

static layer_case drawn_layer(uint64_t seed) {
    bool depthwise = seed % 3 != 0;
    layer_case c = {.batch = draw(&seed, 3, 5), .channels = draw(&seed, 2, depthwise ? 70 : 400)};
    c.filters = depthwise ? c.channels : draw(&seed, 1, 200);
    c.opts.groups = depthwise ? c.channels : 1;
    int64_t sizes[2];
    for (int i = 0; i < 2; i++) {
        c.kernel[i] = depthwise ? draw(&seed, 2, 7) : 1;
        c.opts.stride[i] = depthwise ? draw(&seed, 1, 3) : 1;
        c.opts.dilation[i] = draw(&seed, 1, 3);
        c.opts.pad_before[i] = depthwise ? draw(&seed, 0, 3) : 0;
        c.opts.pad_after[i] = depthwise ? draw(&seed, 0, 3) : 0;
        sizes[i] = (c.kernel[i] - 1) * c.opts.dilation[i] + draw(&seed, 6, 14);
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
        layer_case c = drawn_layer((uint64_t)seed);
        check(&c);
    }
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pointwise_layers_need_no_pass),
        cmocka_unit_test(depthwise_layers_need_no_pass),
        cmocka_unit_test(other_layers_store_what_they_read_often),
        cmocka_unit_test(seeded_shapes_agree),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    setenv("HUSK_KERNELS", "cpu", 1);
    return cmocka_run_group_tests(tests, open_both_devices, free_both_devices);
}
