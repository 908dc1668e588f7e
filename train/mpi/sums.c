/* The collective: non-blocking all-reduce, with a limit on every wait. */
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "train/mpi/job.h"

/* MPI counts in int. */
#define MOST_VALUES_A_SUM ((size_t)1 << 28)
/* Messages move only while MPI is being called, so a wait spins. One that lasts gives the processor up. */
#define SPIN_SECONDS 0.05
#define PAUSE_NANOSECONDS 100000

static const char *break_off(husk_mpi *job, const char *cause) {
    snprintf(job->message, sizeof job->message, "%s", cause);
    job->broken = true;
    return job->message;
}

static const char *answer(husk_mpi *job, int error) {
    if (error == MPI_SUCCESS) return NULL;
    char text[MPI_MAX_ERROR_STRING] = "MPI failed";
    int length = 0;
    MPI_Error_string(error, text, &length);
    return break_off(job, text);
}

static const char *await_pending(husk_mpi *job, double seconds) {
    double start = MPI_Wtime();
    int count = job->pending_count;
    job->pending_count = 0;
    while (!job->broken) {
        int complete = 0;
        if (answer(job, MPI_Testall(count, job->pending, &complete, MPI_STATUSES_IGNORE))) break;
        if (complete) return NULL;
        double waited = MPI_Wtime() - start;
        if (waited > seconds) {
            char text[96];
            snprintf(text, sizeof text, "no answer within %.0f s; HUSK_MPI_TIMEOUT sets that limit", seconds);
            return break_off(job, text);
        }
        if (waited < SPIN_SECONDS)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = PAUSE_NANOSECONDS}, NULL);
    }
    return job->message;
}

static MPI_Request *new_request(husk_mpi *job) {
    if (job->pending_count == job->pending_capacity) {
        int capacity = 2 * job->pending_capacity + 8;
        MPI_Request *pending = realloc(job->pending, capacity * sizeof(MPI_Request));
        if (!pending) return NULL;
        job->pending = pending;
        job->pending_capacity = capacity;
    }
    return &job->pending[job->pending_count++];
}

static const char *start_sum(void *context, void *values, size_t count, husk_dtype dtype) {
    husk_mpi *job = context;
    if (dtype != HUSK_F32 && dtype != HUSK_I32 && dtype != HUSK_I64)
        return break_off(job, "only f32, i32 and i64 can be summed");
    MPI_Datatype type = dtype == HUSK_F32 ? MPI_FLOAT : dtype == HUSK_I32 ? MPI_INT32_T : MPI_INT64_T;
    for (size_t done = 0; done < count && !job->broken; done += MOST_VALUES_A_SUM) {
        size_t part = count - done < MOST_VALUES_A_SUM ? count - done : MOST_VALUES_A_SUM;
        MPI_Request *request = new_request(job);
        if (!request) return break_off(job, "out of memory");
        answer(job, MPI_Iallreduce(MPI_IN_PLACE, (char *)values + done * husk_dtype_size(dtype), (int)part,
                                   type, MPI_SUM, job->sums, request));
    }
    return job->broken ? job->message : NULL;
}

static const char *advance(void *context, bool *complete) {
    husk_mpi *job = context;
    int all = 1;
    if (!job->broken) answer(job, MPI_Testall(job->pending_count, job->pending, &all, MPI_STATUSES_IGNORE));
    *complete = all;
    return job->broken ? job->message : NULL;
}

static const char *wait_for_sums(void *context) {
    husk_mpi *job = context;
    return await_pending(job, job->timeout_seconds);
}

bool hk_mpi_meet_at_exit(husk_mpi *job, double seconds) {
    MPI_Request *request = job->broken ? NULL : new_request(job);
    if (!request) return false;
    answer(job,
           MPI_Iallreduce(MPI_IN_PLACE, &job->first_failed, 1, MPI_INT, MPI_MIN, job->farewells, request));
    return await_pending(job, seconds) == NULL;
}

void hk_mpi_connect(husk_mpi *job) {
    job->collective.context = job;
    job->collective.start_sum = start_sum;
    job->collective.advance = advance;
    job->collective.wait = wait_for_sums;
}
