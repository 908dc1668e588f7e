#include "device/opencl/runtime/prepared.h"

#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "core/base/memory.h"

#define VERSION 1
#define MOST_COMPUTE_UNITS 65536
#define LARGEST_CHOICE ((int64_t)1 << 40)

static const char magic[8] = {'H', 'U', 'S', 'K', 'K', 'R', 'N', 'L'};

/* --- Reading ------------------------------------------------------------------------------------------- */

static bool take(hk_cl_bytes *rest, void *value, size_t size) {
    if (rest->size < size) return false;
    if (value) memcpy(value, rest->data, size);
    *rest = (hk_cl_bytes){rest->data + size, rest->size - size};
    return true;
}

static bool take_part(hk_cl_bytes *rest, hk_cl_bytes *part) {
    uint64_t size;
    if (!take(rest, &size, sizeof size) || size > rest->size) return false;
    *part = (hk_cl_bytes){rest->data, (size_t)size};
    return take(rest, NULL, part->size);
}

static bool take_program(hk_cl_bytes *rest, XXH128_hash_t *key, hk_cl_bytes *binary) {
    return take_part(rest, binary) && take(binary, key, sizeof *key);
}

static bool is_within(int64_t value, int64_t least, int64_t most) {
    return value >= least && value <= most;
}

static bool take_choices(hk_cl_bytes *rest, hk_cl_prepared_choices *choices) {
    hk_cl_bytes part;
    return take_part(rest, &part) && take(&part, choices, sizeof *choices) && part.size == 0 &&
           is_within(choices->batch, 0, LARGEST_CHOICE) &&
           is_within(choices->compute_units, 1, MOST_COMPUTE_UNITS) &&
           is_within(choices->cache_bytes, 1, LARGEST_CHOICE) &&
           is_within(choices->local_bytes, 0, LARGEST_CHOICE) &&
           is_within(choices->group_limit, 0, INT32_MAX) && is_within(choices->verdict, 0, UINT8_MAX);
}

static bool parse(hk_cl_bytes rest, hk_cl_prepared *prepared) {
    if (!take_part(&rest, &prepared->device) || !take_choices(&rest, &prepared->choices) ||
        !take_part(&rest, &prepared->tunings))
        return false;
    prepared->programs = rest;
    XXH128_hash_t key;
    for (hk_cl_bytes binary; rest.size > 0;) {
        if (!take_program(&rest, &key, &binary)) return false;
    }
    return true;
}

static husk_status damaged(void) {
    return hk_fail(HUSK_ERR_FORMAT, "the file is damaged or cut short");
}

/* Leaves what lies between the version and the checksum. */
static husk_status unwrap(hk_cl_bytes *rest) {
    const hk_cl_bytes whole = *rest;
    char start[sizeof magic];
    uint64_t version, checksum;
    if (!take(rest, start, sizeof start) || memcmp(start, magic, sizeof magic) != 0)
        return hk_fail(HUSK_ERR_FORMAT, "this is not a file of prepared kernels");
    if (!take(rest, &version, sizeof version) || rest->size < sizeof checksum) return damaged();
    rest->size -= sizeof checksum;
    memcpy(&checksum, rest->data + rest->size, sizeof checksum);
    if (checksum != XXH3_64bits(whole.data, whole.size - sizeof checksum)) return damaged();
    return version == VERSION ? HUSK_OK : hk_fail(HUSK_ERR_FORMAT, "it is for another version of Husk");
}

hk_cl_prepared *hk_cl_prepared_read(const void *file, size_t size) {
    hk_cl_bytes content = {file, size};
    hk_cl_prepared *prepared =
        unwrap(&content) == HUSK_OK ? hk_alloc(1, sizeof *prepared + content.size) : NULL;
    if (!prepared) return NULL;
    content.data = memcpy(prepared + 1, content.data, content.size);
    if (parse(content, prepared)) return prepared;
    free(prepared);
    damaged();
    return NULL;
}

hk_cl_bytes hk_cl_prepared_binary(const hk_cl_prepared *prepared, const char *source) {
    if (!prepared) return (hk_cl_bytes){0};
    XXH128_hash_t wanted = XXH3_128bits(source, strlen(source)), key;
    for (hk_cl_bytes rest = prepared->programs, binary; take_program(&rest, &key, &binary);) {
        if (XXH128_isEqual(key, wanted)) return binary;
    }
    return (hk_cl_bytes){0};
}

/* --- Writing ------------------------------------------------------------------------------------------- */

static void put(hk_text *file, const void *data, size_t size) {
    if (size > 0) hk_text_append(file, data, size);
}

static void put_number(hk_text *file, uint64_t number) {
    put(file, &number, sizeof number);
}

static void put_part(hk_text *file, const void *data, size_t size) {
    put_number(file, size);
    put(file, data, size);
}

void hk_cl_prepared_begin(hk_text *file, const hk_cl_prepared *head) {
    put(file, magic, sizeof magic);
    put_number(file, VERSION);
    put_part(file, head->device.data, head->device.size);
    put_part(file, &head->choices, sizeof head->choices);
    put_part(file, head->tunings.data, head->tunings.size);
}

void hk_cl_prepared_add(hk_text *file, const char *source, hk_cl_bytes binary) {
    XXH128_hash_t key = XXH3_128bits(source, strlen(source));
    put_number(file, sizeof key + binary.size);
    put(file, &key, sizeof key);
    put(file, binary.data, binary.size);
}

void hk_cl_prepared_end(hk_text *file) {
    put_number(file, XXH3_64bits(hk_text_chars(file), file->length));
}
