/* husk prepare */
#include "tool/husk/internals.h"
#include "tool/husk/recipe.h"
#include "tool/husk/session.h"

static bool open_job(session *s, hk_pool *pool, husk_prepare_opts *opts, husk_fit_opts *fit) {
    const arguments *args = &s->args;
    *opts = (husk_prepare_opts){.batch = args->batch ? args->batch : HK_DEFAULT_BATCH, .train = args->train};
    if (!args->data) {
        *fit = (husk_fit_opts){.accumulate = args->accumulate,
                               .clip_norm = given_or(args->clip_norm, 0),
                               .label_smoothing = given_or(args->label_smoothing, 0),
                               .loss_name = args->loss,
                               .optimizer = args->optimizer == HUSK_OPTIMIZER_MUON ? husk_muon(3e-3)
                                                                                   : (husk_optimizer){0},
                               .freeze = args->freeze,
                               .augment = args->augment,
                               .flip = args->flip,
                               .crop_padding = args->crop};
        if (args->class_weights) return wrong_usage("--class-weights needs --data");
        return open_model(s) && model_output(s);
    }
    husk_data_split split = args->train ? HUSK_TRAIN : HUSK_TEST;
    if (!open_model_and_data(s, split)) return false;
    opts->data = s->data[split];
    if (!args->train) return true;
    if (!make_recipe(s, pool, fit)) return false;
    opts->batch = fit->batch;
    return true;
}

static bool has_fixed_batch(const husk_graph *model) {
    const husk_tensor *input = husk_graph_tensor(model, HUSK_INPUTS, 0);
    return input && input->shape.rank > 0 && input->shape.dims[0] >= 0;
}

/* The other commands record a few ops of their own. `bench` also gives the inputs their sizes. */
static bool rehearse_commands(session *s, int batch) {
    const husk_tensor *input = husk_graph_tensor(s->model, HUSK_INPUTS, 0);
    if (has_places(s->model) && husk_shape_count(input_shape(s, input, 1)) < 0) return true;
    hk_prepare_for_batch(s->device, batch);
    if (!has_fixed_batch(s->model)) s->args.batch = batch;
    return rehearse_run(s, batch) && rehearse_run(s, 1) && rehearse_bench(s, false);
}

/* This records a loss in the model, so it is given a model of its own. */
static bool rehearse_training_bench(session *s) {
    husk_graph *kept = s->model;
    s->model = NULL;
    bool ok = open_model(s) && rehearse_bench(s, true);
    husk_graph_free(s->model);
    s->model = kept;
    return ok;
}

bool run_prepare(session *s) {
    const arguments *args = &s->args;
    if (!args->out || !has_extension(args->out, ".kernels"))
        return wrong_usage("prepare needs --out FILE.kernels");
    hk_pool pool = {0};
    husk_prepare_opts opts;
    husk_fit_opts fit = {0};
    bool ok = can_write(args->out) && open_device(s) && open_job(s, &pool, &opts, &fit) &&
              rehearse_commands(s, opts.batch) &&
              (!args->train || args->data || rehearse_training_bench(s)) &&
              is_ok(hk_prepare(s->model, args->out, opts, fit,
                               args->train && args->data ? views_of_recipe(s, &fit) : NULL));
    hk_pool_free(&pool);
    if (!ok) return false;
    show("wrote %s, for batches of up to %d on %s\n", args->out, opts.batch, husk_device_name(s->device));
    put("file", text_json(args->out));
    put("batch", json_integer(opts.batch));
    return true;
}
