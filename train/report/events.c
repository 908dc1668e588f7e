/* TensorBoard's event files: each record is a length, its checksum, an Event message and its checksum.
 * The few protobuf fields are written by hand. */
#include "train/report/log.h"

#include "io/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define MAX_TAG_BYTES 1024
#define MAX_NAME_ATTEMPTS 10000

enum { VARINT = 0, FIXED64 = 1, BYTES = 2, FIXED32 = 5 };
enum {
    EVENT_WALL_TIME = 1,
    EVENT_STEP = 2,
    EVENT_FILE_VERSION = 3,
    EVENT_SUMMARY = 5,
    EVENT_SESSION_LOG = 7
};
enum { SUMMARY_VALUE = 1, VALUE_TAG = 1, VALUE_SIMPLE = 2, SESSION_STATUS = 1, STATUS_START = 1 };
enum { VALUE_HISTOGRAM = 5, HISTOGRAM_FIRST_NUMBER = 1, HISTOGRAM_LIMITS = 6, HISTOGRAM_COUNTS = 7 };

typedef struct message {
    uint8_t bytes[MAX_TAG_BYTES + 2 * sizeof(hk_histogram) + 128];
    size_t size;
} message;

static void put_little(message *to, uint64_t value, int count) {
    for (int i = 0; i < count; i++) to->bytes[to->size++] = (uint8_t)(value >> 8 * i);
}

static void put_varint(message *to, uint64_t value) {
    for (; value >= 0x80; value >>= 7) put_little(to, value | 0x80, 1);
    put_little(to, value, 1);
}

static void put_key(message *to, int field, int wire_type) {
    put_varint(to, (uint64_t)(field << 3 | wire_type));
}

static void put_raw(message *to, const void *bytes, size_t size) {
    memcpy(to->bytes + to->size, bytes, size);
    to->size += size;
}

static void put_double(message *to, double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    put_little(to, bits, 8);
}

static void put_bytes(message *to, int field, const void *bytes, size_t size) {
    put_key(to, field, BYTES);
    put_varint(to, size);
    put_raw(to, bytes, size);
}

/* CRC-32C, rotated and offset as the format asks. */
static uint32_t masked_checksum(const uint8_t *bytes, size_t size) {
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++) {
        crc ^= bytes[i];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78u : 0);
    }
    crc = ~crc;
    return (crc >> 15 | crc << 17) + 0xa282ead8u;
}

static husk_status write_event(hk_events *events, int64_t step, int field, const void *content, size_t size) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    message event = {.size = 0}, record = {.size = 0};
    put_key(&event, EVENT_WALL_TIME, FIXED64);
    put_double(&event, (double)now.tv_sec + 1e-9 * (double)now.tv_nsec);
    put_key(&event, EVENT_STEP, VARINT);
    put_varint(&event, (uint64_t)step);
    put_bytes(&event, field, content, size);

    put_little(&record, event.size, 8);
    put_little(&record, masked_checksum(record.bytes, 8), 4);
    put_raw(&record, event.bytes, event.size);
    put_little(&record, masked_checksum(event.bytes, event.size), 4);
    bool written = fwrite(record.bytes, record.size, 1, events->stream) == 1 && fflush(events->stream) == 0;
    return written ? HUSK_OK : hk_fail_errno(events->path, "write");
}

/* `value` is the field of a Summary.Value that holds the data. */
static husk_status write_summary(hk_events *events, const char *tag, int64_t step, const message *value) {
    if (!tag || !*tag || strlen(tag) > MAX_TAG_BYTES)
        return hk_fail(HUSK_ERR_ARGUMENT, "a scalar's tag must have 1 to %d bytes", MAX_TAG_BYTES);
    for (size_t at = 0, length; tag[at]; at += length) {
        length = hk_utf8_length(tag + at, strlen(tag + at));
        if (length == 0) return hk_fail(HUSK_ERR_ARGUMENT, "a scalar's tag must be UTF-8");
    }
    if (!events->stream) return HUSK_OK;
    message entry = {.size = 0}, summary = {.size = 0};
    put_bytes(&entry, VALUE_TAG, tag, strlen(tag));
    put_raw(&entry, value->bytes, value->size);
    put_bytes(&summary, SUMMARY_VALUE, entry.bytes, entry.size);
    return write_event(events, step, EVENT_SUMMARY, summary.bytes, summary.size);
}

husk_status hk_events_scalar(hk_events *events, const char *tag, int64_t step, double value) {
    uint32_t bits;
    memcpy(&bits, &(float){(float)value}, sizeof bits);
    message field = {.size = 0};
    put_key(&field, VALUE_SIMPLE, FIXED32);
    put_little(&field, bits, 4);
    return write_summary(events, tag, step, &field);
}

husk_status hk_events_histogram(hk_events *events, const char *tag, int64_t step,
                                const hk_histogram *histogram) {
    message content = {.size = 0}, limits = {.size = 0}, counts = {.size = 0}, field = {.size = 0};
    const double numbers[] = {histogram->least, histogram->most, histogram->count, histogram->sum,
                              histogram->squares};
    for (int i = 0; i < HK_COUNT(numbers); i++) {
        put_key(&content, HISTOGRAM_FIRST_NUMBER + i, FIXED64);
        put_double(&content, numbers[i]);
    }
    for (int i = 0; i < HK_HISTOGRAM_BINS; i++) {
        put_double(&limits,
                   histogram->least + (histogram->most - histogram->least) * (i + 1) / HK_HISTOGRAM_BINS);
        put_double(&counts, histogram->bins[i]);
    }
    put_bytes(&content, HISTOGRAM_LIMITS, limits.bytes, limits.size);
    put_bytes(&content, HISTOGRAM_COUNTS, counts.bytes, counts.size);
    put_bytes(&field, VALUE_HISTOGRAM, content.bytes, content.size);
    return write_summary(events, tag, step, &field);
}

husk_status hk_events_restart(hk_events *events, int64_t step) {
    const uint8_t started[] = {SESSION_STATUS << 3 | VARINT, STATUS_START};
    return events->stream ? write_event(events, step, EVENT_SESSION_LOG, started, sizeof started) : HUSK_OK;
}

husk_status hk_events_open(hk_events *events, const char *folder) {
    static const char version[] = "brain.Event:2";
    HK_TRY(hk_make_folders(folder));
    size_t capacity = strlen(folder) + 64;
    events->path = hk_alloc(capacity, 1);
    if (!events->path) return HUSK_ERR_MEMORY;
    /* TensorBoard reads a folder's files in the order of their names. */
    for (int attempt = 0; !events->stream && attempt < MAX_NAME_ATTEMPTS; attempt++) {
        snprintf(events->path, capacity, "%s/events.out.tfevents.%010lld.husk.%04d", folder,
                 (long long)time(NULL), attempt);
        events->stream = hk_open_new(events->path);
        if (!events->stream && errno != EEXIST) break;
    }
    if (!events->stream) return hk_fail_errno(events->path, "write");
    return write_event(events, 0, EVENT_FILE_VERSION, version, sizeof version - 1);
}

void hk_events_close(hk_events *events) {
    if (events->stream) fclose(events->stream);
    free(events->path);
    *events = (hk_events){0};
}
