/* husk-compile builds OpenCL programs for the library, which starts one for each core.
 * device/opencl/runtime/helper_messages.h describes what they say to each other. */
#include <dirent.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "device/opencl/runtime/compiler.h"
#include "device/opencl/runtime/helper_messages.h"

enum { CHANNEL = STDIN_FILENO, LOOK_MILLISECONDS = 250 };

/* The library makes this process the leader of a group, which also holds any linker that the driver runs. */
static _Noreturn void leave(void) {
    kill(-getpid(), SIGKILL);
    _exit(1);
}

/* Notices in the middle of a build that the parent is gone, however it ended. A process that the parent has
 * forked may keep the socket open. */
static void *watch_parent(void *parent) {
    struct pollfd hang_up = {.fd = CHANNEL};
    while (poll(&hang_up, 1, LOOK_MILLISECONDS) <= 0 && getppid() == *(const pid_t *)parent) continue;
    leave();
}

/* A file or a socket that the host closes must not stay open here. */
static void close_inherited_files(void) {
    DIR *list = opendir("/dev/fd");
    if (!list) return;
    for (const struct dirent *entry; (entry = readdir(list)) != NULL;) {
        int file = (int)strtol(entry->d_name, NULL, 10);
        if (file > STDERR_FILENO && file != dirfd(list)) close(file);
    }
    closedir(list);
}

static cl_context open_context(cl_device_id *id) {
    int32_t version;
    unsigned char *address;
    size_t bytes;
    if (!hk_cl_receive_message(CHANNEL, &version, &address, &bytes) || version != HK_CL_HELPER_VERSION ||
        bytes != sizeof(hk_cl_device_address))
        leave();
    *id = hk_cl_device_at((const hk_cl_device_address *)address);
    free(address);
    cl_int code = CL_DEVICE_NOT_FOUND;
    cl_context context = *id ? clCreateContext(NULL, 1, id, NULL, NULL, &code) : NULL;
    if (!hk_cl_send_message(CHANNEL, code, NULL, 0) || !context) leave();
    return context;
}

static void serve_one(cl_context context, cl_device_id id) {
    int32_t unused;
    unsigned char *options, *source;
    size_t bytes;
    if (!hk_cl_receive_message(CHANNEL, &unused, &options, &bytes) ||
        !hk_cl_receive_message(CHANNEL, &unused, &source, &bytes))
        leave();
    hk_cl_compiled result =
        hk_cl_compile_source(context, id, (const char *)source, (const char *)options, true);
    if (!hk_cl_send_message(CHANNEL, result.code, result.data, result.bytes)) leave();
    hk_cl_compiled_free(&result);
    free(options);
    free(source);
}

int main(void) {
    struct stat input;
    if (fstat(CHANNEL, &input) != 0 || !S_ISSOCK(input.st_mode)) {
        fputs("husk-compile builds kernels for Husk, which starts it by itself\n", stderr);
        return 2;
    }
    close_inherited_files();
    /* Its group is in the terminal's background, where a compiler's message could stop it. */
    signal(SIGTTOU, SIG_IGN);
    pid_t parent = getppid();
    pthread_t watcher;
    if (pthread_create(&watcher, NULL, watch_parent, &parent) != 0) leave();
    cl_device_id id;
    cl_context context = open_context(&id);
    for (;;) serve_one(context, id);
}
