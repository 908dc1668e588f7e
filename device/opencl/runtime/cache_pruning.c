/* Keeping the cache of built programs within a size. Every batch size of every network adds to it. */
#include <stdlib.h>
#include <string.h>

#include "core/base/memory.h"
#include "device/opencl/runtime/binary_cache.h"

#define HASH_DIGITS 16
#define TEMPORARY_NAME_LENGTH (HASH_DIGITS + sizeof ".XXXXXX" - 1)

typedef struct entry {
    char name[TEMPORARY_NAME_LENGTH + 1];
    int64_t last_use;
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

typedef struct entry_path {
    char chars[HK_PATH_BYTES + TEMPORARY_NAME_LENGTH];
} entry_path;

static entry_path path_of(const char *folder, const char *name) {
    entry_path path;
    snprintf(path.chars, sizeof path.chars, "%s%s", folder, name);
    return path;
}

static void list_entries(hk_folder *folder, const char *folder_path, listing *found) {
    for (const char *name; (name = hk_folder_next(folder)) != NULL;) {
        hk_file_facts facts;
        if (!is_our_name(name) || !hk_facts_of(path_of(folder_path, name).chars, &facts) ||
            facts.kind != HK_REGULAR_FILE)
            continue;
        if (!hk_reserve(&found->entries, &found->capacity, found->count + 1, sizeof(entry))) return;
        entry *added = &found->entries[found->count++];
        *added = (entry){.last_use = facts.changed, .bytes = facts.bytes};
        memcpy(added->name, name, strlen(name));
        found->bytes += added->bytes;
    }
}

static int compare_ages(const void *left, const void *right) {
    const entry *a = left, *b = right;
    return (a->last_use > b->last_use) - (a->last_use < b->last_use);
}

static bool is_spared(const char *path, const char *spared_keys) {
    int file = hk_open_to_read(path);
    if (file < 0) return true;
    bool spared = hk_binary_cache_key_starts_with(file, spared_keys);
    hk_close(file);
    return spared;
}

void hk_binary_cache_prune(uint64_t most_bytes, const char *spared_keys) {
    char path[HK_PATH_BYTES];
    if (!hk_binary_cache_path("", "", path)) return;
    path[strlen(path) - HASH_DIGITS] = '\0';
    hk_folder *folder = hk_folder_open(path);
    if (!folder) return;
    listing found = {0};
    list_entries(folder, path, &found);
    hk_folder_close(folder);
    if (found.bytes > most_bytes) qsort(found.entries, (size_t)found.count, sizeof(entry), compare_ages);
    for (int i = 0; i < found.count && found.bytes > most_bytes; i++) {
        const entry *oldest = &found.entries[i];
        entry_path file = path_of(path, oldest->name);
        if (!is_spared(file.chars, spared_keys) && hk_remove_file(file.chars)) found.bytes -= oldest->bytes;
    }
    free(found.entries);
}
