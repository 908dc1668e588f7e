#include "core/base/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* macOS refuses to move 2 GiB or more at once. */
#define MOST_AT_ONCE ((size_t)1 << 30)

bool hk_is_separator(char c) {
    return c == '/';
}

size_t hk_root_length(const char *path) {
    return path[0] == '/';
}

char *hk_real_path(const char *path) {
    return realpath(path, NULL);
}

bool hk_cache_folder(char path[HK_PATH_BYTES]) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (cache && cache[0] == '/') return snprintf(path, HK_PATH_BYTES, "%s", cache) < HK_PATH_BYTES;
    return home && *home && snprintf(path, HK_PATH_BYTES, "%s/.cache", home) < HK_PATH_BYTES;
}

static const char *temporary_folder(void) {
    const char *folder = getenv("TMPDIR");
    return folder && *folder ? folder : "/tmp";
}

bool hk_private_folder(const char *name, char path[HK_PATH_BYTES]) {
    snprintf(path, HK_PATH_BYTES, "%s/%s-%lu", temporary_folder(), name, (unsigned long)geteuid());
    mkdir(path, 0700);
    struct stat about;
    return lstat(path, &about) == 0 && S_ISDIR(about.st_mode) && about.st_uid == geteuid() &&
           (about.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

static hk_file_facts facts_from(const struct stat *about) {
    return (hk_file_facts){.kind = S_ISREG(about->st_mode)   ? HK_REGULAR_FILE
                                   : S_ISDIR(about->st_mode) ? HK_FOLDER
                                                             : HK_OTHER_FILE,
                           .bytes = (uint64_t)about->st_size,
                           .changed = about->st_mtime,
                           .volume = (uint64_t)about->st_dev,
                           .number = about->st_ino};
}

bool hk_facts_of(const char *path, hk_file_facts *facts) {
    struct stat about;
    if (stat(path, &about) != 0) return false;
    *facts = facts_from(&about);
    return true;
}

bool hk_facts_of_open(int descriptor, hk_file_facts *facts) {
    struct stat about;
    if (fstat(descriptor, &about) != 0) return false;
    *facts = facts_from(&about);
    return true;
}

bool hk_is_link(const char *path) {
    struct stat about;
    return lstat(path, &about) == 0 && S_ISLNK(about.st_mode);
}

bool hk_can_write_in(const char *folder) {
    return access(folder, W_OK | X_OK) == 0;
}

hk_folder *hk_folder_open(const char *path) {
    return (hk_folder *)opendir(path);
}

const char *hk_folder_next(hk_folder *folder) {
    errno = 0;
    const struct dirent *entry = readdir((DIR *)folder);
    return entry ? entry->d_name : NULL;
}

void hk_folder_close(hk_folder *folder) {
    closedir((DIR *)folder);
}

int hk_open_to_read(const char *path) {
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static FILE *open_stream(const char *path, int flags) {
    int descriptor = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666);
    FILE *stream = descriptor < 0 ? NULL : fdopen(descriptor, "wb");
    if (descriptor >= 0 && !stream) close(descriptor);
    return stream;
}

FILE *hk_open_to_write(const char *path) {
    return open_stream(path, O_TRUNC);
}

FILE *hk_open_new(const char *path) {
    return open_stream(path, O_EXCL);
}

int hk_open_unique(char *path) {
    int descriptor = mkstemp(path);
    if (descriptor >= 0) fcntl(descriptor, F_SETFD, FD_CLOEXEC);
    return descriptor;
}

int hk_open_scratch(char path[HK_PATH_BYTES]) {
    snprintf(path, HK_PATH_BYTES, "%s/husk-XXXXXX", temporary_folder());
    int descriptor = hk_open_unique(path);
    if (descriptor >= 0) unlink(path);
    return descriptor;
}

bool hk_close(int descriptor) {
    return close(descriptor) == 0;
}

static size_t at_once(size_t bytes) {
    return bytes < MOST_AT_ONCE ? bytes : MOST_AT_ONCE;
}

int64_t hk_read_at(int descriptor, uint64_t offset, void *data, size_t bytes) {
    size_t done = 0;
    while (done < bytes) {
        ssize_t got = pread(descriptor, (char *)data + done, at_once(bytes - done), (off_t)(offset + done));
        if (got < 0 && errno != EINTR) return -1;
        if (got == 0) break;
        if (got > 0) done += (size_t)got;
    }
    return (int64_t)done;
}

bool hk_write_all(int descriptor, const void *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t written = write(descriptor, (const char *)data + done, at_once(bytes - done));
        if (written < 0 && errno != EINTR) return false;
        if (written > 0) done += (size_t)written;
    }
    return true;
}

const void *hk_map(int descriptor, size_t bytes) {
    void *mapping = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, descriptor, 0);
    return mapping == MAP_FAILED ? NULL : mapping;
}

void hk_unmap(const void *mapping, size_t bytes) {
    munmap((void *)mapping, bytes);
}

bool hk_make_folder(const char *path, bool is_private) {
    return mkdir(path, is_private ? 0700 : 0777) == 0;
}

bool hk_remove_file(const char *path) {
    return unlink(path) == 0;
}

bool hk_rename(const char *from, const char *to) {
    return rename(from, to) == 0;
}

void hk_touch(const char *path) {
    utimensat(AT_FDCWD, path, NULL, 0);
}
