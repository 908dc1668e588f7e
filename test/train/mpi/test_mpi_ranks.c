/* One rank of the jobs that test_mpi.sh launches. Usage: test_mpi_ranks SCENE [CHECKPOINT]
 *   lenet               ten SGD steps end where one process does, and alike on all ranks
 *   kill, hang, leave   rank 1 does that once there is a checkpoint
 *   differ              rank 1 has other data
 *   resume              goes on from the checkpoint, and ends where one unbroken process does */
#include <math.h>
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "husk/mpi.h"
#include "test/support/training.h"

static husk_mpi *job;
static const char *scene, *checkpoint;

static void assert_alike_on_all_ranks(husk_graph *model) {
    for (int i = 0; i < husk_graph_count(model, HUSK_PARAMETERS); i++) {
        int64_t count = 0;
        float *own = read_all(husk_graph_tensor(model, HUSK_PARAMETERS, i), &count);
        float *first = read_all(husk_graph_tensor(model, HUSK_PARAMETERS, i), NULL);
        if (husk_mpi_size(job) > 1) MPI_Bcast(first, (int)count, MPI_FLOAT, 0, MPI_COMM_WORLD);
        assert_memory_equal(own, first, count * sizeof *own);
        free(own);
        free(first);
    }
}

static double largest_distance(husk_graph *a, husk_graph *b) {
    double largest = 0;
    for (int i = 0; i < husk_graph_count(a, HUSK_PARAMETERS); i++) {
        int64_t count = 0;
        float *first = read_all(husk_graph_tensor(a, HUSK_PARAMETERS, i), &count);
        float *second = read_all(husk_graph_tensor(b, HUSK_PARAMETERS, i), NULL);
        for (int64_t j = 0; j < count; j++) {
            double distance = fabs((double)first[j] - second[j]);
            largest = isnan(distance) ? INFINITY : fmax(largest, distance);
        }
        free(first);
        free(second);
    }
    return largest;
}

static husk_graph *new_lenet(husk_device *device) {
    husk_graph *model =
        husk_graph_new(device, &(husk_graph_opts){.seed = 1, .precision = HUSK_PRECISION_FP32});
    husk_output(
        husk_network(husk_input(model, "image", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1, 28, 28)), "lenet", 10),
        "logits");
    return model;
}

static husk_dataset *ten_batches_of_noise(void) {
    enum { COUNT = 640 };
    static uint8_t pixels[COUNT * 28 * 28];
    static int32_t labels[COUNT];
    seeded_values(pixels, HUSK_U8, sizeof pixels, 1, 0, 256);
    seeded_values(labels, HUSK_I32, COUNT, 2, 0, 10);
    return husk_dataset_new(&(husk_dataset_source){.count = COUNT,
                                                   .shape = HUSK_SHAPE(1, 28, 28),
                                                   .dtype = HUSK_U8,
                                                   .samples = pixels,
                                                   .labels = labels},
                            NULL);
}

static const char *troubled_wait(void *context) {
    if (access(checkpoint, F_OK) != 0) return husk_mpi_collective(job)->wait(context);
    if (strcmp(scene, "kill") == 0) raise(SIGKILL);
    while (strcmp(scene, "hang") == 0) pause();
    const char *failure = husk_mpi_collective(job)->wait(context);
    return failure ? failure : "it has to leave";
}

static bool print_start(const husk_progress *progress, void *user) {
    (void)user;
    if (progress->event == HUSK_FIT_BEGIN) printf("starting at step %d\n", (int)progress->step);
    return true;
}

static husk_status play(husk_device *device) {
    bool lenet = strcmp(scene, "lenet") == 0,
         troubled = husk_mpi_rank(job) == 1 && !lenet && strcmp(scene, "resume") != 0;
    husk_graph *model = lenet ? new_lenet(device) : toy_model(device, TOY_SMOOTH, 1);
    husk_graph *alone = lenet ? new_lenet(device) : toy_model(device, TOY_SMOOTH, 1);
    husk_dataset *data =
        lenet ? ten_batches_of_noise() : toy_dataset(troubled && strcmp(scene, "differ") == 0, 256);
    husk_fit_opts plain = {.epochs = lenet ? 1 : 3,
                           .batch = 64,
                           .optimizer = husk_sgd(0.01, 0.9),
                           .schedule.kind = HUSK_SCHEDULE_CONSTANT};
    husk_fit_opts shared = plain;
    shared.collective = husk_mpi_collective(job);
    shared.checkpoint = checkpoint;
    shared.resume = checkpoint != NULL;
    shared.callback = print_start;
    husk_collective wrapped;
    if (troubled && checkpoint) {
        wrapped = *shared.collective;
        wrapped.wait = troubled_wait;
        shared.collective = &wrapped;
    }

    husk_status status = husk_fit(model, data, &shared);
    if (status == HUSK_OK) assert_alike_on_all_ranks(model);
    if (status == HUSK_OK && husk_mpi_rank(job) == 0) {
        assert_true(largest_distance(model, alone) > 1e-3);
        assert_ok(husk_fit(alone, data, &plain));
        printf("%d ranks end within %.1e of one process\n", husk_mpi_size(job),
               largest_distance(model, alone));
        assert_true(largest_distance(model, alone) <= 1e-5);
    }
    husk_dataset_free(data);
    husk_graph_free(model);
    husk_graph_free(alone);
    return status;
}

static void play_scene(void **state) {
    (void)state;
    husk_device *device = husk_mpi_open_device(job, NULL);
    assert_non_null(device);
    husk_status status = play(device);
    husk_device_free(device);
    if (status != HUSK_OK && husk_mpi_fail(job)) printf("cause: %s\n", husk_last_error());
    assert_int_equal(status, HUSK_OK);
}

int main(int argc, char **argv) {
    scene = argc > 1 ? argv[1] : "lenet";
    checkpoint = argc > 2 ? argv[2] : NULL;
    job = husk_mpi_open(NULL);
    const struct CMUnitTest tests[] = {cmocka_unit_test(play_scene)};
    int failures = job ? cmocka_run_group_tests(tests, NULL, NULL) : 1;
    if (failures) husk_mpi_fail(job);
    husk_mpi_close(job);
    return failures;
}
