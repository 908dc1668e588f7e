#include "core/ops/suppress.h"

#include "core/ops/leaf.h"
#include "core/ops/promote.h"
#include "husk/boxes.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"

/* Kernels compare positions as floats. */
#define MAX_BOXES (1 << 24)

static husk_status infer(husk_tensor *node) {
    int64_t capacity = ((const hk_suppress_attrs *)node->attrs)->capacity;
    husk_shape boxes = node->inputs[HK_SUPPRESS_BOXES]->shape,
               scores = node->inputs[HK_SUPPRESS_SCORES]->shape,
               classes = node->inputs[HK_SUPPRESS_CLASSES]->shape;
    for (int i = 0; i < node->input_count; i++) {
        if (node->inputs[i]->dtype != (i == HK_SUPPRESS_CLASSES ? HUSK_I32 : HUSK_F32) ||
            (i > HK_SUPPRESS_CLASSES && node->inputs[i]->shape.rank != 0))
            return hk_fail(HUSK_ERR_ARGUMENT,
                           "it takes floats, but for the classes, and one number for each threshold");
    }
    if (boxes.rank != 3 || scores.rank != 3 || !hk_dims_agree(boxes.dims[2], 4) ||
        !hk_dims_agree(boxes.dims[0], scores.dims[0]) || !hk_dims_agree(boxes.dims[1], scores.dims[2]))
        return hk_fail(HUSK_ERR_SHAPE, "boxes [n, m, 4] need one score each");
    if (classes.rank != 0 && (classes.rank != 2 || !hk_dims_agree(classes.dims[0], boxes.dims[0]) ||
                              !hk_dims_agree(classes.dims[1], boxes.dims[1])))
        return hk_fail(HUSK_ERR_SHAPE, "boxes [n, m, 4] need one class each");
    if (capacity < 0 || capacity > MAX_BOXES || boxes.dims[1] > MAX_BOXES)
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "the capacity and the number of boxes must be at most 2^24, and not negative");
    node->dtype = HUSK_I64;
    node->shape = HUSK_SHAPE(scores.dims[0], scores.dims[1], capacity ? capacity : scores.dims[2]);
    return hk_shape_check(node->shape);
}

static husk_tensor *lower(husk_tensor *node) {
    return hk_count(node->inputs[HK_SUPPRESS_SCORES]) == 0 ? hk_full_like(node, -1) : node;
}

const hk_op hk_op_suppress = {.name = "non_max_suppression",
                              .op_class = HK_KERNEL,
                              .input_count = 5,
                              .attr_bytes = sizeof(hk_suppress_attrs),
                              .infer = infer,
                              .lower = lower};

hk_op_list hk_suppress_ops = {&hk_op_suppress, NULL};

husk_tensor *husk_non_max_suppression_sized(husk_tensor *boxes, husk_tensor *scores,
                                            const husk_nms_opts *opts, size_t size) {
    husk_nms_opts o;
    if (hk_read_opts(&o, sizeof o, opts, size) != HUSK_OK)
        return boxes ? hk_graph_failed(boxes->graph) : NULL;
    if (o.count) *o.count = NULL;
    if (!boxes || !scores) return hk_no_tensor();
    husk_graph *graph = boxes->graph;
    if (!(o.iou_threshold >= 0 && o.iou_threshold <= 1))
        return hk_graph_fail(graph, HUSK_ERR_ARGUMENT, "`iou_threshold` must be from 0 to 1");
    husk_tensor *corners = husk_cast(boxes, HUSK_F32),
                *lists = husk_unsqueeze(husk_cast(scores, HUSK_F32), HUSK_AXES(1));
    husk_tensor *classes =
        o.classes ? husk_cast(o.classes, HUSK_I32) : husk_full(graph, HUSK_I32, HUSK_SCALAR, 0);
    husk_tensor *overlap =
        husk_full(graph, HUSK_F32, HUSK_SCALAR, o.iou_threshold != 0 ? o.iou_threshold : 0.5);
    husk_tensor *least = husk_full(graph, HUSK_F32, HUSK_SCALAR, o.score_threshold);
    hk_suppress_attrs attrs = {o.capacity ? o.capacity : 100};
    husk_tensor *kept =
        husk_squeeze(hk_node(&hk_op_suppress, &attrs, corners, lists, classes, overlap, least), HUSK_AXES(1));
    if (o.count) *o.count = husk_sum(husk_ge(kept, husk_scalar(kept, 0)), HUSK_AXES(1));
    return kept;
}
