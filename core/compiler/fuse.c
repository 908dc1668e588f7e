/* Fusion's second step: putting each root into a fusion group. core/compiler/fusion.h gives the overview.
 *
 * A root first tries the groups that produce its operands, which saves storing them. Then it tries a
 * neighbour, which saves a launch or a pass over the data. Otherwise it starts a group of its own. */
#include "core/compiler/fusion.h"
#include "core/ops/reduce.h"

/* A group has up to two loops: one over its domain, and after that one over the results of its reductions. */
typedef enum loop { OVER_DOMAIN, AFTER_REDUCTIONS } loop;

typedef struct grouper {
    hk_fuser *pass;
    int last_group;        /* the one that runs last so far */
    int last_scalar_group; /* the latest that only maps single elements */
} grouper;

/* The group that computes the memory behind an operand, or HK_NONE. */
static int producer_of(const hk_fuser *pass, const husk_tensor *operand) {
    return hk_fused_value(pass, hk_base_of(pass->schedule, operand))->fusion;
}

static loop loop_of(const hk_fuser *pass, const husk_tensor *node) {
    return pass->nodes[node->id].after_reduction ? AFTER_REDUCTIONS : OVER_DOMAIN;
}

/* --- Whether a root can join a group. Its operands have been collected. --------------------------------- */

/* The tensors and scalars that the group would touch for the root, and does not touch yet. */
static int added_operands(const hk_fuser *pass, int index) {
    int count = 1 + pass->source_count;
    for (int i = 0; i < pass->operands.count; i++)
        count += pass->nodes[pass->operands.nodes[i]->id].last_group != index;
    return count;
}

static bool has_room(const hk_fuser *pass, int index) {
    const hk_open_group *group = &pass->groups[index];
    return group->operands + added_operands(pass, index) <= pass->max_operands &&
           group->size + pass->members.count < HK_MAX_FUSED_NODES;
}

static bool reduce_alike(const husk_tensor *a, const husk_tensor *b) {
    const hk_reduce_attrs *left = a->attrs, *right = b->attrs;
    return left->axes == right->axes && hk_shape_equal(a->shape, b->shape);
}

/* Such as a batch norm's statistics, or the sums of its backward pass. */
static bool fits_epilogue(const hk_traits *traits, const hk_open_group *group, const husk_tensor *reduction) {
    const hk_reduce_attrs *attrs = reduction->attrs;
    return group->reduction_count < traits->channel_reductions && hk_reduces_to_channels(reduction) &&
           reduction->dtype == HUSK_F32 &&
           (attrs->kind == HK_REDUCE_SUM || attrs->kind == HK_REDUCE_VARIANCE);
}

static bool suits_loop(const hk_fuser *pass, const hk_open_group *group, const husk_tensor *root,
                       loop place) {
    if (place == AFTER_REDUCTIONS)
        return group->reduction && hk_is(root, HK_MAP) && hk_shapes_always_equal(root, group->reduction);
    if (!hk_shapes_always_equal(hk_domain_of(root), group->fusion.guide)) return false;
    const hk_traits *traits =
        group->fusion.kernel ? &hk_fused_value(pass, group->fusion.kernel)->traits : NULL;
    if (traits && !(hk_is(root, HK_MAP) ? traits->epilogue : fits_epilogue(traits, group, root)))
        return false;
    return hk_is(root, HK_MAP) || !group->reduction || reduce_alike(group->reduction, root);
}

/* What the group itself computes must be in a register of the same loop. What another group computes must be
 * ready in time, for which this group may move later as long as nothing reads its results. */
static bool can_read(const hk_fuser *pass, int index, const husk_tensor *operand, loop place) {
    const hk_open_group *group = &pass->groups[index];
    int producer = producer_of(pass, operand);
    if (producer == index)
        return !hk_is(operand, HK_VIEW) && !hk_is(operand, HK_EXTRA_OUTPUT) &&
               loop_of(pass, operand) == place;
    return producer == HK_NONE || pass->groups[producer].position <= group->position || !group->has_users;
}

static bool can_join(const hk_fuser *pass, const husk_tensor *root, int index, loop place) {
    if (index == HK_NONE) return false;
    const hk_open_group *group = &pass->groups[index];
    if (group->fusion.cached != hk_fused_value(pass, root)->invariant) return false;
    if (!has_room(pass, index) || !suits_loop(pass, group, root, place)) return false;
    for (int i = 0; i < pass->operands.count; i++) {
        if (!can_read(pass, index, pass->operands.nodes[i], place)) return false;
    }
    return true;
}

/* --- Choosing the group --------------------------------------------------------------------------------- */

/* The latest of the groups that produce an operand and can take the root, or HK_NONE. */
static int find_producer(const hk_fuser *pass, const husk_tensor *root, loop *place) {
    int best = HK_NONE;
    for (int i = 0; i < pass->operands.count; i++) {
        const husk_tensor *operand = pass->operands.nodes[i];
        int producer = producer_of(pass, operand);
        if (!can_join(pass, root, producer, loop_of(pass, operand))) continue;
        if (best != HK_NONE && pass->groups[producer].position <= pass->groups[best].position) continue;
        best = producer;
        *place = loop_of(pass, operand);
    }
    return best;
}

/* A map joins only the group just before it, since moving it far would keep its result alive for long. For a
 * scalar that does not matter. */
static int find_neighbouring_maps(const grouper *work, const husk_tensor *map) {
    const hk_fuser *pass = work->pass;
    if (can_join(pass, map, work->last_scalar_group, OVER_DOMAIN)) return work->last_scalar_group;
    if (!can_join(pass, map, work->last_group, OVER_DOMAIN)) return HK_NONE;
    const hk_open_group *last = &pass->groups[work->last_group];
    /* A map of sources alone, such as dropout's mask, would else draw its users away from that kernel. */
    if ((last->fusion.kernel && pass->operands.count > 0) || last->reduction) return HK_NONE;
    hk_order order = hk_layout_order(&pass->schedule->values[last->first_root].layout, map->shape);
    return hk_layout_is_dense(&hk_fused_value(pass, map)->layout, map->shape, order) ? work->last_group
                                                                                     : HK_NONE;
}

/* Reductions of the same data share one pass over it. */
static int find_reductions_of_same_data(const hk_fuser *pass, const husk_tensor *reduction) {
    for (int i = 0; i < pass->operands.count; i++) {
        const husk_tensor *operand = pass->operands.nodes[i];
        int reducer = pass->nodes[operand->id].last_reducer;
        if (hk_shapes_always_equal(operand, hk_domain_of(reduction)) &&
            can_join(pass, reduction, reducer, OVER_DOMAIN) && !pass->groups[reducer].has_users)
            return reducer;
    }
    return HK_NONE;
}

static int start_group(hk_fuser *pass, husk_tensor *root) {
    pass->groups[pass->group_count] = (hk_open_group){
        .fusion = {.kernel = hk_is(root, HK_KERNEL) ? root : NULL,
                   .domain = hk_domain_of(root)->shape,
                   .guide = hk_domain_of(root),
                   .cached = hk_fused_value(pass, root)->invariant},
        .position = root->id,
        .first_root = HK_NONE,
    };
    return pass->group_count++;
}

/* --- Joining it ----------------------------------------------------------------------------------------- */

static void join(grouper *work, const husk_tensor *root, int index, loop place) {
    hk_fuser *pass = work->pass;
    hk_open_group *group = &pass->groups[index];
    hk_fusion_node *state = &pass->nodes[root->id];
    hk_fused_value(pass, root)->fusion = index;
    state->after_reduction = place == AFTER_REDUCTIONS || hk_is(root, HK_REDUCE);
    state->next_root = group->first_root;
    group->first_root = root->id;
    group->operands += added_operands(pass, index);
    group->size += pass->members.count + 1;
    state->last_group = index;
    if (hk_is(root, HK_REDUCE)) group->reduction = root;
    group->reduction_count += hk_is(root, HK_REDUCE);

    for (int i = 0; i < pass->operands.count; i++) {
        const husk_tensor *operand = pass->operands.nodes[i];
        pass->nodes[operand->id].last_group = index;
        if (group->reduction && place == OVER_DOMAIN) pass->nodes[operand->id].last_reducer = index;
        int producer = producer_of(pass, operand);
        if (producer == HK_NONE || producer == index) continue;
        pass->groups[producer].has_users = true;
        if (pass->groups[producer].position > group->position) group->position = root->id;
    }
    if (group->position == root->id) work->last_group = index;
    if (!group->fusion.kernel && !group->fusion.cached && hk_nominal_count(group->fusion.guide) == 1)
        work->last_scalar_group = index;
}

static void place_root(grouper *work, husk_tensor *root) {
    hk_fuser *pass = work->pass;
    hk_begin_collecting(pass);
    hk_collect(pass, root);
    int index = HK_NONE;
    loop place = OVER_DOMAIN;
    if (pass->schedule->program->fuse && !hk_is(root, HK_KERNEL)) {
        index = find_producer(pass, root, &place);
        if (index == HK_NONE)
            index = hk_is(root, HK_MAP) ? find_neighbouring_maps(work, root)
                                        : find_reductions_of_same_data(pass, root);
    }
    join(work, root, index == HK_NONE ? start_group(pass, root) : index, place);
}

static husk_status place_extra_output(hk_fuser *pass, husk_tensor *output) {
    int index = hk_fused_value(pass, hk_kernel_of(output))->fusion;
    husk_tensor **slot = &pass->groups[index].fusion.extra_outputs[output->op->output_index];
    if (*slot)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "%s and %s stand for the same result of a kernel",
                       (*slot)->op->name, output->op->name);
    *slot = output;
    hk_fused_value(pass, output)->fusion = index;
    hk_fused_value(pass, output)->stored = true;
    return HUSK_OK;
}

static husk_status fuse(hk_fuser *pass) {
    HK_TRY(hk_sink_maps(pass));
    grouper work = {pass, HK_NONE, HK_NONE};
    for (int id = 0; id < pass->graph->node_count; id++) {
        husk_tensor *node = pass->graph->nodes[id];
        if (hk_is(node, HK_EXTRA_OUTPUT))
            HK_TRY(place_extra_output(pass, node));
        else if (!pass->nodes[id].sunk && !hk_is(node, HK_LEAF) && !hk_is(node, HK_VIEW))
            place_root(&work, node);
    }
    return hk_write_fusion_groups(pass);
}

husk_status hk_fuse(hk_schedule *schedule, const hk_scheduler *scheduler) {
    size_t count = (size_t)schedule->program->graph->node_count;
    hk_pool pool = {0};
    hk_fuser pass = {
        .schedule = schedule,
        .graph = schedule->program->graph,
        .max_operands = scheduler->max_operands,
        .repeats_activations = scheduler->repeats_activations,
        .nodes = hk_pool_alloc(&pool, count, sizeof *pass.nodes),
        .groups = hk_pool_alloc(&pool, count, sizeof *pass.groups),
        .members.nodes = hk_pool_alloc(&pool, count, sizeof(husk_tensor *)),
        .operands.nodes = hk_pool_alloc(&pool, count, sizeof(husk_tensor *)),
    };
    bool has_memory = pass.nodes && pass.groups && pass.members.nodes && pass.operands.nodes;
    husk_status status = has_memory ? fuse(&pass) : HUSK_ERR_MEMORY;
    hk_pool_free(&pool);
    return status;
}
