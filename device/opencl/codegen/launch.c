/* Turning a builder's declarations into a program's source and a command. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/opencl/codegen/builder.h"

/* The operations that a GPU does while it moves a byte. */
#define BYTE_WORK 20

static hk_cl_word entry_name(const hk_cl_builder *builder) {
    hk_cl_word word;
    snprintf(word.chars, sizeof word.chars, "husk_%s", builder->name);
    for (char *at = word.chars; *at; at++) {
        if (!strchr("abcdefghijklmnopqrstuvwxyz0123456789", *at)) *at = '_';
    }
    return word;
}

static husk_status build_kernel(const hk_cl_builder *builder, hk_cl_command *command) {
    hk_cl_device *device = builder->job->target->device;
    const size_t *local = command->local;
    hk_cl_word entry = entry_name(builder);
    hk_text source = {0};
    hk_cl_start_source(device, builder->long_indices, &source);
    hk_text_printf(&source, "%s", hk_text_chars(&builder->includes));
    hk_text_printf(&source, "#line 1 \"generated\"\n#define GROUP_SIZE %zu\n%s",
                   local[0] * local[1] * local[2], hk_text_chars(&builder->macros));
    if (command->slices > 1)
        hk_text_printf(&source, "#define GROUP_ID (get_group_id(0) + get_global_offset(0) / %zu)\n",
                       local[0]);
    else
        hk_text_printf(&source, "#define GROUP_ID get_group_id(0)\n");
    hk_text_printf(&source, "#define KERNEL KERNEL_OF_SIZE(%zu, %zu, %zu) void %s(%s)\n", local[0], local[1],
                   local[2], entry.chars, hk_text_chars(&builder->kernel_parameters));
    hk_text_printf(&source, "#define BIND_ARGS%s\n#define PARAMS %s\n#define ARGS %s\n%s%s",
                   hk_text_chars(&builder->bindings), hk_text_chars(&builder->parameters),
                   hk_text_chars(&builder->names), hk_text_chars(&builder->functions), builder->source);
    command->source = source.failed ? NULL : hk_pool_strdup(&builder->job->schedule->pool, source.chars);
    husk_status status = !command->source
                             ? HUSK_ERR_MEMORY
                             : hk_cl_new_kernel(device, source.chars, entry.chars, &command->kernel);
    hk_text_free(&source);
    return status;
}

static husk_status append_launch(const hk_cl_builder *builder, hk_cl_grid grid) {
    hk_cl_command command = {
        .name = builder->name,
        .flops = builder->flops,
        .bytes = builder->bytes,
        .arguments = hk_pool_copy(&builder->job->schedule->pool, builder->arguments,
                                  (size_t)builder->argument_count, sizeof(hk_cl_argument)),
        .argument_count = builder->argument_count,
    };
    if (!command.arguments) return HUSK_ERR_MEMORY;
    for (int i = 0; i < 3; i++) {
        command.local[i] = (size_t)hk_max(grid.group_size[i], 1);
        command.global[i] = (size_t)hk_max(grid.groups[i], 1) * command.local[i];
    }
    hk_cl_default_costs(builder->job, &command);
    const hk_cl_hardware *hardware = builder->job->target->hardware;
    double work = fmax(command.flops, builder->item_work) + command.bytes * BYTE_WORK;
    /* A slice that leaves units idle takes no less time, and a failure between two would leave counters set.
     */
    command.slices =
        hk_cl_slices(hardware, work, builder->has_counters ? 1 : grid.groups[0] / hardware->compute_units);
    HK_TRY(build_kernel(builder, &command));
    HK_TRY(hk_cl_append(builder->job, command));
    /* NVIDIA's driver launches larger groups than it reports, so a kernel that has a stand-in just tries. */
    if (builder->job->kernel && builder->job->kernel->tuned) return HUSK_OK;
    return hk_cl_check_group_size(builder->job->target->device, command.kernel,
                                  (int64_t)(command.local[0] * command.local[1] * command.local[2]));
}

husk_status hk_cl_launch(hk_cl_builder *builder, hk_cl_grid grid) {
    if (!builder) return HUSK_ERR_MEMORY;
    hk_text *parts[] = {&builder->includes, &builder->macros,     &builder->kernel_parameters,
                        &builder->bindings, &builder->parameters, &builder->names,
                        &builder->functions};
    for (int i = 0; i < HK_COUNT(parts); i++) {
        if (parts[i]->failed) hk_cl_builder_fail(builder, HUSK_ERR_MEMORY);
    }
    husk_status status = builder->status != HUSK_OK ? builder->status : append_launch(builder, grid);
    for (int i = 0; i < HK_COUNT(parts); i++) hk_text_free(parts[i]);
    free(builder);
    return status;
}
