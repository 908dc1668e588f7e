/* The passes behind hk_schedule_build(). */
#ifndef HK_SCHEDULE_PASSES_H
#define HK_SCHEDULE_PASSES_H

#include "core/compiler/schedule.h"

/* Gives every node a layout, and every kernel its traits. Adds copies where a layout is not what a kernel, a
 * view, an output or an update needs. Fills in schedule->values, and marks the roots' values as stored. */
husk_status hk_choose_layouts(hk_schedule *schedule, const hk_scheduler *scheduler);

/* Marks the maps that kernels compute as they load their inputs. */
husk_status hk_choose_prologues(hk_schedule *schedule);

/* Cuts the graph into fusion groups, and decides which values are stored. */
husk_status hk_fuse(hk_schedule *schedule, const hk_scheduler *scheduler);

static inline bool hk_is(const husk_tensor *node, hk_op_class op_class) {
    return node->op->op_class == op_class;
}

/* The node whose memory a view looks at; any other node itself. */
static inline husk_tensor *hk_base_of(const hk_schedule *schedule, const husk_tensor *node) {
    return hk_value_of(schedule, node)->base;
}

#endif
