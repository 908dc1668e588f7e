/* From a program to launches. */
#include <math.h>
#include <stdlib.h>

#include "device/opencl/executable.h"

/* The update's launch sums split gradients, and does so with few work-items. */
#define MAX_UPDATE_PARTS 512
/* Of a kernel's arguments: what templates, sizes and the run may take, and what one tensor does. */
#define RESERVED_ARGUMENT_BYTES 400
#define TENSOR_ARGUMENT_BYTES 16

static int task_index(const hk_cl_job *job) {
    return job->task ? (int)(job->task - job->schedule->tasks) : job->schedule->task_count;
}

static const husk_tensor *main_node(const hk_task *task) {
    if (task->kernel) return task->kernel;
    return task->reductions.count > 0 ? task->reductions.nodes[0] : task->maps.nodes[task->maps.count - 1];
}

static double bytes_of(const husk_tensor *tensor) {
    return (double)hk_tensor_bytes(tensor);
}

static double stored_bytes(const hk_schedule *schedule, const husk_tensor *node) {
    return node && hk_value_of(schedule, node)->stored ? bytes_of(node) : 0;
}

/* The least that the task can move. */
static double task_bytes(const hk_schedule *schedule, const hk_task *task) {
    double bytes = stored_bytes(schedule, task->kernel) + stored_bytes(schedule, task->sibling);
    for (int i = 0; i < task->operands.count; i++) {
        double seen = bytes_of(task->operands.nodes[i]),
               all = bytes_of(hk_value_of(schedule, task->operands.nodes[i])->base);
        bytes += seen < all ? seen : all;
    }
    const hk_node_list *lists[] = {&task->maps, &task->reductions, &task->finish};
    for (int list = 0; list < HK_COUNT(lists); list++) {
        for (int i = 0; i < lists[list]->count; i++) bytes += stored_bytes(schedule, lists[list]->nodes[i]);
    }
    return bytes;
}

void hk_cl_default_costs(const hk_cl_job *job, hk_cl_command *command) {
    const hk_cl_executable *self = job->executable;
    if (self->command_count > 0 && self->commands[self->command_count - 1].task == task_index(job)) return;
    const husk_tensor *node = main_node(job->task);
    if (command->flops == 0 && node->op->flops) command->flops = node->op->flops(node);
    if (command->bytes == 0) command->bytes = task_bytes(job->schedule, job->task);
}

int64_t hk_cl_slices(const hk_cl_hardware *hardware, double work, int64_t most) {
    double needed = ceil(work / (hardware->unit_work * hardware->compute_units));
    return hk_max((int64_t)fmin(needed, (double)most), 1);
}

husk_status hk_cl_append(const hk_cl_job *job, hk_cl_command command) {
    hk_cl_executable *self = job->executable;
    command.task = task_index(job);
    command.entry = job->kernel;
    command.name = hk_pool_strdup(&job->schedule->pool, command.name);
    if (!command.name ||
        !hk_reserve(&self->commands, &self->command_capacity, self->command_count + 1, sizeof command)) {
        if (command.kernel) clReleaseKernel(command.kernel);
        return HUSK_ERR_MEMORY;
    }
    if (job->task) {
        command.layer = main_node(job->task)->layer;
        self->cached_command_count += job->task->cached;
    }
    self->commands[self->command_count++] = command;
    return HUSK_OK;
}

hk_buffer *hk_cl_own_buffer(hk_cl_executable *executable, size_t bytes) {
    if (!hk_reserve(&executable->buffers, &executable->buffer_capacity, executable->buffer_count + 1,
                    sizeof(hk_buffer *)))
        return NULL;
    hk_buffer *buffer = hk_buffer_new(&executable->device->base, bytes);
    if (!buffer) return NULL;
    executable->buffers[executable->buffer_count++] = buffer;
    return hk_cl_fill(buffer, 0, buffer->bytes, "", 1) == HUSK_OK ? buffer : NULL;
}

static husk_status emit_task(hk_cl_job job, const hk_task *task) {
    const husk_tensor *node = main_node(task);
    if (hk_count(node) == 0) return HUSK_OK;
    job.task = task;
    job.node = task->kernel;
    job.kernel = task->kernel ? hk_value_of(job.schedule, task->kernel)->traits.kernel : NULL;
    husk_status status = job.kernel                   ? job.kernel->emit(&job)
                         : task->reductions.count > 0 ? hk_cl_emit_reduce(&job)
                                                      : hk_cl_emit_map(&job);
    if (status == HUSK_OK) return HUSK_OK;
    hk_cl_strike_off(job.target->device, job.kernel);
    if (node->layer) hk_add_context("layer '%s'", node->layer);
    return status;
}

static husk_status place_memory(hk_cl_executable *self) {
    hk_schedule *schedule = &self->schedule;
    husk_device *device = &self->device->base;
    HK_TRY(hk_schedule_place(schedule, (size_t)device->info.max_buffer_bytes,
                             self->device->guarded ? HK_CL_GUARD_BYTES : 0));
    self->base.arenas = schedule->arenas;
    for (int i = 0; i < HK_MAX_ARENAS; i++) {
        if (schedule->kept_arenas.bytes[i] == 0) continue;
        self->kept_arenas[i] = hk_buffer_new(device, schedule->kept_arenas.bytes[i]);
        if (!self->kept_arenas[i]) return hk_failure();
    }
    const hk_program *program = schedule->program;
    self->base.outputs = hk_pool_alloc(&schedule->pool, (size_t)program->output_count, sizeof(hk_location));
    if (!self->base.outputs) return HUSK_ERR_MEMORY;
    for (int i = 0; i < program->output_count; i++) {
        const husk_tensor *output = program->outputs[i].tensor;
        const hk_value *value = hk_value_of(schedule, output);
        self->base.outputs[i] = schedule->storages[value->storage].block.location;
        self->base.outputs[i].offset += (size_t)value->layout.offset * husk_dtype_size(output->dtype);
    }
    return HUSK_OK;
}

static husk_status compile(hk_cl_executable *self, hk_program *program) {
    hk_cl_device *device = self->device;
    hk_cl_hardware hardware = device->hardware;
    int group_limit = atomic_load(&device->group_limit);
    if (group_limit > 0) hardware.max_group_size = group_limit;
    hk_cl_target target = {device, &hardware, program->precision, program->fuse};
    hk_scheduler scheduler = {
        .choose_kernel = hk_cl_choose_kernel,
        .context = &target,
        .max_operands =
            (int)hk_min((device->max_argument_bytes - RESERVED_ARGUMENT_BYTES) / TENSOR_ARGUMENT_BYTES, 64),
        .max_update_parts = MAX_UPDATE_PARTS,
    };
    HK_TRY(hk_cl_rewrite(&target, program));
    HK_TRY(hk_schedule_build(program, &scheduler, &self->schedule));
    hk_cl_job job = {.target = &target, .schedule = &self->schedule, .executable = self};
    for (int i = 0; i < self->schedule.task_count; i++) HK_TRY(emit_task(job, &self->schedule.tasks[i]));
    if (program->update_count > 0) HK_TRY(hk_cl_emit_update(&job));
    self->base.launch_count = self->command_count - self->cached_command_count;
    return place_memory(self);
}

husk_status hk_cl_compile(husk_device *device, hk_program *program, hk_executable **executable) {
    hk_cl_executable *self = hk_alloc(1, sizeof *self);
    if (!self) return HUSK_ERR_MEMORY;
    self->device = hk_cl_device_of(device);
    husk_status status = compile(self, program);
    if (status == HUSK_OK)
        *executable = &self->base;
    else
        hk_cl_destroy(&self->base);
    return status;
}

void hk_cl_destroy(hk_executable *executable) {
    hk_cl_executable *self = (hk_cl_executable *)executable;
    for (int i = 0; i < self->command_count; i++) {
        if (self->commands[i].kernel) clReleaseKernel(self->commands[i].kernel);
    }
    for (int i = 0; i < self->buffer_count; i++) hk_buffer_release(self->buffers[i]);
    for (int i = 0; i < HK_MAX_ARENAS; i++) hk_buffer_release(self->kept_arenas[i]);
    hk_schedule_free(&self->schedule);
    free(self->commands);
    free(self->buffers);
    free(self);
}
