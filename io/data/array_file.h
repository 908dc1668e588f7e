/* An array as IDX and .npy files store it: any common type, byte order and order of axes. */
#ifndef HK_ARRAY_FILE_H
#define HK_ARRAY_FILE_H

#include "husk/tensor.h"
#include "io/input.h"

typedef struct hk_element {
    char kind; /* 'f'loat, 'i'nteger, 'u'nsigned, 'b'ool, and strings 'S' and 'U', as in NumPy; 'B' for
                  bfloat16 */
    int bytes;
    bool big_endian;
} hk_element;

hk_element hk_element_of(husk_dtype dtype);
/* The type that holds such elements best. */
husk_dtype hk_element_dtype(hk_element element);

/* Converts `count` elements. Floats are rounded. Fails, naming the value, if one overflows or if an integer
 * type cannot hold it exactly. */
husk_status hk_elements_convert(const void *from, hk_element element, int64_t count, void *to,
                                husk_dtype dtype);

typedef struct hk_array_file {
    hk_input input;
    uint64_t offset; /* of the first element */
    hk_element element;
    husk_shape shape;
    bool column_major;
} hk_array_file;

/* Strings serve only as labels. */
static inline bool hk_holds_strings(const hk_array_file *stored) {
    return stored->element.kind == 'S' || stored->element.kind == 'U';
}
husk_status hk_refuse_strings(const hk_array_file *stored);

/* Checks the shape and gives the size that the file must have. */
husk_status hk_array_file_size(const hk_array_file *stored, const char *path, uint64_t *size);
/* Checks that the open input has that size. */
husk_status hk_array_file_check(const hk_array_file *stored);

/* Reads `count` elements from element `first` on, in the file's order. */
husk_status hk_array_file_read(const hk_array_file *stored, int64_t first, int64_t count, void *to,
                               husk_dtype dtype);
/* All elements, row-major, in a new block. NULL on failure. */
void *hk_array_file_load(const hk_array_file *stored, husk_dtype dtype);

/* Open a file and read its header. Close `stored->input` afterwards, on failure too. */
husk_status hk_idx_open(hk_array_file *stored, const char *path, uint64_t memory_limit);
husk_status hk_npy_open(hk_array_file *stored, const char *path, uint64_t memory_limit);

/* The rank in an IDX file's first four bytes, or 0 if they are not those of one. */
int hk_idx_rank(const uint8_t *head, size_t size);

#endif
