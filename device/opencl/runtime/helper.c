#include "device/opencl/runtime/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "device/opencl/runtime/helper_messages.h"

#define GREETING_MILLISECONDS 60000

extern char **environ;

/* The helper inherits none of the host's ways with signals: a driver that runs a linker must be able to wait
 * for it. In a process group of its own it does not get the terminal's Ctrl-C, which is the host's to handle.
 */
static int spawn(const char *path, int channel, pid_t *pid) {
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_t actions;
    sigset_t all, none;
    sigfillset(&all);
    sigemptyset(&none);
    int error = posix_spawnattr_init(&attributes);
    if (error) return error;
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    error = posix_spawn_file_actions_init(&actions);
    if (!error) {
        char *arguments[] = {(char *)path, NULL};
        error = posix_spawn_file_actions_adddup2(&actions, channel, STDIN_FILENO);
        if (!error)
            error = posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
        if (!error) error = posix_spawn(pid, path, &actions, &attributes, arguments, environ);
        posix_spawn_file_actions_destroy(&actions);
    }
    posix_spawnattr_destroy(&attributes);
    return error;
}

static int open_channel(int ends[2]) {
#ifdef SOCK_CLOEXEC
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? 0 : errno;
#else
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) return errno;
    for (int i = 0; i < 2; i++) fcntl(ends[i], F_SETFD, FD_CLOEXEC);
    return 0;
#endif
}

husk_status hk_cl_helper_spawn(const char *path, hk_cl_helper *helper) {
    int ends[2], error = open_channel(ends);
    if (!error) {
        error = spawn(path, ends[1], &helper->pid);
        helper->channel = ends[0];
        close(ends[1]);
        if (error) close(ends[0]);
    }
    if (!error) return HUSK_OK;
    helper->pid = 0;
    return hk_fail(HUSK_ERR_DEVICE, "it cannot be started: %s", strerror(error));
}

husk_status hk_cl_helper_greet(const hk_cl_helper *helper, const hk_cl_device_address *device) {
    int32_t code;
    unsigned char *data;
    size_t bytes;
    struct pollfd answer = {.fd = helper->channel, .events = POLLIN};
    if (!hk_cl_send_message(helper->channel, HK_CL_HELPER_VERSION, device, sizeof *device) ||
        poll(&answer, 1, GREETING_MILLISECONDS) == 0 ||
        !hk_cl_receive_message(helper->channel, &code, &data, &bytes))
        return hk_fail(HUSK_ERR_DEVICE, "it does not answer, or is of another version");
    free(data);
    if (code == CL_SUCCESS) return HUSK_OK;
    return hk_fail(HUSK_ERR_DEVICE, "it cannot open the device (OpenCL error %d)", (int)code);
}

bool hk_cl_helper_compile(const hk_cl_helper *helper, const char *source, const char *options,
                          hk_cl_compiled *result) {
    *result = (hk_cl_compiled){0};
    return hk_cl_send_message(helper->channel, 0, options, strlen(options)) &&
           hk_cl_send_message(helper->channel, 0, source, strlen(source)) &&
           hk_cl_receive_message(helper->channel, &result->code, &result->data, &result->bytes);
}

void hk_cl_helper_interrupt(const hk_cl_helper *helper) {
    if (helper->pid) shutdown(helper->channel, SHUT_RDWR);
}

void hk_cl_helper_end(hk_cl_helper helper) {
    if (!helper.pid) return;
    /* If the host reaps children, or ignores SIGCHLD, the number of a helper that has died may be another's.
     */
    if (waitpid(helper.pid, NULL, WNOHANG) == 0) {
        kill(-helper.pid, SIGKILL);
        while (waitpid(helper.pid, NULL, 0) < 0 && errno == EINTR) continue;
    }
    close(helper.channel);
}
