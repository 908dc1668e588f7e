/* husk train */
#include <stdlib.h>
#include <string.h>

#include "tool/husk/internals.h"
#include "tool/husk/profile.h"
#include "tool/husk/progress.h"
#include "tool/husk/recipe.h"
#include "tool/husk/session.h"

typedef struct training {
    const session *session;
    progress_display display;
    husk_logger *logger; /* may be NULL */
} training;

static bool check_arguments(const arguments *args) {
    if (args->out && !has_extension(args->out, ".husk"))
        return wrong_usage("--out takes a .husk file, not '%s'; 'husk convert' writes other formats",
                           args->out);
    if ((args->resume || args->checkpoint_steps) && !args->out)
        return wrong_usage("--%s needs --out FILE.husk", args->resume ? "resume" : "checkpoint-steps");
    if (args->monitor && !args->patience && !args->keep_best)
        return wrong_usage("--monitor has no effect without --keep-best or --patience");
    return true;
}

static void announce(const session *s, const husk_progress *p) {
    say("training %s on %lld samples, in %s on %s", s->args.model, (long long)p->epoch_samples,
        husk_precision_name(p->precision), husk_device_name(s->device));
    if (husk_mpi_size(s->job) > 1) say("%d processes share each batch", husk_mpi_size(s->job));
    if (p->step > 0)
        say("resuming %s at step %lld of %lld", s->args.out, (long long)p->step, (long long)p->steps);
    put("precision", text_json(husk_precision_name(p->precision)));
    /* The first steps still fill the device's caches. */
    if (s->args.profile)
        hk_trainer_order_profile((husk_trainer *)p->trainer,
                                 (hk_profile_order){hk_min(p->step + 3, p->steps), show_profile});
}

static void conclude(const session *s, const husk_progress *p) {
    if (s->args.patience && p->history_count < p->epochs && !husk_stop_requested())
        say("stopped early: no gain in %d epochs", s->args.patience);
    if (s->args.keep_best && p->best_epoch) say("keeping the weights of epoch %d", p->best_epoch);
    json_t *history = json_array();
    for (int i = 0; i < p->history_count; i++) {
        const husk_epoch *epoch = &p->history[i];
        json_array_append_new(history, json_pack("{so so so so so}", "loss", real_json(epoch->train.loss),
                                                 "accuracy", real_json(epoch->train.accuracy),
                                                 "validation_loss", real_json(epoch->validation.loss),
                                                 "validation_accuracy", real_json(epoch->validation.accuracy),
                                                 "seconds", real_json(epoch->seconds)));
    }
    put("history", history);
    put("epochs", json_integer(p->history_count));
    put("steps", json_integer(p->step));
}

/* Of many short epochs that nobody asked for, a line for each would push all else off the screen. */
static bool is_shown(const training *t, const husk_progress *p) {
    enum { MOST_LINES = 10 };
    if (p->event != HUSK_FIT_EPOCH || t->session->args.epochs || p->epochs <= MOST_LINES) return true;
    return p->epoch == 1 || p->epoch == p->epochs || p->epoch % hk_ceil_div(p->epochs, MOST_LINES) == 0 ||
           p->history[p->history_count - 1].seconds > 1;
}

static bool on_progress(const husk_progress *progress, void *user) {
    training *t = user;
    if (progress->event == HUSK_FIT_BEGIN) announce(t->session, progress);
    if (progress->event == HUSK_FIT_END) conclude(t->session, progress);
    if (is_shown(t, progress)) display_progress(&t->display, progress);
    return !t->logger || husk_log_progress(progress, t->logger);
}

static bool fail_as_interrupted(const char *out, hk_pool *pool) {
    if (!out) return fail("interrupted; nothing is saved without --out");
    if (!strstr(husk_last_error(), "resumed"))
        return fail("interrupted while building kernels; %s is as it was", out);
    const char *unfinished = hk_unfinished_path(out, pool);
    if (unfinished && strstr(husk_last_error(), unfinished))
        return fail("interrupted; %s is as it was, %s is saved, and the same command with --resume goes on",
                    out, unfinished);
    return fail("interrupted; %s is saved, and the same command with --resume goes on", out);
}

/* --- Test-time augmentation ------------------------------------------------------------------------- */

/* Found out now, not after the work. */
static bool check_views(const session *s) {
    if (!has_views(&s->args)) return true;
    husk_graph *averaging = husk_average_views(s->model, s->args.tta);
    bool ok = is_made(averaging);
    husk_graph_free(averaging);
    return ok;
}

/* This figure stands beside that of the model as it is saved. */
static bool evaluate_views(session *s) {
    if (!has_views(&s->args)) return true;
    husk_evaluate_opts opts = {.batch = s->args.batch, .collective = husk_mpi_collective(s->job)};
    husk_evaluation *e = apply_views(s) ? husk_evaluate(s->model, s->data[HUSK_TEST], &opts) : NULL;
    if (!is_made(e)) return false;
    show("with --tta %s: ", s->args.tta);
    if (!isnan(e->accuracy)) show("accuracy %.2f%%, ", 100 * e->accuracy);
    show("loss %.4g\n", e->loss);
    put("tta", json_pack("{so so so}", "views", text_json(s->args.tta), "accuracy", real_json(e->accuracy),
                         "loss", real_json(e->loss)));
    husk_evaluation_free(e);
    return true;
}

/* --- The command ------------------------------------------------------------------------------------- */

static bool fit(session *s, training *t, hk_pool *pool) {
    const arguments *args = &s->args;
    t->display.unit = s->data[HUSK_TRAIN]->info.shape.rank == 3 ? "images" : "samples";
    husk_fit_opts opts;
    if (!make_recipe(s, pool, &opts)) return false;
    /* speedrun is tested in batches whose kernels it has. */
    if (follows_speedrun(s)) s->args.batch = opts.batch;
    if (!args->tta) s->args.tta = views_of_recipe(s, &opts);
    if (!check_views(s)) return false;
    opts.validation = s->data[HUSK_VALIDATION];
    opts.resume = args->resume;
    opts.resume_anyway = args->resume_anyway;
    opts.checkpoint = args->out;
    opts.checkpoint_steps = args->checkpoint_steps;
    opts.callback = on_progress;
    opts.user = t;
    opts.collective = husk_mpi_collective(s->job);
    double start = hk_seconds();
    hk_stop_on_interrupt(true);
    husk_status status = husk_fit(s->model, s->data[HUSK_TRAIN], &opts);
    hk_stop_on_interrupt(false);
    put("seconds", real_json(hk_seconds() - start));

    return status == HUSK_STOPPED ? fail_as_interrupted(args->out, pool) : is_ok(status);
}

bool run_train(session *s) {
    s->args.resume |= s->args.resume_anyway;
    if (!check_arguments(&s->args)) return false;
    if (husk_mpi_rank(s->job) == 0 && !(can_write(s->args.out) && can_write(s->args.report))) return false;
    if (!open_device(s) || !open_model_and_data(s, HUSK_TRAIN) || !open_other_splits(s)) return false;
    training t = {.session = s};
    if ((s->args.report || s->args.log_dir) && husk_mpi_rank(s->job) == 0) {
        t.logger = husk_logger_open(s->args.log_dir);
        if (!is_made(t.logger)) return false;
    }
    hk_pool pool = {0};
    bool ok = fit(s, &t, &pool) && evaluate(s, t.logger) && evaluate_views(s);
    hk_pool_free(&pool);
    if (ok && s->args.out) say("saved %s", s->args.out);
    return is_ok(husk_logger_close(t.logger)) && ok;
}
