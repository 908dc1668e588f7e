/* An entry is a header, the whole key and the binary. Its file is named by the key's hash. */
#include "device/opencl/runtime/binary_cache.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "core/base/memory.h"

#define MAX_BINARY_BYTES ((uint64_t)256 << 20)

typedef struct entry_header {
    char magic[8];
    uint64_t key_bytes, binary_bytes, binary_hash;
} entry_header;

static const char magic[8] = "huskbin";

bool hk_binary_cache_path(const char *key, const char *suffix, char path[HK_CACHE_PATH_BYTES]) {
    const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    bool given = cache && cache[0] == '/';
    if (!given && (!home || !*home)) return false;
    int length =
        snprintf(path, HK_CACHE_PATH_BYTES, "%s%s/husk/programs/%016" PRIx64 "%s", given ? cache : home,
                 given ? "" : "/.cache", (uint64_t)XXH3_64bits(key, strlen(key)), suffix);
    return length > 0 && length < HK_CACHE_PATH_BYTES;
}

static unsigned char *read_entry(FILE *file, const char *key, size_t *bytes) {
    entry_header header;
    struct stat about;
    size_t key_bytes = strlen(key);
    if (fstat(fileno(file), &about) != 0 || fread(&header, sizeof header, 1, file) != 1) return NULL;
    if (memcmp(header.magic, magic, sizeof magic) != 0 || header.key_bytes != key_bytes ||
        header.binary_bytes > MAX_BINARY_BYTES ||
        (uint64_t)about.st_size != sizeof header + key_bytes + header.binary_bytes)
        return NULL;

    *bytes = (size_t)header.binary_bytes;
    unsigned char *data = hk_alloc(key_bytes + *bytes, 1);
    if (data && fread(data, key_bytes + *bytes, 1, file) == 1 && memcmp(data, key, key_bytes) == 0 &&
        XXH3_64bits(data + key_bytes, *bytes) == header.binary_hash)
        return memmove(data, data + key_bytes, *bytes);
    free(data);
    return NULL;
}

unsigned char *hk_binary_cache_load(const char *key, size_t *bytes) {
    char path[HK_CACHE_PATH_BYTES];
    FILE *file = hk_binary_cache_path(key, "", path) ? fopen(path, "rb") : NULL;
    if (!file) return NULL;
    unsigned char *binary = read_entry(file, key, bytes);
    if (binary) futimens(fileno(file), NULL); /* pruning goes by this time */
    fclose(file);
    return binary;
}

bool hk_binary_cache_key_starts_with(int file, const char *start) {
    char key[64];
    size_t length = strnlen(start, sizeof key);
    return pread(file, key, length, sizeof(entry_header)) == (ssize_t)length &&
           memcmp(key, start, length) == 0;
}

static void make_folders(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}

static bool write_all(int file, const void *data, size_t bytes) {
    return write(file, data, bytes) == (ssize_t)bytes;
}

void hk_binary_cache_store(const char *key, const unsigned char *binary, size_t bytes) {
    char path[HK_CACHE_PATH_BYTES], temporary[HK_CACHE_PATH_BYTES];
    if (!hk_binary_cache_path(key, "", path) || !hk_binary_cache_path(key, ".XXXXXX", temporary)) return;
    make_folders(path);
    int file = mkstemp(temporary);
    if (file < 0) return;
    entry_header header = {{0}, strlen(key), bytes, XXH3_64bits(binary, bytes)};
    memcpy(header.magic, magic, sizeof magic);
    bool written = write_all(file, &header, sizeof header) && write_all(file, key, strlen(key)) &&
                   write_all(file, binary, bytes);
    if (close(file) != 0 || !written || rename(temporary, path) != 0) unlink(temporary);
}
