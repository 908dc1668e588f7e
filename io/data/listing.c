#include "io/data/reader.h"

#include <dirent.h>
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

static husk_status add_entries(hk_listing *listing, DIR *folder) {
    for (;;) {
        errno = 0;
        const struct dirent *found = readdir(folder);
        if (!found) return errno ? hk_fail_errno(listing->path, "list") : HUSK_OK;
        if (is_clutter(found->d_name)) continue;
        const char *path = hk_path_join(&listing->pool, listing->path, found->d_name);
        if (!path ||
            !hk_reserve(&listing->entries, &listing->capacity, listing->count + 1LL, sizeof(hk_entry)))
            return HUSK_ERR_MEMORY;
        listing->entries[listing->count++] =
            (hk_entry){path, path + strlen(path) - strlen(found->d_name), hk_is_folder(path)};
    }
}

static int compare_entries(const void *a, const void *b) {
    return strcmp(((const hk_entry *)a)->name, ((const hk_entry *)b)->name);
}

husk_status hk_list_folder(hk_listing *listing, const char *path) {
    *listing = (hk_listing){.path = path};
    DIR *folder = opendir(path);
    if (!folder) return hk_fail_errno(path, "list");
    husk_status status = add_entries(listing, folder);
    closedir(folder);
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

bool hk_is_picture_name(const char *name) {
    static const char *const endings[] = {".jpg", ".jpeg", ".jpe", ".jfif", ".png"};
    for (int i = 0; i < HK_COUNT(endings); i++) {
        if (hk_ends_with_ignoring_case(name, endings[i])) return true;
    }
    return false;
}
