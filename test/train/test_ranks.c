/* Data-parallel training, with threads as ranks: it needs no MPI, and the sanitizers see all of it. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "core/base/memory.h"
#include "test/support/training.h"

#define MOST_RANKS 3
#define MOST_PENDING 16
#define COUNT 41 /* the last batch has one sample, so some ranks get none */
#define BATCH 8

typedef struct pending_sum {
    void *values;
    size_t count;
    husk_dtype dtype;
} pending_sum;

typedef struct rank {
    struct team *team;
    husk_collective collective;
    pending_sum pending[MOST_PENDING];
    int pending_count, most_pending;

    husk_graph *model;
    husk_dataset *data;
    husk_fit_opts opts;
    husk_status status;
    char message[256];
    husk_evaluation *evaluation;
} rank;

typedef struct team {
    int size, arrived, round;
    bool mismatched;
    pthread_mutex_t lock;
    pthread_cond_t all_arrived;
    rank ranks[MOST_RANKS];
} team;

static const char *start_sum(void *context, void *values, size_t count, husk_dtype dtype) {
    rank *own = context;
    if (own->pending_count == MOST_PENDING) return "too many sums";
    own->pending[own->pending_count++] = (pending_sum){values, count, dtype};
    own->most_pending = (int)hk_max(own->most_pending, own->pending_count);
    return NULL;
}

static void add_into(pending_sum to, pending_sum from) {
    for (size_t i = 0; i < to.count; i++) {
        if (to.dtype == HUSK_F32) ((float *)to.values)[i] += ((float *)from.values)[i];
        if (to.dtype == HUSK_I32) ((uint32_t *)to.values)[i] += ((uint32_t *)from.values)[i];
        if (to.dtype == HUSK_I64) ((uint64_t *)to.values)[i] += ((uint64_t *)from.values)[i];
    }
}

static void complete_sums(team *all) {
    const rank *first = &all->ranks[0];
    for (int r = 1; r < all->size; r++) {
        const rank *other = &all->ranks[r];
        all->mismatched |= other->pending_count != first->pending_count;
        for (int i = 0; i < first->pending_count; i++)
            all->mismatched |= other->pending[i].count != first->pending[i].count ||
                               other->pending[i].dtype != first->pending[i].dtype;
    }
    for (int i = 0; i < first->pending_count && !all->mismatched; i++) {
        pending_sum sum = first->pending[i];
        for (int r = 1; r < all->size; r++) add_into(sum, all->ranks[r].pending[i]);
        for (int r = 1; r < all->size; r++)
            memcpy(all->ranks[r].pending[i].values, sum.values, sum.count * husk_dtype_size(sum.dtype));
    }
}

static const char *wait_for_sums(void *context) {
    rank *own = context;
    team *all = own->team;
    pthread_mutex_lock(&all->lock);
    int round = all->round;
    if (++all->arrived == all->size) {
        complete_sums(all);
        all->arrived = 0;
        all->round++;
        pthread_cond_broadcast(&all->all_arrived);
    }
    while (all->round == round && !all->mismatched) pthread_cond_wait(&all->all_arrived, &all->lock);
    bool mismatched = all->mismatched;
    own->pending_count = 0;
    pthread_mutex_unlock(&all->lock);
    return mismatched ? "the ranks made different calls" : NULL;
}

static void form_team(team *all, int size, husk_device *device, toy_kind kind, husk_fit_opts opts) {
    *all = (team){.size = size, .lock = PTHREAD_MUTEX_INITIALIZER, .all_arrived = PTHREAD_COND_INITIALIZER};
    opts.seed = 5;
    opts.batch = BATCH;
    for (int r = 0; r < size; r++) {
        rank *own = &all->ranks[r];
        /* Each has other initial weights, and must take rank 0's. */
        *own = (rank){.team = all,
                      .model = toy_model(device, kind, 1 + r),
                      .data = toy_dataset(0, COUNT),
                      .opts = opts};
        own->collective = (husk_collective){
            .rank = r, .size = size, .context = own, .start_sum = start_sum, .wait = wait_for_sums};
        own->opts.collective = &own->collective;
    }
}

static void *fit_and_evaluate(void *argument) {
    rank *own = argument;
    own->status = husk_fit(own->model, own->data, &own->opts);
    snprintf(own->message, sizeof own->message, "%s", husk_last_error());
    if (own->status == HUSK_OK)
        own->evaluation = husk_evaluate(
            own->model, own->data,
            &(husk_evaluate_opts){.batch = BATCH, .per_sample = true, .collective = &own->collective});
    return NULL;
}

/* All ranks end alike. */
static void run_team(team *all, husk_status status, const char *text) {
    pthread_t threads[MOST_RANKS];
    const int size = all->size;
    for (int r = 0; r < size; r++)
        assert_int_equal(pthread_create(&threads[r], NULL, fit_and_evaluate, &all->ranks[r]), 0);
    for (int r = 0; r < size; r++) pthread_join(threads[r], NULL);
    husk_clear_stop();
    for (int r = 0; r < size; r++) {
        const rank *own = &all->ranks[r];
        if (own->status != status || !strstr(own->message, text))
            fail_msg("rank %d: status %d: %s", r, own->status, own->message);
        if (status == HUSK_OK) assert_same_weights(own->model, all->ranks[0].model, 0);
    }
}

static void disband(team *all) {
    for (int r = 0; r < all->size; r++) {
        husk_evaluation_free(all->ranks[r].evaluation);
        husk_graph_free(all->ranks[r].model);
        husk_dataset_free(all->ranks[r].data);
    }
}

static void assert_same_evaluation(const husk_evaluation *got, const husk_evaluation *want) {
    assert_true(got && want && got->accuracy == want->accuracy);
    assert_close(&(float){(float)got->loss}, &(float){(float)want->loss}, 1, 1e-5);
    assert_memory_equal(got->confusion, want->confusion, sizeof(int64_t[TOY_CLASSES * TOY_CLASSES]));
    for (int i = 0; i < COUNT; i++) {
        assert_int_equal(got->predictions[i].label, want->predictions[i].label);
        assert_close(&got->predictions[i].label_probability, &want->predictions[i].label_probability, 1,
                     1e-4);
    }
}

static bool keep_metrics(const husk_progress *progress, void *metrics) {
    *(husk_metrics *)metrics = progress->train;
    return true;
}

static void muon_an_average_and_a_loss_scale_give_one_result_too(void **state) {
    husk_fit_opts opts = {.epochs = 2,
                          .optimizer = husk_muon(0.02),
                          .freeze = "norm",
                          .augment = "alternating-flip,reflect=1",
                          .ema = 0.8,
                          .loss_scale = 16};
    team alone, several;
    form_team(&alone, 1, husk_graph_device(*state), TOY_RICH, opts);
    form_team(&several, MOST_RANKS, husk_graph_device(*state), TOY_RICH, opts);
    run_team(&alone, HUSK_OK, "");
    run_team(&several, HUSK_OK, "");
    assert_same_weights(several.ranks[1].model, alone.ranks[0].model, 1e-3);
    disband(&alone);
    disband(&several);

    /* Each rank averages statistics of its own, and all must end with the same. */
    opts.freeze = NULL;
    form_team(&several, MOST_RANKS, husk_graph_device(*state), TOY_RICH, opts);
    run_team(&several, HUSK_OK, "");
    disband(&several);
}

/* With the batch norm frozen, nothing depends on how a batch is cut: not dropout, and not augmentation. */
static void ranks_train_as_one_process_does(void **state) {
    husk_metrics want, got;
    husk_fit_opts opts = {.epochs = 2,
                          .optimizer = husk_sgd(0.2, 0.9),
                          .freeze = "norm",
                          .flip = true,
                          .crop_padding = 1,
                          .callback = keep_metrics};
    for (int size = 2; size <= MOST_RANKS; size++) {
        opts.accumulate = size == 3 ? 2 : 1;
        opts.clip_norm = size == 3 ? 0.3 : 0;
        team alone, several;
        opts.user = &want;
        form_team(&alone, 1, husk_graph_device(*state), TOY_RICH, opts);
        run_team(&alone, HUSK_OK, "");
        opts.user = &got;
        form_team(&several, size, husk_graph_device(*state), TOY_RICH, opts);
        several.ranks[1].opts.resident_bytes = 1;
        run_team(&several, HUSK_OK, "");

        assert_same_weights(several.ranks[0].model, alone.ranks[0].model, 1e-5);
        assert_true(got.samples == COUNT && got.accuracy == want.accuracy);
        assert_close(&(float){(float)got.loss}, &(float){(float)want.loss}, 1, 1e-5);
        assert_same_evaluation(several.ranks[size - 1].evaluation, alone.ranks[0].evaluation);
        disband(&alone);
        disband(&several);
    }
}

static husk_tensor *class_weighted_loss(husk_tensor *output, husk_tensor *target, void *user) {
    (void)user;
    return husk_cross_entropy(output, target,
                              &(husk_cross_entropy_opts){.class_weights = (float[]){0.2f, 1, 9},
                                                         .class_weight_count = TOY_CLASSES});
}

static void class_weights_give_one_result_on_any_number_of_ranks(void **state) {
    team teams[2];
    husk_metrics metrics[2];
    for (int t = 0; t < 2; t++) {
        form_team(&teams[t], t ? MOST_RANKS : 1, husk_graph_device(*state), TOY_SMOOTH,
                  (husk_fit_opts){.optimizer = husk_sgd(0.2, 0),
                                  .loss = class_weighted_loss,
                                  .callback = keep_metrics,
                                  .user = &metrics[t]});
        run_team(&teams[t], HUSK_OK, "");
    }
    assert_same_weights(teams[1].ranks[0].model, teams[0].ranks[0].model, 1e-5);
    assert_close(&(float){(float)metrics[1].loss}, &(float){(float)metrics[0].loss}, 1, 1e-5);
    for (int t = 0; t < 2; t++) disband(&teams[t]);
}

static void large_gradients_travel_in_several_buckets(void **state) {
    team teams[2];
    for (int t = 0; t < 2; t++) {
        form_team(&teams[t], 1 + t, husk_graph_device(*state), TOY_SMOOTH,
                  (husk_fit_opts){.optimizer = husk_sgd(0.1, 0), .output = "wide"});
        for (int r = 0; r <= t; r++) {
            husk_tensor *x = husk_find(teams[t].ranks[r].model, "logits");
            for (int i = 0; i < 3; i++) x = husk_tanh(husk_dense(x, &(husk_dense_opts){.units = 257}));
            husk_name(husk_dense(x, &(husk_dense_opts){.units = TOY_CLASSES}), "wide");
        }
        run_team(&teams[t], HUSK_OK, "");
    }
    assert_int_equal(teams[1].ranks[0].most_pending, 3 + 1); /* and the metrics */
    assert_same_weights(teams[1].ranks[1].model, teams[0].ranks[0].model, 1e-5);
    disband(&teams[0]);
    disband(&teams[1]);
}

static bool stop_at_step_eight(const husk_progress *progress, void *user) {
    (void)user;
    if (progress->event == HUSK_FIT_PROGRESS && progress->step == 8) husk_request_stop();
    return true;
}

static void check_resume(husk_device *device, toy_kind kind, int first_size, int later_size,
                         double tolerance) {
    husk_fit_opts opts = {.epochs = 2,
                          .optimizer = husk_sgd(0.2, 0.9),
                          .keep_best = true,
                          .checkpoint = scratch_checkpoint(),
                          .progress_steps = 1};
    team unbroken, broken;
    form_team(&unbroken, first_size, device, kind, opts);
    run_team(&unbroken, HUSK_OK, "");
    opts.callback = stop_at_step_eight;
    form_team(&broken, first_size, device, kind, opts);
    run_team(&broken, HUSK_STOPPED, "can be resumed");
    disband(&broken);

    opts.resume = true;
    form_team(&broken, later_size, device, kind, opts);
    /* Only rank 0 needs the file. */
    for (int r = 1; r < later_size; r++) broken.ranks[r].opts.checkpoint = "/no/such/file";
    const char *notices = collect_notices();
    run_team(&broken, HUSK_OK, "");
    assert_int_equal(strstr(notices, "number of ranks") != NULL, first_size != later_size);
    assert_same_weights(broken.ranks[0].model, unbroken.ranks[0].model, tolerance);
    disband(&broken);
    disband(&unbroken);
}

static void a_checkpoint_resumes_under_any_number_of_ranks(void **state) {
    check_resume(husk_graph_device(*state), TOY_SMOOTH, 2, 3, 1e-5);
    check_resume(husk_graph_device(*state), TOY_SMOOTH, 1, 2, 1e-5);
    check_resume(husk_graph_device(*state), TOY_SMOOTH, 3, 1, 1e-5);
    check_resume(husk_graph_device(*state), TOY_RICH, 2, 2, 0);
}

static husk_status read_until_broken(void *reads_left, int64_t index, void *sample, void *target) {
    *(int32_t *)target = toy_sample(index, sample);
    return (*(int *)reads_left)-- > 0 ? HUSK_OK : HUSK_ERR_IO;
}

static husk_tensor *not_a_number(husk_tensor *output, husk_tensor *target, void *user) {
    (void)user;
    return husk_log(husk_neg(husk_cross_entropy(output, target, NULL)));
}

static void one_ranks_trouble_ends_them_all(void **state) {
    const struct {
        husk_status status;
        const char *text;
    } endings[] = {{HUSK_ERR_ARGUMENT, "rank 2: its data is not the same"},
                   {HUSK_ERR_ARGUMENT, "rank 1: its options or seed"},
                   {HUSK_ERR_ARGUMENT, "rank 1: its optimizer"},
                   {HUSK_ERR_ARGUMENT, "rank 2: its model"},
                   {HUSK_ERR_IO, "rank 0: /no/such/file"},
                   {HUSK_ERR_FAULT, "rank 1: "},
                   {HUSK_ERR_IO, "rank 2: "}};
    for (int i = 0; i < HK_COUNT(endings); i++) {
        team all;
        int reads_left[MOST_RANKS] = {1000, 1000, 5};
        form_team(&all, MOST_RANKS, husk_graph_device(*state), TOY_SMOOTH,
                  (husk_fit_opts){.accumulate = 4, .resident_bytes = 1});
        if (i == 0) {
            husk_dataset_free(all.ranks[2].data);
            all.ranks[2].data = toy_dataset(1, COUNT);
        }
        if (i == 1) all.ranks[1].opts.epochs = 2;
        if (i == 2) all.ranks[1].opts.optimizer = husk_adamw(1);
        if (i == 3) all.ranks[2].opts.freeze = "hidden";
        if (i == 5) all.ranks[1].opts.loss = not_a_number;
        for (int r = 0; r < MOST_RANKS; r++) {
            if (i == 4) all.ranks[r].opts.checkpoint = "/no/such/file";
            if (i != 6) continue;
            husk_dataset_free(all.ranks[r].data);
            all.ranks[r].data =
                husk_dataset_new(&(husk_dataset_source){.count = COUNT,
                                                        .shape = HUSK_SHAPE(1, TOY_SIDE, TOY_SIDE),
                                                        .dtype = HUSK_U8,
                                                        .class_count = TOY_CLASSES,
                                                        .read = read_until_broken,
                                                        .user = &reads_left[r]},
                                 NULL);
        }
        run_team(&all, endings[i].status, endings[i].text);
        disband(&all);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        reference_test(ranks_train_as_one_process_does),
        reference_test(muon_an_average_and_a_loss_scale_give_one_result_too),
        reference_test(class_weights_give_one_result_on_any_number_of_ranks),
        device_test(large_gradients_travel_in_several_buckets),
        reference_test(a_checkpoint_resumes_under_any_number_of_ranks),
        reference_test(one_ranks_trouble_ends_them_all),
    };
    return cmocka_run_group_tests(tests, NULL, remove_scratch_folder);
}
