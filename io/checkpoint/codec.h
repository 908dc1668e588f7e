/* A trainer's records in a checkpoint: little-endian 64-bit words. One function lists a record's fields for
 * both directions, so writer and reader cannot drift apart. Fields are only ever appended. */
#ifndef HK_CHECKPOINT_CODEC_H
#define HK_CHECKPOINT_CODEC_H

#include "core/base/text.h"
#include "io/checkpoint/checkpoint.h"

/* A zeroed codec writes. */
typedef struct hk_codec {
    bool reading;
    hk_text written;
    const uint8_t *unread;
    size_t unread_bytes;
    bool damaged; /* the record ended early or a value was out of range; what is read after that is zero */
} hk_codec;

hk_codec hk_codec_reading(hk_record record);

void hk_code_word(hk_codec *codec, uint64_t *value);
void hk_code_real(hk_codec *codec, double *value);
/* From 0 to `most`. */
void hk_code_count(hk_codec *codec, int64_t *value, int64_t most);
/* A string in a field of `size` bytes, a multiple of 8. */
void hk_code_chars(hk_codec *codec, char *chars, size_t size);

/* The record of husk_fit() starts with what it trained on, which a model of format 1 says nowhere else. */
#define HK_RUN_RECORD "fit"
typedef struct hk_trained_on {
    int64_t sample_count;
    uint64_t fingerprint;
} hk_trained_on;
void hk_code_trained_on(hk_codec *codec, hk_trained_on *data);

/* Large enough for any run, and small enough to add and multiply by small numbers. */
#define HK_MOST_COUNT ((int64_t)1 << 53)

#endif
