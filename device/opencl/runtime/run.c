/* Replaying a compiled program. */
#include <stdlib.h>

#include "device/opencl/runtime/side_queue.h"

/* The host may be this far ahead of the device, and up to twice as far. Drivers hold memory for each launch.
 */
#define THROTTLE_LAUNCHES 1024

static husk_status launch_slice(const hk_cl_call *call, const hk_cl_command *command) {
    if (command->enqueue) return command->enqueue(call, command);
    hk_cl_device *device = call->executable->device;
    cl_int code = CL_SUCCESS;
    if (command->run_argument >= 0) {
        const hk_run_args *args = call->args;
        cl_uint8 run = {{(cl_uint)args->seed, (cl_uint)(args->seed >> 32), (cl_uint)args->random_counter,
                         (cl_uint)(args->random_counter >> 32), (cl_uint)args->first_row, (cl_uint)args->step,
                         (cl_uint)args->scalars[0], (cl_uint)args->scalars[1]}};
        code = clSetKernelArg(command->kernel, (cl_uint)command->run_argument, sizeof run, &run);
    }
    size_t offset[3] = {0}, global[3] = {command->global[0], command->global[1], command->global[2]};
    if (command->slices > 1) {
        int64_t groups = (int64_t)(global[0] / command->local[0]);
        offset[0] = (size_t)hk_cl_slice_start(command, groups, call->slice) * command->local[0];
        global[0] =
            (size_t)hk_cl_slice_start(command, groups, call->slice + 1) * command->local[0] - offset[0];
    }
    if (code == CL_SUCCESS)
        code = clEnqueueNDRangeKernel(call->queue, command->kernel, 3, command->slices > 1 ? offset : NULL,
                                      global, command->local, 0, NULL, call->event);
    husk_status status = hk_cl_check(device, code, command->name);
    if (status != HUSK_OK) hk_cl_disable_kernel(device, command->replaceable);
    return status;
}

/* The events of a command's first slice and, if it has several, of its last. */
typedef struct timing {
    cl_event first, last;
} timing;

static husk_status launch(hk_cl_call call, const hk_cl_command *command, timing *events) {
    for (call.slice = 0; call.slice < hk_max(command->slices, 1); call.slice++) {
        bool is_last = call.slice == command->slices - 1;
        call.event = !events ? NULL : call.slice == 0 ? &events->first : is_last ? &events->last : NULL;
        HK_TRY(launch_slice(&call, command));
        /* A driver may hand what it has queued to the GPU as one piece of work. */
        if (command->slices > 1)
            HK_TRY(hk_cl_check(call.executable->device, clFlush(call.queue), command->name));
    }
    return HUSK_OK;
}

static husk_status refresh_cached_values(hk_cl_call call) {
    hk_cl_executable *self = call.executable;
    const hk_schedule *schedule = &self->schedule;
    if (self->cached_command_count == 0) return HUSK_OK;
    uint64_t version = 1;
    for (int index = 0; index < self->cached_command_count; index++) {
        const hk_node_list *operands = &schedule->fusions[self->commands[index].fusion].operands;
        for (int i = 0; i < operands->count; i++) {
            const hk_value *value = hk_value_of(schedule, operands->nodes[i]);
            version += value->invariant && value->base->variable ? value->base->variable->version : 0;
        }
    }
    if (version == self->cached_version) return HUSK_OK;
    if (self->device->base.guarded) HK_TRY(hk_cl_guard_poison(self, true));
    for (int i = 0; i < self->cached_command_count; i++) HK_TRY(launch(call, &self->commands[i], NULL));
    self->cached_version = version;
    return HUSK_OK;
}

/* Announces the outputs of the fusion groups from `first` to before `end`. */
static husk_status announce_outputs(const hk_cl_call *call, int first, int end) {
    const hk_schedule *schedule = &call->executable->schedule;
    for (int i = 0; call->args->output_ready && first < end && i < schedule->program->output_count; i++) {
        const hk_output *output = &schedule->program->outputs[i];
        int fusion = hk_value_of(schedule, hk_value_of(schedule, output->tensor)->base)->fusion;
        if (output->destination && fusion >= first && fusion < end)
            HK_TRY(call->args->output_ready(call->args->context, i));
    }
    return HUSK_OK;
}

static husk_status launch_untimed(hk_cl_call call, const hk_cl_command *command) {
    return launch(call, command, NULL);
}

/* With `events`, one for each launch, all run one after another on the call's queue. */
static husk_status launch_all(hk_cl_call call, timing *events) {
    const hk_cl_executable *self = call.executable;
    bool overlaps = !events && hk_cl_uses_side_queue(self);
    int fusion = 0;
    for (int i = self->cached_command_count; i < self->command_count; i++) {
        HK_TRY(announce_outputs(&call, fusion, self->commands[i].fusion));
        fusion = self->commands[i].fusion;
        if (!events && i == (self->cached_command_count + self->command_count) / 2)
            HK_TRY(hk_cl_pass_halfway(call));
        if (overlaps && self->commands[i].aside) continue;
        if (overlaps) HK_TRY(hk_cl_tend_side_queue(call, fusion, launch_untimed));
        HK_TRY(launch(call, &self->commands[i], events ? events++ : NULL));
    }
    if (overlaps) HK_TRY(hk_cl_tend_side_queue(call, self->schedule.fusion_count, launch_untimed));
    return announce_outputs(&call, fusion, self->schedule.fusion_count);
}

static husk_status throttle(hk_cl_device *device, int launches) {
    cl_event earlier = NULL;
    cl_int code = CL_SUCCESS;
    pthread_mutex_lock(&device->queue_lock);
    device->launches_since_throttle += launches;
    if (device->launches_since_throttle >= THROTTLE_LAUNCHES) {
        device->launches_since_throttle = 0;
        earlier = device->throttle;
        device->throttle = NULL;
        code = clEnqueueMarkerWithWaitList(device->queue, 0, NULL, &device->throttle);
    }
    pthread_mutex_unlock(&device->queue_lock);
    if (code == CL_SUCCESS) code = clFlush(device->queue);
    if (earlier && code == CL_SUCCESS) code = clWaitForEvents(1, &earlier);
    if (earlier) clReleaseEvent(earlier);
    return hk_cl_check(device, code, "running");
}

static husk_status read_times(const hk_cl_executable *self, const timing *events,
                              hk_launch_profile *profile) {
    cl_ulong origin = 0;
    for (int i = 0; i < self->base.launch_count; i++) {
        const hk_cl_command *command = &self->commands[self->cached_command_count + i];
        cl_ulong start = origin, end = origin;
        if (events[i].first) {
            cl_event last = events[i].last ? events[i].last : events[i].first;
            cl_int code = clGetEventProfilingInfo(events[i].first, CL_PROFILING_COMMAND_START, sizeof start,
                                                  &start, NULL);
            if (code == CL_SUCCESS)
                code = clGetEventProfilingInfo(last, CL_PROFILING_COMMAND_END, sizeof end, &end, NULL);
            HK_TRY(hk_cl_check(self->device, code, "profiling"));
        }
        if (i == 0) origin = start;
        profile[i] = (hk_launch_profile){
            command->name,  command->layer, 1e-9 * (double)(start - origin), 1e-9 * (double)(end - start),
            command->flops, command->bytes};
    }
    return HUSK_OK;
}

/* Timing slows a queue down, so it has one of its own. */
static husk_status launch_timed(hk_cl_call call, hk_launch_profile *profile) {
    hk_cl_executable *self = call.executable;
    hk_cl_device *device = self->device;
    HK_TRY(hk_cl_finish(&device->base));
    cl_int code;
    call.queue = clCreateCommandQueue(device->context, device->id, CL_QUEUE_PROFILING_ENABLE, &code);
    HK_TRY(hk_cl_check(device, code, "profiling"));
    timing *events = hk_alloc((size_t)self->base.launch_count, sizeof *events);
    husk_status status = events ? launch_all(call, events) : HUSK_ERR_MEMORY;
    code = clFinish(call.queue);
    if (status == HUSK_OK) status = hk_cl_check(device, code, "profiling");
    if (status == HUSK_OK) status = read_times(self, events, profile);
    for (int i = 0; events && i < self->base.launch_count; i++) {
        if (events[i].first) clReleaseEvent(events[i].first);
        if (events[i].last) clReleaseEvent(events[i].last);
    }
    free(events);
    clReleaseCommandQueue(call.queue);
    return status;
}

husk_status hk_cl_run(hk_executable *executable, const hk_run_args *args, hk_launch_profile *profile) {
    hk_cl_executable *self = (hk_cl_executable *)executable;
    hk_cl_device *device = self->device;
    hk_cl_call call = {.executable = self, .args = args, .queue = device->queue};
    if (device->base.guarded) HK_TRY(hk_cl_guard_poison(self, false));
    HK_TRY(refresh_cached_values(call));
    husk_status status = profile ? launch_timed(call, profile) : launch_all(call, NULL);
    if (self->side) hk_cl_rewind_side_queue(self);
    HK_TRY(status);
    if (device->base.guarded) HK_TRY(hk_cl_guard_check(self));
    return throttle(device, self->base.launch_count);
}
