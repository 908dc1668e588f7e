#include "device/opencl/runtime/side_queue.h"

#include <stdlib.h>

/* Seconds of the host for a launch and for a burst, and rough rates of the GPU. */
#define HOST_LAUNCH 5e-6
#define HOST_BURST 7e-6
#define DEVICE_LAUNCH 3e-6
#define FLOPS_A_UNIT 1.1e12
#define BYTES_A_UNIT 2e10

typedef struct side_launch {
    int command, starts_before, ends_before;
    cl_event done; /* for the last of a burst, until the main queue has been told to wait for it */
} side_launch;

struct hk_cl_side_queue {
    cl_command_queue queue;
    side_launch *launches; /* in the order of running */
    int count;
    int started, awaited; /* so many of them, in this run */
};

static int compare_launches(const void *left, const void *right) {
    const side_launch *a = left, *b = right;
    return a->starts_before != b->starts_before ? a->starts_before - b->starts_before
                                                : a->command - b->command;
}

/* Where the host sets the pace, the events between the queues would only slow it down. */
static bool overlap_pays(const hk_cl_executable *executable, int period) {
    const hk_cl_hardware *hardware = &executable->device->hardware;
    double host = 0, device = 0;
    for (int i = executable->cached_command_count; i < executable->command_count; i++) {
        const hk_cl_command *command = &executable->commands[i];
        host += HOST_LAUNCH + HOST_BURST / period;
        device += DEVICE_LAUNCH +
                  (command->flops / FLOPS_A_UNIT + command->bytes / BYTES_A_UNIT) / hardware->compute_units;
    }
    return hardware->is_cpu || device > host;
}

husk_status hk_cl_open_side_queue(hk_cl_executable *executable) {
    hk_schedule *schedule = &executable->schedule;
    int period = (int)hk_min(hk_max(schedule->fusion_count / 8, 3), 12);
    if (getenv("PERIOD")) period = atoi(getenv("PERIOD"));
    if (!hk_cl_can_overlap(&executable->device->hardware) || schedule->program->update_count == 0 ||
        period == 0 || !(getenv("PERIOD") || overlap_pays(executable, period)))
        return HUSK_OK;
    HK_TRY(hk_schedule_overlap(schedule, period, 2 * period + 4));
    struct hk_cl_side_queue *side = hk_pool_alloc(&schedule->pool, 1, sizeof *side);
    if (side)
        side->launches =
            hk_pool_alloc(&schedule->pool, (size_t)executable->command_count, sizeof(side_launch));
    if (!side || !side->launches) return HUSK_ERR_MEMORY;
    for (int i = 0; i < executable->command_count; i++) {
        if (!hk_cl_is_aside(executable, &executable->commands[i])) continue;
        const hk_fusion_group *fusion = &schedule->fusions[executable->commands[i].fusion];
        side->launches[side->count++] = (side_launch){i, fusion->starts_before, fusion->ends_before, NULL};
    }
    if (side->count == 0) return HUSK_OK;
    qsort(side->launches, (size_t)side->count, sizeof(side_launch), compare_launches);
    cl_int code;
    side->queue = clCreateCommandQueue(executable->device->context, executable->device->id, 0, &code);
    if (code == CL_SUCCESS) executable->side = side;
    return hk_cl_check(executable->device, code, "making a queue");
}

void hk_cl_close_side_queue(hk_cl_executable *executable) {
    if (executable->side) clReleaseCommandQueue(executable->side->queue);
}

/* A queue must be flushed before another can wait for its event. */
static cl_int mark(cl_command_queue queue, cl_event *event) {
    cl_int code = clEnqueueMarkerWithWaitList(queue, 0, NULL, event);
    return code == CL_SUCCESS ? clFlush(queue) : code;
}

static husk_status start_burst(hk_cl_call call, hk_cl_launcher launch) {
    hk_cl_executable *executable = call.executable;
    struct hk_cl_side_queue *side = executable->side;
    cl_event ready = NULL;
    cl_int code = mark(call.queue, &ready);
    if (code == CL_SUCCESS) code = clEnqueueBarrierWithWaitList(side->queue, 1, &ready, NULL);
    if (ready) clReleaseEvent(ready);
    HK_TRY(hk_cl_check(executable->device, code, "running"));

    call.queue = side->queue;
    int position = side->launches[side->started].starts_before;
    while (side->started < side->count && side->launches[side->started].starts_before == position)
        HK_TRY(launch(call, &executable->commands[side->launches[side->started++].command]));
    return hk_cl_check(executable->device, mark(side->queue, &side->launches[side->started - 1].done),
                       "running");
}

static void release_events(struct hk_cl_side_queue *side, int end) {
    for (; side->awaited < end; side->awaited++) {
        cl_event *done = &side->launches[side->awaited].done;
        if (*done) clReleaseEvent(*done);
        *done = NULL;
    }
}

husk_status hk_cl_tend_side_queue(hk_cl_call call, int position, hk_cl_launcher launch) {
    struct hk_cl_side_queue *side = call.executable->side;
    while (side->started < side->count && side->launches[side->started].starts_before <= position)
        HK_TRY(start_burst(call, launch));
    /* The side queue runs in order, so the last burst that is due stands for those before it. */
    int end = side->started;
    while (end > side->awaited && side->launches[end - 1].ends_before > position) end--;
    if (end == side->awaited) return HUSK_OK;
    cl_int code = clEnqueueBarrierWithWaitList(call.queue, 1, &side->launches[end - 1].done, NULL);
    if (code == CL_SUCCESS) release_events(side, end);
    return hk_cl_check(call.executable->device, code, "running");
}

void hk_cl_rewind_side_queue(hk_cl_executable *executable) {
    struct hk_cl_side_queue *side = executable->side;
    if (side->awaited < side->started) clFinish(side->queue);
    release_events(side, side->started);
    side->started = side->awaited = 0;
}
