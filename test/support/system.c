#include "test/support/system.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#ifdef _WIN32

#include "core/base/windows/wide.h"

int setenv(const char *name, const char *value, int overwrite) {
    hk_set_variable(name, value, overwrite);
    return 0;
}

int unsetenv(const char *name) {
    return setenv(name, "", true);
}

int fnmatch(const char *pattern, const char *text, int flags) {
    if (*pattern == '*')
        return fnmatch(pattern + 1, text, flags) && (!*text || fnmatch(pattern, text + 1, flags));
    if (!*pattern || !*text) return *pattern != *text;
    return (*pattern != '?' && *pattern != *text) || fnmatch(pattern + 1, text + 1, flags);
}

static bool is_open(const char *path) {
    HANDLE alone = hk_open_handle(path, GENERIC_READ, 0, OPEN_EXISTING, 0);
    return !alone || !CloseHandle(alone);
}

static bool remove_folder(const char *path) {
    hk_wide_path wide;
    return hk_widen_path(path, &wide) && RemoveDirectoryW(wide.chars);
}

#else

static bool is_open(const char *path) {
    hk_file_facts named, opened;
    if (!hk_facts_of(path, &named) || named.kind != HK_REGULAR_FILE) return false;
    for (int descriptor = 3; descriptor < 32; descriptor++) {
        if (hk_facts_of_open(descriptor, &opened) && hk_are_one_file(&named, &opened)) return true;
    }
    return false;
}

static bool remove_folder(const char *path) {
    return rmdir(path) == 0;
}

#endif

bool make_scratch_folder(char *path, size_t size) {
    char parent[HK_PATH_BYTES];
    if (!hk_private_folder("husk-tests", parent)) return false;
    for (int number = 0; snprintf(path, size, "%s/%d-%d", parent, (int)getpid(), number) < (int)size;
         number++) {
        if (hk_make_folder(path, true)) return true;
        if (errno != EEXIST) break;
    }
    return false;
}

bool remove_tree(const char *path) {
    if (hk_is_link(path)) return hk_remove_file(path);
    if (!hk_is_folder(path)) return !is_open(path) && hk_remove_file(path);
    hk_folder *folder = hk_folder_open(path);
    if (!folder) return false;
    bool is_empty = true;
    for (const char *name; is_empty && (name = hk_folder_next(folder)) != NULL;) {
        char entry[HK_PATH_BYTES];
        snprintf(entry, sizeof entry, "%s/%s", path, name);
        is_empty = strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || remove_tree(entry);
    }
    hk_folder_close(folder);
    return is_empty && remove_folder(path);
}
