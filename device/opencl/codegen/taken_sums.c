#include "device/opencl/codegen/taken_sums.h"

#include <stdlib.h>

#include "core/ops/elementwise.h"
#include "core/ops/reduce.h"
#include "core/ops/view.h"
#include "husk/shape.h"

husk_tensor *hk_cl_beneath_casts(husk_tensor *x) {
    while (x->op == &hk_op_cast && hk_is_float(x->dtype) && hk_is_float(x->inputs[0]->dtype))
        x = x->inputs[0];
    return x;
}

static const husk_tensor *sum_for(const hk_update *update, const int *uses) {
    const husk_tensor *sum = update->value;
    while (sum->op == &hk_op_reshape && uses[sum->id] == 1) sum = sum->inputs[0];
    bool is_sum = sum->op == &hk_op_reduce && ((const hk_reduce_attrs *)sum->attrs)->kind == HK_REDUCE_SUM;
    return is_sum && uses[sum->id] == 1 && update->rule == HK_UPDATE_OPTIMIZE ? sum : NULL;
}

static husk_status take_sums(const hk_cl_target *target, hk_program *program, hk_cl_sum_taker taker,
                             int *uses, husk_tensor **readers) {
    husk_graph *graph = program->graph;
    hk_program_count_uses(program, uses);
    for (int id = 0; id < graph->node_count; id++) taker.note_reader(target, graph->nodes[id], readers);
    for (hk_update *update = program->updates; update < program->updates + program->update_count; update++) {
        const husk_tensor *sum = sum_for(update, uses);
        husk_tensor *parts = sum ? taker.partial_sums(target, sum, readers) : NULL;
        husk_tensor *value =
            parts ? husk_reshape(hk_reduce(parts, HK_REDUCE_SUM, 1, false), update->value->shape) : NULL;
        HK_TRY(husk_graph_status(graph));
        if (value) update->value = value;
    }
    return hk_program_prune(program);
}

husk_status hk_cl_take_sums(const hk_cl_target *target, hk_program *program, hk_cl_sum_taker taker) {
    if (!target->fuse || program->update_count == 0) return HUSK_OK;
    size_t count = (size_t)program->graph->node_count;
    int *uses = hk_alloc(count, sizeof *uses);
    husk_tensor **readers = hk_alloc(count, sizeof *readers);
    husk_status status = uses && readers ? take_sums(target, program, taker, uses, readers) : HUSK_ERR_MEMORY;
    free(uses);
    free(readers);
    return status;
}
