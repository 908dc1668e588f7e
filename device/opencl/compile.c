#include "device/opencl/compile.h"

#include <stdlib.h>

#include "device/opencl/codegen/commands.h"
#include "device/opencl/codegen/join.h"
#include "device/opencl/cpu/search.h"
#include "device/opencl/gpu/search.h"
#include "device/opencl/kernel_groups.h"
#include "device/opencl/runtime/side_queue.h"

/* The update's launch sums split gradients, and does so with few work-items. */
#define MAX_UPDATE_PARTS 512
/* Of a kernel's arguments: what templates, sizes and the run may take, and what one tensor does. */
#define RESERVED_ARGUMENT_BYTES 400
#define TENSOR_ARGUMENT_BYTES 16

static husk_status emit_fusion(hk_cl_job job, const hk_fusion_group *fusion) {
    const husk_tensor *node = hk_cl_main_node(fusion);
    if (hk_count(node) == 0) return HUSK_OK;
    job.fusion = fusion;
    job.node = fusion->kernel;
    job.kernel = fusion->kernel ? hk_value_of(job.schedule, fusion->kernel)->traits.kernel : NULL;
    husk_status status = job.kernel                     ? job.kernel->emit(&job)
                         : fusion->reductions.count > 0 ? hk_cl_emit_reduce(&job)
                                                        : hk_cl_emit_map(&job);
    if (status == HUSK_OK) return HUSK_OK;
    hk_cl_disable_kernel(job.target->device, hk_cl_replaceable_of(&job));
    if (node->layer) hk_add_context("layer '%s'", node->layer);
    return status;
}

static husk_status place_memory(hk_cl_executable *self) {
    hk_schedule *schedule = &self->schedule;
    husk_device *device = &self->device->base;
    HK_TRY(hk_schedule_place(schedule, (size_t)device->info.max_buffer_bytes,
                             device->guarded ? HK_CL_GUARD_BYTES : 0));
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

static husk_status emit_commands(hk_cl_executable *self, hk_program *program) {
    hk_cl_device *device = self->device;
    hk_cl_hardware hardware = device->hardware;
    int group_limit = atomic_load(&device->group_limit);
    if (group_limit > 0) hardware.max_group_size = group_limit;
    const hk_cl_kernel_group *groups[HK_CL_MAX_KERNEL_GROUPS];
    hk_cl_target target = {.device = device,
                           .hardware = &hardware,
                           .precision = program->precision,
                           .fuse = program->fuse,
                           .groups = groups,
                           .group_count = hk_cl_list_kernel_groups(device, groups),
                           .update_count = program->update_count};
    hk_scheduler scheduler = {
        .choose_kernel = hk_cl_choose_kernel,
        .context = &target,
        .max_operands =
            (int)hk_min((device->max_argument_bytes - RESERVED_ARGUMENT_BYTES) / TENSOR_ARGUMENT_BYTES, 64),
        .repeats_activations = hardware.family == HK_CL_GPU,
        .max_update_parts = MAX_UPDATE_PARTS,
    };
    HK_TRY(hk_cl_rewrite(&target, program));
    HK_TRY(hk_schedule_build(program, &scheduler, &self->schedule));
    hk_cl_job job = {.target = &target, .schedule = &self->schedule, .executable = self};
    for (int i = 0; i < self->schedule.fusion_count; i++)
        HK_TRY(emit_fusion(job, &self->schedule.fusions[i]));
    if (program->update_count > 0) HK_TRY(hk_cl_emit_update(&job));
    self->base.launch_count = self->command_count - self->cached_command_count;
    return hk_cl_join_launches(self);
}

static hk_cl_source *list_sources(const hk_cl_executable *self) {
    hk_cl_source *sources = hk_alloc((size_t)self->command_count, sizeof *sources);
    for (int i = 0; sources && i < self->command_count; i++) sources[i] = self->commands[i].source;
    return sources;
}

static husk_status take_kernel(const hk_cl_executable *self, const hk_cl_batch *batch, int index) {
    hk_cl_command *command = &self->commands[index];
    if (!command->source.text) return HUSK_OK;
    husk_status status = hk_cl_batch_kernel(batch, index, command->source.entry, &command->kernel);
    /* NVIDIA's driver launches larger groups than it reports, so a kernel that has a stand-in just tries. */
    if (status == HUSK_OK && !command->replaceable.entry)
        status = hk_cl_check_group_size(self->device, command->kernel,
                                        (int64_t)(command->local[0] * command->local[1] * command->local[2]));
    if (status == HUSK_OK) return HUSK_OK;
    /* A mistake in a program's own map must not cost the device the kernel that it was fused with. */
    if (command->custom_op)
        hk_add_context("op \"%s\"", command->custom_op);
    else
        hk_cl_disable_kernel(self->device, command->replaceable);
    if (command->layer) hk_add_context("layer '%s'", command->layer);
    return status;
}

static husk_status build_kernels(const hk_cl_executable *self) {
    hk_cl_source *sources = list_sources(self);
    if (!sources) return HUSK_ERR_MEMORY;
    hk_cl_batch batch;
    husk_status status = hk_cl_build_batch(self->device, sources, self->command_count, &batch);
    for (int i = 0; i < self->command_count && status == HUSK_OK; i++) status = take_kernel(self, &batch, i);
    hk_cl_release_batch(&batch);
    free(sources);
    return status;
}

husk_status hk_cl_emit(husk_device *device, hk_program *program, hk_executable **executable) {
    hk_cl_executable *self = hk_alloc(1, sizeof *self);
    if (!self) return HUSK_ERR_MEMORY;
    self->device = hk_cl_device_of(device);
    husk_status status = emit_commands(self, program);
    if (status == HUSK_OK)
        *executable = &self->base;
    else
        hk_cl_destroy(&self->base);
    return status;
}

static husk_status finish(hk_cl_executable *self) {
    HK_TRY(hk_cl_dump_sources(self));
    HK_TRY(hk_cl_open_side_queue(self));
    HK_TRY(place_memory(self));
    return build_kernels(self);
}

husk_status hk_cl_compile(husk_device *device, hk_program *program, hk_executable **executable) {
    hk_executable *emitted;
    HK_TRY(hk_cl_emit(device, program, &emitted));
    husk_status status = finish((hk_cl_executable *)emitted);
    if (status == HUSK_OK)
        *executable = emitted;
    else
        hk_cl_destroy(emitted);
    return status;
}

husk_status hk_cl_compile_ahead(husk_device *device, hk_program *program) {
    hk_executable *emitted;
    HK_TRY(hk_cl_emit(device, program, &emitted));
    const hk_cl_executable *self = (const hk_cl_executable *)emitted;
    hk_cl_source *sources = list_sources(self);
    husk_status status =
        sources ? hk_cl_build_ahead(self->device, sources, self->command_count) : HUSK_ERR_MEMORY;
    free(sources);
    hk_cl_destroy(emitted);
    return status;
}

void hk_cl_destroy(hk_executable *executable) {
    hk_cl_executable *self = (hk_cl_executable *)executable;
    for (int i = 0; i < self->command_count; i++) {
        if (self->commands[i].kernel) clReleaseKernel(self->commands[i].kernel);
    }
    for (int i = 0; i < self->buffer_count; i++) hk_buffer_release(self->buffers[i]);
    for (int i = 0; i < HK_MAX_ARENAS; i++) hk_buffer_release(self->kept_arenas[i]);
    hk_cl_close_side_queue(self);
    hk_schedule_free(&self->schedule);
    free(self->commands);
    free(self->buffers);
    free(self);
}

husk_status hk_cl_tune(hk_executable *executable, const hk_tuning_opts *opts) {
    bool gpu = ((hk_cl_executable *)executable)->device->hardware.family == HK_CL_GPU;
    return hk_cl_tune_with(gpu ? &hk_gpu_search : &hk_cpu_search, executable, opts);
}
