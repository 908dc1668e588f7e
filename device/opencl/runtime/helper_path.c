/* Finding husk-compile. It is installed as LIBDIR/husk/husk-compile, and the build defines where that lies.
 */
#include <stdlib.h>

#include "device/opencl/runtime/helper.h"

static bool is_in(char *path, const char *folder, const char *subfolder) {
    int length = snprintf(path, HK_PATH_BYTES, "%s/%shusk-compile" HK_PROGRAM_ENDING, folder, subfolder);
    return hk_root_length(folder) > 0 && length < HK_PATH_BYTES && hk_is_trusted_program(path);
}

static bool is_near_own_file(char *path) {
    char *folder = hk_own_file();
    if (!folder) return false;
    folder[hk_file_name(folder) - folder - 1] = '\0';
    bool found = is_in(path, folder, "") || is_in(path, folder, "husk/") ||
                 is_in(path, folder, HK_BIN_TO_LIB "/husk/");
    free(folder);
    return found;
}

/* A program that was linked statically knows its prefix only by its run path. */
static bool is_among_libraries(const char *folder, void *path) {
    return is_in(path, folder, "husk/");
}

bool hk_cl_find_helper(char path[HK_PATH_BYTES]) {
    return !hk_is_privileged() &&
           (hk_path_variable("HUSK_BUILD_HELPER", path) || is_near_own_file(path) ||
            hk_search_library_folders(is_among_libraries, path) || is_in(path, HK_BUILD_FOLDER, "") ||
            is_in(path, HK_INSTALLED_LIB, "husk/"));
}
