/* Fusion's last step: listing each group's nodes in the schedule. core/compiler/fusion.h gives the overview.
 */
#include <stdlib.h>

#include "core/compiler/fusion.h"

static int compare_ids(const void *a, const void *b) {
    return (*(husk_tensor *const *)a)->id - (*(husk_tensor *const *)b)->id;
}

/* Copies the nodes into the schedule's memory, in the order in which they can be computed. */
static husk_status keep_sorted(hk_fuser *pass, hk_node_list nodes, hk_node_list *list) {
    size_t count = (size_t)nodes.count;
    qsort(nodes.nodes, count, sizeof *nodes.nodes, compare_ids);
    *list = (hk_node_list){hk_pool_copy(&pass->schedule->pool, nodes.nodes, count, sizeof *nodes.nodes),
                           nodes.count};
    return list->nodes ? HUSK_OK : HUSK_ERR_MEMORY;
}

/* The maps of the loop over the domain, or those of the loop after the reductions. */
static husk_status list_maps(hk_fuser *pass, const hk_open_group *group, bool after_reduction,
                             hk_node_list *list) {
    hk_begin_collecting(pass);
    for (int id = group->first_root; id != HK_NONE; id = pass->nodes[id].next_root) {
        husk_tensor *root = pass->graph->nodes[id];
        /* What sank into a reduction is computed before it. */
        bool is_late = hk_is(root, HK_MAP) && pass->nodes[id].after_reduction;
        if (hk_is(root, HK_KERNEL) || is_late != after_reduction) continue;
        hk_collect(pass, root);
        if (hk_is(root, HK_MAP)) pass->members.nodes[pass->members.count++] = root;
    }
    return keep_sorted(pass, pass->members, list);
}

static husk_status list_reductions(hk_fuser *pass, hk_open_group *group) {
    hk_begin_collecting(pass);
    for (int id = group->first_root; id != HK_NONE; id = pass->nodes[id].next_root) {
        husk_tensor *root = pass->graph->nodes[id];
        if (hk_is(root, HK_REDUCE)) pass->members.nodes[pass->members.count++] = root;
    }
    return keep_sorted(pass, pass->members, &group->fusion.reductions);
}

/* What a group reads from another one has to be stored there. */
static husk_status list_operands(hk_fuser *pass, int index) {
    hk_open_group *group = &pass->groups[index];
    hk_begin_collecting(pass);
    for (int id = group->first_root; id != HK_NONE; id = pass->nodes[id].next_root)
        hk_collect(pass, pass->graph->nodes[id]);
    hk_node_list from_memory = {pass->operands.nodes, 0};
    for (int i = 0; i < pass->operands.count; i++) {
        husk_tensor *operand = pass->operands.nodes[i], *base = hk_base_of(pass->schedule, operand);
        if (hk_fused_value(pass, base)->fusion == index) continue;
        hk_fused_value(pass, base)->stored = !base->variable;
        from_memory.nodes[from_memory.count++] = operand;
    }
    return keep_sorted(pass, from_memory, &group->fusion.operands);
}

/* The kernel's result, or what is reduced, or the last map, which is always stored. */
static const husk_tensor *guide_of(const hk_fusion_group *fusion) {
    if (fusion->kernel) return fusion->kernel;
    return fusion->reductions.count > 0 ? fusion->reductions.nodes[0]->inputs[0]
                                        : fusion->maps.nodes[fusion->maps.count - 1];
}

static husk_status complete(hk_fuser *pass, int index) {
    hk_open_group *group = &pass->groups[index];
    HK_TRY(list_maps(pass, group, false, &group->fusion.maps));
    HK_TRY(list_maps(pass, group, true, &group->fusion.finish));
    HK_TRY(list_reductions(pass, group));
    HK_TRY(list_operands(pass, index));
    group->fusion.guide = guide_of(&group->fusion);
    group->fusion.order =
        hk_layout_order(&hk_fused_value(pass, group->fusion.guide)->layout, group->fusion.domain);
    hk_value *kernel = group->fusion.kernel ? hk_fused_value(pass, group->fusion.kernel) : NULL;
    if (kernel && !kernel->traits.epilogue) kernel->stored = true;
    return HUSK_OK;
}

/* Cached groups read only variables and each other, so they can all go first. */
static int compare_positions(const void *left, const void *right) {
    const hk_open_group *a = left, *b = right;
    return a->fusion.cached != b->fusion.cached ? b->fusion.cached - a->fusion.cached
                                                : a->position - b->position;
}

husk_status hk_write_fusion_groups(hk_fuser *pass) {
    hk_schedule *schedule = pass->schedule;
    for (int index = 0; index < pass->group_count; index++) HK_TRY(complete(pass, index));
    qsort(pass->groups, (size_t)pass->group_count, sizeof *pass->groups, compare_positions);
    schedule->fusions = hk_pool_alloc(&schedule->pool, (size_t)pass->group_count, sizeof *schedule->fusions);
    if (!schedule->fusions) return HUSK_ERR_MEMORY;
    for (int index = 0; index < pass->group_count; index++) {
        const hk_open_group *group = &pass->groups[index];
        schedule->fusions[schedule->fusion_count++] = group->fusion;
        for (int id = group->first_root; id != HK_NONE; id = pass->nodes[id].next_root)
            schedule->values[id].fusion = index;
        for (int i = 1; i < HK_MAX_OUTPUTS; i++) {
            if (group->fusion.extra_outputs[i])
                hk_fused_value(pass, group->fusion.extra_outputs[i])->fusion = index;
        }
    }
    return HUSK_OK;
}
