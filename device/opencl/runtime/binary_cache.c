/* An entry is a header, the whole key and the binary. Its file is named by the key's hash. */
#include "device/opencl/runtime/binary_cache.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "core/base/memory.h"

#define MAX_BINARY_BYTES ((uint64_t)256 << 20)

typedef struct entry_header {
    char magic[8];
    uint64_t key_bytes, binary_bytes, binary_hash;
} entry_header;

static const char magic[8] = "huskbin";

bool hk_binary_cache_path(const char *key, const char *suffix, char path[HK_PATH_BYTES]) {
    char cache[HK_PATH_BYTES];
    if (!hk_cache_folder(cache)) return false;
    int length = snprintf(path, HK_PATH_BYTES, "%s/husk/programs/%016" PRIx64 "%s", cache,
                          (uint64_t)XXH3_64bits(key, strlen(key)), suffix);
    return length > 0 && length < HK_PATH_BYTES;
}

static bool read_all(int file, uint64_t offset, void *data, size_t bytes) {
    return hk_read_at(file, offset, data, bytes) == (int64_t)bytes;
}

static unsigned char *read_entry(int file, const char *key, size_t *bytes) {
    entry_header header;
    hk_file_facts facts;
    size_t key_bytes = strlen(key);
    if (!hk_facts_of_open(file, &facts) || !read_all(file, 0, &header, sizeof header)) return NULL;
    if (memcmp(header.magic, magic, sizeof magic) != 0 || header.key_bytes != key_bytes ||
        header.binary_bytes > MAX_BINARY_BYTES ||
        facts.bytes != sizeof header + key_bytes + header.binary_bytes)
        return NULL;

    *bytes = (size_t)header.binary_bytes;
    unsigned char *data = hk_alloc(key_bytes + *bytes, 1);
    if (data && read_all(file, sizeof header, data, key_bytes + *bytes) &&
        memcmp(data, key, key_bytes) == 0 && XXH3_64bits(data + key_bytes, *bytes) == header.binary_hash)
        return memmove(data, data + key_bytes, *bytes);
    free(data);
    return NULL;
}

unsigned char *hk_binary_cache_load(const char *key, size_t *bytes) {
    char path[HK_PATH_BYTES];
    int file = hk_binary_cache_path(key, "", path) ? hk_open_to_read(path) : -1;
    if (file < 0) return NULL;
    unsigned char *binary = read_entry(file, key, bytes);
    hk_close(file);
    if (binary) hk_touch(path); /* pruning goes by this time */
    return binary;
}

bool hk_binary_cache_key_starts_with(int file, const char *start) {
    char key[64];
    size_t length = strnlen(start, sizeof key);
    return read_all(file, sizeof(entry_header), key, length) && memcmp(key, start, length) == 0;
}

static void make_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        hk_make_folder(path, true);
        *slash = '/';
    }
}

void hk_binary_cache_store(const char *key, const unsigned char *binary, size_t bytes) {
    char path[HK_PATH_BYTES], temporary[HK_PATH_BYTES];
    if (!hk_binary_cache_path(key, "", path) || !hk_binary_cache_path(key, ".XXXXXX", temporary)) return;
    make_folders(path);
    int file = hk_open_unique(temporary);
    if (file < 0) return;
    entry_header header = {{0}, strlen(key), bytes, XXH3_64bits(binary, bytes)};
    memcpy(header.magic, magic, sizeof magic);
    bool written = hk_write_all(file, &header, sizeof header) && hk_write_all(file, key, strlen(key)) &&
                   hk_write_all(file, binary, bytes);
    if (!hk_close(file) || !written || !hk_rename(temporary, path)) hk_remove_file(temporary);
}
