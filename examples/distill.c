/* Distillation: a small student learns from a large teacher's probabilities, and is saved without the
 * teacher. Usage: distill [STUDENT.husk] */
#include <husk/husk.h>
#include <stdio.h>

#define STEPS 600
#define TEMPERATURE 2.0

/* Its input is "points", and its output "logits". Applying it again shares the weights. */
static husk_tensor *classify(husk_tensor *x, int width) {
    x = husk_relu(husk_dense(x, &(husk_dense_opts){.name = "hidden", .units = width}));
    return husk_dense(x, &(husk_dense_opts){.name = "fc", .units = 2});
}

static husk_graph *new_network(husk_device *device, int width) {
    husk_graph *net = husk_graph_new(device, NULL);
    husk_output(classify(husk_input(net, "points", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 2)), width), "logits");
    return net;
}

/* The class of a point is whether it lies inside the unit circle. */
static husk_tensor *labels_of(husk_tensor *points) {
    husk_tensor *squares = husk_sum(husk_square(points), HUSK_AXES(1));
    return husk_cast(husk_lt(squares, husk_scalar(squares, 1)), HUSK_I32);
}

/* Each step draws new points. */
static husk_status train(husk_tensor *loss, const char *freeze, husk_tensor *logits, husk_tensor *points,
                         const char *who) {
    husk_trainer_opts opts = {.optimizer = husk_adam(0.03),
                              .schedule = {.kind = HUSK_SCHEDULE_COSINE, .updates = STEPS},
                              .freeze = freeze,
                              .scores = logits,
                              .labels = labels_of(points)};
    husk_trainer *trainer = husk_trainer_new(loss, &opts);
    husk_status status = trainer ? HUSK_OK : husk_last_status();
    for (int step = 0; step < STEPS && status == HUSK_OK; step++) {
        if (step == STEPS - 50) status = husk_trainer_reset_metrics(trainer);
        if (status == HUSK_OK) status = husk_trainer_step(trainer);
    }
    husk_metrics metrics;
    if (status == HUSK_OK) status = husk_trainer_metrics(trainer, &metrics);
    if (status == HUSK_OK) printf("the %s gets %.0f%% right\n", who, 100 * metrics.accuracy);
    husk_trainer_free(trainer);
    return status;
}

static husk_status teach(husk_graph *teacher) {
    husk_tensor *points = husk_normal(teacher, HUSK_SHAPE(64, 2), 0, 1), *logits = classify(points, 256);
    return train(husk_cross_entropy(logits, labels_of(points), NULL), NULL, logits, points, "teacher");
}

static husk_status distill(husk_graph *student, husk_graph *teacher) {
    husk_tensor *points = husk_normal(student, HUSK_SHAPE(64, 2), 0, 1), *logits = classify(points, 12);

    /* The teacher joins the student's graph, under a prefix, and looks at the same points. It never trains.
     */
    husk_tensor *its_input = husk_find(teacher, "points");
    husk_copy_opts copy = {.replace_count = 1, .replace = &its_input, .with = &points, .prefix = "teacher"};
    husk_tensor *advice =
        husk_in_mode(husk_copy_subgraph(student, husk_find(teacher, "logits"), &copy), HUSK_MODE_EVAL);

    husk_tensor *soft_labels = husk_softmax(husk_scale(1 / TEMPERATURE, advice), 1);
    husk_tensor *loss = husk_cross_entropy(husk_scale(1 / TEMPERATURE, logits), soft_labels, NULL);
    return train(loss, "teacher", logits, points, "student");
}

int main(int argc, char **argv) {
    husk_device *device = husk_device_open(NULL);
    husk_graph *teacher = new_network(device, 256), *student = new_network(device, 12);
    husk_status status = teach(teacher);
    if (status == HUSK_OK) status = distill(student, teacher);
    if (status == HUSK_OK)
        status =
            husk_save(student, argc > 1 ? argv[1] : "student.husk", &(husk_save_opts){.outputs_only = true});
    if (status != HUSK_OK) fprintf(stderr, "distill: %s\n", husk_last_error());
    husk_graph_free(student);
    husk_graph_free(teacher);
    husk_device_free(device);
    return status != HUSK_OK;
}
