/* Rows for scattering, non-maximum suppression, products and remainders. */
#include "core/ops/elementwise.h"
#include "core/ops/scatter.h"
#include "husk/boxes.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "tool/cases/cases.h"

static void scatter(case_graph *c) {
    int64_t rows = case_size(c, 4, 37, 0), updates = case_size(c, 5, 61, 0), columns = case_size(c, 2, 19, 0);
    husk_tensor *table = case_input(c, HUSK_SHAPE(rows, columns)),
                *values = case_input(c, HUSK_SHAPE(updates, columns));
    husk_tensor *indices = case_values(c, HUSK_I64, HUSK_SHAPE(updates), 0, (double)rows);
    case_output(c, hk_scatter(table, values, indices, *(const hk_scatter_kind *)c->detail));
}

/* Whole coordinates and few different scores, so that overlaps are exact and scores tie. */
static void suppress(case_graph *c) {
    int64_t images = case_size(c, 2, 3, 0), boxes = case_size(c, 9, 701, 0);
    husk_tensor *corners = case_values(c, HUSK_I32, HUSK_SHAPE(images, boxes, 4), 0, 30), *count;
    husk_tensor *scores = case_values(c, HUSK_I32, HUSK_SHAPE(images, boxes), 0, 50);
    husk_nms_opts opts = {.capacity = 150, .iou_threshold = 0.2113f, .score_threshold = 10, .count = &count};
    case_output(c, husk_non_max_suppression(corners, scores, &opts));
    opts.classes = case_values(c, HUSK_I32, HUSK_SHAPE(images, boxes), 0, 3);
    case_output(c, husk_non_max_suppression(corners, scores, &opts));
    case_output(c, count);
}

static void product_and_remainder(case_graph *c) {
    husk_tensor *x = case_values(c, HUSK_F32, HUSK_SHAPE(3, case_size(c, 2, 9, 0), 2), 0.5, 1.5);
    case_output(c, husk_reduce(x, HUSK_PRODUCT, HUSK_AXES(0, 2), false));
    case_output(c, hk_node(&hk_op_fmod, NULL, x, case_values(c, HUSK_F32, HUSK_SHAPE(2), 0.2, 0.4)));
}

#define SCATTER(name, kind, flags)                                                                           \
    { (name), scatter, &(const hk_scatter_kind){kind}, (flags), 0 }

const op_case selection_cases[] = {
    SCATTER("scatter_replace", HK_SCATTER_REPLACE, 0),
    SCATTER("scatter_add", HK_SCATTER_ADD, CASE_WIDE_ONLY),
    SCATTER("scatter_multiply", HK_SCATTER_MULTIPLY, CASE_WIDE_ONLY),
    SCATTER("scatter_max", HK_SCATTER_MAX, CASE_WIDE_ONLY),
    SCATTER("scatter_min", HK_SCATTER_MIN, CASE_WIDE_ONLY),
    {"non_max_suppression", suppress, NULL, CASE_NO_GRADIENT, CASE_EXACT},
    {"product_and_remainder", product_and_remainder, NULL, CASE_WIDE_ONLY, 0},
    {0},
};
