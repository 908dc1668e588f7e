#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for dladdr and dlinfo */
#include "core/base/process.h"

#include <dlfcn.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

extern char **environ; /* NOLINT(readability-redundant-declaration): only glibc declares it */

bool hk_path_variable(const char *name, char path[HK_PATH_BYTES]) {
    const char *value = getenv(name);
    return value && *value && snprintf(path, HK_PATH_BYTES, "%s", value) < HK_PATH_BYTES;
}

void hk_set_variable(const char *name, const char *value, bool overwrite) {
    setenv(name, value, overwrite);
}

char *const *hk_variables(void) {
    return environ;
}

void hk_describe_system(char *text, size_t size) {
    struct utsname system = {0};
    uname(&system);
    snprintf(text, size, "%s %s on %s", system.sysname, system.release, system.machine);
}

bool hk_start_thread(pthread_t *thread, void *(*run)(void *argument), void *argument) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool is_running = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return is_running;
}

void hk_on_fork_in_child(void (*handler)(void)) {
    pthread_atfork(NULL, NULL, handler); /* fails only without memory */
}

bool hk_is_privileged(void) {
    return geteuid() != getuid() || getegid() != getgid();
}

char *hk_own_file(void) {
    static const char in_this_file = 0;
    Dl_info module;
    const char *name = dladdr(&in_this_file, &module) && module.dli_fname ? module.dli_fname : "";
#ifdef __linux__
    if (!strstr(name, ".so")) name = "/proc/self/exe";
#endif
    return realpath(name, NULL);
}

static bool owns_this_code(uid_t user) {
    char *own = hk_own_file();
    struct stat about;
    bool owns = own && stat(own, &about) == 0 && about.st_uid == user;
    free(own);
    return owns;
}

bool hk_is_trusted_program(const char *path) {
    struct stat about;
    return lstat(path, &about) == 0 &&
           (about.st_uid == 0 || about.st_uid == geteuid() || owns_this_code(about.st_uid)) &&
           access(path, X_OK) == 0;
}

bool hk_search_library_folders(bool (*holds)(const char *folder, void *user), void *user) {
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
        for (unsigned i = 0; i < count && !found; i++) found = holds(folders[i].dls_name, user);
    }
    free(list);
    if (program) dlclose(program);
#else
    (void)holds, (void)user;
#endif
    return found;
}
