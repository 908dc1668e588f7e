/* A child of fork() gets errors from the parent's OpenCL devices, and never waits for them. */
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "husk/husk.h"
#include "test/support/support.h"

#define PATIENCE_SECONDS 60

static bool is_refusal(husk_status status) {
    return status == HUSK_ERR_DEVICE && strstr(husk_last_error(), "fork()");
}

/* The number of the first check that fails, or 0. */
static int check_in_child(husk_tensor *x, husk_tensor *y) {
    husk_graph *graph = husk_tensor_graph(x);
    float values[2] = {0};
    alarm(PATIENCE_SECONDS);
    if (!is_refusal(husk_read(y, values, sizeof values))) return 1;
    if (!is_refusal(husk_read(husk_neg(y), values, sizeof values))) return 2;
    if (!is_refusal(husk_write(x, values, sizeof values))) return 3;
    if (!is_refusal(husk_graph_wait(graph))) return 4;
    if (husk_device_open("0") || !is_refusal(husk_last_status())) return 5;
    husk_graph_free(graph);
    return husk_device_open("reference") ? 0 : 6;
}

static void a_child_is_refused_and_the_parent_goes_on(void **state) {
    husk_device_info info;
    assert_ok(husk_device_get_info(husk_graph_device(*state), &info));
    if (info.kind == HUSK_DEVICE_REFERENCE) skip();
    husk_tensor *x = input_of(*state, HUSK_F32, HUSK_SHAPE(2), 1, 2), *y = husk_neg(x);
    assert_reads(y, 0, -1, -2);
    pid_t child = fork();
    if (child == 0) _exit(check_in_child(x, y));
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), 0);
    assert_reads(y, 0, -1, -2);
}

int main(void) {
    const struct CMUnitTest tests[] = {device_test(a_child_is_refused_and_the_parent_goes_on)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
