#include "test/support/mutants.h"

#include "core/base/threefry.h"
#include "io/file.h"
#include "test/support/support.h"

#include <stdlib.h>
#include <string.h>

#define MUTANTS 400
#define MAX_INPUT 2048

static size_t mutate(uint8_t *bytes, size_t size, hk_words random) {
    static const uint8_t telling[] = {0, 1, 0x7f, 0x80, 0xff, ',', ';', '"', '\n', '.', '9', ' '};
    size_t at = random.word[0] % size;
    switch (random.word[1] % 8) {
    case 0: return at + 1;
    case 1: memmove(bytes + at, bytes + at + 1, size - at - 1); return size > 1 ? size - 1 : size;
    case 2: memmove(bytes + at + 1, bytes + at, size - at); return size + 1;
    case 3:
    case 4: bytes[at] ^= (uint8_t)(1 << random.word[2] % 8); return size;
    default: bytes[at] = telling[random.word[2] % sizeof telling]; return size;
    }
}

void keep_seed(const char *target, const void *data, size_t size) {
    static int serial;
    const char *folder = getenv("HUSK_FUZZ_SEEDS");
    if (!folder) return;
    char path[1024];
    snprintf(path, sizeof path, "%s/%s", folder, target);
    assert_ok(hk_make_folders(path));
    snprintf(path, sizeof path, "%s/%s/seed%d", folder, target, serial++);
    assert_ok(hk_file_write(path, data, size));
}

void try_mutants_of(const char *target, fuzz_feed feed, const hk_text *input) {
    assert_true(input->length < MAX_INPUT - 8);
    assert_true(feed((const uint8_t *)input->chars, input->length));
    keep_seed(target, input->chars, input->length);

    int refused = 0;
    for (uint64_t mutant = 0; mutant < MUTANTS; mutant++) {
        uint8_t bytes[MAX_INPUT];
        size_t size = input->length;
        memcpy(bytes, input->chars, size);
        for (uint32_t change = 0; change <= mutant % 3; change++)
            size = mutate(bytes, size, hk_stream_block((hk_stream){.seed = input->length}, mutant, change));
        refused += !feed(bytes, size);
    }
    assert_in_range(refused, 1, MUTANTS);
}
