/* Joining and leaving a job, and choosing a rank's device. */
#include "train/mpi/job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define DEFAULT_TIMEOUT_SECONDS 600
/* How long a rank that has failed waits to learn whether the others are leaving too. */
#define FAILURE_SECONDS 3

static bool was_launched(void) {
    return getenv("OMPI_COMM_WORLD_SIZE") || getenv("PMIX_RANK") || getenv("PMI_RANK");
}

static double timeout_of(const husk_mpi_opts *given, size_t size) {
    if (given && size >= sizeof given->timeout_seconds && given->timeout_seconds > 0)
        return given->timeout_seconds;
    const char *text = getenv("HUSK_MPI_TIMEOUT");
    long seconds = text ? strtol(text, NULL, 10) : 0;
    return seconds > 0 ? (double)seconds : DEFAULT_TIMEOUT_SECONDS;
}

/* Up to the end of this, MPI's own handler ends the job on an error. */
static void join(husk_mpi *job) {
    MPI_Comm machine;
    MPI_Comm_dup(MPI_COMM_WORLD, &job->sums);
    MPI_Comm_dup(MPI_COMM_WORLD, &job->farewells);
    MPI_Comm_rank(job->sums, &job->collective.rank);
    MPI_Comm_size(job->sums, &job->collective.size);
    MPI_Comm_split_type(job->sums, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine);
    MPI_Comm_rank(machine, &job->local_rank);
    MPI_Comm_free(&machine);
    MPI_Comm_set_errhandler(job->sums, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(job->farewells, MPI_ERRORS_RETURN);
    hk_mpi_connect(job);
    job->joined = true;
}

husk_mpi *husk_mpi_open_sized(const husk_mpi_opts *opts, size_t size) {
    husk_mpi *job = calloc(1, sizeof *job);
    if (!job) return NULL;
    job->collective.size = 1;
    job->timeout_seconds = timeout_of(opts, size);
    int started = 0, ended = 0, threading = 0;
    MPI_Initialized(&started);
    MPI_Finalized(&ended);
    if (!started && !was_launched()) return job;
    /* Drivers and prefetching have threads, but those never call MPI. */
    if (ended || (!started && MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &threading) != MPI_SUCCESS)) {
        free(job);
        return NULL;
    }
    job->started_mpi = !started;
    join(job);
    return job;
}

int husk_mpi_rank(const husk_mpi *job) {
    return job ? job->collective.rank : 0;
}

int husk_mpi_size(const husk_mpi *job) {
    return job ? job->collective.size : 1;
}

const husk_collective *husk_mpi_collective(husk_mpi *job) {
    return husk_mpi_size(job) > 1 ? &job->collective : NULL;
}

static bool is_like(int index, const husk_device_info *chosen, bool by_name) {
    husk_device_info info;
    return husk_device_describe(index, &info) == HUSK_OK && info.kind == chosen->kind &&
           strcmp(info.platform, chosen->platform) == 0 && (!by_name || strcmp(info.name, chosen->name) == 0);
}

husk_device *husk_mpi_open_device(const husk_mpi *job, const char *selector) {
    if (!selector || !*selector) selector = getenv("HUSK_DEVICE");
    if (!selector) selector = "";
    husk_device *first = husk_device_open(selector);
    bool by_index = *selector && selector[strspn(selector, "0123456789")] == '\0';
    husk_device_info chosen;
    if (!first || !job || by_index || husk_device_get_info(first, &chosen) != HUSK_OK) return first;

    bool by_name = *selector && strcasecmp(selector, "gpu") != 0 && strcasecmp(selector, "cpu") != 0;
    int alike = 0, count = husk_device_count();
    for (int i = 0; i < count; i++) alike += is_like(i, &chosen, by_name);
    int turn = alike > 0 ? job->local_rank % alike : 0;
    if (turn == 0) return first;
    husk_device_free(first);
    int index = 0;
    while (index < count && !(is_like(index, &chosen, by_name) && turn-- == 0)) index++;
    char text[16];
    snprintf(text, sizeof text, "%d", index);
    return husk_device_open(text);
}

static void say_farewell(husk_mpi *job, bool failed) {
    if (job->has_left) return;
    job->has_left = true;
    job->first_failed = failed ? job->collective.rank : job->collective.size;
    job->all_have_left = hk_mpi_meet_at_exit(job, failed ? FAILURE_SECONDS : job->timeout_seconds);
}

bool husk_mpi_fail(husk_mpi *job) {
    if (!job || !job->joined) return true;
    say_farewell(job, true);
    return !job->all_have_left || job->first_failed == job->collective.rank;
}

void husk_mpi_close(husk_mpi *job) {
    if (!job) return;
    if (job->joined) {
        say_farewell(job, false);
        /* An abort would lose what is still buffered. */
        fflush(NULL);
        if (!job->all_have_left) MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
        MPI_Comm_free(&job->sums);
        MPI_Comm_free(&job->farewells);
        if (job->started_mpi) MPI_Finalize();
    }
    free(job->pending);
    free(job);
}
