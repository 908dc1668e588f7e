/* IDX, the format of MNIST: two zero bytes, a type, a rank, the sizes, the values; all big-endian. */
#include "io/data/array_file.h"

#define MAGIC_BYTES 4
#define SIZE_BYTES 4

static hk_element element_of_code(uint8_t code) {
    switch (code) {
    case 0x08: return (hk_element){'u', 1, true};
    case 0x09: return (hk_element){'i', 1, true};
    case 0x0b: return (hk_element){'i', 2, true};
    case 0x0c: return (hk_element){'i', 4, true};
    case 0x0d: return (hk_element){'f', 4, true};
    case 0x0e: return (hk_element){'f', 8, true};
    default: return (hk_element){0};
    }
}

int hk_idx_rank(const uint8_t *head, size_t size) {
    if (size < MAGIC_BYTES || head[0] != 0 || head[1] != 0 || element_of_code(head[2]).bytes == 0) return 0;
    return head[3] <= HUSK_MAX_RANK ? head[3] : 0;
}

husk_status hk_idx_open(hk_array_file *stored, const char *path, uint64_t memory_limit) {
    *stored = (hk_array_file){0};
    uint8_t head[MAGIC_BYTES + SIZE_BYTES * HUSK_MAX_RANK];
    size_t length = sizeof head;
    HK_TRY(hk_input_peek(path, head, &length));
    int rank = hk_idx_rank(head, length);
    stored->offset = MAGIC_BYTES + SIZE_BYTES * (uint64_t)rank;
    if (length < stored->offset) return hk_fail(HUSK_ERR_FORMAT, "%s: is cut off within its header", path);
    if (rank == 0) return hk_fail(HUSK_ERR_FORMAT, "%s: does not start like an IDX file", path);

    stored->element = element_of_code(head[2]);
    stored->shape.rank = rank;
    for (int i = 0; i < rank; i++)
        stored->shape.dims[i] = (int64_t)hk_load_big(head + MAGIC_BYTES + SIZE_BYTES * i, SIZE_BYTES);
    uint64_t size;
    HK_TRY(hk_array_file_size(stored, path, &size));
    HK_TRY(hk_input_open(&stored->input, path, size, memory_limit));
    return hk_array_file_check(stored);
}
