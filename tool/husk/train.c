/* husk train */
#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tool/husk/internals.h"
#include "tool/husk/progress.h"
#include "tool/husk/session.h"

typedef struct training {
    const session *session;
    progress_display display;
    husk_logger *logger; /* may be NULL */
} training;

/* Found out now, not after the first epoch. */
static bool can_write(const char *path) {
    if (!path) return true;
    if (hk_is_folder(path)) return fail("%s: %s", path, strerror(EISDIR));
    char *copy = strdup(path);
    bool ok =
        (copy && access(dirname(copy), W_OK) == 0) || fail("cannot write %s: %s", path, strerror(errno));
    free(copy);
    return ok;
}

static bool check_arguments(const arguments *args) {
    if (args->out && !has_extension(args->out, ".husk"))
        return wrong_usage("--out takes a .husk file, not '%s'; 'husk convert' writes other formats",
                           args->out);
    if ((args->resume || args->checkpoint_steps) && !args->out)
        return wrong_usage("--%s needs --out FILE.husk", args->resume ? "resume" : "checkpoint-steps");
    return true;
}

static husk_optimizer optimizer_of(const arguments *args) {
    husk_optimizer_kind kind = args->optimizer ? (husk_optimizer_kind)args->optimizer : HUSK_OPTIMIZER_ADAMW;
    double rate = given_or(args->rate, 3e-3);
    husk_optimizer optimizer = kind == HUSK_OPTIMIZER_ADAMW  ? husk_adamw(rate)
                               : kind == HUSK_OPTIMIZER_ADAM ? husk_adam(rate)
                                                             : husk_optimizer_of(kind, rate, 0, 0);
    optimizer.momentum = given_or(args->momentum, optimizer.momentum);
    optimizer.weight_decay = given_or(args->weight_decay, optimizer.weight_decay);
    optimizer.nesterov = args->nesterov;
    return optimizer;
}

static void announce(const session *s, const husk_progress *p) {
    say("training %s on %lld samples, in %s on %s", s->args.model, (long long)p->epoch_samples,
        husk_precision_name(p->precision), husk_device_name(s->device));
    if (husk_mpi_size(s->job) > 1) say("%d processes share each batch", husk_mpi_size(s->job));
    if (p->step > 0)
        say("resuming %s at step %lld of %lld", s->args.out, (long long)p->step, (long long)p->steps);
    put("precision", text_json(husk_precision_name(p->precision)));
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

static bool on_progress(const husk_progress *progress, void *user) {
    training *t = user;
    if (progress->event == HUSK_FIT_BEGIN) announce(t->session, progress);
    if (progress->event == HUSK_FIT_END) conclude(t->session, progress);
    display_progress(&t->display, progress);
    return !t->logger || husk_log_progress(progress, t->logger);
}

static void request_stop(int signal_number) {
    (void)signal_number;
    husk_request_stop(); /* NOLINT(bugprone-signal-handler): it only sets a flag */
}

/* The first signal saves; the second finds the default action back in place. */
static void handle_signals(void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESETHAND | SA_RESTART};
    sigemptyset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static bool fit(session *s, training *t) {
    const arguments *args = &s->args;
    husk_dataset_info validation;
    if (!is_ok(husk_dataset_get_info(s->data[HUSK_VALIDATION], &validation))) return false;
    t->display.unit = validation.shape.rank == 3 ? "images" : "samples";
    husk_fit_opts opts = {.epochs = args->epochs ? args->epochs : 3,
                          .batch = args->batch,
                          .optimizer = optimizer_of(args),
                          .schedule = {.kind = (husk_schedule_kind)args->schedule},
                          .freeze = args->freeze,
                          .accumulate = args->accumulate,
                          .clip_norm = given_or(args->clip_norm, 0),
                          .label_smoothing = given_or(args->label_smoothing, 0),
                          .seed = args->seed,
                          .no_shuffle = args->no_shuffle,
                          .flip = args->flip,
                          .crop_padding = args->crop,
                          .validation = validation.is_training_data ? NULL : s->data[HUSK_VALIDATION],
                          .patience = args->patience,
                          .keep_best = args->keep_best,
                          .resume = args->resume,
                          .checkpoint = args->out,
                          .checkpoint_steps = args->checkpoint_steps,
                          .callback = on_progress,
                          .user = t,
                          .collective = husk_mpi_collective(s->job)};
    double start = hk_seconds();
    handle_signals(request_stop);
    husk_status status = husk_fit(s->model, s->data[HUSK_TRAIN], &opts);
    handle_signals(SIG_DFL);
    put("seconds", real_json(hk_seconds() - start));

    if (status != HUSK_STOPPED) return is_ok(status);
    if (args->out)
        return fail("interrupted; %s is saved, and the same command with --resume goes on", args->out);
    return fail("interrupted; nothing is saved without --out");
}

bool run_train(session *s) {
    if (!check_arguments(&s->args)) return false;
    if (husk_mpi_rank(s->job) == 0 && !(can_write(s->args.out) && can_write(s->args.report))) return false;
    if (!open_device(s) || !open_model_and_data(s, HUSK_TRAIN) || !open_data(s, HUSK_VALIDATION) ||
        !open_data(s, HUSK_TEST))
        return false;
    training t = {.session = s};
    if ((s->args.report || s->args.log_dir) && husk_mpi_rank(s->job) == 0) {
        t.logger = husk_logger_open(s->args.log_dir);
        if (!is_made(t.logger)) return false;
    }
    bool ok = fit(s, &t) && evaluate(s, t.logger);
    if (ok && s->args.out) say("saved %s", s->args.out);
    return is_ok(husk_logger_close(t.logger)) && ok;
}
