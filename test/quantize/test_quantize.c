/* The block formats, the ops' contracts and the model quantizer, on the reference device. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/blocks.h"
#include "core/base/memory.h"
#include "husk/husk.h"
#include "test/support/reference_graph.h"

static void blocks_are_ggmls(void **state) {
    (void)state;
    float values[32] = {-254, 1, -1, 3, 100.9f}, back[32];
    uint8_t block[HK_MAX_BLOCK_BYTES];
    hk_quantize_row(HUSK_Q8_0, values, 32, block);
    assert_memory_equal(block, ((uint8_t[34]){0x00, 0x40, 0x81, 1, 0xff, 2, 50}), 34);
    hk_dequantize_row(HUSK_Q8_0, block, 5, back);
    assert_close(back, ((float[]){-254, 2, -2, 4, 100}), 5, 0);

    /* The extreme gets code 0, and its opposite is cut off at 15. */
    float nibbles[18] = {16, -16, 1, -1, [16] = 6, -4};
    hk_quantize_row(HUSK_Q4_0, nibbles, 18, block);
    assert_memory_equal(block, ((uint8_t[]){0x00, 0xc0, 0x50, 0xaf, 0x88, 0x89, 0x88}), 7);
    hk_dequantize_row(HUSK_Q4_0, block, 18, back);
    assert_close(back, ((float[18]){16, -14, 0, -2, [16] = 6, -4}), 18, 0);

    /* The product rounds to -4.5 before 8.5 is added; a fused multiply-add would give code 3. */
    hk_quantize_row(HUSK_Q4_0, (float[]){3, 1.6875f}, 2, block);
    assert_memory_equal(block, ((uint8_t[]){0x00, 0xb6, 0x80, 0x84}), 4);
}

static void rows_are_padded_and_unfold(void **state) {
    husk_tensor *w = seeded_input(*state, "w", HUSK_F32, HUSK_SHAPE(3, 5, 9), 1);
    husk_tensor *blocks = husk_quantize(husk_flatten(w), HUSK_Q8_0);
    assert_shape(blocks, HUSK_SHAPE(3, 64));
    husk_tensor *errors = husk_abs(husk_sub(husk_dequantize_as(blocks, HUSK_SHAPE(3, 5, 9)), w));
    float largest;
    assert_ok(husk_read(husk_max(errors, HUSK_ALL_AXES), &largest, sizeof largest));
    /* Half a step, and the rounding of the scale to f16. */
    assert_true(largest > 0 && largest <= 0.5 / 127 + 0x1p-11);
}

static void gradients_reach_the_activations(void **state) {
    husk_tensor *x = seeded_input(*state, "x", HUSK_F32, HUSK_SHAPE(1, 32), 1);
    husk_tensor *blocks = husk_quantize(seeded_input(*state, "w", HUSK_F32, HUSK_SHAPE(1, 32), 2), HUSK_Q4_0);
    assert_agree(husk_grad(husk_quantized_linear(x, blocks), x, HUSK_MODE_EVAL), husk_dequantize(blocks), 0);
}

static void misuse_is_refused(void **state) {
    husk_graph *graph = *state;
    husk_tensor *x = seeded_input(graph, "x", HUSK_F32, HUSK_SHAPE(2, 70), 1);
    husk_tensor *blocks = husk_variable(graph, "w", HUSK_Q8_0, HUSK_SHAPE(4, 64), HUSK_ZEROS);
    assert_refused(graph, husk_quantize(x, HUSK_F16), HUSK_ERR_ARGUMENT, "q8_0 and q4_0");
    assert_refused(graph, husk_quantize(blocks, HUSK_Q4_0), HUSK_ERR_ARGUMENT, "floats, not q8_0");
    assert_refused(graph, husk_quantize(husk_scalar(x, 1), HUSK_Q4_0), HUSK_ERR_SHAPE, "rows");
    assert_refused(graph, husk_dequantize(x), HUSK_ERR_ARGUMENT, "not f32");
    assert_refused(graph, husk_dequantize_as(blocks, HUSK_SHAPE(3, 64)), HUSK_ERR_SHAPE, "same rows");
    assert_refused(graph, husk_dequantize_as(blocks, HUSK_SHAPE(4, 32)), HUSK_ERR_SHAPE, "stored as 64");
    assert_refused(graph, husk_quantized_linear(x, blocks), HUSK_ERR_SHAPE, "stored as 64");
    assert_refused(graph, husk_relu(blocks), HUSK_ERR_ARGUMENT, "q8_0");
    assert_refused(graph, husk_matmul(x, blocks), HUSK_ERR_ARGUMENT, "q8_0");
    assert_null(husk_quantize_model(graph, HUSK_Q8_0, NULL));
    assert_non_null(strstr(husk_last_error(), "needs an output"));
}

/* --- Models -------------------------------------------------------------------------------------------- */

static husk_tensor *norm(husk_tensor *x, const char *name) {
    return husk_batch_norm(x, &(husk_norm_opts){.name = name});
}

static husk_tensor *conv(husk_tensor *x, const char *name, bool no_bias) {
    return husk_conv2d(
        x, &(husk_conv2d_opts){
               .name = name, .filters = 5, .kernel = {3, 3}, .padding = {1, 1}, .no_bias = no_bias});
}

/* Weights of every kind, and batch norms that fold and that cannot. */
static void build_model(husk_graph *graph) {
    husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(husk_symbol(graph, "n"), 2, 3, 3));
    x = norm(conv(x, "short", false), "norm1");
    x = husk_name(norm(conv(x, "padded", true), "norm2"), "features");
    x = conv(x, "shared", false);
    x = husk_add(norm(x, "norm3"), x);
    x = husk_reshape(x, HUSK_SHAPE(HUSK_UNKNOWN, 15, 3));
    x = norm(husk_conv1d(x, &(husk_conv1d_opts){.name = "sequence", .filters = 33, .kernel = {3}}), "norm4");
    husk_init init = husk_init_of(HUSK_INIT_NORMAL, 0, 0.2f);
    x = norm(husk_matmul(husk_flatten(x), husk_parameter(graph, "right", HUSK_SHAPE(33, 40), init)), "norm5");
    husk_tensor *table = husk_parameter(graph, "tied", HUSK_SHAPE(3, 40), init);
    x = husk_add(x, husk_gather_rows(table, husk_full(graph, HUSK_I32, HUSK_SHAPE(1), 2)));
    husk_output(husk_linear(x, table), "y");
    assert_ok(husk_set_class_names(graph, 3, (const char *[]){"a", "b", "c"}));

    for (int i = 0; i < husk_graph_count(graph, HUSK_NAMED); i++) {
        husk_tensor *tensor = husk_graph_tensor(graph, HUSK_NAMED, i);
        if (strncmp(husk_tensor_name(tensor), "norm", 4) != 0) continue;
        float values[40];
        int64_t count = husk_shape_count(husk_tensor_shape(tensor));
        seeded_floats(values, count, (uint64_t)i, 0.3f, 2);
        assert_ok(husk_write(tensor, values, (size_t)count * sizeof *values));
    }
}

static husk_tensor *fed(husk_graph *graph, const char *name) {
    float values[2 * 18];
    seeded_floats(values, HK_COUNT(values), 7, -1, 1);
    assert_ok(husk_write(husk_find(graph, "x"), values, sizeof values));
    return husk_find(graph, name);
}

typedef struct reports {
    husk_quantized_weight items[8];
    int count;
} reports;

static void collect(const husk_quantized_weight *weight, void *user) {
    reports *all = user;
    assert_true(all->count < HK_COUNT(all->items));
    all->items[all->count++] = *weight;
}

static void models_keep_their_meaning(void **state) {
    husk_graph *model = *state;
    build_model(model);
    reports all = {0};
    husk_graph *small = husk_quantize_model(model, HUSK_Q8_0, &(husk_quantize_opts){collect, &all});
    assert_non_null(small);
    assert_agree(fed(small, "y"), fed(model, "y"), 0.01);
    assert_agree(fed(small, "features"), fed(model, "features"), 0.01);
    assert_string_equal(husk_class_name(small, 2), "c");

    static const struct {
        size_t bytes;
        bool folded;
    } want[] = {{360, true}, {340, true}, {340, false}, {2244, true}, {2720, true}, {204, false}};
    assert_int_equal(all.count, HK_COUNT(want));
    for (int i = 0; i < all.count; i++) {
        assert_int_equal(all.items[i].dtype, i == 0 ? HUSK_F32 : HUSK_Q8_0);
        assert_int_equal(all.items[i].bytes, want[i].bytes);
        assert_int_equal(all.items[i].folded, want[i].folded);
        assert_true(i == 0 || (all.items[i].relative_error > 0.001 && all.items[i].relative_error < 0.01));
    }
    assert_shape(husk_find(small, "right"), HUSK_SHAPE(40, 64));
    assert_non_null(husk_find(small, "short.bias"));
    assert_non_null(husk_find(small, "norm2.bias"));
    assert_non_null(husk_find(small, "norm3.running_mean"));
    assert_null(husk_find(small, "norm1.running_mean"));
    husk_graph_free(small);
}

static void weights_that_blocks_cannot_hold_are_named(void **state) {
    build_model(*state);
    float values[3 * 40] = {[50] = 1e7f};
    for (int i = 0; i < 2; i++, values[50] = NAN) {
        assert_ok(husk_write(husk_find(*state, "tied"), values, sizeof values));
        assert_null(husk_quantize_model(*state, HUSK_Q8_0, NULL));
        assert_non_null(strstr(husk_last_error(), "'tied' holds values"));
    }
}

static void each_allocation_may_fail(void **state) {
    build_model(*state);
    int64_t first = hk_allocation_count();
    husk_graph_free(husk_quantize_model(*state, HUSK_Q4_0, NULL));
    for (int64_t i = 0, count = hk_allocation_count() - first; i < count; i++) {
        hk_fail_allocation(hk_allocation_count() + i);
        husk_graph *small = husk_quantize_model(*state, HUSK_Q4_0, NULL);
        hk_fail_allocation(-1);
        assert_null(small);
        assert_int_equal(husk_last_status(), HUSK_ERR_MEMORY);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_are_ggmls),
        reference_test(rows_are_padded_and_unfold),
        reference_test(gradients_reach_the_activations),
        reference_test(misuse_is_refused),
        reference_test(models_keep_their_meaning),
        reference_test(weights_that_blocks_cannot_hold_are_named),
        reference_test(each_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
