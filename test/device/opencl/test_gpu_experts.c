/* The gpu family's kernels for mixtures of experts. */
#include <stdlib.h>

#include "test/device/opencl/support/gpu_products.h"

typedef struct mixture {
    int64_t tokens, experts, in, out;
    int64_t spread; /* only so many experts are chosen, the first far more often than the others */
} mixture;

static husk_expert_order order_of(husk_graph *graph, const mixture *m) {
    husk_tensor *choices = husk_input(graph, "choices", HUSK_I64, HUSK_SHAPE(HUSK_ANY, 1));
    int64_t *values = calloc((size_t)m->tokens, sizeof *values);
    assert_non_null(values);
    for (int64_t i = 0; i < m->tokens; i += 3) values[i] = (i / 3 + 1) % m->spread;
    assert_ok(husk_write(choices, values, (size_t)m->tokens * sizeof *values));
    free(values);
    return husk_sort_by_expert(choices, m->experts);
}

static husk_tensor *flat(husk_tensor *x) {
    return husk_reshape(x, HUSK_SHAPE(HUSK_UNKNOWN));
}

/* The product, and its gradients for the rows and for the weights. */
static husk_tensor *products(husk_graph *graph, const mixture *m) {
    husk_expert_order order = order_of(graph, m);
    husk_tensor *rows = husk_dispatch_tokens(integers(graph, "x", HUSK_SHAPE(m->tokens, m->in)), order);
    husk_tensor *weights = integers(graph, "weights", HUSK_SHAPE(m->experts, m->out, m->in));
    husk_tensor *y = husk_grouped_linear(rows, weights, order);
    husk_tensor *target =
        husk_dispatch_tokens(integers(graph, "target", HUSK_SHAPE(m->tokens, m->out)), order);
    husk_tensor *loss = husk_sum(husk_mul(y, target), HUSK_ALL_AXES);
    husk_tensor *all[] = {flat(husk_relu(y)), flat(husk_grad(loss, rows, HUSK_MODE_EVAL)),
                          flat(husk_grad(loss, weights, HUSK_MODE_EVAL))};
    return husk_concat(HK_COUNT(all), all, 0);
}

static void grouped_products_are_gemms(void **state) {
    (void)state;
    const struct {
        mixture m;
        int precision;
    } cases[] = {{{1, 5, 32, 16, 3}, FP32},
                 {{70, 6, 13, 21, 4}, FP32},
                 {{150, 2, 24, 40, 2}, TF32},
                 {{300, 1, 16, 16, 1}, BF16},
                 {{45, 30, 40, 24, 9}, BF16}};
    for (int i = 0; i < HK_COUNT(cases); i++) {
        pair p = new_pair(cases[i].precision);
        husk_tensor *got = products(p.graphs[0], &cases[i].m);
        assert_agree(got, products(p.graphs[1], &cases[i].m), 0);
        assert_int_equal(launches_named(got, "gpu_grouped_linear"), 2);
        assert_int_equal(launches_named(got, "gpu_grouped_outer"), 1);
        free_pair(p);
    }
}

static husk_tensor *quantized_product(husk_graph *graph, const mixture *m, husk_dtype dtype) {
    husk_expert_order order = order_of(graph, m);
    husk_tensor *rows = husk_dispatch_tokens(integers(graph, "x", HUSK_SHAPE(m->tokens, m->in)), order);
    husk_tensor *weights = integers(graph, "weights", HUSK_SHAPE(m->experts, m->out, m->in));
    return husk_grouped_linear(rows, husk_quantize(weights, dtype), order);
}

static void few_tokens_read_the_blocks(void **state) {
    (void)state;
    const struct {
        mixture m;
        husk_dtype dtype;
        const char *kernel;
    } cases[] = {{{2, 5, 96, 7, 3}, HUSK_Q8_0, "gpu_quantized_matvec"},
                 {{9, 4, 40, 12, 4}, HUSK_Q4_0, "gpu_quantized_matvec"},
                 {{100, 3, 64, 12, 3}, HUSK_Q8_0, "gpu_grouped_linear"}};
    for (int i = 0; i < HK_COUNT(cases); i++) {
        pair p = new_pair(FP32);
        husk_tensor *got = quantized_product(p.graphs[0], &cases[i].m, cases[i].dtype);
        assert_agree(got, quantized_product(p.graphs[1], &cases[i].m, cases[i].dtype), 1e-5);
        assert_int_equal(launches_named(got, cases[i].kernel), 1);
        free_pair(p);
    }
}

static void tiles_out_of_order_or_range_are_faults(void **state) {
    (void)state;
    const int32_t wrong[][3] = {{0, 2, -1}, {1, 0, -1}, {0, -1, 1}};
    pair p = new_pair(FP32);
    husk_graph *graph = p.graphs[0];
    husk_expert_order order = order_of(graph, &(mixture){.tokens = 10, .experts = 2, .spread = 2});
    order.tiles = husk_input(graph, "tiles", HUSK_I32, HUSK_SHAPE(3));
    husk_tensor *y = husk_grouped_linear(integers(graph, "rows", HUSK_SHAPE(24, 4)),
                                         integers(graph, "weights", HUSK_SHAPE(2, 4, 4)), order);
    float values[24 * 4];
    for (int i = 0; i < HK_COUNT(wrong); i++) {
        assert_ok(husk_write(order.tiles, wrong[i], sizeof wrong[i]));
        assert_int_equal(husk_read(y, values, sizeof values), HUSK_ERR_FAULT);
    }
    free_pair(p);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(grouped_products_are_gemms),
                                       cmocka_unit_test(few_tokens_read_the_blocks),
                                       cmocka_unit_test(tiles_out_of_order_or_range_are_faults)};
    return run_gpu_tests(tests, HK_COUNT(tests), argc > 1 ? argv[1] : NULL);
}
