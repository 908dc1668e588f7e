/* Rows for augmentation, and for the layers and losses of sound, segmentation and detection. */
#include "core/ops/warp.h"
#include "husk/husk.h"
#include "layers/detection.h"
#include "tool/cases/cases.h"
#include "train/augment.h"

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

static husk_tensor *two_pictures_boxes(case_graph *c) {
    static const float boxes[2][2][HK_BOX_COLUMNS] = {{{1.5f, 2, 13, 15, 1}, {11, 3, 22.5f, 9, 0}},
                                                      {{4, 5, 19, 14, 0}}};
    return husk_constant(c->graph, HUSK_F32, HUSK_SHAPE(2, 2, HK_BOX_COLUMNS), boxes, sizeof boxes);
}

static void augmentation(case_graph *c) {
    const hk_augment all = {.flip = 0.5,
                            .vflip = 0.5,
                            .erase = 1,
                            .mixup = 1,
                            .mosaic = 0.7,
                            .crop = 0.5,
                            .rotate = 20,
                            .zoom = 0.2,
                            .shift = 0.1,
                            .colour = 0.3};
    hk_moves moves;
    husk_set_symbol(c->graph, HUSK_ANY, 2);
    husk_tensor *pictures = case_values(c, HUSK_F32, HUSK_SHAPE(2, 3, 16, 24), 0, 255);
    case_output(c, hk_augment_batch(pictures, &all, (hk_augment_frame){.white = 255}, &moves));
    case_output(c, hk_move_boxes(two_pictures_boxes(c), &moves));
    case_output(c, moves.draws);
}

static void sound_augmentation(case_graph *c) {
    const hk_augment all = {.erase = 0.5, .mixup = 0.5, .zoom = 0.1, .shift = 0.2, .colour = 0.3};
    hk_moves moves;
    husk_set_symbol(c->graph, HUSK_ANY, 5);
    hk_augment_frame frame = {.is_sound = true,
                              .extents = case_values(c, HUSK_F32, HUSK_SHAPE(5, 2), 20, 40)};
    case_output(c, hk_augment_batch(case_values(c, HUSK_F32, HUSK_SHAPE(5, 40), -1, 1), &all, frame, &moves));
    case_output(c, moves.draws);
}

static void log_mel(case_graph *c) {
    husk_tensor *sound = case_input(c, HUSK_SHAPE(2, 25 + case_size(c, 12, 201, 0)));
    case_output(c, husk_log_mel(sound, &(husk_log_mel_opts){.rate = 1000, .bands = 4, .floor = 1}));
}

static void pixel_losses(case_graph *c) {
    int64_t height = case_size(c, 2, 9, 0), width = case_size(c, 3, 21, 0);
    husk_tensor *logits = case_input(c, HUSK_SHAPE(2, 3, height, width)),
                *mask = case_values(c, HUSK_U8, HUSK_SHAPE(2, height, width), 0, 4);
    case_output(c, husk_add(husk_pixel_cross_entropy(logits, mask), husk_dice_loss(logits, mask)));
}

/* The scores' targets follow the boxes without a gradient, so finite differences would not agree. */
static void detection(case_graph *c) {
    husk_tensor *output =
        husk_detection_head(case_values(c, HUSK_F32, HUSK_SHAPE(2, 4, 2, 3), -30, 30), 2, 16, 24);
    case_output(c, husk_detection_loss(output, two_pictures_boxes(c), 16, 24));
    case_output(c, hk_found_boxes(output, 16, 24, HK_USUAL_OVERLAP));
}

const op_case task_cases[] = {
    {"warp", warp, &(const bool){false}, CASE_NO_GRADIENT, 0},
    {"warp_nearest", warp, &(const bool){true}, CASE_NO_GRADIENT, CASE_EXACT},
    {"task_augmentation", augmentation, NULL, CASE_NO_GRADIENT, 1e-4},
    {"task_sound_augmentation", sound_augmentation, NULL, CASE_NO_GRADIENT | CASE_WIDE_ONLY, 1e-4},
    {"task_log_mel", log_mel, NULL, CASE_WIDE_ONLY, 0},
    {"task_pixel_losses", pixel_losses, NULL, CASE_WIDE_ONLY, 0},
    {"task_detection", detection, NULL, CASE_NO_GRADIENT | CASE_WIDE_ONLY, 0},
    {0},
};
