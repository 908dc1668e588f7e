/* Data-parallel training under mpirun. These functions are in libhusk_mpi, and husk.h leaves this header out.
 * Call them, and train, from one thread. Each takes a NULL job as a lone process. */
#ifndef HUSK_MPI_H
#define HUSK_MPI_H

#include "train.h"

typedef struct husk_mpi husk_mpi;

typedef struct husk_mpi_opts {
    /* How long a rank waits for the others before it gives up: $HUSK_MPI_TIMEOUT whole seconds, or else 600.
     */
    double timeout_seconds;
} husk_mpi_opts;

/* Joins the job that a launcher started, or MPI_COMM_WORLD of a program that has started MPI itself. With
 * neither, it leaves MPI alone and gives rank 0 of 1. NULL, with no husk_last_error(), if MPI cannot start.
 */
HUSK_API husk_mpi *husk_mpi_open_sized(const husk_mpi_opts *opts, size_t size);
static inline husk_mpi *husk_mpi_open(const husk_mpi_opts *opts) {
    return husk_mpi_open_sized(opts, sizeof *opts);
}

/* This process's rank, and the number of ranks. */
HUSK_API int husk_mpi_rank(const husk_mpi *job);
HUSK_API int husk_mpi_size(const husk_mpi *job);

/* For the `collective` of a trainer's, a fit's or an evaluation's options. NULL for a lone process. */
HUSK_API const husk_collective *husk_mpi_collective(husk_mpi *job);

/* husk_device_open(), except that the ranks of one machine take turns among the devices like the chosen one:
 * those of its kind and platform, and also of its name if it was chosen by name. An index is taken as it is.
 */
HUSK_API husk_device *husk_mpi_open_device(const husk_mpi *job, const char *selector);

/* Says that this rank has failed, and returns whether it should print the cause. Where all ranks end
 * together, as they do after a failure in training, only the first that failed should. It waits a few seconds
 * at most. */
HUSK_API bool husk_mpi_fail(husk_mpi *job);

/* Leaves the job, after its trainers have been freed. If this rank has failed while others go on, or the
 * others do not come, it does not return: it ends the whole job with status 1, so that none of it hangs. */
HUSK_API void husk_mpi_close(husk_mpi *job);

#endif
