/* This process, and the helper processes that it starts. */
#ifndef HK_PROCESS_H
#define HK_PROCESS_H

#include <pthread.h>

#include "core/base/files.h"

#ifdef _WIN32
#define HK_PROGRAM_ENDING ".exe"
#else
#define HK_PROGRAM_ENDING ""
#endif

/* --- This process ------------------------------------------------------------------------------------ */

/* An environment variable that holds a path. False if it is empty or too long. */
bool hk_path_variable(const char *name, char path[HK_PATH_BYTES]);
void hk_set_variable(const char *name, const char *value, bool overwrite);
/* All of them as "NAME=value", and then NULL. */
char *const *hk_variables(void);

/* Such as "Linux 6.1.0 on x86_64". */
void hk_describe_system(char *text, size_t size);
/* strerror(), but safe from several threads. */
void hk_describe_errno(int error, char *text, size_t size);

/* A thread that takes no signals, since those are for the host's threads. */
bool hk_start_thread(pthread_t *thread, void *(*run)(void *argument), void *argument);
/* Does nothing where there is no fork(). */
void hk_on_fork_in_child(void (*handler)(void));

/* --- Finding a helper -------------------------------------------------------------------------------- */

/* Whether the process has more rights than the user who chose its environment. */
bool hk_is_privileged(void);
/* The real path of the shared library that holds this code, or else of the program; to be freed. */
char *hk_own_file(void);
/* A program that lies in a shared folder such as /tmp must not run what a stranger has put beside it. */
bool hk_is_trusted_program(const char *path);
/* Tries the folders in which the program looks for its libraries, until `holds` is true of one. */
bool hk_search_library_folders(bool (*holds)(const char *folder, void *user), void *user);

/* --- Talking to a helper ----------------------------------------------------------------------------- */

typedef struct hk_channel {
    intptr_t in, out;
} hk_channel;

/* Both are false if the other side is gone. */
bool hk_channel_send(hk_channel channel, const void *data, size_t bytes);
bool hk_channel_receive(hk_channel channel, void *data, size_t bytes);
/* False if the other side has neither sent anything nor gone within that time. */
bool hk_channel_await(hk_channel channel, int milliseconds);

typedef struct hk_child {
    intptr_t process; /* 0 if there is none */
    hk_channel channel;
} hk_child;

/* The child does not get the terminal's Ctrl-C, and its standard output goes nowhere. Sets errno. */
bool hk_child_start(const char *path, hk_child *child);
/* From another thread: makes the calls on its channel fail at once. */
void hk_child_interrupt(const hk_child *child);
/* Ends the process, and whatever it has started. */
void hk_child_end(hk_child child);

/* The child's first call. From then on it ends when its parent does. False if hk_child_start() did not start
 * it. */
bool hk_join_parent(hk_channel *channel);
/* Ends the child, and whatever it has started. */
_Noreturn void hk_leave_parent(void);

#endif
