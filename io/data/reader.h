/* Folders, and the readers of the formats that they can hold. */
#ifndef HK_READER_H
#define HK_READER_H

#include "io/audio/sound.h"
#include "io/data/source.h"
#include "io/file.h"
#include "io/image/decode.h"
#include "io/zip.h"

typedef struct hk_entry {
    const char *path, *name;
    bool is_folder;
} hk_entry;

/* A folder's content without hidden entries, sorted by the bytes of the names. A zeroed struct is empty. */
typedef struct hk_listing {
    const char *path;
    hk_entry *entries;
    int count, capacity;
    hk_pool pool;
} hk_listing;

/* An .npz file counts as a folder of its arrays, and so does a folder whose only data are such files. Free
 * the listing on failure too. `path` must outlive it. */
husk_status hk_list_folder(hk_listing *listing, const char *path);
void hk_listing_free(hk_listing *listing);

/* Whether `word`, in any case, is in `name` with no letter or digit beside it. */
bool hk_name_has_word(const char *name, const char *word);

/* One split, to be read from the entries of `folder` that the format claimed for it. */
typedef struct hk_read_request {
    const hk_listing *folder;
    const hk_entry *entries;
    int count;
    const husk_dataset_opts *opts;
    const hk_model_info *schema; /* to follow: the model's, or what the training split gave */
} hk_read_request;

typedef struct hk_reader {
    bool (*claims)(const hk_entry *entry);
    size_t source_bytes;
    /* Describes a new dataset and sets its source up. On failure the source's `close` is called, if set. */
    husk_status (*open)(husk_dataset *dataset, const hk_read_request *request);
} hk_reader;

extern const hk_reader hk_idx_reader, hk_npy_reader, hk_cifar_reader, hk_folders_reader, hk_csv_reader;

/* Appends the paths of the pictures in a folder and below it, which lie in `pool`, to a growing list. */
husk_status hk_find_samples(const char *folder, const husk_graph *model, hk_pool *pool, const char ***paths,
                            int *count, int *capacity);
/* Unlabelled pictures, fitted as the model wants them when they are read. The paths must outlive it. */
husk_dataset *hk_dataset_of_files(const char **paths, int count, const husk_graph *model);

/* Compares the first rows of two CSV files. If the second file
 * lacks the labels of the first, `lacking` gets the name of their column, or the empty text where it has
 * none. */
husk_status hk_csv_lacks_labels(const char *train, const char *test, const husk_dataset_opts *opts,
                                hk_pool *pool, const char **lacking);

/* Whether a file is named like a picture or a sound. */
static inline bool hk_is_sample_name(const char *name) {
    return hk_is_picture_name(name) || hk_is_sound_name(name);
}

/* The name of a picture or a sound in a format that Husk does not read. */
static inline bool hk_is_unreadable_name(const char *name) {
    static const char *const endings[] = {".gif", ".heic", ".avif", ".jp2", ".jxl", ".m4a", ".aac", ".wma"};
    for (int i = 0; i < HK_COUNT(endings); i++) {
        if (hk_ends_with_ignoring_case(name, endings[i])) return true;
    }
    return false;
}

/* For a dataset whose `sample_names` are those of `count` sounds: chooses their rate and length, and how they
 * are read. */
husk_status hk_describe_sounds(husk_dataset *dataset, int64_t count, const husk_dataset_opts *opts,
                               const hk_model_info *schema);

/* Pictures with masks or boxes: whether the options, the model or the folder call for them, and one of their
 * splits. */
bool hk_wants_annotated(const char *path, const husk_dataset_opts *opts);
husk_dataset *hk_open_annotated(const char *path, const husk_dataset_opts *opts);

/* Puts "path: " before the cause of a failure. */
static inline husk_status hk_in_file(const char *path, husk_status status) {
    if (status != HUSK_OK) hk_add_context("%s", path);
    return status;
}

#endif
