/* Threefry-4x32 with 20 rounds (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"), and the one
 * way in which Husk lays its counters and keys out. kernels/codegen/threefry.cl is the device's twin. */
#ifndef HK_THREEFRY_H
#define HK_THREEFRY_H

#include <stdint.h>

typedef struct hk_words {
    uint32_t word[4];
} hk_words;

hk_words hk_threefry(hk_words counter, hk_words key);

/* One sequence of random words. Graphs number their streams from 0; the host's own lie at the top. */
typedef struct hk_stream {
    uint64_t seed, counter;
    uint32_t id;
} hk_stream;

#define HK_STREAM_SHUFFLE 0xffffffffu
#define HK_STREAM_SPLIT 0xfffffffeu

/* Block `block` of a stream: counter {block, stream.counter} and key {seed, id, attempt}, low words first.
 * `attempt` is 0 except where a draw is rejected and repeated. */
hk_words hk_stream_block(hk_stream stream, uint64_t block, uint32_t attempt);

/* Element `index` is word index % 4 of block index / 4. */
uint32_t hk_stream_bits(hk_stream stream, uint64_t index);

/* The top 24 bits of a word as a fraction in [0, 1). */
static inline float hk_unit_uniform(uint32_t bits) {
    return (float)(bits >> 8) * 0x1p-24f;
}

/* Box-Muller. Words 0 and 1 of a block give elements 0 (cosine) and 1 (sine), words 2 and 3 the others.
 * The radius takes 1 - uniform, so the logarithm never sees 0. */
double hk_block_normal(hk_words block, int element);

/* Uniform in [0, range), range > 0, without modulo bias. Element `index` takes x = word 1 << 32 | word 0 of
 * block `index` and gives x % range, repeating with the next attempt while x < 2^64 % range. */
uint64_t hk_stream_below(hk_stream stream, uint64_t index, uint64_t range);

#endif
