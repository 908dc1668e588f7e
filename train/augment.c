/* One small launch draws a row of numbers for each sample. A second moves the pictures by the first of those,
 * and applies colour and erasing by the others as its epilogue. */
#include "train/augment.h"

#include <math.h>

#include "core/ops/warp.h"
#include "husk/math.h"
#include "husk/random.h"
#include "husk/shape.h"
#include "layers/detection.h"

#define MOST_STRETCH (4.0 / 3) /* of a resized crop's sides against each other */
#define LEAST_VISIBLE 0.25     /* of a box's area */
#define SMALLEST_BOX 2         /* pixels */

enum { X, Y };

/* The columns of the draws, after those of the map. Pairs are x and y. */
enum {
    GAIN = HK_MAP_COLUMNS, /* one for each of three channels */
    OFFSET = GAIN + 3,
    ERASED_CENTRE,
    ERASED_REACH = ERASED_CENTRE + 2,
    OWN_SHARE = ERASED_REACH + 2,
    COLUMNS
};

static husk_tensor *times(husk_tensor *x, double factor) {
    return husk_mul(x, husk_scalar(x, factor));
}

static husk_tensor *plus(husk_tensor *x, double term) {
    return husk_add(x, husk_scalar(x, term));
}

/* --- Drawing. Each value is [n, 1]. ------------------------------------------------------------------ */

typedef struct drawing {
    husk_graph *graph;
    const hk_augment *how;
    hk_augment_frame frame;
    double size[2];         /* of the result */
    husk_tensor *extent[2]; /* of what the sample shows */
    husk_tensor *columns[COLUMNS];
} drawing;

static husk_tensor *number(const drawing *d, double value) {
    return husk_full(d->graph, HUSK_F32, HUSK_SCALAR, value);
}

static husk_tensor *between(const drawing *d, double low, double high) {
    return low == high ? number(d, low)
                       : husk_uniform(d->graph, HUSK_SHAPE(HUSK_ANY, 1), (float)low, (float)high);
}

static husk_tensor *by_chance(const drawing *d, double chance, husk_tensor *value, double otherwise) {
    if (chance == 0) return number(d, otherwise);
    return husk_where(husk_lt(between(d, 0, 1), number(d, chance)), value, number(d, otherwise));
}

/* From 1 / most to most, evenly in its logarithm. */
static husk_tensor *factor_up_to(const drawing *d, double most) {
    return husk_exp(between(d, -log(most), log(most)));
}

/* The sample's pixels to one of the result's, along each axis. */
static void draw_scales(const drawing *d, husk_tensor *scales[2]) {
    const hk_augment *how = d->how;
    scales[X] = scales[Y] = factor_up_to(d, 1 + how->zoom);
    if (d->frame.is_sound) scales[Y] = number(d, 1);
    if (how->crop == 0) return;
    husk_tensor *side = husk_sqrt(between(d, how->crop, 1)), *stretch = factor_up_to(d, sqrt(MOST_STRETCH));
    scales[X] = husk_mul(scales[X], husk_minimum(husk_mul(side, stretch), number(d, 1)));
    scales[Y] = husk_mul(scales[Y], husk_minimum(husk_div(side, stretch), number(d, 1)));
}

/* The view lies anywhere within the sample, or around it if it is larger. A mosaic's holds the corner where
 * the four pictures meet. */
static husk_tensor *draw_centre(const drawing *d, int axis, husk_tensor *scale, husk_tensor *is_mosaic) {
    if (d->frame.is_sound && axis == Y) return number(d, 0.5);
    husk_tensor *slack = husk_abs(husk_sub(d->extent[axis], times(scale, d->size[axis])));
    husk_tensor *reach = plus(times(slack, 0.5), d->how->shift * d->size[axis]), *place = between(d, -1, 1);
    husk_tensor *centre = husk_add(times(d->extent[axis], 0.5), husk_mul(reach, place));
    if (d->how->mosaic == 0) return centre;
    return husk_where(is_mosaic, husk_add(d->extent[axis], times(place, d->size[axis] / 2)), centre);
}

static void draw_map(drawing *d) {
    husk_tensor *scales[2], *steps[2], **map = d->columns;
    draw_scales(d, scales);
    steps[X] = husk_mul(scales[X], by_chance(d, d->how->flip, number(d, -1), 1));
    steps[Y] = husk_mul(scales[Y], by_chance(d, d->how->vflip, number(d, -1), 1));
    husk_tensor *angle = between(d, -d->how->rotate * M_PI / 180, d->how->rotate * M_PI / 180);
    map[HK_MAP_XX] = husk_mul(husk_cos(angle), steps[X]);
    map[HK_MAP_XY] = husk_mul(husk_neg(husk_sin(angle)), steps[Y]);
    map[HK_MAP_YX] = husk_mul(husk_sin(angle), steps[X]);
    map[HK_MAP_YY] = husk_mul(husk_cos(angle), steps[Y]);
    map[HK_MAP_MOSAIC] = by_chance(d, d->how->mosaic, number(d, 1), 0);
    for (int axis = X; axis <= Y; axis++) {
        husk_tensor **row = map + (axis == X ? HK_MAP_XX : HK_MAP_YX);
        husk_tensor *middle = husk_add(times(row[X], d->size[X] / 2), times(row[Y], d->size[Y] / 2));
        /* Whole pixels, so that a mere flip or shift blurs nothing. */
        row[2] = husk_round(husk_sub(draw_centre(d, axis, scales[axis], map[HK_MAP_MOSAIC]), middle));
    }
}

/* Contrast about the middle grey, a tint, and brightness. For sound, only the volume. */
static void draw_colour(drawing *d) {
    double amount = d->how->colour, tint = d->frame.is_sound ? 0 : amount / 4;
    husk_tensor *contrast = factor_up_to(d, 1 + amount);
    for (int c = 0; c < 3; c++) d->columns[GAIN + c] = husk_mul(contrast, factor_up_to(d, 1 + tint));
    husk_tensor *offset = husk_add(times(plus(contrast, -1), -0.5), between(d, -amount / 3, amount / 3));
    d->columns[OFFSET] = times(offset, d->frame.is_sound ? 0 : d->frame.white);
}

/* Up to half of each side of a picture, or an eighth of a sound. */
static void draw_erasing(drawing *d) {
    double most = d->frame.is_sound ? 0.125 : 0.5;
    for (int axis = X; axis <= Y; axis++) {
        bool is_whole = d->frame.is_sound && axis == Y;
        husk_tensor *reach =
            is_whole ? number(d, 1) : between(d, most / 8 * d->size[axis], most / 2 * d->size[axis]);
        d->columns[ERASED_CENTRE + axis] = between(d, 0, d->size[axis]);
        d->columns[ERASED_REACH + axis] = axis == X ? by_chance(d, d->how->erase, reach, 0) : reach;
    }
}

/* Selecting among the columns is elementwise, so all of them take one launch. */
static husk_tensor *draw(drawing *d) {
    draw_map(d);
    if (d->how->colour > 0) draw_colour(d);
    if (d->how->erase > 0) draw_erasing(d);
    if (d->how->mixup > 0) d->columns[OWN_SHARE] = by_chance(d, d->how->mixup, between(d, 0.5, 1), 1);
    husk_tensor *index = husk_arange(d->graph, HUSK_F32, 0, COLUMNS, 1), *draws = number(d, 0);
    for (int i = 0; i < COLUMNS; i++) {
        if (d->columns[i]) draws = husk_where(husk_eq(index, number(d, i)), d->columns[i], draws);
    }
    return draws;
}

/* --- Applying ---------------------------------------------------------------------------------------- */

/* `count` columns, as [n, count, 1, ...] of that rank. */
static husk_tensor *columns_of(husk_tensor *rows, int first, int count, int rank) {
    husk_shape shape = {rank, {HUSK_ANY, count, 1, 1, 1, 1, 1, 1}};
    return husk_reshape(husk_slice(rows, 1, first, first + count, 1), shape);
}

static husk_tensor *warp(husk_tensor *pictures, husk_tensor *maps, hk_warp_attrs attrs) {
    return hk_node(&hk_op_warp, &attrs, pictures, maps);
}

static husk_tensor *recoloured(husk_tensor *x, husk_tensor *draws, hk_augment_frame frame) {
    if (!x) return NULL;
    x = husk_mul(x, columns_of(draws, GAIN, x->shape.dims[1] == 3 ? 3 : 1, 4));
    x = husk_add(x, columns_of(draws, OFFSET, 1, 4));
    return frame.white > 1 ? husk_clamp(x, 0, frame.white) : x;
}

static husk_tensor *erased(husk_tensor *x, const hk_moves *moves) {
    husk_tensor *is_within[2];
    for (int axis = X; axis <= Y; axis++) {
        int64_t size = axis == X ? moves->width : moves->height;
        husk_tensor *places = husk_arange(husk_tensor_graph(x), HUSK_F32, 0.5, (double)size, 1);
        if (axis == Y) places = husk_reshape(places, HUSK_SHAPE(size, 1));
        husk_tensor *distance =
            husk_abs(husk_sub(places, columns_of(moves->draws, ERASED_CENTRE + axis, 1, 4)));
        is_within[axis] = husk_lt(distance, columns_of(moves->draws, ERASED_REACH + axis, 1, 4));
    }
    return husk_where(husk_and(is_within[X], is_within[Y]), husk_scalar(x, 0), x);
}

husk_tensor *hk_mix_rows(husk_tensor *rows, const hk_moves *moves) {
    if (!rows || !moves->mixes) return rows;
    husk_tensor *others = husk_flip(rows, HUSK_AXES(0));
    return husk_add(
        others, husk_mul(columns_of(moves->draws, OWN_SHARE, 1, rows->shape.rank), husk_sub(rows, others)));
}

static husk_status check_batch(const husk_tensor *batch, const hk_augment *how, hk_augment_frame frame) {
    if (frame.is_sound &&
        (how->flip > 0 || how->vflip > 0 || how->rotate > 0 || how->crop > 0 || how->mosaic > 0))
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "sound can be augmented by shift, zoom, mask, colour (its volume) and mixup");
    if (frame.is_sound || batch->shape.rank == 3 || batch->shape.rank == 4) return HUSK_OK;
    return hk_fail(HUSK_ERR_SHAPE, "only pictures and sounds can be augmented, and these samples are %s",
                   hk_shape_text(husk_shape_of(batch->shape.rank - 1, batch->shape.dims + 1)).chars);
}

husk_tensor *hk_augment_batch(husk_tensor *batch, const hk_augment *augment, hk_augment_frame frame,
                              hk_moves *moves) {
    if (!batch) return NULL;
    if (check_batch(batch, augment, frame) != HUSK_OK) return hk_graph_failed(batch->graph);
    husk_shape shape = batch->shape;
    int64_t height = frame.is_sound ? 1 : shape.dims[shape.rank - 2], width = shape.dims[shape.rank - 1];
    *moves = (hk_moves){.from_height = height,
                        .from_width = width,
                        .height = frame.height ? frame.height : height,
                        .width = frame.width ? frame.width : width,
                        .has_mosaics = augment->mosaic > 0,
                        .mixes = augment->mixup > 0};
    drawing d = {.graph = batch->graph,
                 .how = augment,
                 .frame = frame,
                 .size = {(double)moves->width, (double)moves->height}};
    for (int axis = X; axis <= Y; axis++)
        d.extent[axis] = frame.extents ? columns_of(frame.extents, axis, 1, 2)
                                       : number(&d, (double)(axis == X ? width : height));
    moves->draws = draw(&d);

    husk_tensor *x = shape.rank == 4 ? batch : husk_reshape(batch, HUSK_SHAPE(HUSK_ANY, 1, height, width));
    x = warp(x, moves->draws, (hk_warp_attrs){.height = moves->height, .width = moves->width});
    if (augment->colour > 0) x = recoloured(x, moves->draws, frame);
    if (augment->erase > 0) x = erased(x, moves);
    x = hk_mix_rows(x, moves);
    return shape.rank == 4 ? x : husk_reshape(x, shape);
}

/* --- Targets ----------------------------------------------------------------------------------------- */

husk_tensor *hk_move_masks(husk_tensor *masks, const hk_moves *moves, double fill) {
    hk_warp_attrs how = {moves->height, moves->width, true, fill};
    return husk_squeeze(warp(husk_unsqueeze(masks, HUSK_AXES(1)), moves->draws, how), HUSK_AXES(1));
}

/* The boxes of a mosaic's four pictures, each moved to its picture's place. The lists of boxes are laid out
 * as a mosaic themselves, which pads those of the other samples with zeros. */
static husk_tensor *with_neighbours(husk_tensor *boxes, const hk_moves *moves) {
    static const float identity[HK_MAP_COLUMNS] = {[HK_MAP_XX] = 1, [HK_MAP_YY] = 1};
    static const float switches[HK_MAP_COLUMNS] = {[HK_MAP_MOSAIC] = 1};
    husk_graph *graph = boxes->graph;
    husk_shape row = HUSK_SHAPE(HK_MAP_COLUMNS);
    husk_tensor *maps = husk_add(husk_constant(graph, HUSK_F32, row, identity, sizeof identity),
                                 husk_mul(husk_constant(graph, HUSK_F32, row, switches, sizeof switches),
                                          columns_of(moves->draws, HK_MAP_MOSAIC, 1, 2)));
    int64_t count = boxes->shape.dims[1];
    husk_tensor *lists = warp(husk_unsqueeze(boxes, HUSK_AXES(1)), maps,
                              (hk_warp_attrs){2 * count, 2 * HK_BOX_COLUMNS, true, 0});
    const float x = (float)moves->from_width, y = (float)moves->from_height;
    const float places[2][2][HK_BOX_COLUMNS] = {{{0}, {x, 0, x, 0}}, {{0, y, 0, y}, {x, y, x, y}}};
    lists =
        husk_add(husk_reshape(lists, HUSK_SHAPE(HUSK_ANY, 2, count, 2, HK_BOX_COLUMNS)),
                 husk_constant(graph, HUSK_F32, HUSK_SHAPE(2, 1, 2, HK_BOX_COLUMNS), places, sizeof places));
    return husk_reshape(lists, HUSK_SHAPE(HUSK_ANY, 4 * count, HK_BOX_COLUMNS));
}

static husk_tensor *box_column(husk_tensor *boxes, int column) {
    return husk_slice(boxes, 2, column, column + 1, 1);
}

/* Where the boxes lie in the result, before any is cut: the boxes around their moved corners. */
static void move_sides(husk_tensor *boxes, husk_tensor *draws, husk_tensor *sides[HK_BOX_SIDES]) {
    husk_tensor *map[HK_MAP_COLUMNS], *centre[2], *half[2];
    for (int i = 0; i < HK_MAP_COLUMNS; i++) map[i] = columns_of(draws, i, 1, 3);
    for (int axis = X; axis <= Y; axis++) {
        husk_tensor *low = box_column(boxes, HK_LEFT + axis), *high = box_column(boxes, HK_RIGHT + axis);
        centre[axis] = husk_sub(times(husk_add(low, high), 0.5), map[axis == X ? HK_MAP_X0 : HK_MAP_Y0]);
        half[axis] = times(husk_sub(high, low), 0.5);
    }
    husk_tensor *determinant =
        husk_sub(husk_mul(map[HK_MAP_XX], map[HK_MAP_YY]), husk_mul(map[HK_MAP_XY], map[HK_MAP_YX]));
    husk_tensor *adjugate[2][2] = {{map[HK_MAP_YY], husk_neg(map[HK_MAP_XY])},
                                   {husk_neg(map[HK_MAP_YX]), map[HK_MAP_XX]}};
    for (int axis = X; axis <= Y; axis++) {
        husk_tensor *of_x = husk_div(adjugate[axis][X], determinant),
                    *of_y = husk_div(adjugate[axis][Y], determinant);
        husk_tensor *middle = husk_add(husk_mul(of_x, centre[X]), husk_mul(of_y, centre[Y]));
        husk_tensor *reach = husk_add(husk_mul(husk_abs(of_x), half[X]), husk_mul(husk_abs(of_y), half[Y]));
        sides[HK_LEFT + axis] = husk_sub(middle, reach);
        sides[HK_RIGHT + axis] = husk_add(middle, reach);
    }
}

static husk_tensor *length_of(husk_tensor *const sides[HK_BOX_SIDES], int axis) {
    return husk_sub(sides[HK_RIGHT + axis], sides[HK_LEFT + axis]);
}

husk_tensor *hk_move_boxes(husk_tensor *boxes, const hk_moves *moves) {
    if (boxes && moves->has_mosaics) boxes = with_neighbours(boxes, moves);
    if (!boxes) return NULL;
    husk_tensor *sides[HK_BOX_SIDES];
    move_sides(boxes, moves->draws, sides);
    husk_tensor *whole = husk_mul(length_of(sides, X), length_of(sides, Y));
    for (int i = 0; i < HK_BOX_SIDES; i++)
        sides[i] = husk_clamp(sides[i], 0, (double)(i % 2 == X ? moves->width : moves->height));
    husk_tensor *width = length_of(sides, X), *height = length_of(sides, Y);
    husk_tensor *stays = husk_and(husk_ge(husk_mul(width, height), times(whole, LEAST_VISIBLE)),
                                  husk_ge(husk_minimum(width, height), husk_scalar(width, SMALLEST_BOX)));
    husk_tensor *index = husk_arange(boxes->graph, HUSK_F32, 0, HK_BOX_COLUMNS, 1), *moved = boxes;
    for (int i = 0; i < HK_BOX_SIDES; i++)
        moved = husk_where(husk_eq(index, husk_scalar(index, i)), sides[i], moved);
    return husk_where(stays, moved, husk_scalar(moved, 0));
}
