#include "train/feed.h"

#include <stdlib.h>

#include "core/ops/batch.h"
#include "core/ops/leaf.h"
#include "husk/shape.h"
#include "io/model_info.h"
#include "train/prefetch.h"
#include "train/shuffle.h"

#define STREAM_MOVES 0xfffffffdu
#define STREAM_FIRST_MIRRORS 0xfffffffcu
#define WINDOW_BYTES (8 << 20)
/* The reference device widens all of a variable at each run, so a step would cost as much as the dataset. */
#define REFERENCE_BYTES (128 << 10)
#define MOST_CROP_PADDING (1 << 20)

struct hk_feed {
    husk_dataset *dataset;
    hk_feed_opts opts;
    husk_tensor *batch;

    /* On the device, for `rows` samples: all, or the window's. */
    hk_variable *samples, *targets, *picks;
    int64_t rows, pick_columns;
    int32_t *host_picks;

    /* Named arrays lie on the device whole. A second, tiny batch picks the numbers of their rows. */
    hk_variable *arrays[HK_MAX_ARRAYS], *row_numbers, *blanks;
    int32_t *host_row_numbers;
    husk_tensor *batch_rows;

    /* The pass. */
    int32_t *order;
    hk_stream moves;
    int64_t epoch, position;

    /* The window holds this rank's shares of the batches before `window_end`; the thread reads the next. */
    bool streams;
    int64_t window_batches, window_end, window_used;
    hk_prefetch prefetch;
};

static hk_batch_attrs attrs_of(const husk_dataset *dataset, const hk_feed_opts *opts) {
    bool moves = opts->flip || opts->crop_padding;
    return (hk_batch_attrs){opts->reflects, moves && hk_is_channels_last(dataset->info.shape)};
}

static husk_status check_opts(const husk_dataset *dataset, const hk_feed_opts *opts) {
    if (dataset->info.count > INT32_MAX)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "a dataset cannot have 2^31 samples or more");
    if (opts->crop_padding < 0 || opts->crop_padding > MOST_CROP_PADDING)
        return hk_fail(HUSK_ERR_ARGUMENT, "the padding for crops cannot be %d", opts->crop_padding);
    if (dataset->info.shape.rank >= HUSK_MAX_RANK || dataset->info.target_shape.rank >= HUSK_MAX_RANK)
        return hk_fail(HUSK_ERR_SHAPE, "samples and targets need a rank below %d, to be batched",
                       HUSK_MAX_RANK);
    if ((opts->flip || opts->crop_padding) && dataset->info.shape.rank < 2)
        return hk_fail(HUSK_ERR_SHAPE, "only pictures can be cropped or flipped, and these samples are %s",
                       hk_shape_text(dataset->info.shape).chars);
    if (!opts->reflects || !opts->crop_padding) return HUSK_OK;
    hk_batch_pictures pictures = hk_pictures_of(dataset->info.shape, attrs_of(dataset, opts));
    if (opts->crop_padding < hk_min(pictures.height, pictures.width)) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "a reflected shift of %d pixels does not fit pictures of %s",
                   opts->crop_padding, hk_shape_text(dataset->info.shape).chars);
}

static void choose_rows(hk_feed *feed, const husk_device *device) {
    const husk_dataset *dataset = feed->dataset;
    uint64_t room =
        device->info.kind == HUSK_DEVICE_REFERENCE ? REFERENCE_BYTES : device->info.memory_bytes / 4;
    if (feed->opts.resident_bytes) room = feed->opts.resident_bytes;
    if (room > device->info.max_buffer_bytes) room = device->info.max_buffer_bytes;
    uint64_t row_bytes = dataset->sample_bytes + dataset->target_bytes + feed->pick_columns * sizeof(int32_t);
    feed->rows = dataset->info.count;
    feed->streams = !dataset->samples || (uint64_t)feed->rows > room / row_bytes;
    if (!feed->streams) return;

    int64_t share = hk_ceil_div(hk_min(feed->opts.batch, feed->rows), feed->opts.ranks.size);
    int64_t window_rows = (int64_t)((room < WINDOW_BYTES ? room : WINDOW_BYTES) / row_bytes);
    feed->window_batches = hk_max(window_rows / share, 1);
    feed->rows = hk_min(feed->window_batches * share, feed->rows);
}

static hk_variable *new_rows(husk_device *device, husk_dtype dtype, int64_t rows, husk_shape row) {
    husk_shape shape = {.rank = row.rank + 1, .dims = {rows}};
    for (int i = 0; i < row.rank; i++) shape.dims[i + 1] = row.dims[i];
    return hk_variable_new(device, dtype, shape);
}

static husk_status make_variables(hk_feed *feed, husk_device *device) {
    const husk_dataset_info *info = &feed->dataset->info;
    feed->samples = new_rows(device, info->dtype, feed->rows, info->shape);
    feed->targets = new_rows(device, feed->dataset->target_bytes ? feed->dataset->target_dtype : HUSK_I32,
                             feed->rows, info->target_shape);
    feed->picks = new_rows(device, HUSK_I32, feed->rows, HUSK_SHAPE(feed->pick_columns));
    if (!feed->samples || !feed->targets || !feed->picks) return hk_failure();
    return hk_variables_place((hk_variable *[]){feed->samples, feed->targets, feed->picks}, 3);
}

static husk_status upload(hk_feed *feed, const void *samples, const void *targets) {
    HK_TRY(hk_variable_write(feed->samples, samples));
    return feed->dataset->target_bytes ? hk_variable_write(feed->targets, targets) : HUSK_OK;
}

static husk_tensor *leaf_of(husk_graph *graph, hk_variable *variable) {
    return hk_leaf(graph, &hk_op_variable, NULL, variable);
}

static husk_status set_up_arrays(hk_feed *feed, husk_graph *graph) {
    const husk_dataset *dataset = feed->dataset;
    for (int i = 0; i < dataset->array_count; i++) {
        const hk_named_array *array = &dataset->arrays[i];
        feed->arrays[i] = new_rows(graph->device, array->dtype, dataset->info.count, array->shape);
        if (!feed->arrays[i]) return hk_failure();
        HK_TRY(hk_variable_write(feed->arrays[i], array->values));
    }
    feed->host_row_numbers = hk_alloc(feed->rows, sizeof *feed->host_row_numbers);
    feed->row_numbers = new_rows(graph->device, HUSK_I32, feed->rows, HUSK_SCALAR);
    feed->blanks = new_rows(graph->device, HUSK_U8, feed->rows, HUSK_SHAPE(1, 1));
    if (!feed->host_row_numbers || !feed->row_numbers || !feed->blanks) return hk_failure();
    HK_TRY(hk_variable_write(feed->blanks, feed->host_row_numbers));
    for (int32_t i = 0; i < feed->rows; i++) feed->host_row_numbers[i] = i;
    HK_TRY(hk_variable_write(feed->row_numbers, feed->host_row_numbers));
    feed->batch_rows =
        hk_batch_targets(hk_batch_samples(leaf_of(graph, feed->blanks), feed->batch->inputs[1],
                                          leaf_of(graph, feed->row_numbers), (hk_batch_attrs){0}));
    return feed->batch_rows ? HUSK_OK : hk_failure();
}

static husk_status set_up(hk_feed *feed, husk_graph *graph) {
    const husk_dataset *dataset = feed->dataset;
    HK_TRY(check_opts(dataset, &feed->opts));
    feed->pick_columns = feed->opts.flip || feed->opts.crop_padding ? HK_PICK_COLUMNS : 1;
    choose_rows(feed, graph->device);
    feed->order = hk_alloc(dataset->info.count, sizeof *feed->order);
    feed->host_picks = hk_alloc(feed->rows, feed->pick_columns * sizeof *feed->host_picks);
    if (!feed->order || !feed->host_picks) return hk_failure();
    HK_TRY(make_variables(feed, graph->device));
    HK_TRY(feed->streams ? hk_prefetch_init(&feed->prefetch, dataset, feed->rows)
                         : upload(feed, dataset->samples, dataset->targets));
    feed->batch = hk_batch_samples(leaf_of(graph, feed->samples), leaf_of(graph, feed->picks),
                                   leaf_of(graph, feed->targets), attrs_of(dataset, &feed->opts));
    if (!feed->batch) return hk_failure();
    return dataset->array_count > 0 ? set_up_arrays(feed, graph) : HUSK_OK;
}

hk_feed *hk_feed_new(husk_graph *graph, husk_dataset *dataset, const hk_feed_opts *opts) {
    hk_feed *feed = hk_alloc(1, sizeof *feed);
    if (!feed) return NULL;
    feed->dataset = hk_dataset_retain(dataset);
    feed->opts = *opts;
    if (set_up(feed, graph) == HUSK_OK) return feed;
    hk_feed_free(feed);
    return NULL;
}

void hk_feed_free(hk_feed *feed) {
    if (!feed) return;
    hk_prefetch_free(&feed->prefetch);
    hk_variable_release(feed->samples);
    hk_variable_release(feed->targets);
    hk_variable_release(feed->picks);
    for (int i = 0; i < HK_MAX_ARRAYS; i++) hk_variable_release(feed->arrays[i]);
    hk_variable_release(feed->row_numbers);
    hk_variable_release(feed->blanks);
    free(feed->host_row_numbers);
    free(feed->host_picks);
    free(feed->order);
    husk_dataset_free(feed->dataset);
    free(feed);
}

husk_tensor *hk_feed_samples(const hk_feed *feed) {
    return feed->batch;
}

husk_tensor *hk_feed_array(const hk_feed *feed, int index) {
    return husk_gather_rows(leaf_of(feed->batch->graph, feed->arrays[index]), feed->batch_rows);
}

/* How a picture moves depends on its position in the pass, and so not on batches, ranks or windows. */
static void set_pick(hk_feed *feed, int64_t index, int64_t row, int64_t position) {
    int32_t *pick = feed->host_picks + index * feed->pick_columns;
    pick[HK_PICK_ROW] = (int32_t)row;
    if (feed->pick_columns == 1) return;
    int padding = feed->opts.crop_padding;
    uint64_t shifts = 2 * (uint64_t)padding + 1;
    uint64_t draw = hk_stream_below(feed->moves, position, 2 * shifts * shifts);
    hk_stream first_mirrors = {feed->moves.seed, 0, STREAM_FIRST_MIRRORS};
    uint64_t turns = feed->opts.alternates
                         ? hk_stream_bits(first_mirrors, feed->order[position]) + (uint64_t)feed->epoch
                         : draw;
    pick[HK_PICK_MIRROR] = feed->opts.flip && turns % 2;
    pick[HK_PICK_DOWN] = (int32_t)(draw / 2 % shifts) - padding;
    pick[HK_PICK_RIGHT] = (int32_t)(draw / 2 / shifts) - padding;
}

static hk_batch batch_at(const hk_feed *feed, int64_t start) {
    int64_t rows = hk_min(feed->opts.batch, feed->dataset->info.count - start);
    hk_share share = hk_ranks_share(&feed->opts.ranks, rows);
    return (hk_batch){start, rows, share, start + share.first};
}

static int64_t end_of_next_window(const hk_feed *feed) {
    return hk_min(feed->window_end + feed->window_batches * feed->opts.batch, feed->dataset->info.count);
}

static void prefetch_next_window(hk_feed *feed) {
    int64_t count = 0;
    for (int64_t start = feed->window_end; start < end_of_next_window(feed); start += feed->opts.batch) {
        hk_batch batch = batch_at(feed, start);
        for (int64_t position = batch.position; position < batch.position + batch.share.count; position++) {
            set_pick(feed, count, count, position);
            feed->prefetch.indices[count++] = feed->order[position];
        }
    }
    hk_prefetch_start(&feed->prefetch, count);
}

static husk_status move_window(hk_feed *feed) {
    HK_TRY(hk_prefetch_finish(&feed->prefetch));
    HK_TRY(upload(feed, feed->prefetch.samples, feed->prefetch.targets));
    HK_TRY(hk_variable_write(feed->picks, feed->host_picks));
    for (int64_t i = 0; feed->row_numbers && i < feed->prefetch.count; i++)
        feed->host_row_numbers[i] = (int32_t)feed->prefetch.indices[i];
    if (feed->row_numbers) HK_TRY(hk_variable_write(feed->row_numbers, feed->host_row_numbers));
    feed->window_end = end_of_next_window(feed);
    feed->window_used = 0;
    prefetch_next_window(feed);
    return HUSK_OK;
}

void hk_feed_set_epoch(hk_feed *feed, int64_t epoch) {
    feed->epoch = epoch;
}

husk_status hk_feed_start(hk_feed *feed, uint64_t seed, uint64_t counter, int64_t position) {
    hk_prefetch_abandon(&feed->prefetch);
    int32_t count = (int32_t)feed->dataset->info.count;
    for (int32_t i = 0; i < count; i++) feed->order[i] = i;
    if (feed->opts.shuffle) hk_shuffle(feed->order, count, (hk_stream){seed, counter, HK_STREAM_SHUFFLE});
    feed->moves = (hk_stream){seed, counter, STREAM_MOVES};
    feed->position = feed->window_end = position;
    if (feed->streams) {
        prefetch_next_window(feed);
        return HUSK_OK;
    }
    for (int32_t i = 0; i < count; i++) set_pick(feed, i, feed->order[i], i);
    return hk_variable_write(feed->picks, feed->host_picks);
}

husk_status hk_feed_next(hk_feed *feed, hk_batch *batch) {
    *batch = batch_at(feed, feed->position);
    feed->position += batch->rows;
    if (!feed->streams) return HUSK_OK;
    if (batch->start == feed->window_end) HK_TRY(move_window(feed));
    batch->position = feed->window_used;
    feed->window_used += batch->share.count;
    return HUSK_OK;
}
