/* Teachers, students and other networks that share a graph. */
#include "core/base/memory.h"
#include "test/support/training.h"

static husk_tensor *logits_of(husk_graph *model) {
    return husk_find(model, "logits");
}

static void a_copy_never_takes_another_variable_for_its_own(void **state) {
    husk_device *device = husk_graph_device(*state);
    for (int own = 0; own < 2; own++) {
        husk_graph *teacher = toy_model(device, TOY_RICH, 1), *student = toy_model(device, TOY_RICH, 2);
        husk_copy_opts opts = {.own_variables = own};
        assert_refused(student, husk_copy_subgraph(student, logits_of(teacher), &opts), HUSK_ERR_ARGUMENT,
                       "another tensor called 'hidden.weight'");
        opts.prefix = own ? "teacher" : "teacher.";
        husk_tensor *twin = husk_copy_subgraph(student, logits_of(teacher), &opts);
        int parameters = husk_graph_count(student, HUSK_PARAMETERS);
        assert_non_null(husk_copy_subgraph(student, logits_of(teacher), &opts));
        assert_int_equal(husk_graph_count(student, HUSK_PARAMETERS), parameters);
        assert_int_equal(husk_graph_count(student, HUSK_INPUTS), 1);

        toy_loss(teacher), toy_loss(student);
        write_toy_batch(teacher, 0, 4);
        write_toy_batch(student, 0, 4);
        assert_agree(twin, logits_of(teacher), 0);
        assert_agree(husk_find(student, "teacher.fc.weight"), husk_find(teacher, "fc.weight"), 0);
        husk_graph_free(teacher);
        husk_graph_free(student);
    }
}

static void a_copy_within_a_graph_can_have_weights_of_its_own(void **state) {
    husk_tensor *w = husk_parameter(*state, "w", HUSK_SCALAR, HUSK_ONES), *y = husk_neg(w);
    assert_refused(*state, husk_copy_subgraph(*state, y, &(husk_copy_opts){.own_variables = true}),
                   HUSK_ERR_ARGUMENT, "`prefix`");
    husk_tensor *twin =
        husk_copy_subgraph(*state, y, &(husk_copy_opts){.own_variables = true, .prefix = "old"});
    assert_ok(husk_write(w, &(float){5}, sizeof(float)));
    assert_reads(y, 0, -5);
    assert_reads(twin, 0, -1);
}

/* Two layers with a batch norm between them, all called NAME.something. */
static husk_tensor *normed_network(husk_tensor *x, const char *const names[3]) {
    x = husk_dense(x, &(husk_dense_opts){.name = names[0], .units = 3});
    x = husk_batch_norm(x, &(husk_norm_opts){.name = names[1]});
    return husk_dense(x, &(husk_dense_opts){.name = names[2], .units = 3});
}

static const char *const teacher_layers[] = {"teacher.in", "teacher.norm", "teacher.out"};
static const char *const student_layers[] = {"student.in", "student.norm", "student.out"};

static bool has_first_statistics(husk_graph *graph, const char *running_mean) {
    float mean[3];
    assert_ok(husk_read(husk_find(graph, running_mean), mean, sizeof mean));
    return mean[0] == 0 && mean[1] == 0 && mean[2] == 0;
}

/* Takes a step, and checks that it saw `watched` as that is computed in `mode`. */
static void step_and_watch(husk_tensor *loss, const char *only, husk_tensor *watched, husk_mode mode) {
    float seen[4 * 3], want[4 * 3];
    assert_ok(husk_read(husk_in_mode(watched, mode), want, sizeof want));
    husk_trainer *trainer =
        husk_trainer_new(loss, &(husk_trainer_opts){.only = only, .keep = &watched, .keep_count = 1});
    assert_ok(husk_trainer_step(trainer));
    assert_ok(husk_trainer_read(trainer, watched, seen, sizeof seen));
    assert_close(seen, want, HK_COUNT(seen), 1e-6);
    husk_trainer_free(trainer);
}

static void a_network_that_no_trainer_trains_is_left_as_it_was(void **state) {
    husk_tensor *x = seeded_input(*state, "x", HUSK_F32, HUSK_SHAPE(4, 3), 1);
    husk_tensor *teacher = normed_network(x, teacher_layers), *student = normed_network(x, student_layers);
    step_and_watch(husk_mse_loss(student, husk_stop_gradient(teacher), NULL), NULL, teacher, HUSK_MODE_EVAL);
    step_and_watch(husk_mse_loss(student, teacher, NULL), "student", teacher, HUSK_MODE_EVAL);
    husk_tensor *judged = normed_network(student, teacher_layers);
    step_and_watch(husk_mean(judged, HUSK_ALL_AXES), "student", teacher, HUSK_MODE_EVAL);
    assert_true(has_first_statistics(*state, "teacher.norm.running_mean"));
    assert_false(has_first_statistics(*state, "student.norm.running_mean"));
}

/* As the two halves of a GAN need. */
static void a_network_that_another_trainer_trains_stays_in_training_mode(void **state) {
    husk_tensor *x = seeded_input(*state, "x", HUSK_F32, HUSK_SHAPE(4, 3), 1);
    husk_tensor *teacher = normed_network(x, teacher_layers), *student = normed_network(x, student_layers);
    husk_tensor *loss = husk_mse_loss(student, husk_stop_gradient(teacher), NULL);
    husk_trainer *other = husk_trainer_new(husk_mean(teacher, HUSK_ALL_AXES), NULL);
    step_and_watch(loss, NULL, teacher, HUSK_MODE_TRAIN);
    assert_true(has_first_statistics(*state, "teacher.norm.running_mean"));
    husk_trainer_free(other);
    step_and_watch(loss, NULL, teacher, HUSK_MODE_EVAL);
}

/* The step has one row, or as many as an input that has nothing to do with the labels. */
static void accuracy_is_a_share_whatever_a_row_is(void **state) {
    husk_graph *graph = *state;
    husk_tensor *scores = husk_parameter(graph, "scores", HUSK_SHAPE(4, 2), HUSK_ZEROS);
    assert_ok(husk_write(scores, (float[]){1, 0, 1, 0, 1, 0, 0, 1}, 8 * sizeof(float)));
    husk_tensor *labels = husk_full(graph, HUSK_I32, HUSK_SHAPE(4), 0),
                *loss = husk_cross_entropy(scores, labels, NULL);
    for (int with_input = 0; with_input < 2; with_input++) {
        if (with_input)
            loss = husk_add(loss, husk_sum(input_of(graph, HUSK_F32, HUSK_SHAPE(2), 1, 2), HUSK_ALL_AXES));
        husk_trainer *trainer =
            husk_trainer_new(loss, &(husk_trainer_opts){.scores = scores, .labels = labels});
        husk_metrics metrics;
        assert_ok(husk_trainer_step(trainer));
        assert_ok(husk_trainer_metrics(trainer, &metrics));
        assert_true(metrics.accuracy == 0.75);
        husk_trainer_free(trainer);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        reference_test(accuracy_is_a_share_whatever_a_row_is),
        reference_test(a_copy_never_takes_another_variable_for_its_own),
        reference_test(a_copy_within_a_graph_can_have_weights_of_its_own),
        reference_test(a_network_that_no_trainer_trains_is_left_as_it_was),
        reference_test(a_network_that_another_trainer_trains_stays_in_training_mode),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
