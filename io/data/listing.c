#include "io/data/reader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* What operating systems and archivers leave in folders. */
static bool is_clutter(const char *name) {
    static const char *const names[] = {"__MACOSX", "@eaDir", "lost+found", "Thumbs.db", "desktop.ini"};
    for (int i = 0; i < HK_COUNT(names); i++) {
        if (hk_equal_ignoring_case(name, names[i])) return true;
    }
    return name[0] == '.';
}

static husk_status add_entries(hk_listing *listing, hk_folder *folder) {
    for (;;) {
        const char *name = hk_folder_next(folder);
        if (!name) return errno ? hk_fail_errno(listing->path, "list") : HUSK_OK;
        if (is_clutter(name)) continue;
        const char *path = hk_path_join(&listing->pool, listing->path, name);
        if (!path ||
            !hk_reserve(&listing->entries, &listing->capacity, listing->count + 1LL, sizeof(hk_entry)))
            return HUSK_ERR_MEMORY;
        listing->entries[listing->count++] =
            (hk_entry){path, path + strlen(path) - strlen(name), hk_is_folder(path)};
    }
}

static int compare_entries(const void *a, const void *b) {
    return strcmp(((const hk_entry *)a)->name, ((const hk_entry *)b)->name);
}

/* The names start `skipped` chars into the paths: "train.npz/x.npy" tells the split, as "x_train.npy" does.
 */
static husk_status add_members(hk_listing *listing, const char *archive, size_t skipped) {
    const char **members;
    int count;
    HK_TRY(hk_archive_list(archive, &listing->pool, &members, &count));
    if (!hk_reserve(&listing->entries, &listing->capacity, (int64_t)listing->count + count, sizeof(hk_entry)))
        return HUSK_ERR_MEMORY;
    for (int i = 0; i < count; i++)
        listing->entries[listing->count++] = (hk_entry){members[i], members[i] + skipped, false};
    return HUSK_OK;
}

static bool may_be_data(const hk_entry *entry) {
    static const char *const words[] = {"npy", "csv", "tsv", "ubyte", "bin", "gz", "wav", "flac"};
    for (int i = 0; i < HK_COUNT(words); i++) {
        if (hk_name_has_word(entry->name, words[i])) return true;
    }
    return entry->is_folder || hk_is_picture_name(entry->name);
}

static husk_status add_lone_archives(hk_listing *listing) {
    int files = listing->count;
    for (int i = 0; i < files; i++) {
        if (may_be_data(&listing->entries[i])) return HUSK_OK;
    }
    for (int i = 0; i < files; i++) {
        hk_entry entry = listing->entries[i];
        if (hk_is_archive(entry.path))
            HK_TRY(add_members(listing, entry.path, (size_t)(entry.name - entry.path)));
    }
    return HUSK_OK;
}

static husk_status add_folder(hk_listing *listing) {
    hk_folder *folder = hk_folder_open(listing->path);
    if (!folder) return hk_fail_errno(listing->path, "list");
    husk_status status = add_entries(listing, folder);
    hk_folder_close(folder);
    return status == HUSK_OK ? add_lone_archives(listing) : status;
}

husk_status hk_list_folder(hk_listing *listing, const char *path) {
    *listing = (hk_listing){.path = path};
    husk_status status =
        hk_is_archive(path) ? add_members(listing, path, strlen(path) + 1) : add_folder(listing);
    if (listing->count > 0)
        qsort(listing->entries, (size_t)listing->count, sizeof(hk_entry), compare_entries);
    return status;
}

void hk_listing_free(hk_listing *listing) {
    free(listing->entries);
    hk_pool_free(&listing->pool);
    *listing = (hk_listing){0};
}

static bool is_word_char(char c) {
    return hk_is_digit(c) || (hk_lower(c) >= 'a' && hk_lower(c) <= 'z');
}

bool hk_name_has_word(const char *name, const char *word) {
    for (const char *at = name; *at; at++) {
        if (at > name && is_word_char(at[-1])) continue;
        size_t i = 0;
        while (word[i] && hk_lower(at[i]) == word[i]) i++;
        if (!word[i] && !is_word_char(at[i])) return true;
    }
    return false;
}
