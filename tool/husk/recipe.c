#include "tool/husk/recipe.h"

#include <stdlib.h>
#include <string.h>

#include "tool/husk/head.h"

enum {
    USUAL_EPOCHS = 3,
    SMALL_BATCH = 32,
    SMALL_DATA = 4096,   /* samples */
    LEAST_UPDATES = 400, /* with fewer, a network stays far from what its data allows */
    MOST_PICTURE_EPOCHS = 30,
    /* Rows cost little, so they get more epochs, as long as that takes only so many updates. */
    ROW_EPOCHS = 20,
    ROW_UPDATES = 6000,
    MOST_ROW_EPOCHS = 200
};

/* A few hundred rows are soon learned by heart. What holds that off is the decay summed over all updates. */
#define ROW_DECAY_SUM 600.0
#define MOST_ROW_DECAY 1.5
#define BACKBONE_RATE 1e-5

static husk_optimizer with_options(husk_optimizer optimizer, const arguments *args) {
    optimizer.rate = given_or(args->rate, optimizer.rate);
    optimizer.momentum = given_or(args->momentum, optimizer.momentum);
    optimizer.weight_decay = given_or(args->weight_decay, optimizer.weight_decay);
    optimizer.nesterov = args->nesterov || (optimizer.nesterov && optimizer.momentum > 0);
    return optimizer;
}

static husk_optimizer optimizer_of(const arguments *args, const hk_recipe *advice) {
    husk_optimizer_kind kind = args->optimizer ? (husk_optimizer_kind)args->optimizer : HUSK_OPTIMIZER_ADAMW;
    double rate = advice->rate > 0 ? advice->rate : 3e-3;
    return with_options(kind == HUSK_OPTIMIZER_ADAMW  ? husk_adamw(rate)
                        : kind == HUSK_OPTIMIZER_ADAM ? husk_adam(rate)
                        : kind == HUSK_OPTIMIZER_MUON ? husk_muon(rate)
                                                      : husk_optimizer_of(kind, rate, 0, 0),
                        args);
}

/* The advice for photographs is for convolutions that start from nothing. A run of the first release goes on
 * as it began. */
static hk_recipe advice_for(const session *s) {
    const arguments *args = &s->args;
    hk_recipe advice = hk_recipe_for(s->data[HUSK_TRAIN]);
    bool is_fresh = is_network(args->model) && !args->weights && strcmp(args->model, "mlp") != 0;
    bool began_without = s->resumed && hk_info_of(s->resumed)->sample_kind == HK_SAMPLES_UNKNOWN;
    if (advice.is_advice && (!is_fresh || began_without)) return (hk_recipe){0};
    bool is_short = args->epochs > 0 && args->epochs < advice.least_epochs;
    if (advice.is_advice && (args->flip || args->crop || is_short)) advice.augment = NULL;
    return advice;
}

static void follow_data(const session *s, const hk_recipe *advice, husk_fit_opts *opts) {
    const arguments *args = &s->args;
    const husk_dataset *data = s->data[HUSK_TRAIN];
    if (advice->batch > 0) {
        opts->batch = args->batch ? args->batch : advice->batch;
        opts->epochs = args->epochs ? args->epochs : hk_recipe_epochs(advice, data);
        return;
    }
    bool are_rows = data->info.shape.rank == 1;
    opts->batch = args->batch ? args->batch : data->info.count <= SMALL_DATA ? SMALL_BATCH : HK_DEFAULT_BATCH;
    int64_t updates = hk_ceil_div(hk_ceil_div(data->info.count, opts->batch), hk_max(args->accumulate, 1));
    int64_t epochs =
        hk_min(hk_ceil_div(LEAST_UPDATES, updates), are_rows ? MOST_ROW_EPOCHS : MOST_PICTURE_EPOCHS);
    if (are_rows) epochs = hk_max(epochs, hk_min(ROW_EPOCHS, ROW_UPDATES / updates));
    opts->epochs = args->epochs ? args->epochs : (int)hk_max(epochs, USUAL_EPOCHS);

    husk_optimizer *optimizer = &opts->optimizer;
    bool starts_afresh = is_network(args->model) && !args->weights;
    if (are_rows && starts_afresh && optimizer->kind == HUSK_OPTIMIZER_ADAMW && isnan(args->weight_decay) &&
        isnan(args->rate))
        optimizer->weight_decay = fmax(fmin(ROW_DECAY_SUM / (double)(updates * opts->epochs), MOST_ROW_DECAY),
                                       optimizer->weight_decay);
}

/* Reads a number of 0 or more that fills `length` chars. */
static bool read_amount(const char *text, size_t length, double *value) {
    return hk_parse_double(text, length, '.', value) && *value >= 0 && isfinite((float)*value);
}

static bool make_groups(const text_list *rates, hk_pool *pool, husk_fit_opts *opts) {
    husk_group *groups = hk_pool_alloc(pool, (size_t)rates->count, sizeof *groups);
    for (int i = 0; groups && i < rates->count; i++) {
        char *pattern = hk_pool_strdup(pool, rates->values[i]);
        if (!is_made(pattern)) return false;
        char *equals = strrchr(pattern, '=');
        if (!equals || !read_amount(equals + 1, strlen(equals + 1), &groups[i].rate) || groups[i].rate == 0)
            return wrong_usage("--group-lr takes a pattern and a rate above 0, as in fc=0.01, not '%s'",
                               pattern);
        *equals = '\0';
        groups[i].pattern = pattern;
    }
    opts->groups = groups;
    opts->group_count = rates->count;
    return is_made(groups);
}

/* The usual rate suits a new head, and would wipe out what the layers before it know. */
static bool spare_backbone(const session *s, hk_pool *pool, husk_fit_opts *opts) {
    if (!s->has_trained_backbone || s->args.optimizer || !isnan(s->args.rate)) return true;
    husk_group *groups = hk_pool_alloc(pool, (size_t)opts->group_count + 1, sizeof *groups);
    if (!is_made(groups)) return false;
    for (int i = 0; i < opts->group_count; i++) groups[i] = opts->groups[i];
    groups[opts->group_count++] = (husk_group){.pattern = NEW_HEAD, .rate = opts->optimizer.rate};
    opts->groups = groups;
    say("fine-tuning with --lr %g --group-lr %s=%g", BACKBONE_RATE, NEW_HEAD, opts->optimizer.rate);
    opts->optimizer.rate = BACKBONE_RATE;
    return true;
}

/* --- speedrun ---------------------------------------------------------------------------------------- */

bool follows_speedrun(const session *s) {
    const arguments *args = &s->args;
    return strcmp(args->model, "speedrun") == 0 && !args->weights && hk_has_labels(s->data[HUSK_TRAIN]) &&
           (!args->optimizer || args->optimizer == HUSK_OPTIMIZER_MUON) &&
           (!args->loss || !hk_equal_ignoring_case(args->loss, "bce"));
}

static bool follow_speedrun(const session *s, hk_pool *pool, husk_fit_opts *opts) {
    const arguments *args = &s->args;
    if (args->group_rates.count > 0)
        return wrong_usage(
            "speedrun's recipe has groups of its own, so --group-lr needs another --optimizer");
    husk_group *groups = hk_pool_alloc(pool, HUSK_SPEEDRUN_GROUPS, sizeof *groups);
    opts->epochs = args->epochs;
    opts->batch = args->batch;
    opts->augment = args->augment;
    if (!is_made(groups) || !is_ok(husk_speedrun_recipe(s->data[HUSK_TRAIN], groups, opts))) return false;
    /* Without tensor cores this comes to fp32. */
    if (!args->precision) s->model->opts.precision = HUSK_PRECISION_BF16;
    if (args->flip || args->crop) opts->augment = args->augment;
    if (args->schedule) opts->schedule.kind = (husk_schedule_kind)args->schedule;
    opts->optimizer = with_options(opts->optimizer, args);
    opts->label_smoothing = given_or(args->label_smoothing, opts->label_smoothing);
    return true;
}

/* --- Class weights ----------------------------------------------------------------------------------- */

/* Each class weighs as much in all as any other. */
static bool balance(const husk_dataset *data, hk_pool *pool, float *weights) {
    int64_t *samples = hk_pool_alloc(pool, (size_t)data->info.class_count, sizeof *samples), occurring = 0;
    if (!is_made(samples)) return false;
    for (int64_t i = 0; i < data->info.count; i++)
        occurring += samples[((const int32_t *)data->targets)[i]]++ == 0;
    for (int c = 0; c < data->info.class_count; c++) {
        if (samples[c] > 0) weights[c] = (float)((double)data->info.count / (double)(occurring * samples[c]));
    }
    return true;
}

static int find_class(const husk_dataset *data, const char *name) {
    int found = -1;
    for (int c = 0; c < data->info.class_count; c++) {
        if (strcmp(data->class_names[c], name) == 0) return c;
        if (hk_equal_ignoring_case(data->class_names[c], name)) found = c;
    }
    return found;
}

static bool read_weights(char *list, const husk_dataset *data, float *weights) {
    bool has_names = strchr(list, '=');
    int count = 0;
    for (char *rest, *item = strtok_r(list, ",", &rest); item; item = strtok_r(NULL, ",", &rest), count++) {
        char *equals = strrchr(item, '=');
        const char *number = equals ? equals + 1 : item;
        double weight;
        if (has_names != (equals != NULL) || !read_amount(number, strlen(number), &weight))
            return wrong_usage(
                "--class-weights takes balanced, a number for each class, or NAME=X,..., not '%s'", item);
        if (equals) *equals = '\0';
        int index = equals ? find_class(data, item) : count;
        if (index < 0) return fail("--class-weights: there is no class \"%s\"", item);
        if (index < data->info.class_count) weights[index] = (float)weight;
    }
    return has_names || count == data->info.class_count ||
           fail("--class-weights has %d numbers, but there are %d classes", count, data->info.class_count);
}

static bool make_class_weights(const session *s, hk_pool *pool, husk_fit_opts *opts) {
    if (!hk_has_labels(s->data[HUSK_TRAIN]))
        return fail("--class-weights has no effect on data without classes");
    husk_dataset *data = hk_dataset_for_model(s->data[HUSK_TRAIN], s->model);
    if (!is_made(data)) return false;
    const husk_tensor *output = husk_graph_tensor(s->model, HUSK_OUTPUTS, 0);
    int count = (int)hk_max(data->info.class_count, output->shape.rank > 1 ? output->shape.dims[1] : 0);
    float *weights = hk_pool_alloc(pool, (size_t)count, sizeof *weights);
    char *list = hk_pool_strdup(pool, s->args.class_weights);
    bool ok = is_made(weights) && is_made(list);
    for (int c = 0; ok && c < count; c++) weights[c] = 1;
    ok = ok &&
         (strcmp(list, "balanced") == 0 ? balance(data, pool, weights) : read_weights(list, data, weights));
    husk_dataset_free(data);
    opts->class_weights = weights;
    opts->class_weight_count = count;
    return ok;
}

bool make_recipe(const session *s, hk_pool *pool, husk_fit_opts *opts) {
    const arguments *args = &s->args;
    hk_recipe advice = advice_for(s);
    *opts = (husk_fit_opts){.optimizer = optimizer_of(args, &advice),
                            .augment = args->augment ? args->augment : advice.augment,
                            .schedule = {.kind = (husk_schedule_kind)args->schedule},
                            .freeze = args->freeze,
                            .loss_name = args->loss,
                            .accumulate = args->accumulate,
                            .clip_norm = given_or(args->clip_norm, 0),
                            .label_smoothing = given_or(args->label_smoothing, 0),
                            .seed = args->seed,
                            .no_shuffle = args->no_shuffle,
                            .flip = args->flip,
                            .crop_padding = args->crop,
                            .patience = args->patience,
                            .keep_best = args->keep_best,
                            .monitor_metric = args->monitor,
                            .ema = given_or(args->ema, 0)};
    if (!follows_speedrun(s))
        follow_data(s, &advice, opts);
    else if (!follow_speedrun(s, pool, opts))
        return false;
    if (opts->augment && !args->augment) say("augmenting with --augment %s", opts->augment);
    put("augment", text_json(opts->augment));
    return (args->group_rates.count == 0 || make_groups(&args->group_rates, pool, opts)) &&
           spare_backbone(s, pool, opts) && (!args->class_weights || make_class_weights(s, pool, opts));
}

const char *views_of_recipe(const session *s, const husk_fit_opts *opts) {
    hk_augment_list list;
    if (!follows_speedrun(s) || hk_augment_parse(opts->augment, &list) != HUSK_OK) return NULL;
    bool flips = opts->flip || list.alternating_flip > 0 || list.ops.flip > 0;
    bool shifts = opts->crop_padding || list.reflect > 0 || list.ops.shift > 0;
    return flips && shifts ? "flip,shift" : flips ? "flip" : shifts ? "shift" : NULL;
}
