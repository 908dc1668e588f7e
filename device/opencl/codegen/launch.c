/* Turning a builder's declarations into a program's source and a command. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/opencl/codegen/builder.h"
#include "device/opencl/codegen/entry.h"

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

/* Parsing kernels/codegen/real_functions.cl would add a thirtieth to the build of every other program. */
static bool calls_real_functions(const hk_cl_builder *builder) {
    static const char *const calls[] = {"FLOAT_exp(float", "FLOAT_sigmoid(float", "FLOAT_tanh(float",
                                        "FLOAT_erf(float", "FLOAT_pow(float"};
    for (int i = 0; i < HK_COUNT(calls); i++)
        if (strstr(hk_text_chars(&builder->functions), calls[i]) || strstr(builder->source, calls[i]))
            return true;
    return false;
}

static husk_status write_source(const hk_cl_builder *builder, hk_cl_command *command) {
    hk_cl_device *device = builder->job->target->device;
    const size_t *local = command->local;
    hk_pool *pool = &builder->job->schedule->pool;
    command->source.entry = hk_pool_strdup(pool, entry_name(builder).chars);
    command->custom_op = builder->custom_op;
    command->source.is_custom = builder->custom_op != NULL;
    if (!command->source.entry) return HUSK_ERR_MEMORY;
    hk_text source = {0};
    hk_cl_start_source(device, builder->long_indices, &source);
    if (device->hardware.family == HK_CL_CPU && calls_real_functions(builder))
        hk_text_printf(&source, "#define OWN_REAL_FUNCTIONS\n");
    hk_text_printf(&source, "%s", hk_text_chars(&builder->includes));
    hk_text_printf(&source, "#line 1 \"generated\"\n#define GROUP_SIZE %zu\n%s",
                   local[0] * local[1] * local[2], hk_text_chars(&builder->macros));
    if (command->slices > 1)
        hk_text_printf(&source, "#define GROUP_ID (get_group_id(0) + get_global_offset(0) / %zu)\n",
                       local[0]);
    else
        hk_text_printf(&source, "#define GROUP_ID get_group_id(0)\n");
    hk_cl_signature signature = {hk_text_chars(&builder->kernel_parameters),
                                 hk_text_chars(&builder->parameters), hk_text_chars(&builder->names)};
    if (hk_cl_define_entry(device, command, signature, &source)) {
        command->parameters = hk_pool_strdup(pool, signature.kernel_parameters);
        source.failed |= !command->parameters;
    }
    hk_text_printf(&source, "#define BIND_ARGS%s\n%s%s", hk_text_chars(&builder->bindings),
                   hk_text_chars(&builder->functions), builder->source);
    command->source.text = source.failed ? NULL : hk_pool_strdup(pool, source.chars);
    hk_text_free(&source);
    return command->source.text ? HUSK_OK : HUSK_ERR_MEMORY;
}

static husk_status append_launch(const hk_cl_builder *builder, hk_cl_grid grid) {
    hk_cl_command command = {
        .name = builder->name,
        .packs = builder->packs,
        .packed_storage = builder->packed_storage,
        .joins = builder->joins,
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
    command.slices = hk_cl_slices(
        hardware, work,
        builder->has_counters || builder->unsliced ? 1 : grid.groups[0] / hardware->compute_units);
    HK_TRY(write_source(builder, &command));
    return hk_cl_append(builder->job, command);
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
