/* Every row of the case table, on the device under test against the reference.
 *
 *     test_ops_families [PATTERN]     only the rows whose names match, such as 'pad_*'
 *
 * $HUSK_CASES chooses the shapes:
 *     (unset)   the usual sizes, and for a quarter of the rows random ones too
 *     tiny      a few elements, for Oclgrind
 *     long      the same, with the 64-bit indices that tensors of over 2^30 elements get
 *     wide      all rows, at tiny, usual and $HUSK_SEEDS (3) random sizes */
#include <stdlib.h>
#include <string.h>

#include "device/opencl/device.h"
#include "device/opencl/runtime/context.h"
#include "test/support/support.h"
#include "tool/cases/cases.h"

static husk_device *device, *reference;
static bool is_tiny, is_long, is_wide;
static long random_seeds = 3;

static int notices;

/* A kernel that fails to build is replaced by a portable one, whose right results would hide the failure. */
static void count_notice(const char *message, void *user) {
    (void)user;
    print_error("%s\n", message);
    notices++;
}

static void agrees_with_the_reference(void **state) {
    const op_case *row = case_at(*(const int *)*state);
    if (is_tiny || is_wide) assert_ok(case_compare(row, device, reference, CASE_TINY, 1));
    if (is_tiny) return;
    assert_ok(case_compare(row, device, reference, CASE_USUAL, 1));
    long seeds = is_wide ? random_seeds : *(const int *)*state % 4 == 0;
    for (long seed = 0; seed < seeds; seed++)
        assert_ok(case_compare(row, device, reference, CASE_RANDOM, 2 + (uint64_t)seed));
}

static int open_devices(void **state) {
    (void)state;
    device = open_test_device();
    if (hk_cl_is_device(device)) hk_cl_device_of(device)->long_indices = is_long;
    husk_set_notice_handler(count_notice, NULL);
    reference = open_reference_device();
    print_message("%s\n", husk_device_name(device));
    return 0;
}

static int close_devices(void **state) {
    (void)state;
    husk_device_free(device);
    husk_device_free(reference);
    return 0;
}

int main(int argc, char **argv) {
    const char *mode = getenv("HUSK_CASES"), *seeds = getenv("HUSK_SEEDS");
    is_long = mode && strcmp(mode, "long") == 0;
    is_tiny = is_long || (mode && strcmp(mode, "tiny") == 0);
    is_wide = mode && strcmp(mode, "wide") == 0;
    if (seeds) random_seeds = strtol(seeds, NULL, 10);

    size_t count = 0;
    struct CMUnitTest *tests = calloc((size_t)case_count(), sizeof *tests);
    int *indices = calloc((size_t)case_count(), sizeof *indices);
    for (int index = 0; tests && indices && index < case_count(); index++) {
        const op_case *row = case_at(index);
        if (argc > 1 ? fnmatch(argv[1], row->name, 0) != 0 : (row->flags & CASE_WIDE_ONLY) && !is_wide)
            continue;
        indices[count] = index;
        tests[count] = (struct CMUnitTest){
            .name = row->name, .test_func = agrees_with_the_reference, .initial_state = &indices[count]};
        count++;
    }
    int failed = count == 0 ||
                 _cmocka_run_group_tests("ops", tests, count, open_devices, close_devices) != 0 ||
                 notices > 0;
    free(tests);
    free(indices);
    return failed;
}
