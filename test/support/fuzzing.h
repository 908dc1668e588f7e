/* Feeds bytes to the data parsers, for the libFuzzer targets and the seeded mutation tests alike.
 * A parser may refuse the bytes; a broken promise aborts. */
#ifndef TEST_FUZZING_H
#define TEST_FUZZING_H

#include <stddef.h>
#include <stdint.h>

/* Aborts unless the promise holds. */
#define fuzz_require(promise, what) ((promise) ? (void)0 : fuzz_fail(what))
_Noreturn void fuzz_fail(const char *what);

/* A scratch folder that is removed at exit. */
const char *fuzz_folder(void);
/* Writes the bytes to `name` there. The path is valid until the next call. */
const char *fuzz_file(const char *name, const uint8_t *data, size_t size);

/* Each returns whether the bytes were accepted. For IDX and .npy, the first byte is the length of the file of
 * labels, which follows, and the rest is the file of samples. */
int fuzz_idx(const uint8_t *data, size_t size);
int fuzz_npy(const uint8_t *data, size_t size);
int fuzz_cifar(const uint8_t *data, size_t size);
int fuzz_csv(const uint8_t *data, size_t size);
int fuzz_picture(const uint8_t *data, size_t size);

#endif
