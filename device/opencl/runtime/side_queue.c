#include "device/opencl/runtime/side_queue.h"

#include <stdlib.h>

/* Seconds of the host for a launch and for a burst, and rough rates of the GPU. */
#define HOST_LAUNCH 5e-6
#define HOST_BURST 7e-6
#define DEVICE_LAUNCH 3e-6
#define FLOPS_A_UNIT 1.1e12
#define BYTES_A_UNIT 2e10

/* The fusion groups between bursts. */
#define SHORTEST_PERIOD 5
#define LONGEST_PERIOD 12

/* Of so many runs, one looks at how far the host is ahead. */
#define RUNS_A_LOOK 8

typedef struct side_launch {
    int command, starts_before, ends_before;
    int batch;     /* tells apart bursts that start together */
    cl_event done; /* for the last of a burst, until the main queue has been told to wait for it */
} side_launch;

struct hk_cl_side_queue {
    cl_command_queue queue;
    side_launch *launches; /* in the order of running */
    int count;
    int started, awaited; /* so many of them, in this run */
    bool rests;           /* the host was not far enough ahead of the device to afford the events */
    int runs_since_look;
    cl_event halfway; /* of a run that looks */
};

static int compare_launches(const void *left, const void *right) {
    const side_launch *a = left, *b = right;
    if (a->starts_before != b->starts_before) return a->starts_before - b->starts_before;
    return a->batch != b->batch ? a->batch - b->batch : a->command - b->command;
}

/* Where even a fast host sets the pace, the events between the queues would only slow it down. */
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

/* Weights are packed as soon as they are there, in batches that double, so that the first is ready in time.
 */
static void pack_early(hk_cl_executable *executable, struct hk_cl_side_queue *side) {
    hk_schedule *schedule = &executable->schedule;
    side_launch launch = {0};
    for (int i = executable->cached_command_count, room = 0; i < executable->command_count; i++) {
        hk_cl_command *command = &executable->commands[i];
        if (!command->packs || command->aside) continue;
        int producer = hk_value_of(schedule, hk_value_of(schedule, command->packs)->base)->fusion;
        if (command->fusion < producer + 3 || (producer >= 0 && schedule->fusions[producer].aside)) continue;
        if (room == 0 || producer + 1 > launch.starts_before) {
            launch = (side_launch){
                .starts_before = producer + 1, .ends_before = command->fusion, .batch = launch.batch + 1};
            room = 2 << hk_min(launch.batch, 8);
        }
        room--;
        launch.command = i;
        side->launches[side->count++] = launch;
        command->aside = true;
        schedule->storages[command->packed_storage].block.first = launch.starts_before;
    }
}

husk_status hk_cl_open_side_queue(hk_cl_executable *executable) {
    hk_schedule *schedule = &executable->schedule;
    int period = (int)hk_min(hk_max(schedule->fusion_count / 8, SHORTEST_PERIOD), LONGEST_PERIOD);
    if (!hk_cl_can_overlap(&executable->device->hardware) || schedule->program->update_count == 0 ||
        !overlap_pays(executable, period))
        return HUSK_OK;
    HK_TRY(hk_schedule_overlap(schedule, period, 2 * period + 4));
    struct hk_cl_side_queue *side = hk_pool_alloc(&schedule->pool, 1, sizeof *side);
    if (side)
        side->launches =
            hk_pool_alloc(&schedule->pool, (size_t)executable->command_count, sizeof(side_launch));
    if (!side || !side->launches) return HUSK_ERR_MEMORY;
    for (int i = executable->cached_command_count; i < executable->command_count; i++) {
        hk_cl_command *command = &executable->commands[i];
        const hk_fusion_group *fusion = &schedule->fusions[command->fusion];
        command->aside = command->fusion < schedule->fusion_count && fusion->aside;
        if (command->aside)
            side->launches[side->count++] =
                (side_launch){i, fusion->starts_before, .ends_before = fusion->ends_before};
    }
    pack_early(executable, side);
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
    const side_launch *first = &side->launches[side->started];
    for (const side_launch *next = first;
         side->started < side->count && next->starts_before == first->starts_before &&
         next->batch == first->batch;
         next++) {
        side->started++;
        HK_TRY(launch(call, &executable->commands[next->command]));
    }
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

bool hk_cl_uses_side_queue(const hk_cl_executable *executable) {
    return executable->side && !executable->side->rests;
}

husk_status hk_cl_pass_halfway(hk_cl_call call) {
    struct hk_cl_side_queue *side = call.executable->side;
    if (!side || ++side->runs_since_look < RUNS_A_LOOK) return HUSK_OK;
    side->runs_since_look = 0;
    return hk_cl_check(call.executable->device, mark(call.queue, &side->halfway), "running");
}

/* Hosts differ twofold in their time for a launch, and so does one host under load. */
static void look_at_lead(struct hk_cl_side_queue *side) {
    cl_int progress = CL_COMPLETE;
    (void)clGetEventInfo(side->halfway, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof progress, &progress, NULL);
    side->rests = progress <= CL_COMPLETE;
    clReleaseEvent(side->halfway);
    side->halfway = NULL;
}

void hk_cl_rewind_side_queue(hk_cl_executable *executable) {
    struct hk_cl_side_queue *side = executable->side;
    if (side->halfway) look_at_lead(side);
    if (side->awaited < side->started) clFinish(side->queue);
    release_events(side, side->started);
    side->started = side->awaited = 0;
}
