/* A driver may compute wrong numbers and report no error, so Husk tries each one before it trusts it. */
#include "device/opencl/self_test.h"

#include <stdlib.h>

#include "core/runtime/kernel_stats.h"
#include "device/opencl/gpu/gemm.h"
#include "device/opencl/runtime/binary_cache.h"
#include "device/opencl/runtime/build_queue.h"
#include "device/opencl/runtime/prepared.h"
#include "device/opencl/runtime/programs.h"
#include "kernels/gpu/lanes_test.cl.h"
#include "kernels/gpu/wgmma_test.cl.h"
#include "kernels/runtime/self_test.cl.h"

typedef enum probe { BARRIERS, SUBGROUPS, LONG_INDICES, LONG_LOOPS, PROBES, WGMMA = PROBES, LANES } probe;

/* A verdict has a bit for each probe that failed. */
typedef unsigned char verdict;
#define FAILED(probe) (1u << (probe))

#define GROUPS 2
#define LARGEST_GROUP 64                    /* two of NVIDIA's warps */
#define WORK_ITEMS (GROUPS * LARGEST_GROUP) /* as many as one wgmma takes */

static const cl_uint rounds = 3;
static const cl_long far_index = ((cl_long)5 << 40) + 12345, stride = ((cl_long)1 << 20) + 7;
/* Mesa's llvmpipe ends all loops after 65,535 turns. */
static const cl_uint turns = 100000;

static uint32_t group_size_of(const hk_cl_device *device) {
    uint32_t size = LARGEST_GROUP;
    while (size > (uint32_t)device->hardware.max_group_size) size /= 2;
    return size;
}

static void write_source(const hk_cl_device *device, hk_text *source) {
    hk_cl_start_source(device, false, source);
    hk_text_printf(source, "#define GROUP_SIZE %u\n#define PROBES %d\n%s", group_size_of(device), PROBES,
                   kernel_runtime_self_test);
}

/* --- What the kernel must compute ---------------------------------------------------------------------- */

static uint32_t passed_around(uint32_t lane, uint32_t group_size, uint32_t round) {
    return round == 0 ? lane : 3 * passed_around((lane + round) % group_size, group_size, round - 1) + lane;
}

static uint32_t xorshift(uint32_t count) {
    uint32_t state = 1;
    for (uint32_t turn = 0; turn < count; turn++) {
        state ^= state << 13;
        state ^= state >> 17;
        state ^= state << 5;
    }
    return state;
}

static verdict judge(const uint32_t *results, uint32_t group_size) {
    verdict found = 0;
    for (uint32_t item = 0; item < GROUPS * group_size; item++) {
        const uint32_t want[PROBES] = {[BARRIERS] = passed_around(item % group_size, group_size, rounds),
                                       [SUBGROUPS] = group_size * (group_size + 1) / 2,
                                       [LONG_INDICES] = (uint32_t)((far_index + item) * 3 / stride),
                                       [LONG_LOOPS] = xorshift(item == 0 ? turns : 1)};
        for (probe i = 0; i < PROBES; i++) {
            if (results[item * PROBES + i] != want[i]) found |= FAILED(i);
        }
    }
    return found;
}

/* --- Running it ---------------------------------------------------------------------------------------- */

/* The queue is the test's own, since a program's queue may be waiting for that program. */
static cl_int launch(const hk_cl_device *device, cl_kernel kernel, size_t groups, size_t local,
                     uint32_t *results) {
    size_t global = groups * local, bytes = global * PROBES * sizeof *results;
    cl_int code;
    cl_command_queue queue = clCreateCommandQueue(device->context, device->id, 0, &code);
    if (code != CL_SUCCESS) return code;
    cl_mem buffer = clCreateBuffer(device->context, CL_MEM_COPY_HOST_PTR, bytes, results, &code);
    const void *values[] = {&buffer, &rounds, &far_index, &stride, &turns};
    const size_t sizes[] = {sizeof(cl_mem), sizeof rounds, sizeof far_index, sizeof stride, sizeof turns};
    for (int i = 0; i < HK_COUNT(values) && code == CL_SUCCESS; i++)
        code = clSetKernelArg(kernel, (cl_uint)i, sizes[i], values[i]);
    if (code == CL_SUCCESS)
        code = clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, 0, NULL, NULL);
    if (code == CL_SUCCESS)
        code = clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, bytes, results, 0, NULL, NULL);
    if (buffer) clReleaseMemObject(buffer);
    clReleaseCommandQueue(queue);
    return code;
}

/* Frees the source. */
static husk_status build_and_launch(hk_cl_device *device, hk_text *source, size_t groups, size_t group_size,
                                    uint32_t *results) {
    cl_kernel kernel = NULL;
    husk_status status =
        source->failed ? HUSK_ERR_MEMORY : hk_cl_new_kernel(device, source->chars, "husk_self_test", &kernel);
    hk_text_free(source);
    HK_TRY(status);
    cl_int code = launch(device, kernel, groups, group_size, results);
    clReleaseKernel(kernel);
    return hk_cl_check(device, code, "running the self-test");
}

static husk_status run_probes(hk_cl_device *device, verdict *found) {
    hk_text source = {0};
    write_source(device, &source);
    uint32_t results[WORK_ITEMS * PROBES] = {0};
    husk_status status = build_and_launch(device, &source, GROUPS, group_size_of(device), results);
    *found = judge(results, group_size_of(device));
    return status;
}

/* It is a program of its own, since a driver that refuses it can run all others. */
static husk_status probe_wgmma(hk_cl_device *device, verdict *found) {
    hk_text source = {0};
    hk_cl_start_source(device, false, &source);
    hk_gpu_define_wgmma(&device->hardware, 8, &source);
    hk_text_printf(&source, "%s", kernel_gpu_wgmma_test);
    uint32_t results[WORK_ITEMS * PROBES] = {0};
    husk_status status = build_and_launch(device, &source, 1, WORK_ITEMS, results);
    for (int i = 0; i < HK_COUNT(results); i++) {
        if (results[i] != 1) *found |= FAILED(WGMMA);
    }
    return status == HUSK_ERR_DEVICE ? HUSK_OK : status;
}

static bool relies_on_lanes(const hk_cl_hardware *hardware) {
    return hardware->prefers_lanes && hardware->subgroups == HK_CL_SUBGROUPS_INTEL;
}

static husk_status probe_lanes(hk_cl_device *device, verdict *found) {
    uint32_t group_size = group_size_of(device), words[LARGEST_GROUP * PROBES];
    hk_text source = {0};
    hk_cl_start_source(device, false, &source);
    hk_text_printf(&source, "#define GROUP_SIZE %u\n#define SUBGROUP_WIDTH %d\n%s", group_size,
                   hk_cl_architecture_of(&device->hardware)->wave, kernel_gpu_lanes_test);
    for (uint32_t i = 0; i < group_size * PROBES; i++) words[i] = i + (i << 16);
    husk_status status = build_and_launch(device, &source, 1, group_size, words);
    for (uint32_t i = 0; i < group_size * PROBES; i++) {
        if (words[i] != 1) *found |= FAILED(LANES);
    }
    return status == HUSK_ERR_DEVICE ? HUSK_OK : status;
}

/* Broken sub-groups can spoil the whole program, so the rest is then tried again without them. */
static husk_status reach_verdict(hk_cl_device *device, verdict *found) {
    husk_status status = run_probes(device, found);
    hk_cl_subgroups offered = device->hardware.subgroups;
    bool suspect = status == HUSK_ERR_DEVICE || (status == HUSK_OK && *found & FAILED(SUBGROUPS));
    if (!suspect || offered == HK_CL_SUBGROUPS_LOCAL) return status;
    device->hardware.subgroups = HK_CL_SUBGROUPS_LOCAL;
    status = run_probes(device, found);
    device->hardware.subgroups = offered;
    if (*found & FAILED(SUBGROUPS)) *found |= FAILED(BARRIERS);
    *found |= FAILED(SUBGROUPS);
    return status;
}

/* --- The verdict --------------------------------------------------------------------------------------- */

/* A test that could not run leaves no verdict behind, since the cause may be mended. */
static husk_status recall_or_test(hk_cl_device *device, const char *key, verdict *found) {
    if (device->prepared) {
        *found = (verdict)device->prepared->choices.verdict;
        return HUSK_OK;
    }
    size_t bytes = 0;
    unsigned char *stored = device->caches_on_disk ? hk_binary_cache_load(key, &bytes) : NULL;
    bool known = stored && bytes == sizeof *found;
    if (known) *found = *stored;
    free(stored);
    if (known) return HUSK_OK;
    /* So the cache holds nothing for this device. A GPU's helpers take a second to start, which can pass now.
     */
    if (device->caches_on_disk && !device->hardware.is_cpu) hk_cl_expect_builds(device);
    husk_status status = reach_verdict(device, found);
    if (status == HUSK_OK && device->hardware.nvidia_sm == 90) status = probe_wgmma(device, found);
    if (status == HUSK_OK && relies_on_lanes(&device->hardware)) status = probe_lanes(device, found);
    if (status == HUSK_OK && device->caches_on_disk) hk_binary_cache_store(key, found, sizeof *found);
    return status;
}

static husk_status refuse(const hk_cl_device *device, const char *reason) {
    const husk_device_info *info = &device->base.info;
    return hk_fail(HUSK_ERR_UNSUPPORTED, "%s (%s, driver %s) fails Husk's self-test: %s", info->name,
                   info->platform, info->driver, reason);
}

static husk_status heed(hk_cl_device *device, verdict found) {
    if (found & FAILED(LONG_LOOPS))
        return refuse(device, "it ends long loops early, so large sums would come out wrong");
    if (found & FAILED(LONG_INDICES)) return refuse(device, "it computes 64-bit indices wrongly");

    hk_cl_hardware *hardware = &device->hardware;
    if (hardware->wgmma && found & FAILED(WGMMA)) {
        refuse(device, "wgmma cannot be reached");
        HK_TRY(hk_allow_fallback(&device->base));
        hk_notice("using mma.sync instead of wgmma: %s", husk_last_error());
        hardware->wgmma = false;
    }

    /* Without sub-groups of the driver's, their probe is one more test of barriers. */
    bool imitates = hardware->subgroups == HK_CL_SUBGROUPS_LOCAL;
    hardware->barriers_fail = found & FAILED(BARRIERS) || (imitates && found & FAILED(SUBGROUPS));
    if (hardware->barriers_fail && (hardware->family != HK_CL_CPU || device->baseline_only))
        return refuse(device, "its barriers do not work (the kernels of HUSK_KERNELS=cpu need none)");
    if (imitates || !(found & (FAILED(SUBGROUPS) | FAILED(LANES)))) return HUSK_OK;

    refuse(device, "its sub-groups do not work");
    HK_TRY(hk_allow_fallback(&device->base));
    hk_notice("using local memory instead of sub-groups: %s", husk_last_error());
    hardware->subgroups = HK_CL_SUBGROUPS_LOCAL;
    hardware->offers_lanes = hardware->prefers_lanes = false;
    return HUSK_OK;
}

husk_status hk_cl_self_test(hk_cl_device *device) {
    const char *lack = hk_cl_lack_of(device);
    if (lack) return refuse(device, lack);
    const husk_device_info *info = &device->base.info;
    hk_text key = {0};
    hk_text_printf(&key, "verdict on %s\n%s\n%s\n%s\n%s\n", info->platform, info->name, info->driver,
                   hk_cl_architecture_of(&device->hardware)->name, device->build_options);
    write_source(device, &key);
    verdict found = 0;
    husk_status status = key.failed ? HUSK_ERR_MEMORY : recall_or_test(device, key.chars, &found);
    hk_text_free(&key);
    if (status == HUSK_ERR_DEVICE) return refuse(device, husk_last_error());
    device->verdict = found;
    return status == HUSK_OK ? heed(device, found) : status;
}
