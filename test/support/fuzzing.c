#include "test/support/fuzzing.h"

#include "husk/npy.h"
#include "io/data/reader.h"
#include "io/file.h"
#include "test/support/system.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char folder[1024];

void fuzz_fail(const char *what) {
    fprintf(stderr, "not true: %s (%s)\n", what, husk_last_error());
    abort();
}

static void empty_folder(void) {
    hk_listing listing;
    if (*folder && hk_list_folder(&listing, folder) == HUSK_OK) {
        for (int i = 0; i < listing.count; i++) unlink(listing.entries[i].path);
        hk_listing_free(&listing);
    }
}

static void remove_folder(void) {
    remove_tree(folder);
}

const char *fuzz_folder(void) {
    if (*folder) return folder;
    fuzz_require(make_scratch_folder(folder, sizeof folder) && atexit(remove_folder) == 0,
                 "a scratch folder is made");
    return folder;
}

const char *fuzz_file(const char *name, const uint8_t *data, size_t size) {
    static char path[sizeof folder + 64];
    snprintf(path, sizeof path, "%s/%s", fuzz_folder(), name);
    unlink(path);
    FILE *file = fopen(path, "wb");
    fuzz_require(file && fwrite(data, 1, size, file) == size && fclose(file) == 0, "the input is written");
    return path;
}

/* What opens in memory also streams, with the same content. The size decides whether it is split. */
static int try_dataset(const char *path, size_t size) {
    husk_dataset_opts opts = {.val_split = size % 7 == 0 ? 0.5f : 0};
    husk_dataset *whole = husk_dataset_open(path, &opts);
    opts.regression = !whole;
    if (!whole) whole = husk_dataset_open(path, &opts);
    if (!whole) return 0;
    fuzz_require(whole->samples && whole->targets, "the dataset is in memory");
    if (whole->info.class_count > 0)
        fuzz_require(hk_check_labels(whole->targets, 0, whole->info.count, whole->info.class_count) ==
                         HUSK_OK,
                     "labels are in range");
    if (whole->info.dtype == HUSK_F32)
        fuzz_require(hk_check_finite(whole->samples, 0, whole->info.count, whole->sample_bytes) == HUSK_OK,
                     "samples are finite");

    opts.memory_limit = 1;
    husk_dataset *streamed = husk_dataset_open(path, &opts);
    fuzz_require(streamed || husk_last_status() == HUSK_ERR_UNSUPPORTED, "the dataset streams");
    void *sample = malloc(whole->sample_bytes);
    for (int64_t i = 0; streamed && i < whole->info.count; i += 1 + i / 4) {
        fuzz_require(
            sample && husk_dataset_read(streamed, i, 1, sample, NULL) == HUSK_OK &&
                memcmp(sample, hk_row(whole->samples, i, whole->sample_bytes), whole->sample_bytes) == 0,
            "a streamed sample is the same");
    }
    free(sample);
    husk_dataset_free(streamed);
    husk_dataset_free(whole);
    return 1;
}

static int try_pair(const char *samples_name, const char *labels_name, const uint8_t *data, size_t size) {
    if (size == 0 || data[0] >= size) return 0;
    size_t start = 1 + (size_t)data[0];
    empty_folder();
    fuzz_file(labels_name, data + 1, data[0]);
    const char *path = fuzz_file(samples_name, data + start, size - start);
    if (hk_name_has_word(samples_name, "npy")) husk_array_free(husk_array_load(path));
    return try_dataset(folder, size);
}

int fuzz_idx(const uint8_t *data, size_t size) {
    return try_pair("train-images-idx3-ubyte", "train-labels-idx1-ubyte", data, size);
}

int fuzz_npy(const uint8_t *data, size_t size) {
    return try_pair("x.npy", "y.npy", data, size);
}

/* The bytes serve as the class names, and repeated as a batch of either kind. */
int fuzz_cifar(const uint8_t *data, size_t size) {
    if (size == 0) return 0;
    uint8_t batch[3 * 3074];
    for (size_t i = 0; i < sizeof batch; i++) batch[i] = data[i % size] % (data[i % size] < 128 ? 10 : 256);
    empty_folder();
    fuzz_file("batches.meta.txt", data, size);
    fuzz_file("batch.bin", batch, sizeof batch - data[0] % 4);
    return try_dataset(folder, size);
}

int fuzz_csv(const uint8_t *data, size_t size) {
    return try_dataset(fuzz_file("table.csv", data, size), size);
}

int fuzz_picture(const uint8_t *data, size_t size) {
    husk_image *image = husk_image_decode(data, size);
    if (!image) return 0;
    husk_preprocess to = {.channels = size % 2 ? 1 : 3,
                          .height = 5,
                          .width = 1 + (int)(size % 7),
                          .fit = (husk_image_fit)(size % 3),
                          .filter = (husk_image_filter)(size / 2 % 2)};
    float values[3 * 5 * 7];
    size_t bytes = sizeof *values * (size_t)(to.channels * to.height * to.width);
    fuzz_require(husk_image_preprocess(image, &to, values, bytes) == HUSK_OK,
                 "a decoded picture can be fitted");
    husk_image_free(image);
    return 1;
}
