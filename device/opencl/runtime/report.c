#include "device/opencl/runtime/report.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/processor.h"

/* Some drivers report one core's cache, and a server's whole cache is shared with other programs. */
#define LEAST_CACHE_BYTES ((int64_t)16 << 20)
#define MOST_CACHE_BYTES ((int64_t)64 << 20)
/* A system that draws its display on the GPU may kill a launch after two seconds. This is a quarter of a
 * second at 4 GFLOP/s, for the small units of integrated GPUs, and at 64 GFLOP/s for NVIDIA's. */
#define GPU_UNIT_WORK 1e9
#define NVIDIA_UNIT_WORK 16e9
/* What OpenCL C 1.2 promises by itself. */
#define UNIFORM_GROUPS " -cl-uniform-work-group-size"

bool hk_cl_has_extension(const char *extensions, const char *name) {
    size_t length = strlen(name);
    for (const char *at = extensions; (at = strstr(at, name)) != NULL; at += length) {
        if (at[length] == ' ' || at[length] == '\0') return true;
    }
    return false;
}

static hk_cl_subgroups subgroups_of(const hk_cl_report *report) {
    if (report->nvidia_sm >= 50) return HK_CL_SUBGROUPS_PTX;
    if (hk_cl_has_extension(report->extensions, "cl_intel_subgroups")) return HK_CL_SUBGROUPS_INTEL;
    if (hk_cl_has_extension(report->extensions, "cl_khr_subgroups")) return HK_CL_SUBGROUPS_KHRONOS;
    return HK_CL_SUBGROUPS_LOCAL;
}

/* A CPU runs the gpu family only to test it, and gets the plans that have been timed. */
static hk_cl_architecture_id architecture_of(const husk_device_info *info, const hk_cl_report *report) {
    if (info->kind == HUSK_DEVICE_CPU || report->nvidia_sm > 0) return HK_CL_NVIDIA;
    return hk_cl_identify_gpu(report->vendor_id, info->name, report->max_group_size);
}

/* OpenCL does not tell for a CPU, but a CPU device is the host's own processor. */
static hk_cl_integer_dot integer_dot_of(const husk_device_info *info, const hk_cl_report *report) {
    static const hk_cl_integer_dot of_host[] = {[HK_PROCESSOR_NO_DOT] = HK_CL_DOT_PLAIN,
                                                [HK_PROCESSOR_PMADDWD] = HK_CL_DOT_PAIRS,
                                                [HK_PROCESSOR_AVX_VNNI] = HK_CL_DOT_AVX_VNNI,
                                                [HK_PROCESSOR_AVX512_VNNI] = HK_CL_DOT_AVX512_VNNI,
                                                [HK_PROCESSOR_SDOT] = HK_CL_DOT_SDOT};
    if (info->kind == HUSK_DEVICE_CPU) return of_host[hk_processor_best_dot()];
    if (report->nvidia_sm >= 61) return HK_CL_DOT_DP4A;
    return hk_cl_has_extension(report->extensions, "cl_khr_integer_dot_product") ? HK_CL_DOT_KHRONOS
                                                                                 : HK_CL_DOT_PLAIN;
}

static hk_cl_hardware hardware_of(const husk_device_info *info, const hk_cl_report *report) {
    return (hk_cl_hardware){
        .is_cpu = info->kind == HUSK_DEVICE_CPU,
        .family = info->kind == HUSK_DEVICE_CPU ? HK_CL_CPU : HK_CL_GPU,
        .architecture = architecture_of(info, report),
        .compute_units = (int)hk_max(info->compute_units, 1),
        .vector_width = report->vector_width >= 16  ? 16
                        : report->vector_width >= 8 ? 8
                                                    : 4,
        .max_group_size = report->max_group_size,
        .local_bytes = report->local_bytes,
        .cache_bytes = hk_min(hk_max(report->cache_bytes, LEAST_CACHE_BYTES), MOST_CACHE_BYTES),
        .nvidia_sm = report->nvidia_sm,
        .subgroups = subgroups_of(report),
        .integer_dot = integer_dot_of(info, report),
    };
}

/* Which of the space-separated `choices` the variable holds: from 1, or 0 if it is not set. */
static husk_status setting(const char *variable, const char *choices, int *choice) {
    const char *value = getenv(variable);
    *choice = 0;
    if (!value || !*value) return HUSK_OK;
    for (const char *at = choices; *at; at += strspn(at, " ")) {
        size_t length = strcspn(at, " ");
        ++*choice;
        if (length == strlen(value) && strncmp(at, value, length) == 0) return HUSK_OK;
        at += length;
    }
    return hk_fail(HUSK_ERR_ARGUMENT, "%s is '%s', but takes one of: %s", variable, value, choices);
}

static husk_status choose_architecture(hk_cl_hardware *hardware) {
    char names[HK_CL_ARCHITECTURES * 16] = "";
    for (int i = 0, length = 0; i < HK_CL_ARCHITECTURES; i++)
        length += snprintf(names + length, 16, i > 0 ? " %s" : "%s", hk_cl_architectures[i].name);
    int choice;
    HK_TRY(setting("HUSK_ARCHITECTURE", names, &choice));
    if (choice) hardware->architecture = (hk_cl_architecture_id)(choice - 1);
    return HUSK_OK;
}

static husk_status apply_environment(hk_cl_device *device) {
    hk_cl_hardware *hardware = &device->hardware;
    int choice;
    HK_TRY(setting("HUSK_KERNELS", "cpu gpu clblast plain", &choice));
    if (choice == 1 || choice == 2) hardware->family = choice == 1 ? HK_CL_CPU : HK_CL_GPU;
    device->baseline_only = choice >= 3;
    device->avoids_clblast = choice == 4;
    HK_TRY(setting("HUSK_VECTOR_WIDTH", "4 8 16", &choice));
    if (choice) hardware->vector_width = 2 << choice;
    HK_TRY(setting("HUSK_SUBGROUPS", "local khronos intel", &choice));
    if (choice) hardware->subgroups = (hk_cl_subgroups)(choice - 1);
    HK_TRY(choose_architecture(hardware));
    HK_TRY(setting("HUSK_INT8_DOT", "plain signed pairs", &choice));
    if (choice) hardware->integer_dot = (hk_cl_integer_dot)(choice - 1);
    HK_TRY(setting("HUSK_GUARD", "0 1", &choice));
    device->base.guarded = choice == 2;
    HK_TRY(setting("HUSK_DISK_CACHE", "0 1", &choice));
    device->caches_on_disk = choice != 1;
    HK_TRY(setting("HUSK_TENSOR_CORES", "emulate", &choice));
    device->base.info.tensor_cores =
        hardware->family == HK_CL_GPU && !device->baseline_only && (choice || hardware->nvidia_sm >= 80);
    hardware->wgmma =
        device->base.info.tensor_cores && (hardware->nvidia_sm == 90 || hardware->nvidia_sm < 80);
    return HUSK_OK;
}

const char *hk_cl_language_for(const hk_cl_device *device, const char *source) {
    if (device->hardware.subgroups != HK_CL_SUBGROUPS_KHRONOS || device->language < 2 ||
        !strstr(source, "#define SUBGROUP_CL\n"))
        return "";
    return device->language == 2 ? " -cl-std=CL2.0" UNIFORM_GROUPS : " -cl-std=CL3.0" UNIFORM_GROUPS;
}

static bool is_simulated(const husk_device_info *info) {
    return strstr(info->platform, "Oclgrind") != NULL;
}

/* Without sub-groups those kernels are slow, which only a test does not mind. NVIDIA's OpenCL has none. */
static void settle_lanes(hk_cl_device *device, const hk_cl_report *report) {
    hk_cl_hardware *hardware = &device->hardware;
    bool only_tests = hardware->is_cpu || is_simulated(&device->base.info);
    bool fixes_width = hardware->subgroups == HK_CL_SUBGROUPS_INTEL &&
                       hk_cl_has_extension(report->extensions, "cl_intel_required_subgroup_size");
    hardware->offers_lanes = hardware->family == HK_CL_GPU && hardware->architecture != HK_CL_NVIDIA &&
                             (hardware->subgroups != HK_CL_SUBGROUPS_LOCAL || only_tests);
    hardware->prefers_lanes = hardware->offers_lanes && hk_cl_architecture_of(hardware)->tiles.on_lanes &&
                              (fixes_width || only_tests);
}

husk_status hk_cl_heed_report(hk_cl_device *device, const hk_cl_report *report) {
    husk_device_info *info = &device->base.info;
    hk_cl_hardware *hardware = &device->hardware;
    *hardware = hardware_of(info, report);
    husk_status status = apply_environment(device);
    snprintf(info->kernels, sizeof info->kernels, "%s",
             device->avoids_clblast          ? "plain"
             : device->baseline_only         ? "clblast"
             : hardware->family == HK_CL_CPU ? "cpu"
                                             : "gpu");

    settle_lanes(device, report);
    hardware->unit_work = hardware->family == HK_CL_CPU ? INFINITY
                          : hardware->nvidia_sm > 0     ? NVIDIA_UNIT_WORK
                                                        : GPU_UNIT_WORK;

    /* OpenCL does not tell. A CPU device is the host's own processor: AVX-512 and arm64 have 32. */
#if defined(__x86_64__) || defined(__i386__)
    hardware->vector_registers = hardware->vector_width == 16 ? 32 : 16;
#else
    hardware->vector_registers = 32;
#endif
    device->language = report->language;
    device->max_argument_bytes = report->max_argument_bytes;

    /* Oclgrind cannot simulate the intrinsics that optimizing and inlining bring in. */
    bool simulated = is_simulated(info);
    /* Denormals, which dying gradients reach, slow a CPU down many times. */
    snprintf(device->build_options, sizeof device->build_options, "-w%s%s%s",
             hardware->is_cpu ? " -cl-denorms-are-zero" : "",
             report->exact_division ? " -cl-fp32-correctly-rounded-divide-sqrt" : "",
             simulated ? " -cl-opt-disable -Dalways_inline=unused" : "");
    return status;
}
