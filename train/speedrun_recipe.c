/* The recipe of Keller Jordan's airbench, which is for 50,000 pictures, carried over to any number. */
#include <string.h>

#include "io/data/dataset.h"
#include "train/tasks/type.h"

#define LARGEST_BATCH 2000
#define SMALLEST_BATCH 100
#define STEPS_AN_EPOCH 25
#define EPOCHS 8
#define LEAST_STEPS 200

/* For each sample of the batch: airbench sums its loss, and Husk takes the mean. */
#define BIAS_RATE 0.053
#define HEAD_RATE 0.67
#define DECAY 2e-6 /* the share that SGD's weights lose */

/* Muon makes a step of full size from however few samples, so the last batch must not be a short one. */
static int batch_for(int64_t count) {
    int64_t wanted = hk_min(hk_max(hk_ceil_div(count, STEPS_AN_EPOCH), SMALLEST_BATCH), LARGEST_BATCH);
    return (int)hk_ceil_div(count, hk_ceil_div(count, wanted));
}

static const char *augmentation_for(const husk_dataset *data) {
    static const char *const lists[2][2] = {{"reflect=1", "alternating-flip,reflect=1"},
                                            {"reflect=2", "alternating-flip,reflect=2"}};
    husk_shape shape = data->info.shape, picture = hk_picture_shape(shape);
    if (shape.rank < 2) return NULL;
    if (picture.rank == 3) shape = picture;
    int64_t side = hk_min(shape.dims[shape.rank - 2], shape.dims[shape.rank - 1]);
    return side < 8 ? NULL : lists[side >= 24][!hk_names_forbid_mirrors(data)];
}

husk_status husk_speedrun_recipe_sized(const husk_dataset *data, husk_group groups[HUSK_SPEEDRUN_GROUPS],
                                       husk_fit_opts *given, size_t size) {
    static const husk_optimizer sgd = {.kind = HUSK_OPTIMIZER_SGD, .nesterov = true, .momentum = 0.85};
    husk_fit_opts opts;
    if (!data) return hk_null_handle("dataset");
    if (!groups || !given)
        return hk_fail(HUSK_ERR_ARGUMENT, "the recipe needs options and groups to fill in");
    HK_TRY(hk_read_opts(&opts, sizeof opts, given, size));
    if (!hk_has_labels(data))
        return hk_fail(HUSK_ERR_ARGUMENT, "speedrun's recipe is for pictures with class labels");
    int64_t count = data->info.count;
    if (opts.batch <= 0) opts.batch = batch_for(count);
    if (opts.epochs == 0)
        opts.epochs = (int)hk_max(hk_ceil_div(LEAST_STEPS, hk_ceil_div(count, opts.batch)), EPOCHS);
    if (!opts.augment) opts.augment = augmentation_for(data);

    double rows = (double)hk_min(opts.batch * hk_max(opts.accumulate, 1), count);
    groups[0] = (husk_group){
        .pattern = "*.bias", .optimizer = &sgd, .rate = BIAS_RATE * rows, .weight_decay = DECAY / BIAS_RATE};
    groups[1] = (husk_group){
        .pattern = "fc", .optimizer = &sgd, .rate = HEAD_RATE * rows, .weight_decay = DECAY / HEAD_RATE};
    opts.groups = groups;
    opts.group_count = HUSK_SPEEDRUN_GROUPS;
    opts.optimizer = (husk_optimizer){.kind = HUSK_OPTIMIZER_MUON,
                                      .nesterov = true,
                                      .rate = 0.24,
                                      .momentum = 0.6,
                                      .newton_schulz_steps = 3,
                                      .fixed_norm = true};
    opts.schedule = (husk_schedule){.kind = HUSK_SCHEDULE_LINEAR};
    opts.label_smoothing = 0.2;
    opts.standardize_pixels = hk_picture_shape(data->info.shape).rank == 3;
    hk_write_result(given, size, &opts, sizeof opts);
    return HUSK_OK;
}
