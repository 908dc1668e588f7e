/* The order of the scheduling passes, and the memory of their values. */
#include <stdlib.h>

#include "core/compiler/schedule_passes.h"
#include "core/ops/reduce.h"
#include "core/ops/view.h"

/* How many arrays of the target's shape `sum` adds up, if they lie along its input's leading axes; else 0. */
static int64_t leading_parts(const husk_tensor *sum, const hk_variable *target) {
    if (sum->op != &hk_op_reduce) return 0;
    const hk_reduce_attrs *attrs = sum->attrs;
    if (attrs->kind != HK_REDUCE_SUM || (attrs->axes & (attrs->axes + 1)) != 0) return 0;
    husk_shape shape = sum->inputs[0]->shape;
    int leading = __builtin_popcountll((uint64_t)attrs->axes);
    husk_shape rest = husk_shape_of(shape.rank - leading, shape.dims + leading);
    if (target->channels_last && !hk_shape_equal(rest, target->shape)) return 0;
    return hk_shape_product(shape, 0, leading);
}

/* A split gradient's last sum moves into the update's launch, where nothing else needs it. */
static husk_status take_over_sums(hk_schedule *schedule, int64_t max_parts) {
    hk_program *program = schedule->program;
    schedule->update_parts = hk_pool_alloc(&schedule->pool, (size_t)program->update_count, sizeof(int64_t));
    int *uses = hk_pool_alloc(&schedule->pool, (size_t)program->graph->node_count, sizeof *uses);
    if (!schedule->update_parts || !uses) return HUSK_ERR_MEMORY;
    hk_program_count_uses(program, uses);
    for (int i = 0; i < program->update_count; i++) {
        hk_update *update = &program->updates[i];
        const husk_tensor *sum = update->value;
        while (sum->op == &hk_op_reshape && uses[sum->id] == 1) sum = sum->inputs[0];
        int64_t parts = program->fuse && uses[sum->id] == 1 ? leading_parts(sum, update->target) : 0;
        bool taken = parts > 0 && parts <= max_parts;
        schedule->update_parts[i] = taken ? parts : 1;
        if (taken) update->value = sum->inputs[0];
    }
    return hk_program_prune(program);
}

static int add_storage(hk_schedule *schedule, hk_storage storage) {
    if (!hk_reserve(&schedule->storages, &schedule->storage_capacity, schedule->storage_count + 1,
                    sizeof storage))
        return -1;
    schedule->storages[schedule->storage_count] = storage;
    return schedule->storage_count++;
}

static void keep_until(hk_schedule *schedule, const husk_tensor *node, int fusion) {
    hk_block *block = &schedule->storages[hk_value_of(schedule, node)->storage].block;
    block->last = (int)hk_max(block->last, fusion);
}

static husk_status assign_storage(hk_schedule *schedule) {
    hk_program *program = schedule->program;
    for (int id = 0; id < program->graph->node_count; id++) {
        const husk_tensor *node = program->graph->nodes[id];
        hk_value *value = &schedule->values[id];
        if (value->base != node) value->storage = hk_value_of(schedule, value->base)->storage;
        if (!value->stored && !node->variable) continue;
        hk_storage storage = {
            .variable = node->variable ? node->variable : value->destination,
            .kept = value->invariant,
            .block = {.bytes = hk_tensor_bytes(node), .first = value->fusion, .last = value->fusion},
        };
        value->storage = add_storage(schedule, storage);
        if (value->storage < 0) return HUSK_ERR_MEMORY;
    }
    for (int fusion = 0; fusion < schedule->fusion_count; fusion++) {
        const hk_node_list *operands = &schedule->fusions[fusion].operands;
        /* What an ordinary fusion group reads of a cached one must last for all later runs. */
        for (int i = 0; i < operands->count; i++) {
            bool lasts = hk_value_of(schedule, hk_base_of(schedule, operands->nodes[i]))->invariant &&
                         !schedule->fusions[fusion].cached;
            keep_until(schedule, operands->nodes[i], lasts ? schedule->fusion_count : fusion);
        }
    }
    for (int i = 0; i < hk_program_root_count(program); i++)
        keep_until(schedule, *hk_program_root(program, i), schedule->fusion_count);
    return HUSK_OK;
}

husk_status hk_schedule_build(hk_program *program, const hk_scheduler *scheduler, hk_schedule *schedule) {
    *schedule = (hk_schedule){.program = program};
    HK_TRY(take_over_sums(schedule, scheduler->max_update_parts));
    HK_TRY(hk_choose_layouts(schedule, scheduler));
    HK_TRY(hk_choose_prologues(schedule));
    HK_TRY(hk_fuse(schedule, scheduler));
    return assign_storage(schedule);
}

hk_size hk_stride_size(const hk_schedule *schedule, const husk_tensor *node, int64_t stride) {
    const husk_tensor *base = hk_base_of(schedule, node);
    /* The least that the innermost open dimension spans. */
    int64_t span = INT64_MAX, innermost = INT64_MAX;
    for (int axis = 0; axis < base->shape.rank; axis++) {
        int64_t own = hk_value_of(schedule, base)->layout.strides[axis];
        if (!hk_is_open(hk_dim(base, axis)) || own > innermost) continue;
        innermost = own;
        span = own * hk_dim(base, axis).grain;
    }
    return llabs(stride) <= span ? hk_fixed_size(stride)
                                 : (hk_size){stride, stride, hk_gcd(span, stride), HK_IRREGULAR};
}

int hk_schedule_scratch(hk_schedule *schedule, int fusion, size_t bytes) {
    return add_storage(schedule, (hk_storage){.block = {.bytes = bytes, .first = fusion, .last = fusion}});
}

void hk_schedule_keep(hk_schedule *schedule, int storage) {
    hk_storage *memory = &schedule->storages[storage];
    memory->kept = true;
    memory->block.first = 0;
    memory->block.last = schedule->fusion_count;
}

static husk_status place(hk_schedule *schedule, hk_block **blocks, bool kept, size_t max_buffer_bytes) {
    int count = 0;
    for (hk_storage *next = schedule->storages; next < schedule->storages + schedule->storage_count; next++) {
        if (!next->variable && next->kept == kept) blocks[count++] = &next->block;
    }
    return hk_place_blocks(blocks, count, max_buffer_bytes,
                           kept ? &schedule->kept_arenas : &schedule->arenas);
}

husk_status hk_schedule_place(hk_schedule *schedule, size_t max_buffer_bytes, size_t guard_bytes) {
    hk_block **blocks = hk_pool_alloc(&schedule->pool, (size_t)schedule->storage_count, sizeof *blocks);
    if (!blocks) return HUSK_ERR_MEMORY;
    for (int i = 0; guard_bytes > 0 && i < schedule->storage_count; i++) {
        hk_block *block = &schedule->storages[i].block;
        *block = (hk_block){.bytes = block->bytes + guard_bytes, .last = schedule->fusion_count};
    }
    HK_TRY(place(schedule, blocks, false, max_buffer_bytes));
    HK_TRY(place(schedule, blocks, true, max_buffer_bytes));
    for (int i = 0; i < schedule->storage_count; i++) schedule->storages[i].block.bytes -= guard_bytes;
    return HUSK_OK;
}

void hk_schedule_free(hk_schedule *schedule) {
    free(schedule->storages);
    hk_pool_free(&schedule->pool);
    *schedule = (hk_schedule){0};
}
