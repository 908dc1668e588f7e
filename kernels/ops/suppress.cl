/* Non-maximum suppression, with a work-group for each list of scores; in the cpu family that is one
 * work-item. Each work-item has a share of the candidates. In one pass over them it drops those that the last
 * winner suppresses, and finds its best. So nothing is sorted, and the passes get shorter.
 *
 * LISTS, BOXES, CAPACITY           the scores are [images, LISTS, BOXES], and `kept` is [images, LISTS,
 * CAPACITY] boxes, scores, classes           the last only with HAS_CLASSES iou_threshold, score_threshold
 * point to one number each candidates                       scratch, an int for each score */
#if FAMILY_CPU
#define GROUP_MAX(value) (value)
#else
#include "codegen/subgroup.cl"
#define GROUP_MAX(value) group_reduce(scratch, SUBGROUP_MAX, value)
#endif

/* The low corner, and then the high one. */
INLINE float4 box_at(const __global float *boxes, long index) {
    float4 box = vload4(index, boxes);
    return (float4)(fmin(box.lo, box.hi), fmax(box.lo, box.hi));
}

INLINE float intersection_over_union(float4 a, float4 b) {
    float2 sides = fmax(fmin(a.hi, b.hi) - fmax(a.lo, b.lo), 0.0f), of_a = a.hi - a.lo, of_b = b.hi - b.lo;
    float shared = sides.x * sides.y;
    return shared / (of_a.x * of_a.y + of_b.x * of_b.y - shared);
}

KERNEL {
    BIND_ARGS;
#if !FAMILY_CPU
    __local uint scratch[GROUP_SIZE];
#endif
    const int member = (int)get_local_id(0);
    const long list = GROUP_ID, first_box = list / LISTS * BOXES;
    const __global float *own_scores = scores + list * BOXES;
    __global int *own = candidates + list * BOXES + member;
    int count = 0, winner = -1, found = 0;
    for (int box = member; box < BOXES; box += GROUP_SIZE)
        if (own_scores[box] > score_threshold[0]) own[GROUP_SIZE * count++] = box;

    do {
        const float4 winning = box_at(boxes, first_box + max(winner, 0));
        float best_score = -INFINITY;
        int best = -1, left = 0;
        for (int i = 0; i < count; i++) {
            const int box = own[GROUP_SIZE * i];
            bool competes =
                winner >= 0 && (!HAS_CLASSES || classes[first_box + box] == classes[first_box + winner]);
            if (box == winner || (competes && intersection_over_union(box_at(boxes, first_box + box),
                                                                      winning) > iou_threshold[0]))
                continue;
            own[GROUP_SIZE * left++] = box;
            if (own_scores[box] > best_score) best_score = own_scores[best = box];
        }
        count = left;
        const float top_score = GROUP_MAX(best_score);
        const float first = -GROUP_MAX(best >= 0 && best_score == top_score ? -(float)best : -INFINITY);
        winner = first < INFINITY ? (int)first : -1;
        if (member == 0) kept[list * CAPACITY + found] = winner;
    } while (++found < CAPACITY && winner >= 0);
    for (int i = found + member; i < CAPACITY; i += GROUP_SIZE) kept[list * CAPACITY + i] = -1;
}
