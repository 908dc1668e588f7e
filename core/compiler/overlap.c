/* Choosing the fusion groups that run beside the others. A backward pass is one chain of launches, each of
 * which leaves a GPU partly idle as it starts and ends. The gradients of the weights can fill those gaps. */
#include <stdlib.h>

#include "core/compiler/schedule_passes.h"

/* A group goes aside with the one that finishes its result, such as the sum of its splits. Without a bound,
 * all that leads to an update would. */
#define LONGEST_CHAIN 2

typedef struct need {
    int deadline;     /* the first group not aside that waits for this one; fusion_count for the updates */
    int chain;        /* the longest chain of groups aside that waits for it */
    int later_groups; /* that are not aside, from this one on */
    int burst_end;    /* of the burst that starts before this group */
} need;

static int producer_of(const hk_schedule *schedule, const husk_tensor *node) {
    return hk_value_of(schedule, hk_base_of(schedule, node))->fusion;
}

static void choose_groups(hk_schedule *schedule, need *needs) {
    int count = schedule->fusion_count;
    for (int i = 0; i <= count; i++) needs[i] = (need){.deadline = count, .burst_end = count};
    /* An output is announced as soon as its launch is queued. */
    for (int i = 0; i < schedule->program->output_count; i++) {
        int producer = producer_of(schedule, schedule->program->outputs[i].tensor);
        if (producer >= 0) needs[producer].deadline = producer + 1;
    }
    for (int i = count - 1; i >= 0; i--) {
        hk_fusion_group *fusion = &schedule->fusions[i];
        int beside = needs[i + 1].later_groups - needs[needs[i].deadline].later_groups;
        fusion->aside = !fusion->cached && needs[i].chain < LONGEST_CHAIN &&
                        beside >= (needs[i].deadline == count ? 1 : 3);
        needs[i].later_groups = needs[i + 1].later_groups + !fusion->aside;
        for (int j = 0; j < fusion->operands.count; j++) {
            int producer = producer_of(schedule, fusion->operands.nodes[j]);
            if (producer < 0) continue;
            need *earlier = &needs[producer];
            earlier->deadline = (int)hk_min(earlier->deadline, fusion->aside ? needs[i].deadline : i);
            if (fusion->aside) earlier->chain = (int)hk_max(earlier->chain, needs[i].chain + 1);
        }
    }
}

static void choose_starts(hk_schedule *schedule, need *needs, int period, int lag) {
    for (int i = 0; i < schedule->fusion_count; i++) {
        hk_fusion_group *fusion = &schedule->fusions[i];
        if (!fusion->aside) continue;
        int64_t ready = hk_max(i - lag, 0);
        for (int j = 0; j < fusion->operands.count; j++) {
            int producer = producer_of(schedule, fusion->operands.nodes[j]);
            if (producer < 0) continue;
            const hk_fusion_group *earlier = &schedule->fusions[producer];
            ready = hk_max(ready, earlier->aside ? earlier->starts_before : producer + 1);
        }
        int64_t in_burst = hk_round_up(ready, period);
        fusion->starts_before = (int)(in_burst + 1 < needs[i].deadline ? in_burst : ready);
        int *end = &needs[fusion->starts_before].burst_end;
        *end = (int)hk_min(*end, hk_min(needs[i].deadline, fusion->starts_before + lag));
    }
}

static void keep_memory(hk_schedule *schedule, const need *needs) {
    for (int i = 0; i < schedule->fusion_count; i++) {
        hk_fusion_group *fusion = &schedule->fusions[i];
        if (!fusion->aside) continue;
        fusion->ends_before = needs[fusion->starts_before].burst_end;
        for (int j = 0; j < fusion->operands.count; j++) {
            hk_block *block =
                &schedule->storages[hk_value_of(schedule, fusion->operands.nodes[j])->storage].block;
            block->last = (int)hk_max(block->last, fusion->ends_before - 1);
        }
    }
    for (int i = 0; i < schedule->storage_count; i++) {
        hk_block *block = &schedule->storages[i].block;
        if (block->first < 0 || schedule->storages[i].kept || !schedule->fusions[block->first].aside)
            continue;
        const hk_fusion_group *writer = &schedule->fusions[block->first];
        block->first = (int)hk_min(block->first, writer->starts_before);
        block->last = (int)hk_max(block->last, writer->ends_before - 1);
    }
}

husk_status hk_schedule_overlap(hk_schedule *schedule, int period, int lag) {
    need *needs = hk_alloc((size_t)schedule->fusion_count + 1, sizeof *needs);
    if (!needs) return HUSK_ERR_MEMORY;
    choose_groups(schedule, needs);
    choose_starts(schedule, needs, period, lag);
    keep_memory(schedule, needs);
    free(needs);
    return HUSK_OK;
}
