#include "device/opencl/codegen/commands.h"

#include <string.h>

#include <math.h>

hk_cl_replaceable hk_cl_replaceable_of(const hk_cl_job *job) {
    bool tuned = job->kernel && job->kernel->tuned;
    return tuned ? (hk_cl_replaceable){job->kernel, job->kernel->name} : (hk_cl_replaceable){0};
}

static int fusion_index(const hk_cl_job *job) {
    return job->fusion ? (int)(job->fusion - job->schedule->fusions) : job->schedule->fusion_count;
}

const husk_tensor *hk_cl_main_node(const hk_fusion_group *fusion) {
    if (fusion->kernel) return fusion->kernel;
    return fusion->reductions.count > 0 ? fusion->reductions.nodes[0]
                                        : fusion->maps.nodes[fusion->maps.count - 1];
}

static double bytes_of(const husk_tensor *tensor) {
    return (double)hk_tensor_bytes(tensor);
}

static double stored_bytes(const hk_schedule *schedule, const husk_tensor *node) {
    return node && hk_value_of(schedule, node)->stored ? bytes_of(node) : 0;
}

/* The least that the fusion group can move. */
static double fusion_bytes(const hk_schedule *schedule, const hk_fusion_group *fusion) {
    double bytes = stored_bytes(schedule, fusion->kernel);
    for (int i = 1; i < HK_MAX_OUTPUTS; i++) bytes += stored_bytes(schedule, fusion->extra_outputs[i]);
    for (int i = 0; i < fusion->operands.count; i++) {
        double seen = bytes_of(fusion->operands.nodes[i]),
               all = bytes_of(hk_value_of(schedule, fusion->operands.nodes[i])->base);
        bytes += seen < all ? seen : all;
    }
    const hk_node_list *lists[] = {&fusion->maps, &fusion->reductions, &fusion->finish};
    for (int list = 0; list < HK_COUNT(lists); list++) {
        for (int i = 0; i < lists[list]->count; i++) bytes += stored_bytes(schedule, lists[list]->nodes[i]);
    }
    return bytes;
}

void hk_cl_default_costs(const hk_cl_job *job, hk_cl_command *command) {
    const hk_cl_executable *self = job->executable;
    const hk_cl_command *last = self->command_count > 0 ? &self->commands[self->command_count - 1] : NULL;
    if (command->packs || (last && last->fusion == fusion_index(job) && !last->packs)) return;
    const husk_tensor *node = hk_cl_main_node(job->fusion);
    if (command->flops == 0 && node->op->flops) command->flops = node->op->flops(node);
    if (command->bytes == 0) command->bytes = fusion_bytes(job->schedule, job->fusion);
}

int64_t hk_cl_slices(const hk_cl_hardware *hardware, double work, int64_t most) {
    double needed = ceil(work / (hardware->unit_work * hardware->compute_units));
    return hk_max((int64_t)fmin(needed, (double)most), 1);
}

husk_status hk_cl_append(const hk_cl_job *job, hk_cl_command command) {
    hk_cl_executable *self = job->executable;
    command.fusion = fusion_index(job);
    command.replaceable = hk_cl_replaceable_of(job);
    command.name = hk_pool_strdup(&job->schedule->pool, command.name);
    if (!command.name ||
        !hk_reserve(&self->commands, &self->command_capacity, self->command_count + 1, sizeof command))
        return HUSK_ERR_MEMORY;
    if (job->fusion) command.layer = hk_cl_main_node(job->fusion)->layer;
    bool packs_once = command.packs && hk_value_of(job->schedule, command.packs)->invariant;
    if (packs_once) hk_schedule_keep(job->schedule, command.packed_storage);
    bool is_cached = packs_once || (job->fusion && job->fusion->cached);
    int place = is_cached ? self->cached_command_count++ : self->command_count;
    memmove(self->commands + place + 1, self->commands + place,
            (size_t)(self->command_count++ - place) * sizeof command);
    self->commands[place] = command;
    return HUSK_OK;
}

hk_buffer *hk_cl_own_buffer(hk_cl_executable *executable, size_t bytes) {
    if (!hk_reserve(&executable->buffers, &executable->buffer_capacity, executable->buffer_count + 1,
                    sizeof(hk_buffer *)))
        return NULL;
    hk_buffer *buffer = hk_buffer_new(&executable->device->base, bytes);
    if (!buffer) return NULL;
    executable->buffers[executable->buffer_count++] = buffer;
    return buffer->device->backend->fill(buffer, 0, buffer->bytes, "", 1) == HUSK_OK ? buffer : NULL;
}
