#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for RTLD_DEFAULT */
#include "core/base/library.h"

#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

enum { MOST_FILES = 2 };

/* Android's libraries carry no version. */
static const char *const files[][MOST_FILES] = {
#ifdef __APPLE__
    [HK_OPENCL_LIBRARY] = {"/System/Library/Frameworks/OpenCL.framework/OpenCL"},
    [HK_CLBLAST_LIBRARY] = {"libclblast.1.dylib", "@rpath/libclblast.1.dylib"},
#else
    [HK_OPENCL_LIBRARY] = {"libOpenCL.so.1", "libOpenCL.so"},
    [HK_CLBLAST_LIBRARY] = {"libclblast.so.1", "libclblast.so"},
#endif
    [HK_CUDA_LIBRARY] = {"libcuda.so.1"},
    [HK_NVIDIA_OPENCL_LIBRARY] = {"libnvidia-opencl.so.1"},
};

void *hk_library_open(hk_library_name name) {
    /* A layer that a program has put in front of OpenCL looks for the real calls among the global ones. */
    int scope = name == HK_OPENCL_LIBRARY ? RTLD_GLOBAL : RTLD_LOCAL;
    void *library = NULL;
    for (int i = 0; !library && i < MOST_FILES && files[name][i]; i++)
        library = dlopen(files[name][i], RTLD_LAZY | scope);
    return library;
}

static hk_function function_at(void *address) {
    hk_function function;
    memcpy(&function, &address, sizeof function);
    return function;
}

hk_function hk_library_function(void *library, const char *name) {
    return function_at(library ? dlsym(library, name) : NULL);
}

hk_function hk_global_function(const char *name) {
    return function_at(dlsym(RTLD_DEFAULT, name));
}

void hk_library_close(void *library) {
    if (library) dlclose(library);
}
