/* What a program sees of builds: their progress, its stop request, and no child process afterwards. */
#include "test/support/support.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "husk/husk.h"

typedef struct progress {
    int calls, built, total;
    bool stops, saw_a_child;
} progress;

static bool has_a_child(void) {
    siginfo_t child;
    return waitid(P_ALL, 0, &child, WEXITED | WNOHANG | WNOWAIT) == 0 || errno != ECHILD;
}

static void note_progress(int built, int total, void *user) {
    progress *p = user;
    assert_true(p->calls++ == 0 ? built == 0 : built > p->built);
    p->built = built;
    p->total = total;
    p->saw_a_child |= has_a_child();
    if (p->stops && built > 0) husk_request_stop();
}

/* Three launches with a program each. */
static husk_tensor *record(husk_graph *graph) {
    husk_tensor *x = input_of(graph, HUSK_F32, HUSK_SHAPE(2, 2), 1, 2, 3, 4);
    return husk_sum(husk_cumsum(husk_matmul(x, x), 1), HUSK_AXES(0));
}

static husk_graph *new_graph(progress *p, bool no_helpers) {
    assert_ok(husk_set_build_opts(
        &(husk_build_opts){.no_helpers = no_helpers, .progress = note_progress, .user = p}));
    husk_graph *graph = husk_graph_new(husk_device_open(NULL), NULL);
    assert_ok(husk_set_build_opts(NULL));
    assert_non_null(graph);
    *p = (progress){0}; /* the self-test has been built */
    return graph;
}

static void free_with_device(husk_graph *graph) {
    husk_device *device = husk_graph_device(graph);
    husk_graph_free(graph);
    husk_device_free(device);
}

static void helpers_build_and_end_with_the_device(void **state) {
    (void)state;
    progress p = {0};
    husk_graph *graph = new_graph(&p, false);
    assert_reads(record(graph), 0, 22, 54);
    assert_true(p.total >= 3 && p.built == p.total && p.saw_a_child);
    free_with_device(graph);
    assert_false(has_a_child());
}

static void a_program_can_forbid_helpers_and_stop_between_builds(void **state) {
    (void)state;
    progress p = {0};
    husk_graph *graph = new_graph(&p, true);
    p.stops = true;
    float sums[2];
    assert_int_equal(husk_read(record(graph), sums, sizeof sums), HUSK_STOPPED);
    assert_true(p.built == 1 && p.total >= 3 && !p.saw_a_child);
    free_with_device(graph);
}

int main(void) {
    setenv("HUSK_DISK_CACHE", "0", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(helpers_build_and_end_with_the_device),
        cmocka_unit_test(a_program_can_forbid_helpers_and_stop_between_builds)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
