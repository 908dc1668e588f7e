/* Finding OpenCL devices, and asking their drivers about them. */
#include <string.h>

#include "device/opencl/runtime/context.h"
#include "device/opencl/runtime/pocl.h"
#include "device/opencl/runtime/report.h"

#define MAX_PLATFORMS 16
#define MAX_DIMENSIONS 16
/* The room for a kernel's arguments that OpenCL's full profile promises. */
#define LEAST_ARGUMENT_BYTES 1024
/* From cl_nv_device_attribute_query, which not every set of headers has. */
#define NVIDIA_CAPABILITY_MAJOR 0x4000
#define NVIDIA_CAPABILITY_MINOR 0x4001

/* Some drivers race when two threads are the first to ask for their devices. */
static pthread_mutex_t discovery_lock = PTHREAD_MUTEX_INITIALIZER;

/* Zero if the driver does not say. */
static uint64_t number(cl_device_id id, cl_device_info what) {
    union {
        uint32_t narrow;
        uint64_t wide;
    } value = {.wide = 0};
    size_t size = 0;
    if (clGetDeviceInfo(id, what, sizeof value, &value, &size) != CL_SUCCESS) return 0;
    return size == sizeof value.narrow ? value.narrow : value.wide;
}

typedef struct long_text {
    char chars[8192];
} long_text;

static long_text text(cl_device_id id, cl_device_info what) {
    long_text value = {""};
    if (clGetDeviceInfo(id, what, sizeof value.chars - 1, value.chars, NULL) != CL_SUCCESS)
        value.chars[0] = '\0';
    return value;
}

static void copy_trimmed(char *to, size_t size, const char *from) {
    from += strspn(from, " ");
    size_t length = strnlen(from, size - 1);
    while (length > 0 && from[length - 1] == ' ') length--;
    memcpy(to, from, length);
    to[length] = '\0';
}

static husk_device_kind kind_of(cl_device_id id) {
    uint64_t type = number(id, CL_DEVICE_TYPE);
    return type & CL_DEVICE_TYPE_GPU   ? HUSK_DEVICE_GPU
           : type & CL_DEVICE_TYPE_CPU ? HUSK_DEVICE_CPU
                                       : HUSK_DEVICE_ACCELERATOR;
}

static bool is_usable(cl_device_id id) {
    long_text version = text(id, CL_DEVICE_OPENCL_C_VERSION);
    bool too_old =
        strncmp(version.chars, "OpenCL C 1.0", 12) == 0 || strncmp(version.chars, "OpenCL C 1.1", 12) == 0;
    return !too_old && number(id, CL_DEVICE_AVAILABLE) && number(id, CL_DEVICE_COMPILER_AVAILABLE) &&
           number(id, CL_DEVICE_ENDIAN_LITTLE);
}

/* GPUs with memory of their own, then other GPUs, CPUs and the rest; within each, the larger first. Drivers
 * of one CPU differ in whether they offer its vectors. */
static uint64_t merit(cl_device_id id) {
    husk_device_kind kind = kind_of(id);
    uint64_t rank =
        kind == HUSK_DEVICE_GPU ? 2 + !number(id, CL_DEVICE_HOST_UNIFIED_MEMORY) : kind == HUSK_DEVICE_CPU;
    bool has_vectors = kind == HUSK_DEVICE_CPU && number(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT) > 1;
    return (2 * rank + has_vectors) << 32 | number(id, CL_DEVICE_MAX_COMPUTE_UNITS);
}

static void insert_by_merit(cl_device_id *ids, int count, cl_device_id id) {
    for (; count > 0 && merit(ids[count - 1]) < merit(id); count--) ids[count] = ids[count - 1];
    ids[count] = id;
}

static int find_platforms(cl_platform_id platforms[MAX_PLATFORMS]) {
    cl_uint count = 0;
    hk_pocl_provide_cache();
    /* With no driver installed the loader fails, where it might have said none. */
    if (clGetPlatformIDs(MAX_PLATFORMS, platforms, &count) != CL_SUCCESS) return 0;
    return (int)hk_min(count, MAX_PLATFORMS);
}

static long_text name_of(cl_platform_id platform) {
    long_text name = {""};
    clGetPlatformInfo(platform, CL_PLATFORM_NAME, sizeof name.chars - 1, name.chars, NULL);
    return name;
}

int hk_cl_find_devices(cl_device_id ids[HK_CL_MAX_DEVICES]) {
    cl_platform_id platforms[MAX_PLATFORMS];
    int count = 0;
    pthread_mutex_lock(&discovery_lock);
    for (int i = 0, platform_count = find_platforms(platforms); i < platform_count; i++) {
        cl_device_id found[HK_CL_MAX_DEVICES];
        cl_uint found_count = 0;
        if (clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, HK_CL_MAX_DEVICES, found, &found_count) !=
            CL_SUCCESS)
            continue;
        for (cl_uint j = 0; j < found_count && j < HK_CL_MAX_DEVICES && count < HK_CL_MAX_DEVICES; j++) {
            if (is_usable(found[j])) insert_by_merit(ids, count++, found[j]);
        }
    }
    pthread_mutex_unlock(&discovery_lock);
    return count;
}

bool hk_cl_pocl_has_no_device(void) {
    cl_platform_id platforms[MAX_PLATFORMS];
    bool found = false;
    pthread_mutex_lock(&discovery_lock);
    for (int i = 0, platform_count = find_platforms(platforms); i < platform_count; i++) {
        cl_uint count = 0;
        if (strcmp(name_of(platforms[i]).chars, "Portable Computing Language") != 0) continue;
        found |=
            clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, 0, NULL, &count) != CL_SUCCESS || count == 0;
    }
    pthread_mutex_unlock(&discovery_lock);
    return found;
}

static void describe_identity(cl_device_id id, husk_device_info *info) {
    cl_platform_id platform = NULL;
    if (clGetDeviceInfo(id, CL_DEVICE_PLATFORM, sizeof(cl_platform_id), &platform, NULL) == CL_SUCCESS)
        copy_trimmed(info->platform, sizeof info->platform, name_of(platform).chars);
    copy_trimmed(info->name, sizeof info->name, text(id, CL_DEVICE_NAME).chars);
    copy_trimmed(info->driver, sizeof info->driver, text(id, CL_DRIVER_VERSION).chars);
    info->kind = kind_of(id);
    info->compute_units = (int)number(id, CL_DEVICE_MAX_COMPUTE_UNITS);
    info->memory_bytes = number(id, CL_DEVICE_GLOBAL_MEM_SIZE);
    info->max_buffer_bytes = number(id, CL_DEVICE_MAX_MEM_ALLOC_SIZE);
}

/* All of Husk's work-groups lie along the first dimension, which may have a lower limit than the group. */
static int largest_group(cl_device_id id) {
    size_t item_sizes[MAX_DIMENSIONS];
    int64_t size = (int64_t)number(id, CL_DEVICE_MAX_WORK_GROUP_SIZE);
    if (clGetDeviceInfo(id, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof item_sizes, item_sizes, NULL) == CL_SUCCESS)
        size = hk_min(size, (int64_t)item_sizes[0]);
    return (int)hk_max(size, 1);
}

/* A device of OpenCL 3 has that language too, though it may name an older one. */
static int newest_language(cl_device_id id) {
    if (strncmp(text(id, CL_DEVICE_VERSION).chars, "OpenCL 3", 8) >= 0) return 3;
    return strncmp(text(id, CL_DEVICE_OPENCL_C_VERSION).chars, "OpenCL C 2", 10) == 0 ? 2 : 1;
}

husk_status hk_cl_describe(hk_cl_device *device) {
    cl_device_id id = device->id;
    describe_identity(id, &device->base.info);
    long_text extensions = text(id, CL_DEVICE_EXTENSIONS);
    hk_cl_report report = {
        .vendor_id = (uint32_t)number(id, CL_DEVICE_VENDOR_ID),
        .extensions = extensions.chars,
        .language = newest_language(id),
        .vector_width = (int)number(id, CL_DEVICE_NATIVE_VECTOR_WIDTH_FLOAT),
        .max_group_size = largest_group(id),
        .max_argument_bytes = (int)number(id, CL_DEVICE_MAX_PARAMETER_SIZE),
        .local_bytes = (int64_t)number(id, CL_DEVICE_LOCAL_MEM_SIZE),
        .cache_bytes = (int64_t)number(id, CL_DEVICE_GLOBAL_MEM_CACHE_SIZE),
        .exact_division = number(id, CL_DEVICE_SINGLE_FP_CONFIG) & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT,
    };
    if (hk_cl_has_extension(extensions.chars, "cl_nv_device_attribute_query") &&
        strstr(device->base.info.platform, "NVIDIA"))
        report.nvidia_sm =
            (int)(10 * number(id, NVIDIA_CAPABILITY_MAJOR) + number(id, NVIDIA_CAPABILITY_MINOR));
    return hk_cl_heed_report(device, &report);
}

const char *hk_cl_lack_of(const hk_cl_device *device) {
    long_text extensions = text(device->id, CL_DEVICE_EXTENSIONS);
    bool embedded = strcmp(text(device->id, CL_DEVICE_PROFILE).chars, "EMBEDDED_PROFILE") == 0;
    uint64_t floats = number(device->id, CL_DEVICE_SINGLE_FP_CONFIG);
    if (embedded && !hk_cl_has_extension(extensions.chars, "cles_khr_int64"))
        return "it has no 64-bit integers";
    if (!(floats & CL_FP_INF_NAN)) return "its floats have no infinity and no NaN";
    if (!(floats & CL_FP_ROUND_TO_NEAREST)) return "its floats do not round to the nearest";
    if (device->max_argument_bytes < LEAST_ARGUMENT_BYTES)
        return "its kernels take fewer than 1024 bytes of arguments";
    return NULL;
}
