#include "io/checkpoint/codec.h"

#include <string.h>

hk_codec hk_codec_reading(hk_record record) {
    return (hk_codec){.reading = true, .unread = record.data, .unread_bytes = record.bytes};
}

static void code_bytes(hk_codec *codec, void *bytes, size_t size) {
    if (!codec->reading) {
        hk_text_append(&codec->written, bytes, size);
    } else if (codec->damaged || codec->unread_bytes < size) {
        codec->damaged = true;
        memset(bytes, 0, size);
    } else {
        memcpy(bytes, codec->unread, size);
        codec->unread += size;
        codec->unread_bytes -= size;
    }
}

void hk_code_word(hk_codec *codec, uint64_t *value) {
    uint8_t bytes[8];
    for (int i = 0; i < 8; i++) bytes[i] = (uint8_t)(*value >> 8 * i);
    code_bytes(codec, bytes, sizeof bytes);
    *value = 0;
    for (int i = 0; i < 8; i++) *value |= (uint64_t)bytes[i] << 8 * i;
}

void hk_code_real(hk_codec *codec, double *value) {
    uint64_t word;
    memcpy(&word, value, sizeof word);
    hk_code_word(codec, &word);
    memcpy(value, &word, sizeof word);
}

void hk_code_count(hk_codec *codec, int64_t *value, int64_t most) {
    uint64_t word = (uint64_t)*value;
    hk_code_word(codec, &word);
    if (!codec->reading) return;
    if (word > (uint64_t)most) codec->damaged = true;
    *value = codec->damaged ? 0 : (int64_t)word;
}

void hk_code_chars(hk_codec *codec, char *chars, size_t size) {
    code_bytes(codec, chars, size);
    chars[size - 1] = '\0';
}

void hk_code_trained_on(hk_codec *codec, hk_trained_on *data) {
    hk_code_count(codec, &data->sample_count, INT32_MAX);
    hk_code_word(codec, &data->fingerprint);
}
