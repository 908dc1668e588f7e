/* Keeping the cache of built programs within a size. Every batch size of every network adds to it. */
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/memory.h"
#include "device/opencl/runtime/binary_cache.h"

#define HASH_DIGITS 16
#define TEMPORARY_NAME_LENGTH (HASH_DIGITS + sizeof ".XXXXXX" - 1)

typedef struct entry {
    char name[TEMPORARY_NAME_LENGTH + 1];
    time_t last_use;
    uint64_t bytes;
} entry;

typedef struct listing {
    entry *entries;
    int count, capacity;
    uint64_t bytes;
} listing;

/* An entry, or what a killed process left of one. */
static bool is_our_name(const char *name) {
    size_t length = strlen(name);
    return strspn(name, "0123456789abcdef") == HASH_DIGITS &&
           (length == HASH_DIGITS || (length == TEMPORARY_NAME_LENGTH && name[HASH_DIGITS] == '.'));
}

static void list_entries(DIR *folder, listing *found) {
    for (const struct dirent *next; (next = readdir(folder)) != NULL;) {
        struct stat about;
        if (!is_our_name(next->d_name) ||
            fstatat(dirfd(folder), next->d_name, &about, AT_SYMLINK_NOFOLLOW) != 0 || !S_ISREG(about.st_mode))
            continue;
        if (!hk_reserve(&found->entries, &found->capacity, found->count + 1, sizeof(entry))) return;
        entry *added = &found->entries[found->count++];
        *added = (entry){.last_use = about.st_mtime, .bytes = (uint64_t)about.st_size};
        memcpy(added->name, next->d_name, strlen(next->d_name));
        found->bytes += added->bytes;
    }
}

static int compare_ages(const void *left, const void *right) {
    const entry *a = left, *b = right;
    return (a->last_use > b->last_use) - (a->last_use < b->last_use);
}

static bool is_spared(DIR *folder, const entry *candidate, const char *spared_keys) {
    int file = openat(dirfd(folder), candidate->name, O_RDONLY | O_CLOEXEC);
    if (file < 0) return true;
    bool spared = hk_binary_cache_key_starts_with(file, spared_keys);
    close(file);
    return spared;
}

void hk_binary_cache_prune(uint64_t most_bytes, const char *spared_keys) {
    char path[HK_CACHE_PATH_BYTES];
    if (!hk_binary_cache_path("", "", path)) return;
    path[strlen(path) - HASH_DIGITS] = '\0';
    DIR *folder = opendir(path);
    if (!folder) return;
    listing found = {0};
    list_entries(folder, &found);
    if (found.bytes > most_bytes) qsort(found.entries, (size_t)found.count, sizeof(entry), compare_ages);
    for (int i = 0; i < found.count && found.bytes > most_bytes; i++) {
        const entry *oldest = &found.entries[i];
        if (!is_spared(folder, oldest, spared_keys) && unlinkat(dirfd(folder), oldest->name, 0) == 0)
            found.bytes -= oldest->bytes;
    }
    free(found.entries);
    closedir(folder);
}
