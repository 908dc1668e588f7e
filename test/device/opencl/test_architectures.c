/* The table of GPU architectures: which row a driver's answers lead to, and that planning keeps to it. */
#include <stdlib.h>
#include <string.h>

#include "device/opencl/runtime/report.h"
#include "kernels/gpu/quantized_matvec.cl.h"
#include "test/device/opencl/support/gpu_products.h"

static hk_cl_device described(const char *name, hk_cl_report report, husk_status expected) {
    hk_cl_device device = {.base.info = {.kind = HUSK_DEVICE_GPU, .compute_units = 96}};
    snprintf(device.base.info.name, sizeof device.base.info.name, "%s", name);
    if (!report.extensions) report.extensions = "";
    assert_int_equal(hk_cl_heed_report(&device, &report), expected);
    return device;
}

static void a_gpu_is_known_by_its_vendor_and_name(void **state) {
    (void)state;
    const struct {
        uint32_t vendor;
        int group_size;
        const char *name, *row;
    } gpus[] = {
        {0x10de, 1024, "NVIDIA H100 80GB HBM3", "nvidia"},
        {0x1002, 256, "gfx906:sramecc+:xnack-", "gcn"},
        {0x1002, 256, "gfx90a", "gcn"},
        {0x1002, 256, "Ellesmere", "gcn"},
        {0x1002, 256, "gfx1030", "rdna"},
        {0x1002, 256, "AMD Radeon RX 5700 XT (navi10, LLVM 15.0.6)", "rdna"},
        {0x1021e00, 256, "AMD Radeon RX 6800 XT Compute Engine", "rdna"},
        {0x8086, 256, "Intel(R) UHD Graphics 620", "gen9"},
        {0x8086, 512, "Intel(R) Iris(R) Xe Graphics", "xe"},
        {0x92020010, 512, "Mali-G78 r1p1", "mali"},
        {0x5143, 1024, "QUALCOMM Adreno(TM)", "adreno"},
        {0x1027f00, 256, "Apple M1", "apple"},
        {0x1010, 512, "PowerVR B-Series", "unknown"},
    };
    for (int i = 0; i < HK_COUNT(gpus); i++) {
        hk_cl_report report = {.vendor_id = gpus[i].vendor, .max_group_size = gpus[i].group_size};
        hk_cl_device device = described(gpus[i].name, report, HUSK_OK);
        assert_string_equal(hk_cl_architecture_of(&device.hardware)->name, gpus[i].row);
    }
}

static void the_environment_names_another_row(void **state) {
    (void)state;
    setenv("HUSK_ARCHITECTURE", "xe", 1);
    hk_cl_device device = described("some GPU", (hk_cl_report){0}, HUSK_OK);
    assert_int_equal(device.hardware.architecture, HK_CL_XE);
    assert_int_equal(hk_cl_cores(&device.hardware), 6);
    setenv("HUSK_ARCHITECTURE", "voodoo", 1);
    described("some GPU", (hk_cl_report){0}, HUSK_ERR_ARGUMENT);
    unsetenv("HUSK_ARCHITECTURE");
    assert_non_null(strstr(husk_last_error(), "nvidia gcn rdna"));
}

static void only_khronos_subgroups_ask_for_a_newer_language(void **state) {
    (void)state;
    const struct {
        hk_cl_report report;
        const char *options;
    } cases[] = {
        {{.extensions = "cl_khr_subgroups", .language = 2}, " -cl-std=CL2.0 -cl-uniform-work-group-size"},
        {{.extensions = "cl_khr_subgroups", .language = 3}, " -cl-std=CL3.0 -cl-uniform-work-group-size"},
        {{.extensions = "cl_khr_subgroups", .language = 1}, ""},
        {{.extensions = "cl_khr_subgroups cl_intel_subgroups", .language = 3}, ""},
        {{.extensions = "cl_khr_subgroup_shuffle", .language = 3}, ""},
    };
    for (int i = 0; i < HK_COUNT(cases); i++) {
        hk_cl_device device = described("some GPU", cases[i].report, HUSK_OK);
        assert_string_equal(hk_cl_language_for(&device, kernel_gpu_quantized_matvec), cases[i].options);
        assert_string_equal(hk_cl_language_for(&device, "kernel void plain(void) {}"), "");
    }
}

static void tiles_keep_to_each_row(void **state) {
    (void)state;
    const layer large = {32, 64, 14, 14, 128, 1, {3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}};
    for (hk_gemm_kind kind = HK_GEMM_CONV; kind <= HK_GEMM_WEIGHT_GRAD; kind++) {
        husk_graph *graph = husk_graph_new(devices[1], NULL);
        hk_gemm_problem problem = problem_of(conv_node(graph, &large, kind), &(variant){.precision = FP32});
        for (hk_cl_architecture_id row = HK_CL_GCN; row < HK_CL_ARCHITECTURES; row++) {
            const hk_cl_architecture *gpu = &hk_cl_architectures[row];
            hk_gpu_limits limits = {.architecture = row,
                                    .group_size = 1024,
                                    .local_bytes = 32000,
                                    .compute_units = 8,
                                    .unit_local_bytes = (int64_t)gpu->core.local_kib << 10};
            hk_gpu_candidate best;
            hk_gpu_footprint f;
            assert_int_equal(hk_gpu_rank_tilings(&problem, &limits, 0, &best, 1), 1);
            assert_true(hk_gpu_footprint_of(&problem, &best.tiling, &limits, &f));
            assert_int_equal(f.group_size % gpu->wave, 0);
            assert_in_range(f.group_size, gpu->tiles.smallest_group, gpu->tiles.largest_group);
            assert_in_range(f.sums, 16, gpu->registers / 2);
            assert_true(limits.unit_local_bytes / f.local_bytes * f.group_size >=
                        2 * gpu->wave * gpu->core.simds);
        }
        husk_graph_free(graph);
    }
}

int main(int argc, char **argv) {
    unsetenv("HUSK_ARCHITECTURE");
    unsetenv("HUSK_SUBGROUPS");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_gpu_is_known_by_its_vendor_and_name),
        cmocka_unit_test(the_environment_names_another_row),
        cmocka_unit_test(only_khronos_subgroups_ask_for_a_newer_language),
        cmocka_unit_test(tiles_keep_to_each_row),
    };
    return run_gpu_tests(tests, HK_COUNT(tests), argc > 1 ? argv[1] : NULL);
}
