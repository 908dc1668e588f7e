#include "train/exchange.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "core/base/memory.h"
#include "core/base/text.h"
#include "train/spans.h"

/* Several buckets give overlap; small ones would pay a message's latency for little. */
#define BUCKETS_WANTED 4
#define LEAST_BUCKET_BYTES (256 << 10)
#define MOST_BUCKET_BYTES (16 << 20)
/* Between looks at the collective while the device works. Spinning would take a CPU device's core. */
#define PAUSE_NANOSECONDS 200000

typedef struct bucket {
    hk_variable_span span;
    float *values;
    int written;  /* how many of its gradients the running plan has enqueued */
    bool reading; /* on its way into `values` */
    void *ticket;
} bucket;

struct hk_exchange {
    const husk_collective *ranks;
    hk_pool pool;
    bucket *buckets; /* in the order of the backward pass */
    int bucket_count;
    hk_variable *const *gradients;
    int *bucket_of;
    int gradient_count;
};

static bool make_buckets(hk_exchange *exchange) {
    int count = exchange->gradient_count;
    hk_variable_span *spans = hk_pool_alloc(&exchange->pool, count, sizeof *spans);
    exchange->buckets = hk_pool_alloc(&exchange->pool, count, sizeof *exchange->buckets);
    exchange->bucket_of = hk_pool_alloc(&exchange->pool, count, sizeof *exchange->bucket_of);
    if (!spans || !exchange->buckets || !exchange->bucket_of) return false;

    int64_t bytes = 0;
    for (int i = 0; i < count; i++) bytes += (int64_t)hk_variable_bytes(exchange->gradients[i]);
    int64_t enough = hk_min(hk_max(bytes / BUCKETS_WANTED, LEAST_BUCKET_BYTES), MOST_BUCKET_BYTES);
    exchange->bucket_count = hk_spans_of(exchange->gradients, count, enough, spans);
    for (int b = 0; b < exchange->bucket_count; b++) {
        float *values = hk_pool_alloc(&exchange->pool, spans[b].bytes, 1);
        if (!values) return false;
        exchange->buckets[b] = (bucket){.span = spans[b], .values = values};
        for (int i = 0; i < spans[b].count; i++) exchange->bucket_of[spans[b].first + i] = b;
    }
    return true;
}

hk_exchange *hk_exchange_new(const husk_collective *ranks, hk_variable *const *gradients, int count) {
    hk_exchange *exchange = hk_alloc(1, sizeof *exchange);
    if (!exchange) return NULL;
    *exchange = (hk_exchange){.ranks = ranks, .gradients = gradients, .gradient_count = count};
    if (make_buckets(exchange)) return exchange;
    hk_exchange_free(exchange);
    return NULL;
}

void hk_exchange_free(hk_exchange *exchange) {
    if (!exchange) return;
    hk_pool_free(&exchange->pool);
    free(exchange);
}

uint64_t hk_exchange_layout(const hk_exchange *exchange) {
    uint64_t hash = HK_HASH_START;
    for (int b = 0; b < exchange->bucket_count; b++) {
        uint64_t bytes = exchange->buckets[b].span.bytes;
        hash = hk_hash(hash, &bytes, sizeof bytes);
    }
    return hash;
}

static husk_status start_reading(bucket *own) {
    const hk_variable_span *span = &own->span;
    const hk_backend *backend = span->buffer->device->backend;
    own->ticket = NULL;
    if (span->bytes > 0)
        HK_TRY(backend->start_read
                   ? backend->start_read(span->buffer, span->offset, own->values, span->bytes, &own->ticket)
                   : backend->read(span->buffer, span->offset, own->values, span->bytes));
    own->reading = true;
    return HUSK_OK;
}

husk_status hk_exchange_output_ready(void *context, int output) {
    hk_exchange *exchange = context;
    if (output >= exchange->gradient_count) return HUSK_OK;
    bucket *own = &exchange->buckets[exchange->bucket_of[output]];
    return ++own->written == own->span.count ? start_reading(own) : HUSK_OK;
}

/* Waits for a bucket to reach the host, and keeps the earlier sums moving meanwhile. */
static husk_status await_bucket(const hk_exchange *exchange, bucket *own, husk_status *shared) {
    const husk_collective *ranks = exchange->ranks;
    husk_device *device = own->span.buffer->device;
    for (bool arrived = own->ticket == NULL; !arrived;) {
        bool complete = true;
        if (ranks->advance && *shared == HUSK_OK)
            *shared = hk_ranks_result(ranks, ranks->advance(ranks->context, &complete));
        HK_TRY(device->backend->await(device, own->ticket, complete, &arrived));
        if (!arrived) nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOSECONDS}, NULL);
    }
    return HUSK_OK;
}

husk_status hk_exchange_start(hk_exchange *exchange, bool has_gradients, husk_status *own) {
    const husk_collective *ranks = exchange->ranks;
    husk_status shared = HUSK_OK;
    for (int b = 0; b < exchange->bucket_count; b++) {
        bucket *next = &exchange->buckets[b];
        if (has_gradients && *own == HUSK_OK && !next->reading) *own = start_reading(next);
        if (next->reading) {
            husk_status arrived = await_bucket(exchange, next, &shared);
            if (*own == HUSK_OK) *own = arrived;
        }
        next->reading = false;
        next->written = 0;
        if (!has_gradients || *own != HUSK_OK) memset(next->values, 0, next->span.bytes);
        if (shared == HUSK_OK)
            shared = hk_ranks_result(ranks, ranks->start_sum(ranks->context, next->values,
                                                             next->span.bytes / sizeof(float), HUSK_F32));
    }
    return shared;
}

husk_status hk_exchange_store(hk_exchange *exchange) {
    for (int i = 0; i < exchange->gradient_count; i++) hk_variable_changed(exchange->gradients[i]);
    for (int b = 0; b < exchange->bucket_count; b++) {
        const hk_variable_span *span = &exchange->buckets[b].span;
        if (span->bytes == 0) continue;
        HK_TRY(span->buffer->device->backend->write(span->buffer, span->offset, exchange->buckets[b].values,
                                                    span->bytes));
    }
    return HUSK_OK;
}
