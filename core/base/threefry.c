#include "core/base/threefry.h"

#include <math.h>

static uint32_t rotate_left(uint32_t x, int bits) {
    return x << bits | x >> (32 - bits);
}

hk_words hk_threefry(hk_words counter, hk_words key) {
    static const int rotations[8][2] = {{10, 26}, {11, 21}, {13, 27}, {23, 5},
                                        {6, 20},  {17, 11}, {25, 10}, {18, 20}};
    uint32_t schedule[5] = {key.word[0], key.word[1], key.word[2], key.word[3], 0x1bd11bda};
    uint32_t *x = counter.word;
    for (int i = 0; i < 4; i++) {
        schedule[4] ^= key.word[i];
        x[i] += key.word[i];
    }
#pragma GCC unroll 20
    for (int round = 0; round < 20; round++) {
        int first = round % 2 ? 3 : 1, second = 4 - first;
        x[0] += x[first];
        x[first] = rotate_left(x[first], rotations[round % 8][0]) ^ x[0];
        x[2] += x[second];
        x[second] = rotate_left(x[second], rotations[round % 8][1]) ^ x[2];
        if (round % 4 != 3) continue;
        int injection = round / 4 + 1;
        for (int i = 0; i < 4; i++) x[i] += schedule[(injection + i) % 5];
        x[3] += (uint32_t)injection;
    }
    return counter;
}

hk_words hk_stream_block(hk_stream stream, uint64_t block, uint32_t attempt) {
    hk_words counter = {{(uint32_t)block, (uint32_t)(block >> 32), (uint32_t)stream.counter,
                         (uint32_t)(stream.counter >> 32)}};
    return hk_threefry(
        counter, (hk_words){{(uint32_t)stream.seed, (uint32_t)(stream.seed >> 32), stream.id, attempt}});
}

uint32_t hk_stream_bits(hk_stream stream, uint64_t index) {
    return hk_stream_block(stream, index / 4, 0).word[index % 4];
}

double hk_block_normal(hk_words block, int element) {
    double radius = sqrt(-2 * log(1.0 - hk_unit_uniform(block.word[element & 2])));
    double angle = 6.283185307179586 * hk_unit_uniform(block.word[element | 1]);
    return radius * (element % 2 ? sin(angle) : cos(angle));
}

uint64_t hk_stream_below(hk_stream stream, uint64_t index, uint64_t range) {
    for (uint32_t attempt = 0;; attempt++) {
        hk_words block = hk_stream_block(stream, index, attempt);
        uint64_t x = (uint64_t)block.word[1] << 32 | block.word[0];
        if (x >= (0 - range) % range) return x % range;
    }
}
