#include "train/shuffle.h"

/* Takes the stream's words one by one: at four to a block, shuffling stays small beside a GPU's epoch. */
typedef struct word_source {
    hk_stream stream;
    uint64_t taken;
    hk_words block;
} word_source;

static uint32_t next_word(word_source *source) {
    if (source->taken % 4 == 0) source->block = hk_stream_block(source->stream, source->taken / 4, 0);
    return source->block.word[source->taken++ % 4];
}

/* The high word of word * range, drawn again in the few cases that would bias it (Lemire's method). */
static uint32_t next_below(word_source *source, uint32_t range) {
    for (;;) {
        uint64_t product = (uint64_t)next_word(source) * range;
        uint32_t low = (uint32_t)product;
        if (low >= range || low >= (0u - range) % range) return (uint32_t)(product >> 32);
    }
}

void hk_shuffle(int32_t *order, int32_t count, hk_stream stream) {
    word_source source = {.stream = stream};
    for (int32_t last = count - 1; last > 0; last--) {
        uint32_t other = next_below(&source, (uint32_t)last + 1);
        int32_t held = order[last];
        order[last] = order[other];
        order[other] = held;
    }
}
