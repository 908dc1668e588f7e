#include "device/opencl/runtime/build_queue.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/base/clock.h"
#include "device/opencl/runtime/pocl.h"

/* An idle helper holds hundreds of megabytes, and a new one takes about a second to get going. */
#define IDLE_SECONDS 5.0
#define PROGRAMS_FOR_A_HELPER 2
/* A helper may be killed for no fault of its program, but hardly twice. */
#define MOST_CRASHES 2

hk_cl_program *hk_cl_next_in_queue(const hk_cl_build_queue *queue) {
    hk_cl_program *best = NULL;
    for (int i = 0; i < queue->count; i++) {
        hk_cl_program *program = queue->programs[i];
        if (program->state != HK_CL_QUEUED) continue;
        int urgency = best ? (program->waiters > 0) - (best->waiters > 0) : 1;
        if (urgency > 0 || (urgency == 0 && program->length > best->length)) best = program;
    }
    return best;
}

void hk_cl_await_change(hk_cl_device *device, double seconds) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    int64_t nanoseconds = until.tv_nsec + (int64_t)(seconds * 1e9);
    until.tv_sec += nanoseconds / 1000000000;
    until.tv_nsec = nanoseconds % 1000000000;
    pthread_cond_timedwait(&device->builds->changed, &device->program_lock, &until);
}

static hk_cl_program *await_work(hk_cl_device *device) {
    hk_cl_build_queue *queue = device->builds;
    for (double end = hk_seconds() + IDLE_SECONDS; !queue->is_closing;) {
        hk_cl_program *program = hk_cl_next_in_queue(queue);
        double left = end - hk_seconds();
        if (program || left <= 0) return program;
        hk_cl_await_change(device, left);
    }
    return NULL;
}

/* Fails if no further helper should be started. */
static husk_status feed(hk_cl_feeder *feeder) {
    hk_cl_device *device = feeder->device;
    hk_cl_build_end end = HK_CL_BUILD_ENDED;
    for (hk_cl_program *program; end == HK_CL_BUILD_ENDED && (program = await_work(device)) != NULL;) {
        program->state = HK_CL_BUILDING;
        pthread_mutex_unlock(&device->program_lock);
        /* Another process, such as another rank, may have built it meanwhile. */
        if (!hk_cl_program_load(device, program)) end = hk_cl_program_build(device, &feeder->helper, program);
        pthread_mutex_lock(&device->program_lock);
        program->state = end == HK_CL_BUILD_ENDED ? HK_CL_DONE : HK_CL_QUEUED;
        if (end == HK_CL_HELPER_DIED && ++program->crashes == MOST_CRASHES) {
            hk_set_error(HUSK_ERR_DEVICE, "it does not build on %s: the driver's compiler crashed",
                         device->base.info.name);
            hk_cl_program_fail(program);
            program->state = HK_CL_DONE;
        }
        pthread_cond_broadcast(&device->builds->changed);
    }
    return end == HK_CL_HELPER_UNFIT ? hk_fail(HUSK_ERR_DEVICE, "the driver does not take its binaries")
                                     : HUSK_OK;
}

static void give_up_one_helper(hk_cl_build_queue *queue) {
    queue->feeder_limit = queue->feeder_count - 1;
    if (queue->feeder_limit == 0)
        snprintf(queue->helper_failure, sizeof queue->helper_failure, "%s", husk_last_error());
}

static void *run_feeder(void *argument) {
    hk_cl_feeder *feeder = argument;
    hk_cl_device *device = feeder->device;
    hk_cl_build_queue *queue = device->builds;
    hk_child helper;
    husk_status status = hk_cl_helper_spawn(queue->helper_path, &helper);

    pthread_mutex_lock(&device->program_lock);
    feeder->helper = helper;
    if (queue->is_closing) hk_child_interrupt(&helper);
    pthread_mutex_unlock(&device->program_lock);
    if (status == HUSK_OK) status = hk_cl_helper_greet(&helper, &queue->address);

    pthread_mutex_lock(&device->program_lock);
    if (status == HUSK_OK) status = feed(feeder);
    if (status != HUSK_OK) give_up_one_helper(queue);
    feeder->helper.process = 0;
    feeder->is_running = false;
    queue->feeder_count--;
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&device->program_lock);
    hk_child_end(helper);
    return NULL;
}

static void start_feeder(hk_cl_device *device) {
    hk_cl_build_queue *queue = device->builds;
    hk_cl_feeder *feeder = queue->feeders;
    while (feeder->is_running) feeder++;
    if (feeder->needs_joining) pthread_join(feeder->thread, NULL);
    *feeder = (hk_cl_feeder){.device = device};
    feeder->is_running = feeder->needs_joining = hk_start_thread(&feeder->thread, run_feeder, feeder);
    queue->feeder_count++;
    if (feeder->is_running) return;
    hk_set_error(HUSK_ERR_DEVICE, "no thread can be started for it");
    give_up_one_helper(queue);
    queue->feeder_count--;
}

static int allowed_helpers(const hk_cl_device *device) {
    const char *setting = getenv("HUSK_BUILD_HELPERS");
    int asked = device->builds->opts.helpers;
    if (device->builds->opts.no_helpers || !hk_cl_wants_binaries(device)) return 0;
    if (asked > 0) return (int)hk_min(asked, HK_CL_MOST_HELPERS);
    if (setting && *setting) return (int)hk_min(hk_max(strtol(setting, NULL, 10), 0), HK_CL_MOST_HELPERS);
    return hk_cl_room_for_helpers(&device->base.info);
}

static void start_feeders(hk_cl_device *device, int64_t wanted) {
    hk_cl_build_queue *queue = device->builds;
    if (queue->feeder_limit < 0) {
        queue->feeder_limit = hk_cl_find_helper(queue->helper_path) ? allowed_helpers(device) : 0;
        queue->address = hk_cl_address_of(device->id);
    }
    while (queue->feeder_count < hk_min(wanted, queue->feeder_limit)) start_feeder(device);
}

void hk_cl_expect_builds(hk_cl_device *device) {
    pthread_mutex_lock(&device->program_lock);
    start_feeders(device, HK_CL_MOST_HELPERS);
    pthread_mutex_unlock(&device->program_lock);
}

bool hk_cl_employ_helpers(hk_cl_device *device, bool caller_is_free) {
    hk_cl_build_queue *queue = device->builds;
    int queued = 0, building = 0;
    for (int i = 0; i < queue->count; i++) {
        queued += queue->programs[i]->state == HK_CL_QUEUED;
        building += queue->programs[i]->state == HK_CL_BUILDING;
    }
    if (queued == 0) return true;
    /* A lone program is done sooner here. But while PoCL compiles, no other thread can launch a kernel. */
    if (caller_is_free && queued == 1 && building == 0 && !hk_pocl_is_known(&device->base.info)) return false;
    start_feeders(device, hk_ceil_div(queued + building, PROGRAMS_FOR_A_HELPER));
    return queue->feeder_count > 0;
}

void hk_cl_dismiss_helpers(hk_cl_device *device) {
    hk_cl_build_queue *queue = device->builds;
    pthread_mutex_lock(&device->program_lock);
    queue->is_closing = true;
    for (int i = 0; i < HK_CL_MOST_HELPERS; i++) hk_child_interrupt(&queue->feeders[i].helper);
    pthread_cond_broadcast(&queue->changed);
    pthread_mutex_unlock(&device->program_lock);
    for (int i = 0; i < HK_CL_MOST_HELPERS; i++) {
        if (queue->feeders[i].needs_joining) pthread_join(queue->feeders[i].thread, NULL);
    }
}
