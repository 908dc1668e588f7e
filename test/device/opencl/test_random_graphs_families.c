/* Seeded random graphs with their gradients, against the reference device. Each costs several programs, so
 * few run by default. $HUSK_SWEEP asks for that many of each kind, and $HUSK_SEED gives the first seed. */
#include "test/support/comparing.h"

#include <stdlib.h>

#include "core/compiler/interpreter.h"
#include "core/runtime/plan.h"
#include "test/support/random_graph.h"
#include "test/support/random_network.h"

/* Some graphs subtract nearly equal numbers, and then no fp32 result is the right one. So a graph counts only
 * if rounding moves the reference's own results by less than this share of the tolerance. */
#define ROUNDING_SHARE 0.1

typedef struct graph_kind {
    /* False if the graph's gradients are not well defined. */
    bool (*build)(husk_graph *graph, uint64_t seed, husk_tensor **results);
    int result_count;
    double tolerance;
    long usual_count;
} graph_kind;

/* How far rounding to fp32 after each op moves the reference's own result. */
static double rounding_error(husk_tensor *tensor) {
    hk_program program;
    hk_request request = {.outputs = &(hk_output){.tensor = tensor}, .output_count = 1};
    assert_ok(hk_program_lower(tensor->graph, &request, &program));
    hk_interpreter *wide = hk_interpreter_new(program.graph, &program.outputs[0].tensor, 1, true);
    assert_non_null(wide);
    assert_ok(hk_interpreter_load(wide));
    assert_ok(hk_interpreter_run(wide, NULL, NULL));
    int64_t count;
    float *rounded = read_all(tensor, &count), *exact = read_all(tensor, NULL);
    hk_scalars_store(exact, hk_interpreter_scalars(wide, program.outputs[0].tensor), HUSK_F32, count);
    double error = largest_difference(rounded, exact, HUSK_F32, count).error;
    free(rounded);
    free(exact);
    hk_interpreter_free(wide);
    hk_program_free(&program);
    return error;
}

/* False if the seed's graph is not fit for comparing. */
static bool compare(const graph_kind *kind, uint64_t seed) {
    husk_graph *oracle = husk_graph_new(reference_device, NULL);
    husk_tensor *got[RANDOM_GRAPH_RESULTS], *want[RANDOM_GRAPH_RESULTS];
    bool is_fit = kind->build(oracle, seed, want);
    for (int i = 0; i < kind->result_count; i++)
        is_fit = is_fit && rounding_error(want[i]) < ROUNDING_SHARE * kind->tolerance;
    if (is_fit) {
        print_message("seed %llu\n", (unsigned long long)seed);
        husk_graph *graph = husk_graph_new(tested_device, NULL);
        kind->build(graph, seed, got);
        assert_all_agree(kind->result_count, got, want, kind->tolerance);
        husk_graph_free(graph);
    }
    husk_graph_free(oracle);
    return is_fit;
}

static void compare_many(const graph_kind *kind) {
    const char *asked = getenv("HUSK_SWEEP"), *first = getenv("HUSK_SEED");
    uint64_t seed = first ? strtoull(first, NULL, 10) : 0;
    for (long left = asked ? strtol(asked, NULL, 10) : kind->usual_count; left > 0; seed++)
        left -= compare(kind, seed);
}

static bool build_ops(husk_graph *graph, uint64_t seed, husk_tensor **results) {
    build_random_graph(graph, seed, 8 + (int)(seed % 13), results);
    return true;
}

static void random_ops_agree(void **state) {
    (void)state;
    compare_many(&(graph_kind){build_ops, RANDOM_GRAPH_RESULTS, 1e-5, 3});
}

static bool build_network(husk_graph *graph, uint64_t seed, husk_tensor **results) {
    husk_tensor *margin = build_random_network(graph, seed, results);
    if (husk_graph_device(graph) != reference_device) return true;
    float distance = 0;
    assert_ok(husk_read(margin, &distance, sizeof distance));
    return distance > 2e-5;
}

/* The tolerance is that of Winograd's kernels. */
static void random_networks_agree(void **state) {
    (void)state;
    compare_many(&(graph_kind){build_network, RANDOM_NETWORK_RESULTS, 5e-5, 1});
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_ops_agree),
        cmocka_unit_test(random_networks_agree),
    };
    if (argc > 1) cmocka_set_test_filter(argv[1]);
    return cmocka_run_group_tests(tests, open_both_devices, free_both_devices);
}
