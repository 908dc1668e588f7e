#include "core/base/text.h"
#include "io/file.h"

#include <stdlib.h>

#define ZLIB_CONST
#include <zlib.h>

#define GZIP_WINDOW (16 + MAX_WBITS)
#define PIECE_BYTES ((size_t)1 << 20)
#define MAX_FEED_BYTES ((int64_t)1 << 30)
#define BOMB_BYTES ((uint64_t)64 << 20)
#define BOMB_RATIO 200

bool hk_is_gzip(const uint8_t *data, size_t size) {
    return size >= 2 && data[0] == 0x1f && data[1] == 0x8b;
}

size_t hk_gunzip_head(const uint8_t *data, size_t size, uint8_t *head, size_t wanted) {
    z_stream stream = {.next_in = data, .avail_in = (uInt)hk_min((int64_t)size, MAX_FEED_BYTES)};
    if (inflateInit2(&stream, GZIP_WINDOW) != Z_OK) return 0;
    stream.next_out = head;
    stream.avail_out = (uInt)wanted;
    inflate(&stream, Z_SYNC_FLUSH); /* the caller judges what came out */
    inflateEnd(&stream);
    return wanted - stream.avail_out;
}

static husk_status check_inflate(int result, const z_stream *stream) {
    if (result == Z_OK || result == Z_STREAM_END) return HUSK_OK;
    if (result == Z_MEM_ERROR) return hk_fail(HUSK_ERR_MEMORY, "out of host memory for unpacking");
    if (result == Z_BUF_ERROR) return hk_fail(HUSK_ERR_FORMAT, "the gzip data is cut off");
    return hk_fail(HUSK_ERR_FORMAT, "the gzip data is damaged: %s", stream->msg ? stream->msg : "bad header");
}

husk_status hk_check_unpacked(const char *format, uint64_t packed, uint64_t unpacked, uint64_t limit) {
    if (unpacked > limit)
        return hk_fail(HUSK_ERR_FORMAT, "the %s data holds more than the %llu bytes expected", format,
                       (unsigned long long)limit);
    if (unpacked > BOMB_BYTES && unpacked / BOMB_RATIO > packed)
        return hk_fail(HUSK_ERR_FORMAT,
                       "the %s data grows more than %d times, like a bomb; if it is sound, unpack it first",
                       format, BOMB_RATIO);
    return HUSK_OK;
}

/* Archivers may pad the last member with zeros. */
static bool only_zeros(const uint8_t *at, const uint8_t *end) {
    while (at < end && *at == 0) at++;
    return at == end;
}

static husk_status inflate_members(z_stream *stream, size_t size, uint64_t limit, uint8_t *piece,
                                   hk_sink_fn take, void *sink) {
    const uint8_t *start = stream->next_in, *end = start + size;
    for (uint64_t total = 0;;) {
        stream->avail_in = (uInt)hk_min(end - stream->next_in, MAX_FEED_BYTES);
        stream->next_out = piece;
        stream->avail_out = PIECE_BYTES;
        int result = inflate(stream, Z_NO_FLUSH);
        HK_TRY(check_inflate(result, stream));
        size_t produced = PIECE_BYTES - stream->avail_out;
        total += produced;
        HK_TRY(hk_check_unpacked("gzip", (uint64_t)(stream->next_in - start), total, limit));
        HK_TRY(take(sink, piece, produced));
        if (result != Z_STREAM_END) continue;
        if (only_zeros(stream->next_in, end)) return HUSK_OK;
        inflateReset(stream);
    }
}

husk_status hk_gunzip_to(const uint8_t *data, size_t size, uint64_t limit, hk_sink_fn take, void *sink) {
    uint8_t *piece = hk_resize(NULL, PIECE_BYTES, 1);
    if (!piece) return HUSK_ERR_MEMORY;
    z_stream stream = {.next_in = data};
    husk_status status = check_inflate(inflateInit2(&stream, GZIP_WINDOW), &stream);
    if (status == HUSK_OK) {
        status = inflate_members(&stream, size, limit, piece, take, sink);
        inflateEnd(&stream);
    }
    free(piece);
    return status;
}
