/* Generating functions that ask for the memory that a loader or an epilogue will touch. */
#include <stdio.h>

#include "device/opencl/codegen/function.h"

/* Smaller operands, such as one value for each channel, stay in the cache. */
static void request(hk_cl_function *function, const husk_tensor *tensor, bool writes) {
    const hk_cl_walk *walk = &function->walk;
    const hk_schedule *schedule = walk->builder->job->schedule;
    if (hk_nominal_count(tensor) < hk_nominal_count(walk->domain) ||
        hk_value_of(schedule, tensor)->storage < 0)
        return;
    for (int i = 0; i < function->value_count; i++) {
        if (function->values[i] == tensor) return;
    }
    if (function->value_count == HK_CL_MAX_VALUES) return;
    /* A GPU does not read the lines that it writes. */
    const hk_cl_job *job = walk->builder->job;
    if (job->target->hardware->family == HK_CL_GPU &&
        hk_value_of(schedule, tensor)->fusion == job->fusion - schedule->fusions)
        return;
    char at[16];
    snprintf(at, sizeof at, "at%d", function->value_count);
    function->values[function->value_count++] = tensor;
    hk_cl_strides strides = hk_cl_strides_in(schedule, tensor, walk->domain);
    hk_cl_emit_offsets(walk, &strides, at);
    hk_cl_word pointer = hk_cl_pointer(walk->builder, tensor, writes);
    hk_text_printf(&walk->builder->functions, "    PREFETCH(%s + %s);\n", pointer.chars, at);
}

static void request_loads(hk_cl_function *function, const husk_tensor *tensor) {
    request(function, tensor, false);
    for (int i = 0; hk_cl_is_sunk(function->walk.builder, tensor) && i < tensor->input_count; i++)
        request_loads(function, tensor->inputs[i]);
}

static void begin(hk_cl_function *function, hk_cl_builder *builder, const char *name,
                  const husk_tensor *domain, const hk_cl_coordinates *coordinates) {
    hk_cl_function_begin(function, (hk_cl_walk){builder, domain, *coordinates, 1, false}, "void", name, "");
}

void hk_cl_loader_prefetch(hk_cl_builder *builder, const char *name, const husk_tensor *tensor,
                           const hk_cl_coordinates *coordinates) {
    if (!builder) return;
    hk_cl_function function;
    begin(&function, builder, name, builder->job->node ? tensor : builder->job->fusion->guide, coordinates);
    request_loads(&function, tensor);
    hk_cl_function_end(&function);
}

void hk_cl_epilogue_prefetch(hk_cl_builder *builder, const char *name, const hk_cl_coordinates *coordinates) {
    if (!builder) return;
    const hk_fusion_group *fusion = builder->job->fusion;
    hk_cl_function function;
    begin(&function, builder, name, fusion->guide, coordinates);
    if (fusion->kernel) request(&function, fusion->kernel, true);
    for (int i = 0; i < fusion->maps.count; i++) request(&function, fusion->maps.nodes[i], true);
    for (int i = 0; fusion->kernel && i < fusion->maps.count; i++) {
        const husk_tensor *map = fusion->maps.nodes[i];
        for (int j = 0; j < map->input_count; j++) request(&function, map->inputs[j], false);
    }
    hk_cl_function_end(&function);
}
