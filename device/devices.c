/* The list of devices, and choosing from it. */
#include <stdlib.h>
#include <string.h>

#include "core/base/library.h"
#include "core/base/text.h"
#include "core/runtime/kernel_stats.h"
#include "device/reference/reference.h"

#define MAX_DEVICES 64

typedef struct device_list {
    husk_device_info infos[MAX_DEVICES + 1];
    int count;
} device_list;

#ifdef USE_OPENCL
#include "device/opencl/opencl.h"
#include "device/opencl/runtime/loader.h"
#define HAVE_OPENCL true
#else
#define HAVE_OPENCL false
#define hk_cl_has_loader() false
#define hk_opencl_list(infos, capacity) 0
#define hk_opencl_open(index, evaluate) NULL
#define hk_opencl_pocl_has_no_device() false
#endif

static void list_devices(device_list *list) {
    list->count = hk_opencl_list(list->infos, MAX_DEVICES);
    hk_reference_describe(&list->infos[list->count++]);
}

int husk_device_count(void) {
    device_list list;
    list_devices(&list);
    return list.count;
}

husk_status husk_device_describe_sized(int index, husk_device_info *info, size_t size) {
    device_list list;
    list_devices(&list);
    if (!info) return hk_fail(HUSK_ERR_ARGUMENT, "there is nowhere to put the device's description");
    if (index < 0 || index >= list.count)
        return hk_fail(HUSK_ERR_DEVICE, "there is no device %d: the last is %d", index, list.count - 1);
    hk_write_result(info, size, &list.infos[index], sizeof list.infos[index]);
    return HUSK_OK;
}

static int lower_case(char letter) {
    return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

static bool starts_with(const char *text, const char *start) {
    while (*start && lower_case(*text) == lower_case(*start)) text++, start++;
    return !*start;
}

static bool contains(const char *text, const char *part) {
    while (*text && !starts_with(text, part)) text++;
    return *text;
}

static bool matches(const husk_device_info *info, int index, const char *selector) {
    static const char *const kinds[] = {
        [HUSK_DEVICE_REFERENCE] = "reference", [HUSK_DEVICE_CPU] = "cpu", [HUSK_DEVICE_GPU] = "gpu"};
    size_t digits = strspn(selector, "0123456789");
    /* Longer numbers are parts of names, such as 4090. */
    if (!selector[digits] && digits <= 2) return strtol(selector, NULL, 10) == index;
    for (int kind = 0; kind < HK_COUNT(kinds); kind++) {
        if (starts_with(kinds[kind], selector) && starts_with(selector, kinds[kind]))
            return (int)info->kind == kind;
    }
    return contains(info->name, selector) || contains(info->platform, selector);
}

static husk_device *no_match(const device_list *list, const char *selector) {
    hk_text names = {0};
    for (int i = 0; i < list->count; i++)
        hk_text_printf(&names, "%s%d: %s", i ? ", " : "", i, list->infos[i].name);
    hk_set_error(HUSK_ERR_DEVICE, "no device matches '%s' (%s)", selector, hk_text_chars(&names));
    hk_text_free(&names);
    return NULL;
}

/* The reference device as the default, which the thread's cause explains. */
static husk_device *open_last_resort(void) {
    husk_device *device = hk_reference_open();
    if (!device || !HAVE_OPENCL || hk_allow_fallback(device) == HUSK_OK) return device;
    husk_device_free(device);
    return NULL;
}

/* Opens the first device that matches and passes its self-test. Every device matches a NULL selector. */
static husk_device *open_first(const device_list *list, const char *selector) {
    bool refused = false;
    for (int index = 0; index < list->count; index++) {
        if (selector && !matches(&list->infos[index], index, selector)) continue;
        if (refused) hk_notice("passing over a device: %s", husk_last_error());
        if (index == list->count - 1) return selector ? hk_reference_open() : open_last_resort();
        husk_device *device = hk_opencl_open(index, hk_reference_evaluate);
        refused = !device && husk_last_status() == HUSK_ERR_UNSUPPORTED;
        if (!refused) return device;
    }
    return refused ? NULL : no_match(list, selector);
}

husk_device *husk_device_open(const char *selector) {
    if (!selector || !*selector) selector = getenv("HUSK_DEVICE");
    if (selector && !*selector) selector = NULL;
    /* Asking the drivers takes time, and a broken one must not stand in the way of the fallback. */
    if (selector && strcmp(selector, "reference") == 0) return hk_reference_open();

    device_list list;
    list_devices(&list);
    if (HAVE_OPENCL && !selector && list.count == 1)
        hk_set_error(HUSK_ERR_DEVICE, "no OpenCL %s was found, so only the slow reference device is left",
                     hk_cl_has_loader() ? "device" : "loader");
    return open_first(&list, selector);
}

static bool nvidia_driver_is_installed(void) {
    void *library = hk_library_open(HK_NVIDIA_OPENCL_LIBRARY);
    hk_library_close(library);
    return library != NULL;
}

const char *husk_device_advice(void) {
    if (!HAVE_OPENCL)
        return "this build has no OpenCL, so it can only use the slow reference device: configure it with "
               "-DUSE_OPENCL=ON";
    if (!hk_cl_has_loader())
        return "no OpenCL loader was found, and the reference device is slow: install your GPU's driver, "
               "which "
               "brings one, or PoCL for the CPU (Debian and Ubuntu: pocl-opencl-icd)";
    device_list list;
    list_devices(&list);
    if (list.infos[0].kind != HUSK_DEVICE_GPU && nvidia_driver_is_installed())
        return "NVIDIA's OpenCL driver is installed but not registered: set "
               "OCL_ICD_VENDORS=libnvidia-opencl.so.1, "
               "or write that library's name to /etc/OpenCL/vendors/nvidia.icd";
    if (list.count == 1 && hk_opencl_pocl_has_no_device())
        return "PoCL is installed but offers no device, and the reference device is slow: PoCL needs a cache "
               "that it can write to, so set POCL_CACHE_DIR to such a folder";
    if (list.count == 1)
        return "no OpenCL driver was found, and the reference device is slow: install your GPU's driver, or "
               "PoCL "
               "for the CPU (Debian and Ubuntu: pocl-opencl-icd; Fedora, Arch and conda-forge: pocl)";
    return NULL;
}
