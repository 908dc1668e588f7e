/* husk/mpi.h, or in a build without MPI the same calls for a process that is always alone. */
#ifndef HUSK_TOOL_JOB_H
#define HUSK_TOOL_JOB_H

#ifdef HUSK_HAVE_MPI
#include <husk/mpi.h>
#else
typedef struct husk_mpi husk_mpi;
#define husk_mpi_rank(job) 0
#define husk_mpi_size(job) 1
#define husk_mpi_collective(job) NULL
#define husk_mpi_open_device(job, selector) husk_device_open(selector)
#define husk_mpi_fail(job) true
#define husk_mpi_close(job) ((void)0)
#endif

#endif
