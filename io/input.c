#include "io/input.h"

#include "io/zip.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define PEEK_BYTES 4096 /* room for a gzip header with a long file name, and the first code tables */

typedef struct unpacking {
    hk_input *input;
    uint64_t memory_limit;
} unpacking;

static husk_status write_all(int descriptor, const void *data, size_t size) {
    return hk_write_all(descriptor, data, size) ? HUSK_OK : hk_fail_errno("temporary file", "write");
}

static husk_status move_to_disk(hk_input *input) {
    char path[HK_PATH_BYTES];
    input->descriptor = hk_open_scratch(path);
    if (input->descriptor < 0) return hk_fail_errno(path, "write");
    input->on_disk = true;
    husk_status status = write_all(input->descriptor, input->memory.chars, input->memory.length);
    hk_text_free(&input->memory);
    return status;
}

static husk_status take_piece(void *sink, const uint8_t *data, size_t size) {
    const unpacking *job = sink;
    hk_input *input = job->input;
    input->size += size;
    if (input->size > job->memory_limit && input->size > hk_largest_file_bytes()) {
        errno = EFBIG;
        return hk_fail_errno("temporary file", "write");
    }
    if (!input->on_disk && input->size > job->memory_limit) HK_TRY(move_to_disk(input));
    if (input->on_disk) return write_all(input->descriptor, data, size);
    hk_text_append(&input->memory, (const char *)data, size);
    return input->memory.failed ? HUSK_ERR_MEMORY : HUSK_OK;
}

static husk_status open_content(hk_input *input, uint64_t size_limit, uint64_t memory_limit) {
    unpacking job = {input, memory_limit};
    if (hk_is_archive_member(input->path)) return hk_unzip_to(input->path, size_limit, take_piece, &job);
    HK_TRY(hk_file_open(input->path, &input->descriptor, &input->size));
    input->on_disk = true;
    uint8_t magic[2] = {0};
    if (input->size >= sizeof magic) HK_TRY(hk_input_read(input, 0, magic, sizeof magic));
    if (!hk_is_gzip(magic, sizeof magic)) return HUSK_OK;

    hk_input_replace(input, (hk_text){0});
    hk_bytes packed;
    HK_TRY(hk_file_map(input->path, &packed));
    husk_status status = hk_gunzip_to(packed.data, packed.size, size_limit, take_piece, &job);
    hk_bytes_free(&packed);
    if (status != HUSK_OK) hk_add_context("%s", input->path);
    return status;
}

husk_status hk_input_open(hk_input *input, const char *path, uint64_t size_limit, uint64_t memory_limit) {
    *input = (hk_input){0};
    if (!path) return hk_fail(HUSK_ERR_ARGUMENT, "the path is NULL");
    input->path = hk_strdup(path);
    husk_status status = input->path ? open_content(input, size_limit, memory_limit) : HUSK_ERR_MEMORY;
    if (status != HUSK_OK) hk_input_close(input);
    return status;
}

husk_status hk_input_read(const hk_input *input, uint64_t offset, void *data, size_t size) {
    if (offset > input->size || size > input->size - offset)
        return hk_fail(HUSK_ERR_FORMAT, "%s: is cut off after %llu bytes", input->path,
                       (unsigned long long)input->size);
    if (input->on_disk) return hk_file_read_at(input->descriptor, input->path, offset, data, size);
    if (size > 0) memcpy(data, input->memory.chars + offset, size);
    return HUSK_OK;
}

void hk_input_replace(hk_input *input, hk_text content) {
    if (input->on_disk) hk_close(input->descriptor);
    hk_text_free(&input->memory);
    *input = (hk_input){.path = input->path, .size = content.length, .memory = content};
}

void hk_input_close(hk_input *input) {
    hk_input_replace(input, (hk_text){0});
    free(input->path);
    *input = (hk_input){0};
}

husk_status hk_input_peek(const char *path, uint8_t *head, size_t *size) {
    if (hk_is_archive_member(path)) return hk_unzip_head(path, head, size);
    int descriptor;
    uint64_t file_size;
    HK_TRY(hk_file_open(path, &descriptor, &file_size));
    uint8_t start[PEEK_BYTES];
    size_t length = file_size < sizeof start ? (size_t)file_size : sizeof start;
    husk_status status = hk_file_read_at(descriptor, path, 0, start, length);
    hk_close(descriptor);
    HK_TRY(status);
    if (hk_is_gzip(start, length)) {
        *size = hk_gunzip_head(start, length, head, *size);
    } else {
        if (length < *size) *size = length;
        memcpy(head, start, *size);
    }
    return HUSK_OK;
}
