/* Finding husk-compile. It is installed as LIBDIR/husk/husk-compile, and the build defines where that lies.
 */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for dladdr and dlinfo */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "device/opencl/runtime/helper.h"

typedef struct search {
    char *path;
    uid_t owner; /* of the file that holds this code */
} search;

/* A program that lies in a shared folder such as /tmp must not run what a stranger has put beside it. */
static bool is_in(const search *s, const char *folder, const char *subfolder) {
    struct stat about;
    int length = snprintf(s->path, HK_CL_HELPER_PATH_BYTES, "%s/%shusk-compile", folder, subfolder);
    return folder[0] == '/' && length < HK_CL_HELPER_PATH_BYTES && lstat(s->path, &about) == 0 &&
           (about.st_uid == 0 || about.st_uid == geteuid() || about.st_uid == s->owner) &&
           access(s->path, X_OK) == 0;
}

/* The shared library's path, or else the program's; to be freed. */
static char *own_file(void) {
    static const char in_this_file = 0;
    Dl_info module;
    const char *name = dladdr(&in_this_file, &module) && module.dli_fname ? module.dli_fname : "";
#ifdef __linux__
    if (!strstr(name, ".so")) name = "/proc/self/exe";
#endif
    return realpath(name, NULL);
}

static bool is_near_own_file(search *s) {
    char *folder = own_file();
    struct stat about;
    bool found = false;
    if (folder && stat(folder, &about) == 0) {
        s->owner = about.st_uid;
        *strrchr(folder, '/') = '\0';
        found = is_in(s, folder, "") || is_in(s, folder, "husk/") || is_in(s, folder, HK_BIN_TO_LIB "/husk/");
    }
    free(folder);
    return found;
}

/* A program that was linked statically knows its prefix only by its run path. */
static bool is_among_libraries(const search *s) {
    bool found = false;
#ifdef __GLIBC__
    void *program = dlopen(NULL, RTLD_LAZY);
    Dl_serinfo size;
    Dl_serinfo *list =
        program && dlinfo(program, RTLD_DI_SERINFOSIZE, &size) == 0 ? malloc(size.dls_size) : NULL;
    if (list) {
        *list = size;
        unsigned count = dlinfo(program, RTLD_DI_SERINFO, list) == 0 ? list->dls_cnt : 0;
        const Dl_serpath *folders = list->dls_serpath;
        for (unsigned i = 0; i < count && !found; i++) found = is_in(s, folders[i].dls_name, "husk/");
    }
    free(list);
    if (program) dlclose(program);
#else
    (void)s;
#endif
    return found;
}

bool hk_cl_find_helper(char path[HK_CL_HELPER_PATH_BYTES]) {
    if (geteuid() != getuid() || getegid() != getgid()) return false;
    const char *named = getenv("HUSK_BUILD_HELPER");
    if (named && *named) {
        snprintf(path, HK_CL_HELPER_PATH_BYTES, "%s", named);
        return true;
    }
    search s = {path, 0};
    return is_near_own_file(&s) || is_among_libraries(&s) || is_in(&s, HK_BUILD_FOLDER, "") ||
           is_in(&s, HK_INSTALLED_LIB, "husk/");
}
