/* A channel is a socket, which is the child's standard input. Unlike a pipe, it can be shut from another
 * thread, and written without the risk of SIGPIPE. */
#include "core/base/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LOOK_MILLISECONDS = 250 };

bool hk_channel_send(hk_channel channel, const void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t sent = send((int)channel.out, (const char *)data + done, bytes - done, MSG_NOSIGNAL);
        if (sent < 0 && errno == EINTR) continue;
        if (sent <= 0) return false;
        done += (size_t)sent;
    }
    return true;
}

bool hk_channel_receive(hk_channel channel, void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t received = recv((int)channel.in, (char *)data + done, bytes - done, 0);
        if (received < 0 && errno == EINTR) continue;
        if (received <= 0) return false;
        done += (size_t)received;
    }
    return true;
}

bool hk_channel_await(hk_channel channel, int milliseconds) {
    struct pollfd answer = {.fd = (int)channel.in, .events = POLLIN};
    return poll(&answer, 1, milliseconds) != 0;
}

/* --- In the parent ----------------------------------------------------------------------------------- */

/* The child inherits none of the host's ways with signals: a driver that runs a linker must be able to wait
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
        if (!error) error = posix_spawn(pid, path, &actions, &attributes, arguments, hk_variables());
        posix_spawn_file_actions_destroy(&actions);
    }
    posix_spawnattr_destroy(&attributes);
    return error;
}

static bool open_sockets(int ends[2]) {
#ifdef SOCK_CLOEXEC
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0;
#else
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) return false;
    for (int i = 0; i < 2; i++) fcntl(ends[i], F_SETFD, FD_CLOEXEC);
    return true;
#endif
}

bool hk_child_start(const char *path, hk_child *child) {
    *child = (hk_child){0};
    int ends[2];
    if (!open_sockets(ends)) return false;
    pid_t pid = 0;
    int error = spawn(path, ends[1], &pid);
    close(ends[1]);
    if (error)
        close(ends[0]);
    else
        *child = (hk_child){pid, {ends[0], ends[0]}};
    errno = error;
    return !error;
}

void hk_child_interrupt(const hk_child *child) {
    if (child->process) shutdown((int)child->channel.in, SHUT_RDWR);
}

void hk_child_end(hk_child child) {
    pid_t pid = (pid_t)child.process;
    if (!pid) return;
    /* If the host reaps children, or ignores SIGCHLD, the number of a child that has died may be another's.
     */
    if (waitpid(pid, NULL, WNOHANG) == 0) {
        kill(-pid, SIGKILL);
        while (waitpid(pid, NULL, 0) < 0 && errno == EINTR) continue;
    }
    close((int)child.channel.in);
}

/* --- In the child ------------------------------------------------------------------------------------ */

/* The child leads a group, which also holds any linker that a driver runs. */
_Noreturn void hk_leave_parent(void) {
    kill(-getpid(), SIGKILL);
    _exit(1);
}

/* Notices in the middle of a job that the parent is gone, however it ended. A process that the parent has
 * forked may keep the socket open. */
static void *watch_parent(void *parent) {
    struct pollfd hang_up = {.fd = STDIN_FILENO};
    while (poll(&hang_up, 1, LOOK_MILLISECONDS) <= 0 && getppid() == *(const pid_t *)parent) continue;
    hk_leave_parent();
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

bool hk_join_parent(hk_channel *channel) {
    struct stat input;
    if (fstat(STDIN_FILENO, &input) != 0 || !S_ISSOCK(input.st_mode)) return false;
    close_inherited_files();
    /* Its group is in the terminal's background, where a compiler's message could stop it. */
    signal(SIGTTOU, SIG_IGN);
    static pid_t parent;
    parent = getppid();
    pthread_t watcher;
    if (pthread_create(&watcher, NULL, watch_parent, &parent) != 0) hk_leave_parent();
    *channel = (hk_channel){STDIN_FILENO, STDIN_FILENO};
    return true;
}
