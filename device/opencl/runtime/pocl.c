#include "device/opencl/runtime/pocl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/memory.h"

enum { OLDEST_VERSION = 3, NEWEST_VERSION = 7, PATH_BYTES = 4096 };

bool hk_pocl_is_known(const husk_device_info *info) {
    long version = strtol(info->driver, NULL, 10);
    return strcmp(info->platform, "Portable Computing Language") == 0 && info->kind == HUSK_DEVICE_CPU &&
           version >= OLDEST_VERSION && version <= NEWEST_VERSION;
}

/* A binary is an archive of a folder in PoCL's cache. It starts with that folder's name, such as
 * "FM/LHEGGEHH...", and its first file is the bitcode. */
enum { HEADER_BYTES = 192, FOLDER_NAME_LENGTH = 40 };

static bool is_folder_name(const unsigned char *at) {
    for (int i = 0; i < FOLDER_NAME_LENGTH; i++) {
        if (i == 2 ? at[i] != '/' : at[i] < 'A' || at[i] > 'P') return false;
    }
    return true;
}

void hk_pocl_hide_bitcode(unsigned char *binary, size_t bytes) {
    static const char bitcode[] = "/program.bc";
    if (bytes < HEADER_BYTES + FOLDER_NAME_LENGTH || memcmp(binary, "poclbin", sizeof "poclbin") != 0) return;
    unsigned char *folder = NULL, *file = NULL;
    for (unsigned char *at = binary; at < binary + HEADER_BYTES; at++) {
        if (is_folder_name(at)) folder = at;
        if (memcmp(at, bitcode, strlen(bitcode)) == 0) file = at;
    }
    if (!folder || !file) return;
    /* The folder in which it was built still holds the bitcode, so it must unpack into another. */
    folder[3] += 'a' - 'A';
    file[1] = '_';
}

/* Whether the folder can be written, or else made. This cuts `path` short. */
static bool can_write_under(char *path) {
    struct stat about;
    while (stat(path, &about) != 0) {
        char *slash = strrchr(path, '/');
        if (!slash) return access(".", W_OK) == 0;
        slash[slash == path] = '\0';
    }
    return S_ISDIR(about.st_mode) && access(path, W_OK | X_OK) == 0;
}

void hk_pocl_provide_cache(void) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME"), *temporary = getenv("TMPDIR");
    bool given = cache && *cache;
    if (getenv("POCL_CACHE_DIR") || (!given && !home)) return;
    char path[PATH_BYTES];
    snprintf(path, sizeof path, "%s%s/pocl/kcache", given ? cache : home, given ? "" : "/.cache");
    if (can_write_under(path)) return;

    /* PoCL loads native code from there, so nobody else may be able to write it. */
    snprintf(path, sizeof path, "%s/husk-pocl-%lu", temporary && *temporary ? temporary : "/tmp",
             (unsigned long)geteuid());
    struct stat about;
    mkdir(path, 0700);
    if (lstat(path, &about) == 0 && S_ISDIR(about.st_mode) && about.st_uid == geteuid() &&
        (about.st_mode & (S_IWGRP | S_IWOTH)) == 0)
        setenv("POCL_CACHE_DIR", path, 0);
}
