/* Rows for the op that augmentation moves pictures with. */
#include "core/ops/warp.h"

#include "tool/cases/cases.h"

/* The maps turn, mirror and shrink; the last is a mosaic. Each reaches outside. */
static void warp(case_graph *c) {
    static const float maps[3][HK_MAP_COLUMNS] = {{0.875f, -0.25f, 1.5f, 0.25f, 0.875f, -2, 0},
                                                  {-1, 0, 9, 0, 1, 0, 0},
                                                  {2.5f, 0, -1.25f, 0.125f, 2.5f, 0, 1}};
    bool nearest = *(const bool *)c->detail;
    int64_t height = case_size(c, 3, 19, 0), width = case_size(c, 4, 37, 0);
    husk_tensor *pictures =
        case_values(c, nearest ? HUSK_U8 : HUSK_F32, HUSK_SHAPE(3, nearest ? 1 : 3, height, width), 0, 200);
    husk_tensor *how = husk_constant(c->graph, HUSK_F32, HUSK_SHAPE(3, HK_MAP_COLUMNS), maps, sizeof maps);
    case_output(c,
                hk_node(&hk_op_warp, (&(hk_warp_attrs){height + 2, width + 1, nearest, 255}), pictures, how));
}

const op_case warp_cases[] = {
    {"warp", warp, &(const bool){false}, CASE_NO_GRADIENT, 0},
    {"warp_nearest", warp, &(const bool){true}, CASE_NO_GRADIENT, CASE_EXACT},
    {0},
};
