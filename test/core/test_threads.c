/* Separate graphs work from separate threads, on one device too. */
#include "test/support/support.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "husk/husk.h"

#define THREADS 4
#define WEIGHTS 16

typedef struct worker {
    husk_device *device;
    int number;
    bool kept_own_error;
    husk_status status;
    float weights[WEIGHTS];
} worker;

/* Pulls the weights to a target that is the thread's own. */
static void *train_alone(void *argument) {
    worker *self = argument;
    char missing[32];
    snprintf(missing, sizeof missing, "missing in thread %d", self->number);
    husk_graph *graph = husk_graph_new(self->device, NULL);
    husk_find(graph, missing);

    husk_tensor *target = husk_input(graph, "target", HUSK_F32, HUSK_SHAPE(1));
    husk_tensor *w = husk_parameter(graph, "w", HUSK_SHAPE(WEIGHTS), HUSK_ZEROS);
    husk_trainer *trainer = husk_trainer_new(husk_sum(husk_square(husk_sub(w, target)), HUSK_ALL_AXES),
                                             &(husk_trainer_opts){.optimizer = husk_sgd(0.25, 0)});
    for (int step = 0; step < 300 && self->status == HUSK_OK; step++) {
        self->status = husk_write(target, &(float){(float)self->number}, sizeof(float));
        if (self->status == HUSK_OK) self->status = husk_trainer_step(trainer);
    }
    if (self->status == HUSK_OK) self->status = husk_read(w, self->weights, sizeof self->weights);
    self->kept_own_error = strstr(husk_last_error(), missing) != NULL;
    husk_trainer_free(trainer);
    husk_graph_free(graph);
    return NULL;
}

static void threads_train_their_own_graphs_on_one_device(void **state) {
    (void)state;
    husk_device *device = open_test_device();
    worker workers[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        workers[i] = (worker){.device = device, .number = i + 1};
        assert_int_equal(pthread_create(&threads[i], NULL, train_alone, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) assert_int_equal(pthread_join(threads[i], NULL), 0);
    husk_device_free(device);
    for (int i = 0; i < THREADS; i++) {
        assert_int_equal(workers[i].status, HUSK_OK);
        assert_true(workers[i].kept_own_error);
        for (int j = 0; j < WEIGHTS; j++)
            assert_close(&workers[i].weights[j], &(float){(float)(i + 1)}, 1, 1e-6);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(threads_train_their_own_graphs_on_one_device)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
