#include "core/ops/suppress.h"

#include <math.h>

#include "device/reference/reference.h"

/* In f32, since a rounding may decide whether a box stays. */
static float intersection_over_union(const hk_scalar *a, const hk_scalar *b) {
    float shared = 1, area_a = 1, area_b = 1;
    for (int axis = 0; axis < 2; axis++) {
        float low_a = (float)fmin(a[axis].f, a[axis + 2].f), high_a = (float)fmax(a[axis].f, a[axis + 2].f);
        float low_b = (float)fmin(b[axis].f, b[axis + 2].f), high_b = (float)fmax(b[axis].f, b[axis + 2].f);
        shared *= fmaxf(fminf(high_a, high_b) - fmaxf(low_a, low_b), 0);
        area_a *= high_a - low_a;
        area_b *= high_b - low_b;
    }
    return shared / (area_a + area_b - shared);
}

/* The best box that comes after `previous` in the order of the scores, or -1. */
static int64_t next_box(const hk_scalar *scores, int64_t count, double threshold, int64_t previous) {
    int64_t best = -1;
    for (int64_t i = 0; i < count; i++) {
        bool is_later = previous < 0 || scores[i].f < scores[previous].f ||
                        (scores[i].f == scores[previous].f && i > previous);
        if (is_later && scores[i].f > (best < 0 ? threshold : scores[best].f)) best = i;
    }
    return best;
}

static void suppress_list(const hk_evaluation *run, int64_t list) {
    const husk_tensor *node = run->node;
    int64_t count = node->inputs[HK_SUPPRESS_BOXES]->shape.dims[1], capacity = node->shape.dims[2], found = 0;
    int64_t first = list / node->shape.dims[1] * count;
    const hk_scalar *boxes = run->inputs[HK_SUPPRESS_BOXES] + 4 * first,
                    *scores = run->inputs[HK_SUPPRESS_SCORES] + list * count;
    const hk_scalar *classes =
        node->inputs[HK_SUPPRESS_CLASSES]->shape.rank ? run->inputs[HK_SUPPRESS_CLASSES] + first : NULL;
    double least = run->inputs[HK_SUPPRESS_SCORE_THRESHOLD]->f,
           overlap = run->inputs[HK_SUPPRESS_IOU_THRESHOLD]->f;
    hk_scalar *kept = run->result + list * capacity;
    for (int64_t box = next_box(scores, count, least, -1); box >= 0 && found < capacity;
         box = next_box(scores, count, least, box)) {
        bool stays = true;
        for (int64_t i = 0; i < found && stays; i++)
            stays = (classes && classes[box].i != classes[kept[i].i].i) ||
                    !(intersection_over_union(boxes + 4 * box, boxes + 4 * kept[i].i) > overlap);
        if (stays) kept[found++].i = box;
    }
    while (found < capacity) kept[found++].i = -1;
}

static husk_status suppress(const hk_evaluation *run) {
    for (int64_t list = 0; list < hk_shape_product(run->node->shape, 0, 2); list++) suppress_list(run, list);
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_suppress[] = {{&hk_op_suppress, suppress}, {0}};
