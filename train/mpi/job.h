/* One process's part in an MPI job. This library may use only the public functions of libhusk. */
#ifndef HK_MPI_JOB_H
#define HK_MPI_JOB_H

#include <mpi.h>

#include "husk/mpi.h"

struct husk_mpi {
    husk_collective collective;
    int local_rank;
    double timeout_seconds;
    bool joined, started_mpi;

    /* Two communicators, so that a rank can say that it leaves while the others are in the middle of a sum.
     */
    MPI_Comm sums, farewells;
    MPI_Request *pending;
    int pending_count, pending_capacity;
    /* After a failure MPI is not called again, except to abort: its pending sums point at memory that is
     * gone. */
    bool broken;
    char message[MPI_MAX_ERROR_STRING + 64];

    bool has_left, all_have_left;
    int first_failed; /* among all ranks, or their number */
};

/* Fills in the functions of job->collective. */
void hk_mpi_connect(husk_mpi *job);

/* Replaces job->first_failed by the least among the ranks. False if not all come within `seconds`. */
bool hk_mpi_meet_at_exit(husk_mpi *job, double seconds);

#endif
