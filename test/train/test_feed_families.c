/* Batches on the device: order, windows, augmentation and preprocessing. */
#include <string.h>

#include "core/ops/batch.h"
#include "core/runtime/plan.h"
#include "test/support/training.h"
#include "train/shuffle.h"
#include "train/task.h"

#define COUNT 203
#define BATCH 7
#define CHANNELS 3
#define HEIGHT 4
#define WIDTH 5
#define PIXELS (CHANNELS * HEIGHT * WIDTH)
#define TARGETS 61 /* more than a sample has elements */

/* No two elements of the dataset are equal, and none is 0. */
static husk_status read_numbered(void *broken, int64_t index, void *sample, void *target) {
    for (int i = 0; i < PIXELS; i++) ((float *)sample)[i] = (float)(index * 100 + i + 1);
    for (int i = 0; i < TARGETS; i++) ((float *)target)[i] = (float)(index * 100 + i);
    return broken && index == 100 ? HUSK_ERR_IO : HUSK_OK;
}

static husk_dataset *numbered_dataset(bool in_memory, void *broken) {
    static float samples[COUNT][PIXELS], targets[COUNT][TARGETS];
    husk_dataset_source source = {
        .count = COUNT, .shape = HUSK_SHAPE(CHANNELS, HEIGHT, WIDTH), .target_shape = HUSK_SHAPE(TARGETS)};
    if (in_memory) {
        for (int i = 0; i < COUNT; i++) read_numbered(NULL, i, samples[i], targets[i]);
        source.samples = samples;
        source.targets = &targets[0][0];
    } else {
        source.read = read_numbered;
        source.user = broken;
    }
    return husk_dataset_new(&source, NULL);
}

typedef struct pass {
    float samples[COUNT][PIXELS], targets[COUNT][TARGETS];
} pass;

/* Fills in this rank's rows of a pass from `position` on. */
static husk_status feed_pass(husk_device *device, husk_dataset *data, hk_feed_opts opts, uint64_t counter,
                             int64_t position, pass *rows) {
    husk_graph *graph = husk_graph_new(device, NULL);
    hk_feed *feed = hk_feed_new(graph, data, &opts);
    assert_non_null(feed);
    hk_output outputs[] = {{.tensor = hk_feed_samples(feed)},
                           {.tensor = hk_batch_targets(hk_feed_samples(feed))}};
    hk_feed_set_epoch(feed, (int64_t)counter);
    husk_status status = hk_feed_start(feed, 1, counter, position);
    for (hk_batch batch = {0}; status == HUSK_OK && batch.start + batch.rows < COUNT;) {
        status = hk_feed_next(feed, &batch);
        if (status != HUSK_OK || batch.share.count == 0) continue;
        hk_plan *plan = NULL;
        int64_t first = batch.start + batch.share.first;
        assert_ok(husk_set_symbol(graph, HUSK_ANY, batch.share.count));
        assert_ok(hk_plan_get(graph, &(hk_request){.outputs = outputs, .output_count = 2}, &plan));
        assert_ok(
            hk_plan_run(plan, &(hk_run_args){.scalars[HK_BATCH_POSITION_SLOT] = (int32_t)batch.position}));
        assert_ok(hk_plan_read(plan, 0, rows->samples[first], batch.share.count * sizeof rows->samples[0]));
        assert_ok(hk_plan_read(plan, 1, rows->targets[first], batch.share.count * sizeof rows->targets[0]));
    }
    hk_feed_free(feed);
    husk_graph_free(graph);
    return status;
}

static bool is_moved(const float *got, int index, int down, int right, bool mirror) {
    for (int i = 0; i < PIXELS; i++) {
        int y = i / WIDTH % HEIGHT + down, x = (mirror ? WIDTH - 1 - i % WIDTH : i % WIDTH) + right;
        bool inside = y >= 0 && y < HEIGHT && x >= 0 && x < WIDTH;
        int want = inside ? index * 100 + (i / (HEIGHT * WIDTH) * HEIGHT + y) * WIDTH + x + 1 : 0;
        if (got[i] != (float)want) return false;
    }
    return true;
}

/* Each sample comes once, with its targets. Returns a bit for each of the 18 moves that occurred. */
static int moves_in(const pass *rows) {
    bool seen[COUNT] = {0};
    int moves = 0;
    for (int row = 0; row < COUNT; row++) {
        int index = (int)rows->targets[row][0] / 100, move = 0;
        assert_false(seen[index]);
        seen[index] = true;
        for (int i = 0; i < TARGETS; i++) assert_true(rows->targets[row][i] == (float)(index * 100 + i));
        while (move < 18 && !is_moved(rows->samples[row], index, move / 3 % 3 - 1, move % 3 - 1, move >= 9))
            move++;
        assert_in_range(move, 0, 17);
        moves |= 1 << move;
    }
    return moves;
}

static void passes_shuffle_shift_and_mirror(void **state) {
    static pass rows, again;
    husk_device *device = husk_graph_device(*state);
    husk_dataset *data = numbered_dataset(true, NULL);
    hk_feed_opts opts = {.batch = BATCH, .ranks.size = 1};
    assert_ok(feed_pass(device, data, opts, 0, 0, &rows));
    assert_int_equal(moves_in(&rows), 1 << 4);
    for (int row = 0; row < COUNT; row++) assert_true(rows.targets[row][0] == (float)row * 100);

    opts.shuffle = opts.flip = true;
    assert_ok(feed_pass(device, data, opts, 0, 0, &rows));
    assert_int_equal(moves_in(&rows), 1 << 4 | 1 << 13);
    opts.crop_padding = 1;
    assert_ok(feed_pass(device, data, opts, 1, 0, &again));
    assert_int_equal(moves_in(&again), (1 << 18) - 1);
    assert_memory_not_equal(rows.targets, again.targets, sizeof rows.targets);
    husk_dataset_free(data);
}

static void flips_alternate(void **state) {
    static pass rows;
    husk_dataset *data = numbered_dataset(true, NULL);
    hk_feed_opts opts = {.batch = BATCH, .ranks.size = 1, .shuffle = true, .flip = true, .alternates = true};
    int mirrors[COUNT] = {0};
    for (uint64_t epoch = 3; epoch < 5; epoch++) {
        assert_ok(feed_pass(husk_graph_device(*state), data, opts, epoch, 0, &rows));
        assert_int_equal(moves_in(&rows), 1 << 4 | 1 << 13);
        for (int row = 0; row < COUNT; row++) {
            int index = (int)rows.targets[row][0] / 100;
            mirrors[index] += is_moved(rows.samples[row], index, 0, 0, true);
        }
    }
    for (int i = 0; i < COUNT; i++) assert_int_equal(mirrors[i], 1);
    husk_dataset_free(data);
}

/* A picture [2, 3], or the same with two channels last, shifted one way, and mirrored and shifted the other.
 */
static void shifts_reflect_in_either_layout(void **state) {
    husk_graph *graph = *state;
    husk_tensor *picks = input_of(graph, HUSK_I32, HUSK_SHAPE(2, HK_PICK_COLUMNS), 0, 1, 2, 0, 0, -1, -2, 1);
    husk_tensor *targets = input_of(graph, HUSK_I32, HUSK_SHAPE(1), 0);
    assert_ok(husk_set_symbol(graph, HUSK_ANY, 2));
    husk_tensor *planes = input_of(graph, HUSK_F32, HUSK_SHAPE(1, 2, 3), 1, 2, 3, 4, 5, 6);
    assert_reads(hk_batch_samples(planes, picks, targets, (hk_batch_attrs){.reflects = true}), 0, 6, 5, 4, 3,
                 2, 1, 4, 5, 6, 1, 2, 3);
    husk_tensor *pixels =
        input_of(graph, HUSK_F32, HUSK_SHAPE(1, 2, 3, 2), 1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6);
    assert_reads(hk_batch_samples(pixels, picks, targets, (hk_batch_attrs){.channels_last = true}), 0, 6, -6,
                 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, -1, 0, 0, 0, 0);
}

static void windows_ranks_and_restarts_give_the_same_rows(void **state) {
    static pass want, got;
    husk_device *device = husk_graph_device(*state), *reference = open_reference_device();
    husk_dataset *held = numbered_dataset(true, NULL), *called = numbered_dataset(false, NULL),
                 *broken = numbered_dataset(false, &got);
    hk_feed_opts opts = {.batch = BATCH, .ranks.size = 1, .shuffle = true, .flip = true, .crop_padding = 2};
    assert_ok(feed_pass(reference, held, opts, 5, 0, &want));

    const uint64_t limits[] = {0, 1, 12000};
    for (int i = 0; i < 2 * HK_COUNT(limits); i++) {
        const int position = i % 2 ? 2 * BATCH : 0;
        memset(&got, 0, sizeof got);
        opts.resident_bytes = limits[i / 2];
        opts.ranks.size = i % 3 ? 1 : 9;
        for (opts.ranks.rank = 0; opts.ranks.rank < opts.ranks.size; opts.ranks.rank++)
            assert_ok(feed_pass(device, i % 2 ? called : held, opts, 5, position, &got));
        assert_memory_equal(got.samples[position], want.samples[position],
                            sizeof got.samples[0] * (COUNT - position));
        assert_memory_equal(got.targets[position], want.targets[position],
                            sizeof got.targets[0] * (COUNT - position));
    }
    opts.ranks = (husk_collective){.size = 1};
    assert_fails(feed_pass(device, broken, opts, 5, 0, &got), HUSK_ERR_IO, "100");
    husk_dataset_free(held);
    husk_dataset_free(called);
    husk_dataset_free(broken);
    husk_device_free(reference);
}

static void every_order_is_equally_likely(void **state) {
    (void)state;
    int counts[9] = {0};
    for (uint64_t counter = 0; counter < 6000; counter++) {
        int32_t order[] = {0, 1, 2};
        hk_shuffle(order, 3, (hk_stream){.seed = 1, .counter = counter});
        counts[order[0] * 3 + order[1]]++;
    }
    for (int i = 0; i < 9; i++)
        if (i % 4) assert_in_range(counts[i], 880, 1120); /* four standard deviations */
}

static husk_tensor *keep_output(husk_tensor *output, husk_tensor *target, void *kept) {
    *(husk_tensor **)kept = output;
    return husk_mse_loss(output, target, NULL);
}

static void bytes_get_the_models_preprocessing(void **state) {
    husk_output(husk_input(*state, "x", HUSK_F32, HUSK_SHAPE(husk_symbol(*state, "n"), 3, 1, 2)), "y");
    assert_ok(
        husk_set_preprocess(*state, &(husk_preprocess){.scale = 0.5f, .mean = {1, 2, 3}, .std = {1, 2, 4}}));
    const uint8_t pixels[] = {2, 4, 8, 12, 14, 254};
    husk_dataset *data = husk_dataset_new(
        &(husk_dataset_source){.count = 1, .shape = HUSK_SHAPE(3, 1, 2), .dtype = HUSK_U8, .samples = pixels},
        NULL);
    hk_task task;
    hk_batch batch;
    husk_tensor *output = NULL;
    assert_ok(hk_task_init(
        &task, *state, data,
        &(hk_task_opts){.feed = {.batch = 1, .ranks.size = 1}, .loss = keep_output, .loss_user = &output}));
    assert_ok(hk_feed_start(task.feed, 0, 0, 0));
    assert_ok(hk_task_next(&task, &batch));
    assert_reads(output, 1e-7, 0, 1, 1, 2, 1, 31);
    hk_task_free(&task);
    husk_dataset_free(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        device_test(passes_shuffle_shift_and_mirror),
        device_test(flips_alternate),
        device_test(shifts_reflect_in_either_layout),
        device_test(windows_ranks_and_restarts_give_the_same_rows),
        device_test(every_order_is_equally_likely),
        device_test(bytes_get_the_models_preprocessing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
