#include "device/opencl/runtime/pocl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/memory.h"
#include "core/base/process.h"

enum { OLDEST_VERSION = 3, NEWEST_VERSION = 7 };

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
    while (!hk_exists(path)) {
        size_t length = (size_t)(hk_file_name(path) - path), root = hk_root_length(path);
        if (length == 0 || strlen(path) <= root) return hk_can_write_in(".");
        path[length > root ? length - 1 : root] = '\0';
    }
    return hk_is_folder(path) && hk_can_write_in(path);
}

/* The folder is found by PoCL's own rule. */
void hk_pocl_provide_cache(void) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    bool given = cache && *cache;
    if (getenv("POCL_CACHE_DIR") || (!given && !home)) return;
    char path[HK_PATH_BYTES];
    snprintf(path, sizeof path, "%s%s/pocl/kcache", given ? cache : home, given ? "" : "/.cache");
    /* PoCL loads native code from there, so nobody else may be able to write it. */
    if (!can_write_under(path) && hk_private_folder("husk-pocl", path))
        hk_set_variable("POCL_CACHE_DIR", path, false);
}
