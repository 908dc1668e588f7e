/* A program that records, trains and reads in a loop keeps its memory, and its work for each turn, flat. */
#include "test/support/reference_graph.h"

#include <stdio.h>

#include "core/graph/graph.h"
#include "core/ops/cut.h"
#include "husk/husk.h"

typedef struct footprint {
    int nodes, names, marks;
    const void *pool_block;
    size_t pool_used;
    uint64_t device_bytes;
} footprint;

static footprint footprint_of(const husk_graph *graph) {
    return (footprint){graph->node_count, (int)graph->name_index.count,
                       graph->mark_count, graph->pool.blocks,
                       graph->pool.used,  atomic_load(&graph->device->held_bytes)};
}

static void assert_same_footprint(const husk_graph *graph, footprint before) {
    footprint now = footprint_of(graph);
    assert_true(now.nodes == before.nodes && now.names == before.names && now.marks == before.marks);
    assert_true(now.pool_block == before.pool_block && now.pool_used == before.pool_used);
    assert_int_equal(now.device_bytes, before.device_bytes);
}

static void a_read_looks_only_at_what_it_needs(void **state) {
    husk_graph *graph = *state;
    husk_tensor *x = input_of(graph, HUSK_F32, HUSK_SHAPE(2), 1, 2), *unrelated = x;
    for (int i = 0; i < 100; i++) unrelated = husk_neg(unrelated);
    husk_tensor *y = husk_square(x);
    assert_reads(y, 0, 1, 4);
    /* Any further walk over the whole graph would trip over these. */
    husk_tensor *hidden = graph->nodes[50];
    graph->nodes[50] = NULL;
    assert_reads(husk_grad(y, x, HUSK_MODE_EVAL), 0, 2, 4);
    assert_reads(
        husk_copy_subgraph(graph, y, &(husk_copy_opts){.replace_count = 1, .replace = &x, .with = &y}), 0, 1,
        16);
    graph->nodes[50] = hidden;
}

static void rewinding_frees_all_after_the_mark(void **state) {
    husk_graph *graph = *state;
    husk_tensor *x = input_of(graph, HUSK_F32, HUSK_SHAPE(1, 2), 1, 2), *early = husk_neg(x);
    husk_tensor *total = husk_variable(graph, "total", HUSK_F32, HUSK_SCALAR, HUSK_ZEROS);
    footprint steady = {0};
    for (int turn = 1; turn <= 40; turn++) {
        int64_t mark = husk_graph_mark(graph);
        char name[16] = "length";
        for (int i = 0; i < 10 * (turn % 7); i++) {
            (void)snprintf(name, sizeof name, "name%d", i);
            assert_non_null(husk_name(i % 2 ? early : husk_abs(x), name));
        }
        husk_label_ops(graph, "label");
        husk_tensor *y = husk_dense(
            x, &(husk_dense_opts){
                   .units = 1, .no_bias = true, .weight_init = {HUSK_INIT_CONSTANT, (float)turn, 0}});
        assert_non_null(husk_find(graph, "_dense1.weight"));
        assert_int_equal(husk_symbol(graph, name), HUSK_ANY - 1);
        assert_ok(husk_assign(total, husk_add(total, husk_sum(husk_output(y, "y"), HUSK_ALL_AXES))));
        assert_ok(husk_graph_rewind(graph, mark));

        assert_null(husk_find(graph, "y"));
        assert_ptr_equal(husk_find(graph, "total"), total);
        assert_string_equal(husk_tensor_name(early), "");
        assert_int_equal(husk_graph_count(graph, HUSK_OUTPUTS), 0);
        if (turn == 1) steady = footprint_of(graph);
        assert_same_footprint(graph, steady);
    }
    assert_reads(total, 0, 3 * 20 * 41);
    assert_reads(early, 0, -1, -2);
}

static void rewinding_refuses_what_is_in_use(void **state) {
    husk_graph *graph = *state;
    husk_tensor *w = husk_parameter(graph, "w", HUSK_SCALAR, HUSK_ONES), *loss = husk_square(w);
    husk_trainer *first = husk_trainer_new(loss, &(husk_trainer_opts){.optimizer = husk_sgd(0.25, 0)});
    int64_t outer = husk_graph_mark(graph);
    husk_tensor *twice = husk_scale(2, w);
    int64_t inner = husk_graph_mark(graph);
    husk_trainer *second = husk_trainer_new(twice, &(husk_trainer_opts){.optimizer = husk_sgd(0.125, 0)});
    assert_fails(husk_graph_rewind(graph, inner), HUSK_ERR_ARGUMENT, "free it first");

    /* Freeing the first moves all later nodes, and the marks. */
    assert_ok(husk_trainer_step(first));
    husk_trainer_free(first);
    assert_ok(husk_trainer_step(second));
    husk_trainer_free(second);
    assert_ok(husk_graph_rewind(graph, inner));
    assert_reads(twice, 0, 0.5);
    assert_ok(husk_graph_rewind(graph, outer));
    assert_int_equal(graph->node_count, loss->id + 1);
    assert_fails(husk_graph_rewind(graph, inner), HUSK_ERR_ARGUMENT, "not a mark of this graph");
    assert_fails(husk_graph_rewind(graph, 0), HUSK_ERR_ARGUMENT, "not a mark of this graph");
}

static void a_freed_trainer_leaves_nothing(void **state) {
    husk_tensor *x = seeded_input(*state, "x", HUSK_F32, HUSK_SHAPE(4, 3), 1);
    husk_tensor *y = husk_batch_norm(husk_dense(x, &(husk_dense_opts){.name = "fc", .units = 2}), NULL);
    husk_tensor *loss = husk_mean(husk_exp(y), HUSK_ALL_AXES);
    footprint steady = {0};
    for (int turn = 0; turn < 12; turn++) {
        husk_trainer *trainer = husk_trainer_new(
            loss, &(husk_trainer_opts){.clip_norm = turn % 2, .only = turn % 4 > 1 ? "fc" : NULL});
        assert_ok(husk_trainer_step(trainer));
        husk_trainer_free(trainer);
        if (turn <= 3) steady = footprint_of(*state);
        assert_same_footprint(*state, steady);
    }
    assert_int_equal(steady.nodes, loss->id + 1);
}

static void a_cut_is_found_where_freed_nodes_were(void **state) {
    husk_tensor *x = input_of(*state, HUSK_F32, HUSK_SHAPE(2), 1, 2), *y = x;
    int64_t mark = husk_graph_mark(*state);
    for (int i = 0; i < 10; i++) y = husk_neg(y);
    assert_reads(y, 0, 1, 2);
    assert_ok(husk_graph_rewind(*state, mark));
    assert_reads(husk_neg(hk_cut(husk_square(x))), 0, -1, -4);
}

static void plans_of_the_reference_share_memory_that_is_counted(void **state) {
    husk_graph *graph = *state;
    husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY)), *y = husk_square(x);
    enum { LONGEST = 20000 };
    static float values[LONGEST];
    for (size_t length = LONGEST; length > LONGEST - 12; length--) {
        values[0] = (float)(length % 100);
        assert_ok(husk_write(x, values, length * sizeof(float)));
        assert_ok(husk_read(y, values, length * sizeof(float)));
        assert_true(values[0] == (float)(length % 100 * (length % 100)));
    }
    /* The input, the output and a copy to read the input through, and both as doubles. */
    assert_in_range(husk_device_peak_bytes(graph->device), 7 * sizeof values, 7 * sizeof values + 4096);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        reference_test(a_read_looks_only_at_what_it_needs),
        reference_test(rewinding_frees_all_after_the_mark),
        device_test(rewinding_frees_all_after_the_mark),
        reference_test(rewinding_refuses_what_is_in_use),
        reference_test(a_freed_trainer_leaves_nothing),
        reference_test(a_cut_is_found_where_freed_nodes_were),
        reference_test(plans_of_the_reference_share_memory_that_is_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
