/* A draft's lock is flock()'s. Some file systems have no locks, and then nobody removes an abandoned draft.
 */
#include "core/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* Between opening a file and locking it, another process may have removed it. */
static bool is_still_at(int descriptor, const char *path) {
    struct stat opened, named;
    return fstat(descriptor, &opened) == 0 && lstat(path, &named) == 0 && opened.st_dev == named.st_dev &&
           opened.st_ino == named.st_ino;
}

void hk_draft_remove_if_abandoned(const char *path) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    if (descriptor < 0) return;
    if (flock(descriptor, LOCK_EX | LOCK_NB) == 0 && is_still_at(descriptor, path)) unlink(path);
    close(descriptor);
}

int hk_draft_open(const char *path, const char *replaced) {
    hk_draft_remove_if_abandoned(path);
    int draft = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (draft < 0) return -1;
    bool is_taken = flock(draft, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (is_taken || !is_still_at(draft, path)) {
        close(draft);
        errno = EEXIST;
        return -1;
    }
    struct stat old;
    if (replaced && stat(replaced, &old) == 0) fchmod(draft, old.st_mode & 0777); /* FAT has no modes */
    return draft;
}

FILE *hk_draft_stream(int draft) {
    int descriptor = fcntl(draft, F_DUPFD_CLOEXEC, 0);
    FILE *stream = descriptor < 0 ? NULL : fdopen(descriptor, "wb");
    if (descriptor >= 0 && !stream) close(descriptor);
    return stream;
}

/* Makes a rename durable. Not every file system can, and the file is whole either way. */
static void sync_folder_of(const char *path) {
    char folder[HK_PATH_BYTES];
    snprintf(folder, sizeof folder, "%.*s.", (int)(hk_file_name(path) - path), path);
    int descriptor = open(folder, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return;
    fsync(descriptor);
    close(descriptor);
}

bool hk_draft_publish(int draft, const char *path, const char *to) {
    if ((fsync(draft) != 0 && errno != EINVAL) || rename(path, to) != 0) return false;
    sync_folder_of(to);
    return true;
}

void hk_draft_discard(int draft, const char *path) {
    (void)draft;
    unlink(path);
}
