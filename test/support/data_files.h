/* Small data files for tests, made in a scratch folder. */
#ifndef TEST_DATA_FILES_H
#define TEST_DATA_FILES_H

#include "husk/data.h"
#include "test/support/support.h"

/* A CMocka setup and teardown: the working folder is a new, empty one, and notices are collected. The
 * teardown fails if a file was left open. */
int enter_scratch(void **state);
int leave_scratch(void **state);
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)

/* Until the test ends, Husk's caches lie in its scratch folder. A driver that has started keeps its own. */
void use_scratch_as_cache(void);

/* The notices of this test so far, a line each. */
const char *notices(void);
#define assert_contains(text, part) check_contains((text), (part), __FILE__, __LINE__)
void check_contains(const char *text, const char *part, const char *file, int line);

/* These make the folders on the path. */
void put_file(const char *path, const void *data, size_t size);
void put_text(const char *path, const char *text);
void gzip_file(const char *path); /* replaces it with PATH.gz */
void cut_file(const char *path, int bytes_lost);

void put_idx(const char *path, husk_shape shape, const uint8_t *values);
/* `dictionary` is the header's text. */
void put_npy(const char *path, const char *dictionary, const void *data, size_t size);

/* The byte that the generated datasets have at `place` of `sample`. */
uint8_t pattern_byte(int64_t sample, int64_t place);
/* FOLDER/SPLIT-images-idx3-ubyte and its labels: pictures of 5 x 4 whose label is their index modulo 3. */
void put_idx_split(const char *folder, const char *split, int count);
/* Records from sample `first` on. The last label byte is the index modulo 10, one before it modulo 3. */
void put_cifar(const char *path, int label_bytes, int first, int count);

/* Rows of `bits` per channel with PNG's colour type `type`, or of 1, 3 or 4 (CMYK) bytes a pixel. */
typedef struct test_picture {
    int width, height;
    const void *rows;
    int type, bits;
    const uint8_t *palette; /* 4 colours */
    int channels;
    bool progressive; /* or interlaced */
    int orientation;
} test_picture;

/* These skip the test in a build without the library. */
void put_png(const char *path, test_picture picture);
void put_jpeg(const char *path, test_picture picture);
/* An RGB picture of one colour, as a PNG file. */
void put_plain_png(const char *path, int width, int height, uint32_t rgb);

#define OPTS(...) (&(husk_dataset_opts){__VA_ARGS__})
/* Fails the test with the cause. */
husk_dataset *must_open(const char *path, const husk_dataset_opts *opts);
husk_dataset_info info_of(const husk_dataset *dataset);
/* For assert_fails(), after a call that returns a pointer. */
husk_status status_of(const void *result);
#define assert_not_opened(path, opts, status, text)                                                          \
    assert_fails(status_of(husk_dataset_open(path, opts)), status, text)

#endif
