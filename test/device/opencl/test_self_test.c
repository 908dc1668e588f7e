/* Drivers that compute wrong numbers, or lack what kernels need. This program stands between Husk and the
 * real driver, and changes what that driver says and returns. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for RTLD_NEXT */
#include "test/support/support.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "device/opencl/runtime/context.h"
#include "husk/husk.h"
#include "test/support/data_files.h"

enum { NONE = -1, BARRIERS, SUBGROUPS, LONG_INDICES, LONG_LOOPS };

static struct {
    int wrong_probe, wrong_runs; /* the first so many self-tests get this probe wrong */
    int right_runs;              /* but for so many before them */
    bool cannot_build;
    struct {
        cl_device_info what;
        const void *value;
        size_t bytes;
    } answers[2];
} driver;
static int self_tests;
static char notice[512];

#define REAL(name) ((__typeof__(&name))(uintptr_t)dlsym(RTLD_NEXT, #name)) /* NOLINT */
#define ANSWER(slot, info, ...)                                                                              \
    (driver.answers[slot].what = (info), driver.answers[slot].value = &(__VA_ARGS__),                        \
     driver.answers[slot].bytes = sizeof(__VA_ARGS__))

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
cl_int clGetDeviceInfo(cl_device_id id, cl_device_info what, size_t size, void *value, size_t *given) {
    for (int i = 0; i < HK_COUNT(driver.answers); i++) {
        if (driver.answers[i].what != what) continue;
        memcpy(value, driver.answers[i].value, driver.answers[i].bytes);
        if (given) *given = driver.answers[i].bytes;
        return CL_SUCCESS;
    }
    return REAL(clGetDeviceInfo)(id, what, size, value, given);
}

/* The machine has one device, whatever it really has. */
cl_int clGetPlatformIDs(cl_uint capacity, cl_platform_id *platforms, cl_uint *count) {
    cl_int code = REAL(clGetPlatformIDs)(capacity, platforms, count);
    if (count && *count > 1) *count = 1;
    return code;
}

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint capacity, cl_device_id *ids,
                      cl_uint *count) {
    cl_int code = REAL(clGetDeviceIDs)(platform, type, capacity, ids, count);
    if (count && *count > 1) *count = 1;
    return code;
}

cl_int clBuildProgram(cl_program program, cl_uint count, const cl_device_id *ids, const char *options,
                      void(CL_CALLBACK *done)(cl_program, void *), void *user) {
    return driver.cannot_build ? CL_BUILD_PROGRAM_FAILURE
                               : REAL(clBuildProgram)(program, count, ids, options, done, user);
}

/* The self-test's results are all that these tests read. */
cl_int clEnqueueReadBuffer(cl_command_queue queue, cl_mem from, cl_bool blocks, size_t offset, size_t bytes,
                           void *data, cl_uint count, const cl_event *wait, cl_event *event) {
    cl_int code = REAL(clEnqueueReadBuffer)(queue, from, blocks, offset, bytes, data, count, wait, event);
    int run = self_tests++ - driver.right_runs;
    if (run >= 0 && run < driver.wrong_runs) ((uint32_t *)data)[driver.wrong_probe]++;
    return code;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void keep_notice(const char *message, void *user) {
    (void)user;
    snprintf(notice, sizeof notice, "%s", message);
}

static void start(int wrong_probe, int wrong_runs, const char *kernels) {
    memset(&driver, 0, sizeof driver);
    driver.wrong_probe = wrong_probe;
    driver.wrong_runs = wrong_runs;
    self_tests = 0;
    notice[0] = '\0';
    setenv("HUSK_KERNELS", kernels, 1);
    setenv("HUSK_SUBGROUPS", "local", 1);
    setenv("HUSK_STRICT", "0", 1);
}

static void assert_is_refused(const char *reason) {
    assert_null(husk_device_open("0"));
    assert_fails(husk_last_status(), HUSK_ERR_UNSUPPORTED, reason);
}

static hk_cl_hardware opened_hardware(void) {
    husk_device *device = husk_device_open("0");
    if (!device) fail_msg("%s", husk_last_error());
    hk_cl_hardware hardware = hk_cl_device_of(device)->hardware;
    husk_device_free(device);
    return hardware;
}

static void wrong_loops_or_indices_rule_a_device_out(void **state) {
    (void)state;
    start(LONG_INDICES, 1, "cpu");
    assert_is_refused("64-bit indices");
    start(LONG_LOOPS, 3, "cpu");
    assert_is_refused("ends long loops early");

    husk_device *device = husk_device_open(NULL);
    husk_device_info info;
    assert_ok(husk_device_get_info(device, &info));
    assert_int_equal(info.kind, HUSK_DEVICE_REFERENCE);
    assert_non_null(strstr(notice, "ends long loops early"));
    husk_device_free(device);

    setenv("HUSK_STRICT", "1", 1);
    assert_null(husk_device_open(NULL));
    assert_fails(husk_last_status(), HUSK_ERR_UNSUPPORTED, "HUSK_STRICT forbids");
}

static void wrong_barriers_leave_only_the_cpu_family(void **state) {
    (void)state;
    start(BARRIERS, 1, "gpu");
    assert_is_refused("barriers do not work");
    start(SUBGROUPS, 1, "clblast");
    assert_is_refused("barriers do not work");
    start(BARRIERS, 1, "cpu");
    assert_true(opened_hardware().barriers_fail);
    assert_false(opened_hardware().barriers_fail);
}

static void wrong_subgroups_give_way_to_local_memory(void **state) {
    (void)state;
    start(SUBGROUPS, 1, "gpu");
    setenv("HUSK_SUBGROUPS", "khronos", 1);
    assert_int_equal(opened_hardware().subgroups, HK_CL_SUBGROUPS_LOCAL);
    assert_non_null(strstr(notice, "instead of sub-groups"));
    assert_int_equal(opened_hardware().subgroups, HK_CL_SUBGROUPS_KHRONOS);

    self_tests = 0;
    setenv("HUSK_STRICT", "1", 1);
    assert_is_refused("HUSK_STRICT forbids");
}

static void a_verdict_holds_for_one_driver(void **state) {
    (void)state;
    use_scratch_as_cache();
    setenv("HUSK_DISK_CACHE", "1", 1);
    start(NONE, 0, "cpu");
    driver.cannot_build = true;
    assert_is_refused("does not build");

    start(LONG_LOOPS, 1, "cpu");
    assert_is_refused("ends long loops early");
    assert_is_refused("ends long loops early");
    assert_int_equal(self_tests, 1);

    ANSWER(0, CL_DRIVER_VERSION, "mended");
    opened_hardware();
    opened_hardware();
    assert_int_equal(self_tests, 2);
    setenv("HUSK_DISK_CACHE", "0", 1);
}

static void wrong_block_reads_rule_out_the_kernels_on_lanes(void **state) {
    (void)state;
    start(0, 1, "gpu");
    driver.right_runs = 1;
    ANSWER(0, CL_DEVICE_EXTENSIONS, (char[]){"cl_intel_subgroups cl_intel_required_subgroup_size"});
    unsetenv("HUSK_SUBGROUPS");
    setenv("HUSK_ARCHITECTURE", "xe", 1);
    hk_cl_hardware hardware = opened_hardware();
    unsetenv("HUSK_ARCHITECTURE");
    assert_int_equal(self_tests, 2);
    assert_false(hardware.prefers_lanes);
    assert_non_null(strstr(notice, "instead of sub-groups"));
}

static void an_embedded_profile_must_offer_what_kernels_need(void **state) {
    (void)state;
    start(NONE, 0, "cpu");
    ANSWER(0, CL_DEVICE_PROFILE, "EMBEDDED_PROFILE");
    ANSWER(1, CL_DEVICE_EXTENSIONS, "cl_khr_fp16");
    assert_is_refused("no 64-bit integers");
    ANSWER(1, CL_DEVICE_EXTENSIONS, "cl_khr_fp16 cles_khr_int64");
    opened_hardware();
    ANSWER(0, CL_DEVICE_MAX_PARAMETER_SIZE, (size_t){256});
    assert_is_refused("bytes of arguments");
    ANSWER(0, CL_DEVICE_SINGLE_FP_CONFIG, (cl_device_fp_config){CL_FP_ROUND_TO_NEAREST});
    assert_is_refused("no infinity");
    ANSWER(0, CL_DEVICE_SINGLE_FP_CONFIG, (cl_device_fp_config){CL_FP_ROUND_TO_ZERO | CL_FP_INF_NAN});
    assert_is_refused("round to the nearest");
}

static void a_group_keeps_to_the_limit_of_its_dimension(void **state) {
    (void)state;
    start(NONE, 0, "cpu");
    ANSWER(0, CL_DEVICE_MAX_WORK_ITEM_SIZES, (size_t[3]){100, 1, 1});
    assert_int_equal(opened_hardware().max_group_size, 100);
}

int main(void) {
    unsetenv("HUSK_DEVICE");
    setenv("HUSK_DISK_CACHE", "0", 1);
    husk_set_notice_handler(keep_notice, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(wrong_loops_or_indices_rule_a_device_out),
        cmocka_unit_test(wrong_barriers_leave_only_the_cpu_family),
        cmocka_unit_test(wrong_subgroups_give_way_to_local_memory),
        cmocka_unit_test(wrong_block_reads_rule_out_the_kernels_on_lanes),
        cmocka_unit_test(an_embedded_profile_must_offer_what_kernels_need),
        cmocka_unit_test(a_group_keeps_to_the_limit_of_its_dimension),
        scratch_test(a_verdict_holds_for_one_driver),
    };
    /* A helper would call the real driver. */
    husk_set_build_opts(&(husk_build_opts){.no_helpers = true});
    return cmocka_run_group_tests(tests, NULL, NULL);
}
