/* Choosing the maps that kernels compute as they load an input.
 *
 * Most maps cost nothing in their producer's epilogue. One that waits for a reduction of its own operand,
 * as a normalization does, cannot go there, and would take a pass over memory and a tensor to itself. Nor can
 * one that reads its operand through a view. */
#include <stdlib.h>

#include "core/compiler/schedule_passes.h"

/* These keep a loader short beside the work that its kernel does with the values. */
#define MAX_LOADS 8
#define MAX_MAPS 8

typedef struct candidate {
    int uses;
    bool loaded;            /* by a kernel that has a prologue */
    bool loaded_once;       /* by one that loads each element once, in whatever layout */
    bool in_memory;         /* some user, or the program, needs it there */
    int latest;             /* the id of the last node that it waits for and that is no map */
    int maps;               /* that computing it takes; 0 if it is to be loaded instead */
    int loads, whole_loads; /* of operands, and of those that are as large as it is */
} candidate;

static void note_uses(const hk_schedule *schedule, const husk_tensor *user, candidate *nodes) {
    for (int i = 0; i < user->input_count; i++) {
        const husk_tensor *input = user->inputs[i];
        bool loaded =
            hk_is(user, HK_KERNEL) && i < HK_TRAIT_INPUTS && hk_value_of(schedule, user)->traits.prologue[i];
        bool fuses = hk_is(user, HK_REDUCE) || (hk_is(user, HK_MAP) && hk_shapes_always_equal(user, input));
        nodes[input->id].uses++;
        nodes[input->id].loaded |= loaded;
        nodes[input->id].loaded_once |= loaded && hk_value_of(schedule, user)->traits.loads_once;
        nodes[input->id].in_memory |= !loaded && !fuses;
    }
}

static bool lie_alike(const hk_schedule *schedule, const husk_tensor *a, const husk_tensor *b) {
    const hk_layout *layout = &hk_value_of(schedule, a)->layout;
    return hk_layout_is_dense(&hk_value_of(schedule, b)->layout, b->shape, hk_layout_order(layout, a->shape));
}

/* Storing a tensor costs about two reads of it, and each user then reads it once. A gain of one read
 * does not repay the arithmetic. */
static bool saves_traffic(const candidate *map) {
    int if_stored = map->whole_loads + 2 + map->uses, if_repeated = map->uses * map->whole_loads;
    return if_stored - if_repeated > 1;
}

static bool reads_view(const husk_tensor *map) {
    for (int i = 0; i < map->input_count; i++) {
        if (hk_is(map->inputs[i], HK_VIEW) && hk_shapes_always_equal(map->inputs[i], map)) return true;
    }
    return false;
}

static void weigh(const hk_schedule *schedule, const husk_tensor *node, candidate *nodes) {
    candidate *self = &nodes[node->id];
    self->latest = hk_is(node, HK_MAP) || hk_is(node, HK_VIEW) || hk_is(node, HK_SOURCE) ? 0 : node->id;
    for (int i = 0; i < node->input_count; i++)
        self->latest = (int)hk_max(self->latest, nodes[node->inputs[i]->id].latest);
    if (!hk_is(node, HK_MAP) || !node->op->cheap || self->in_memory || hk_value_of(schedule, node)->stored)
        return;
    bool spares_launch = self->loaded_once && self->uses == 1 && reads_view(node);
    if (!spares_launch && !hk_is(schedule->program->graph->nodes[self->latest], HK_REDUCE)) return;

    int maps = 1;
    for (int i = 0; i < node->input_count; i++) {
        const husk_tensor *input = node->inputs[i];
        const candidate *before = &nodes[input->id];
        bool whole = hk_shapes_always_equal(input, node) && (!hk_is(input, HK_SOURCE) || input->op->random);
        if (whole && !spares_launch && !hk_is(input, HK_SOURCE) && !lie_alike(schedule, node, input)) return;
        maps += before->maps;
        self->loads += before->maps > 0 ? before->loads : 1;
        self->whole_loads += before->maps > 0 ? before->whole_loads : whole;
    }
    if (maps <= MAX_MAPS && self->loads <= MAX_LOADS && saves_traffic(self)) self->maps = maps;
}

husk_status hk_choose_prologues(hk_schedule *schedule) {
    const husk_graph *graph = schedule->program->graph;
    if (!schedule->program->fuse) return HUSK_OK;
    candidate *nodes = hk_alloc((size_t)graph->node_count, sizeof *nodes);
    if (!nodes) return HUSK_ERR_MEMORY;
    for (int id = 0; id < graph->node_count; id++) {
        if (!hk_is(graph->nodes[id], HK_EXTRA_OUTPUT)) note_uses(schedule, graph->nodes[id], nodes);
    }
    for (int id = 0; id < graph->node_count; id++) weigh(schedule, graph->nodes[id], nodes);
    for (int id = graph->node_count - 1; id >= 0; id--) {
        const husk_tensor *node = graph->nodes[id];
        if (nodes[id].maps == 0 || !nodes[id].loaded) continue;
        schedule->values[id].in_prologue = true;
        for (int i = 0; i < node->input_count; i++) nodes[node->inputs[i]->id].loaded = true;
    }
    free(nodes);
    return HUSK_OK;
}
