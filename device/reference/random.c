/* Random tensors, straight from the definitions in core/base/threefry.h. */
#include "core/ops/random.h"

#include "device/reference/reference.h"

static husk_status draw(const hk_evaluation *e) {
    const hk_random_attrs *attrs = e->node->attrs;
    hk_stream stream = {.seed = e->args->seed, .counter = e->args->random_counter, .id = e->node->stream};
    uint64_t index = 0;
    if (attrs->batched)
        index =
            (uint64_t)e->args->first_row * (uint64_t)hk_shape_product(e->node->shape, 1, e->node->shape.rank);

    hk_words block = {{0}};
    for (int64_t i = 0, count = hk_count(e->node); i < count; i++, index++) {
        if (attrs->distribution == HK_RANDOM_BELOW) {
            e->result[i].i = (int64_t)hk_stream_below(stream, index, (uint64_t)attrs->range);
            continue;
        }
        int element = (int)(index % 4);
        if (i == 0 || element == 0) block = hk_stream_block(stream, index / 4, 0);
        if (attrs->distribution == HK_RANDOM_BITS)
            e->result[i].i = (int32_t)block.word[element];
        else if (attrs->distribution == HK_RANDOM_UNIFORM)
            e->result[i].f = hk_unit_uniform(block.word[element]);
        else
            e->result[i].f = hk_block_normal(block, element);
    }
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_random[] = {{&hk_op_random, draw}, {NULL, NULL}};
