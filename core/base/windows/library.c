#include "core/base/library.h"

#include "core/base/windows/wide.h"

enum { MOST_FILES = 2 };

/* MinGW puts "lib" before a name. A display driver registers itself, so NVIDIA's is never looked for. */
static const wchar_t *const files[][MOST_FILES] = {
    [HK_OPENCL_LIBRARY] = {L"OpenCL.dll"},
    [HK_CLBLAST_LIBRARY] = {L"clblast.dll", L"libclblast.dll"},
    [HK_CUDA_LIBRARY] = {L"nvcuda.dll"},
    [HK_NVIDIA_OPENCL_LIBRARY] = {NULL},
};

/* It looks beside the program and in the system's folder. The current folder may be a stranger's data set. */
void *hk_library_open(hk_library_name name) {
    HMODULE library = NULL;
    for (int i = 0; !library && i < MOST_FILES && files[name][i]; i++)
        library = LoadLibraryExW(files[name][i], NULL, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
    return library;
}

hk_function hk_library_function(void *library, const char *name) {
    return library ? (hk_function)GetProcAddress(library, name) : NULL;
}

/* A DLL that the program has linked is the one that hk_library_open() gives. */
hk_function hk_global_function(const char *name) {
    (void)name;
    return NULL;
}

void hk_library_close(void *library) {
    if (library) FreeLibrary(library);
}
