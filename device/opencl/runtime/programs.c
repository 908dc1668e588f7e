/* Building programs, and keeping them in memory and on disk. */
#include <stdlib.h>
#include <string.h>

#include "core/base/clock.h"
#include "core/runtime/kernel_stats.h"
#include "device/opencl/runtime/binary_cache.h"
#include "device/opencl/runtime/build_log.h"
#include "device/opencl/runtime/context.h"
#include "kernels/runtime/prelude.cl.h"

#define MAX_CACHED_PROGRAMS 1024
#define MAX_DISK_BYTES ((uint64_t)1 << 30)

typedef struct hk_cl_program {
    uint64_t hash;
    char *source;
    cl_program program;
    bool on_disk;
} hk_cl_program;

void hk_cl_start_source(const hk_cl_device *device, bool long_indices, hk_text *source) {
    const hk_cl_hardware *hardware = &device->hardware;
    const char *index_type = long_indices ? "long" : "int";
    hk_text_printf(source,
                   "#define FAMILY_CPU %d\n#define NVIDIA_SM %d\n#define SUBGROUPS %d\ntypedef %s "
                   "idx;\ntypedef u%s uidx;\n%s\n",
                   hardware->family == HK_CL_CPU, hardware->nvidia_sm, (int)hardware->subgroups, index_type,
                   index_type, kernel_runtime_prelude);
}

static husk_status report_build_log(const hk_cl_device *device, cl_program program, const char *source) {
    size_t bytes = 0;
    clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
    char *log = hk_alloc(bytes + 1, 1);
    if (!log) return HUSK_ERR_MEMORY;
    clGetProgramBuildInfo(program, device->id, CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
    hk_text line = {0};
    hk_build_log_in_one_line(log, source, &line);
    hk_set_error(HUSK_ERR_DEVICE, "it does not build on %s: %s", device->base.info.name,
                 hk_text_chars(&line));
    hk_text_free(&line);
    free(log);
    return HUSK_ERR_DEVICE;
}

static husk_status build_from_source(const hk_cl_device *device, const char *source, cl_program *program) {
    cl_int code;
    *program = clCreateProgramWithSource(device->context, 1, &source, NULL, &code);
    HK_TRY(hk_cl_check(device, code, "building"));
    code = clBuildProgram(*program, 1, &device->id, device->build_options, NULL, NULL);
    if (code == CL_SUCCESS) return HUSK_OK;
    husk_status status = code == CL_BUILD_PROGRAM_FAILURE ? report_build_log(device, *program, source)
                                                          : hk_cl_check(device, code, "building");
    clReleaseProgram(*program);
    return status;
}

/* All that a binary depends on; NULL without a cache on disk. */
static const char *disk_key(const hk_cl_device *device, const char *source, hk_text *key) {
    const husk_device_info *info = &device->base.info;
    if (!device->caches_on_disk) return NULL;
    hk_text_printf(key, "%s\n%s\n%s\n%s\n%s", info->platform, info->name, info->driver, device->build_options,
                   source);
    return key->failed ? NULL : key->chars;
}

static cl_program load_binary(const hk_cl_device *device, const char *source) {
    hk_text key = {0};
    size_t bytes;
    unsigned char *binary = disk_key(device, source, &key) ? hk_binary_cache_load(key.chars, &bytes) : NULL;
    hk_text_free(&key);
    if (!binary) return NULL;
    const unsigned char *list = binary;
    cl_program program =
        clCreateProgramWithBinary(device->context, 1, &device->id, &bytes, &list, NULL, NULL);
    free(binary);
    if (!program || clBuildProgram(program, 1, &device->id, device->build_options, NULL, NULL) == CL_SUCCESS)
        return program;
    clReleaseProgram(program);
    return NULL;
}

static void store_binary(const hk_cl_device *device, const hk_cl_program *entry) {
    hk_text key = {0};
    size_t bytes = 0;
    if (disk_key(device, entry->source, &key))
        clGetProgramInfo(entry->program, CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes, NULL);
    unsigned char *binary = bytes > 0 ? hk_alloc(bytes, 1) : NULL;
    if (binary &&
        clGetProgramInfo(entry->program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL) == CL_SUCCESS)
        hk_binary_cache_store(key.chars, binary, bytes);
    free(binary);
    hk_text_free(&key);
}

static husk_status build(hk_cl_device *device, hk_cl_program *entry) {
    entry->program = load_binary(device, entry->source);
    entry->on_disk = entry->program != NULL;
    if (entry->on_disk) return HUSK_OK;
    double start = hk_seconds();
    husk_status status = build_from_source(device, entry->source, &entry->program);
    atomic_fetch_add(&device->base.programs_built, status == HUSK_OK);
    hk_add_build_seconds(&device->base, hk_seconds() - start);
    return status;
}

static void release_program(hk_cl_program *entry) {
    clReleaseProgram(entry->program);
    free(entry->source);
}

static husk_status find_or_build(hk_cl_device *device, const char *source, cl_program *program) {
    hk_cl_program entry = {.hash = hk_hash(HK_HASH_START, source, strlen(source))};
    for (int i = 0; i < device->program_count; i++) {
        *program = device->programs[i].program;
        if (device->programs[i].hash == entry.hash && strcmp(device->programs[i].source, source) == 0)
            return HUSK_OK;
    }
    if (device->program_count == MAX_CACHED_PROGRAMS) { /* its kernels keep a program alive */
        release_program(&device->programs[0]);
        memmove(device->programs, device->programs + 1, (size_t)--device->program_count * sizeof entry);
    }
    if (!hk_reserve(&device->programs, &device->program_capacity, device->program_count + 1, sizeof entry))
        return HUSK_ERR_MEMORY;
    entry.source = hk_strdup(source);
    husk_status status = entry.source ? build(device, &entry) : HUSK_ERR_MEMORY;
    if (status == HUSK_OK)
        device->programs[device->program_count++] = entry;
    else
        free(entry.source);
    *program = entry.program;
    return status;
}

husk_status hk_cl_new_kernel(hk_cl_device *device, const char *source, const char *name, cl_kernel *kernel) {
    cl_program program = NULL;
    pthread_mutex_lock(&device->program_lock);
    husk_status status = find_or_build(device, source, &program);
    if (status == HUSK_OK) {
        cl_int code;
        *kernel = clCreateKernel(program, name, &code);
        status = hk_cl_check(device, code, "creating it");
    }
    pthread_mutex_unlock(&device->program_lock);
    if (status != HUSK_OK) hk_add_context("kernel %s", name);
    return status;
}

/* PoCL compiles a program a second time to give its binary, so asking earlier would delay the first step. */
void hk_cl_release_programs(hk_cl_device *device) {
    bool grew = false;
    for (int i = 0; i < device->program_count; i++) {
        bool stores = device->caches_on_disk && !device->programs[i].on_disk && !husk_stop_requested();
        if (stores) store_binary(device, &device->programs[i]);
        grew |= stores;
        release_program(&device->programs[i]);
    }
    if (grew) hk_binary_cache_prune(MAX_DISK_BYTES, HK_CL_TUNING_KEYS);
    free(device->programs);
}
