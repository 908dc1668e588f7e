/* Trains LeNet on all ranks of a job. The lines that name husk_mpi are all that MPI adds.
 * Usage: mpirun -n 2 mpi_lenet [FOLDER [EPOCHS]] */
#include <husk/husk.h>
#include <husk/mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    const char *folder = argc > 1 ? argv[1] : "/usr/share/datasets/fashion-mnist";
    int epochs = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 3;
    husk_mpi *job = husk_mpi_open(NULL);
    if (!job) {
        fputs("mpi_lenet: MPI cannot start\n", stderr);
        return EXIT_FAILURE;
    }
    husk_device *device = husk_mpi_open_device(job, NULL);
    husk_graph *net = husk_graph_new(device, &(husk_graph_opts){.seed = 1});
    husk_tensor *x = husk_input(net, "image", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 1, 28, 28));
    husk_output(husk_network(x, "lenet", 10), "logits");

    husk_dataset *train = husk_dataset_open(folder, &(husk_dataset_opts){.split = HUSK_TRAIN});
    husk_dataset *test = train ? husk_dataset_open(folder, &(husk_dataset_opts){.split = HUSK_TEST}) : NULL;
    husk_dataset_info info = {0};
    if (test) husk_dataset_get_info(test, &info);
    husk_fit_opts recipe = {.epochs = epochs,
                            .validation = info.is_training_data ? NULL : test,
                            .callback = husk_print_epochs,
                            .collective = husk_mpi_collective(job)};
    bool failed = !test || husk_fit(net, train, &recipe) != HUSK_OK;
    if (failed && husk_mpi_fail(job)) fprintf(stderr, "mpi_lenet: %s\n", husk_last_error());

    husk_dataset_free(test);
    husk_dataset_free(train);
    husk_graph_free(net);
    husk_device_free(device);
    husk_mpi_close(job);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
