/* Saving and reading under the limits of a process or container, and after a writer has died. */
#include "io/file.h"
#include "test/support/data_files.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static struct rlimit lower_limit(int resource, rlim_t value) {
    struct rlimit before;
    assert_int_equal(getrlimit(resource, &before), 0);
    assert_int_equal(setrlimit(resource, &(struct rlimit){value, before.rlim_max}), 0);
    return before;
}

/* SIGXFSZ keeps its default here, which would end the test. */
static void a_file_beyond_the_limit_is_an_error_and_no_signal(void **state) {
    (void)state;
    static const char content[10000];
    struct rlimit before = lower_limit(RLIMIT_FSIZE, sizeof content - 1);
    husk_status fitting = hk_file_write("small", content, sizeof content - 1);
    husk_status status = hk_file_write("large", content, sizeof content);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(fitting, HUSK_OK);
    assert_fails(status, HUSK_ERR_IO, "ulimit -f");
    assert_true(access("large", F_OK) != 0 && access("large.husk-0.tmp", F_OK) != 0);
}

static void the_next_save_clears_what_a_killed_one_left(void **state) {
    (void)state;
    hk_writer alive, killed;
    assert_ok(hk_writer_open(&alive, "file"));
    pid_t child = fork();
    if (child == 0) {
        hk_writer_open(&killed, "file");
        raise(SIGKILL);
    }
    assert_int_equal(waitpid(child, NULL, 0), child);
    assert_int_equal(access("file.husk-1.tmp", F_OK), 0);
    assert_ok(hk_file_write("file", "new", 3));
    assert_int_not_equal(access("file.husk-1.tmp", F_OK), 0);
    assert_ok(hk_writer_commit(&alive));
    assert_int_not_equal(access("file.husk-0.tmp", F_OK), 0);
}

static void the_tightest_control_group_counts(void **state) {
    (void)state;
    put_text("groups/memory.max", "max\n");
    put_text("groups/a/memory.max", "5000\n");
    put_text("groups/a/b/memory.max", "7000\n");
    put_text("old/memory.limit_in_bytes", "3000\n");
    assert_int_equal(hk_control_group_memory("groups", "/a/b"), 5000);
    assert_int_equal(hk_control_group_memory("old", "/not/mounted"), 3000);
    assert_true(hk_control_group_memory("groups", "/") > INT32_MAX / 2);
}

static void data_is_streamed_under_a_limit_on_addresses(void **state) {
    (void)state;
    enum { COUNT = 64, ROW = 1 << 20 };
    static const uint8_t labels[COUNT] = {1};
    put_npy("data/y.npy", "{'descr': '|u1', 'fortran_order': False, 'shape': (64,)}", labels, COUNT);
    put_npy("data/x.npy", "{'descr': '|u1', 'fortran_order': False, 'shape': (64, 1048576)}", "", 0);
    hk_bytes header;
    assert_ok(hk_file_map("data/x.npy", &header));
    assert_int_equal(truncate("data/x.npy", (off_t)header.size + (off_t)COUNT * ROW), 0);
    hk_bytes_free(&header);

    long pages = 0;
    FILE *sizes = fopen("/proc/self/statm", "r");
    if (!sizes) skip();
    assert_int_equal(fscanf(sizes, "%ld", &pages), 1); /* NOLINT(cert-err34-c) */
    fclose(sizes);
    struct rlimit before = lower_limit(RLIMIT_AS, (rlim_t)(pages * sysconf(_SC_PAGESIZE) + 48L * ROW));
    husk_dataset *data = husk_dataset_open("data", NULL);
    setrlimit(RLIMIT_AS, &before);
    assert_ok(status_of(data));
    assert_true(info_of(data).streamed);
    husk_dataset_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_file_beyond_the_limit_is_an_error_and_no_signal),
        scratch_test(the_next_save_clears_what_a_killed_one_left),
        scratch_test(the_tightest_control_group_counts),
        scratch_test(data_is_streamed_under_a_limit_on_addresses),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
