/* Files and folders, as each system has them. Paths are UTF-8, and may use '/' everywhere. A call that
 * returns -1, NULL or false has set errno, and not the thread's cause. No child process inherits a
 * descriptor. */
#ifndef HK_FILES_H
#define HK_FILES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define HK_PATH_BYTES 4096

/* --- Paths ------------------------------------------------------------------------------------------- */

bool hk_is_separator(char c);
/* The chars that name where an absolute path starts, such as "/", "C:\" or "\\host\share\"; 0 if it is
 * relative. */
size_t hk_root_length(const char *path);

/* What follows the last separator. */
static inline const char *hk_file_name(const char *path) {
    const char *name = path;
    for (; *path; path++) {
        if (hk_is_separator(*path)) name = path + 1;
    }
    return name;
}

/* The absolute path with its links followed, and only '/' as a separator; to be freed. */
char *hk_real_path(const char *path);
/* Where the user's caches lie: $XDG_CACHE_HOME, or else ~/.cache or %LOCALAPPDATA%. */
bool hk_cache_folder(char path[HK_PATH_BYTES]);
/* Makes or finds a temporary folder, whose name starts with `name`, that no other user can write. */
bool hk_private_folder(const char *name, char path[HK_PATH_BYTES]);

/* --- What is there ----------------------------------------------------------------------------------- */

typedef enum hk_file_kind { HK_OTHER_FILE, HK_REGULAR_FILE, HK_FOLDER } hk_file_kind;

typedef struct hk_file_facts {
    hk_file_kind kind;
    uint64_t bytes;
    int64_t changed;         /* seconds since some fixed moment */
    uint64_t volume, number; /* the number is 0 where a file system has none */
} hk_file_facts;

/* Follows links. */
bool hk_facts_of(const char *path, hk_file_facts *facts);
bool hk_facts_of_open(int descriptor, hk_file_facts *facts);
bool hk_is_link(const char *path);
bool hk_can_write_in(const char *folder);

static inline bool hk_exists(const char *path) {
    hk_file_facts facts;
    return hk_facts_of(path, &facts);
}

static inline bool hk_is_folder(const char *path) {
    hk_file_facts facts;
    return hk_facts_of(path, &facts) && facts.kind == HK_FOLDER;
}

static inline bool hk_are_one_file(const hk_file_facts *a, const hk_file_facts *b) {
    return a->number != 0 && a->number == b->number && a->volume == b->volume;
}

typedef struct hk_folder hk_folder;
hk_folder *hk_folder_open(const char *path);
/* The name of the next entry, which may be "." or "..". At the end it is NULL, and errno is 0. */
const char *hk_folder_next(hk_folder *folder);
void hk_folder_close(hk_folder *folder);

/* --- Reading and writing ----------------------------------------------------------------------------- */

/* Does not wait for a pipe's other end. */
int hk_open_to_read(const char *path);
/* Empties or makes the file. Line ends are written as they are. */
FILE *hk_open_to_write(const char *path);
/* Fails with EEXIST if the name is taken. */
FILE *hk_open_new(const char *path);
/* A new file, for reading and writing. The "XXXXXX" at the end of `path` are replaced. */
int hk_open_unique(char *path);
/* The same among the temporary files, and gone once it is closed. `path` gets a name for messages. */
int hk_open_scratch(char path[HK_PATH_BYTES]);
bool hk_close(int descriptor);

/* The bytes read, which are fewer only at the file's end. Safe from several threads. */
int64_t hk_read_at(int descriptor, uint64_t offset, void *data, size_t bytes);
bool hk_write_all(int descriptor, const void *data, size_t bytes);
/* The first `bytes` of a file, read-only. They outlast the descriptor. */
const void *hk_map(int descriptor, size_t bytes);
void hk_unmap(const void *mapping, size_t bytes);

/* A private folder is for this user alone. */
bool hk_make_folder(const char *path, bool is_private);
bool hk_remove_file(const char *path);
/* Atomic, also if `to` exists. */
bool hk_rename(const char *from, const char *to);
/* Sets the time of the last change to now. */
void hk_touch(const char *path);

/* --- Replacing a file atomically --------------------------------------------------------------------- */

/* A draft is a new file that is locked while its descriptor is open. So one without a lock was left by a
 * process that died. It gets the permissions of the file `replaced`, unless that is NULL. Fails with EEXIST
 * if a living writer has the name. */
int hk_draft_open(const char *path, const char *replaced);
void hk_draft_remove_if_abandoned(const char *path);
/* A stream that may be closed before the draft is. */
FILE *hk_draft_stream(int draft);
/* Writes the draft through to the disk, and then gives it the name `to`. */
bool hk_draft_publish(int draft, const char *path, const char *to);
/* The file is gone once the descriptor is closed. */
void hk_draft_discard(int draft, const char *path);

#endif
