/* What plans for long sequences are made of. They are only lowered, so no kernel is built. */
#include <math.h>

#include "core/compiler/program.h"
#include "core/ops/attention.h"
#include "core/ops/normalize.h"
#include "core/ops/reduce.h"
#include "husk/husk.h"
#include "test/support/support.h"

typedef struct census {
    int nodes, attentions, norms, reductions;
    int64_t largest; /* elements of a tensor */
} census;

static census count(husk_tensor *result) {
    hk_program program;
    assert_non_null(result);
    assert_ok(hk_program_lower(
        result->graph, &(hk_request){.outputs = &(hk_output){result, NULL}, .output_count = 1}, &program));
    census found = {.nodes = program.graph->node_count};
    for (int id = 0; id < found.nodes; id++) {
        const husk_tensor *node = program.graph->nodes[id];
        found.attentions += node->op == &hk_op_attention;
        found.norms += node->op == &hk_op_normalize;
        found.reductions += node->op == &hk_op_reduce;
        found.largest = hk_max(found.largest, hk_count(node));
    }
    hk_program_free(&program);
    return found;
}

static husk_tensor *gradient(husk_tensor *y, husk_tensor *x) {
    return husk_grad(husk_sum(husk_square(y), HUSK_ALL_AXES), x, HUSK_MODE_TRAIN);
}

static void a_recurrent_plan_does_not_grow_with_the_sequence(void **state) {
    census found[2];
    for (int i = 0; i < 2; i++) {
        husk_tensor *x =
            husk_parameter(*state, i ? "long" : "short", HUSK_SHAPE(2, i ? 5000 : 5, 3), HUSK_ONES);
        found[i] = count(gradient(husk_lstm(x, &(husk_recurrent_opts){.units = 4, .layers = 2}), x));
    }
    assert_int_equal(found[0].nodes, found[1].nodes);
}

static void attention_that_is_spelled_out_stores_no_scores(void **state) {
    if (((husk_graph *)*state)->device->info.kind == HUSK_DEVICE_REFERENCE) skip();
    husk_tensor *x = husk_parameter(*state, "x", HUSK_SHAPE(1, 2, 5120, 8), HUSK_ONES);
    husk_tensor *padding = husk_variable(*state, "padding", HUSK_BOOL, HUSK_SHAPE(5120), HUSK_ZEROS);
    husk_tensor *scores = husk_div(husk_matmul(x, husk_transpose(x, 2, 3)), husk_scalar(x, 3));
    husk_tensor *weights = husk_softmax(husk_where(padding, husk_scalar(x, -INFINITY), scores), -1);
    weights = husk_where(husk_ne(weights, weights), husk_scalar(x, 0), weights);
    census found = count(gradient(husk_matmul(weights, x), x));
    assert_int_equal(found.attentions, 1);
    assert_int_equal(found.largest, hk_count(x));
    assert_int_equal(count(husk_matmul(husk_softmax(scores, 2), x)).attentions, 0);
}

static void a_norm_that_is_spelled_out_is_one_kernel(void **state) {
    if (((husk_graph *)*state)->device->info.kind == HUSK_DEVICE_REFERENCE) skip();
    husk_tensor *x = husk_parameter(*state, "x", HUSK_SHAPE(8, 8), HUSK_ONES);
    for (int axis = 0; axis < 2; axis++) {
        husk_tensor *centred = husk_sub(x, husk_reduce(x, HUSK_MEAN, HUSK_AXES(axis), true));
        husk_tensor *variance =
            husk_reduce(husk_pow(centred, husk_scalar(x, 2)), HUSK_MEAN, HUSK_AXES(axis), true);
        census found = count(husk_div(centred, husk_sqrt(husk_add(variance, husk_scalar(x, 1e-5)))));
        assert_int_equal(found.norms, axis == 1);
        assert_int_equal(found.reductions, axis == 1 ? 0 : 2);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {device_test(a_recurrent_plan_does_not_grow_with_the_sequence),
                                       device_test(attention_that_is_spelled_out_stores_no_scores),
                                       device_test(a_norm_that_is_spelled_out_is_one_kernel)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
