/* A test of the tests. It breaks a kernel of each family on its way to the driver, and the comparison with
 * the reference must fail: when the kernel computes wrong numbers, and when a right stand-in could replace
 * it. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for RTLD_NEXT */
#include "test/support/support.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "device/opencl/runtime/context.h"
#include "tool/cases/cases.h"

static const char *right_text, *wrong_text;
static int programs_broken;

#define REAL(name) ((__typeof__(&name))(uintptr_t)dlsym(RTLD_NEXT, #name)) /* NOLINT */

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **sources,
                                     const size_t *lengths, cl_int *code) {
    if (!right_text || count != 1 || !strstr(sources[0], right_text))
        return REAL(clCreateProgramWithSource)(context, count, sources, lengths, code);
    hk_text broken = {0};
    const char *rest = sources[0];
    for (const char *at; (at = strstr(rest, right_text)) != NULL; rest = at + strlen(right_text))
        hk_text_printf(&broken, "%.*s%s", (int)(at - rest), rest, wrong_text);
    hk_text_printf(&broken, "%s", rest);
    const char *source = hk_text_chars(&broken);
    cl_program program = REAL(clCreateProgramWithSource)(context, 1, &source, NULL, code);
    hk_text_free(&broken);
    programs_broken++;
    return program;
}

static husk_status compare_broken(const char *row_name, const char *right, const char *wrong) {
    int index = 0;
    while (case_at(index) && strcmp(case_at(index)->name, row_name) != 0) index++;
    assert_non_null(case_at(index));
    op_case row = *case_at(index);
    row.flags |= CASE_NO_GRADIENT;
    husk_device *device = open_test_device(), *reference = open_reference_device();
    right_text = right;
    wrong_text = wrong;
    programs_broken = 0;
    husk_status status = case_compare(&row, device, reference, CASE_USUAL, 1);
    right_text = NULL;
    husk_device_free(device);
    husk_device_free(reference);
    assert_true(programs_broken > 0);
    return status;
}

static void assert_breaking_shows(const char *family, const char *row, const char *right, const char *wrong) {
    setenv("HUSK_KERNELS", family, 1);
    assert_fails(compare_broken(row, right, wrong), HUSK_ERR_FAULT, "instead of");
    assert_fails(compare_broken(row, right, "@"), HUSK_ERR_DEVICE, "HUSK_STRICT forbids");
}

static void a_broken_cpu_kernel_shows(void **state) {
    (void)state;
    assert_breaking_shows("cpu", "gemm", "a * b + c", "a * b - c");
}

static void a_broken_gpu_kernel_shows(void **state) {
    (void)state;
    assert_breaking_shows("gpu", "gemm", "fma(left.xxxx", "fma(-left.xxxx");
}

static void a_broken_tensor_core_kernel_shows(void **state) {
    (void)state;
    setenv("HUSK_TENSOR_CORES", "emulate", 1);
    assert_breaking_shows("gpu", "conv_passes_tf32", "round_to_tf32(uint bits) {",
                          "round_to_tf32(uint bits) { bits &= 0xff800000u;");
}

int main(void) {
    setenv("HUSK_STRICT", "1", 1);
    setenv("HUSK_DISK_CACHE", "0", 1);
    setenv("HUSK_BUILD_HELPERS", "0", 1); /* the sources must pass through this process */
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_broken_cpu_kernel_shows),
        cmocka_unit_test(a_broken_gpu_kernel_shows),
        cmocka_unit_test(a_broken_tensor_core_kernel_shows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
