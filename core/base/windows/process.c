#include "core/base/process.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/windows/wide.h"

enum { LONGEST_NAME = 256 };

static bool widen(const char *text, wchar_t *wide, int size) {
    return MultiByteToWideChar(CP_UTF8, 0, text, -1, wide, size) > 0;
}

bool hk_path_variable(const char *name, char path[HK_PATH_BYTES]) {
    wchar_t wide_name[LONGEST_NAME];
    hk_wide_path value;
    DWORD length = widen(name, wide_name, LONGEST_NAME)
                       ? GetEnvironmentVariableW(wide_name, value.chars, HK_PATH_BYTES)
                       : 0;
    return length > 0 && length < HK_PATH_BYTES && hk_narrow(value.chars, path, HK_PATH_BYTES);
}

void hk_set_variable(const char *name, const char *value, bool overwrite) {
    wchar_t wide_name[LONGEST_NAME];
    hk_wide_path wide_value;
    if ((overwrite || !getenv(name)) && widen(name, wide_name, LONGEST_NAME) &&
        widen(value, wide_value.chars, HK_PATH_BYTES))
        _wputenv_s(wide_name, wide_value.chars);
}

char *const *hk_variables(void) {
    return _environ;
}

/* GetVersionEx() gives a program without a manifest the version of Windows 8. */
void hk_describe_system(char *text, size_t size) {
    HMODULE system = GetModuleHandleW(L"ntdll.dll");
    LONG(WINAPI * get_version)(OSVERSIONINFOW *) = (void *)GetProcAddress(system, "RtlGetVersion");
    OSVERSIONINFOW version = {.dwOSVersionInfoSize = sizeof version};
    if (get_version) get_version(&version);
    const char *processor = getenv("PROCESSOR_ARCHITECTURE");
    snprintf(text, size, "Windows %lu.%lu.%lu on %s%s", version.dwMajorVersion, version.dwMinorVersion,
             version.dwBuildNumber, processor ? processor : "an unknown processor",
             GetProcAddress(system, "wine_get_version") ? ", under Wine" : "");
}

void hk_describe_errno(int error, char *text, size_t size) {
    snprintf(text, size, "%s", strerror(error)); /* each thread has its own buffer */
}

bool hk_start_thread(pthread_t *thread, void *(*run)(void *argument), void *argument) {
    return pthread_create(thread, NULL, run, argument) == 0;
}

void hk_on_fork_in_child(void (*handler)(void)) {
    (void)handler;
}

bool hk_is_privileged(void) {
    return false;
}

char *hk_own_file(void) {
    static const wchar_t in_this_file = 0;
    const DWORD by_address =
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    HMODULE module;
    hk_wide_path wide;
    char path[HK_PATH_BYTES];
    if (!GetModuleHandleExW(by_address, &in_this_file, &module)) return NULL;
    DWORD length = GetModuleFileNameW(module, wide.chars, HK_PATH_BYTES);
    return length > 0 && length < HK_PATH_BYTES && hk_narrow(wide.chars, path, sizeof path)
               ? hk_real_path(path)
               : NULL;
}

/* Windows itself trusts a program's own folder, from which it loads DLLs. It trusts no other. */
bool hk_is_trusted_program(const char *path) {
    char *own = hk_own_file();
    size_t length = (size_t)(hk_file_name(path) - path);
    bool is_beside = own && (size_t)(hk_file_name(own) - own) == length && strncmp(own, path, length) == 0;
    free(own);
    return is_beside && hk_exists(path);
}

bool hk_search_library_folders(bool (*holds)(const char *folder, void *user), void *user) {
    (void)holds, (void)user;
    return false;
}
