/* What a program holds. */
#include <stdlib.h>
#include <string.h>

#include "core/compiler/lowering.h"

int hk_program_root_count(const hk_program *program) {
    return program->output_count + program->update_count + (program->gradient_scale != NULL);
}

husk_tensor **hk_program_root(hk_program *program, int index) {
    if (index < program->output_count) return &program->outputs[index].tensor;
    index -= program->output_count;
    return index < program->update_count ? &program->updates[index].value : &program->gradient_scale;
}

void hk_program_free(hk_program *program) {
    for (int i = 0; i < program->assumption_count; i++) free(program->assumptions[i].value);
    free(program->assumptions);
    free(program->outputs);
    free(program->updates);
    husk_graph_free(program->graph);
    *program = (hk_program){0};
}

husk_precision hk_resolve_precision(const husk_graph *graph, bool is_step) {
    const husk_device_info *info = &graph->device->info;
    /* Any GPU gains by moving half as many bytes. */
    if (graph->opts.precision == HUSK_PRECISION_FP16 && strcmp(info->kernels, "gpu") == 0)
        return HUSK_PRECISION_FP16;
    if (!info->tensor_cores) return HUSK_PRECISION_FP32;
    if (graph->opts.precision != HUSK_PRECISION_AUTO) return graph->opts.precision;
    return is_step ? HUSK_PRECISION_TF32 : HUSK_PRECISION_FP32;
}
