#include "core/ops/augment.h"

#include <math.h>

#include "device/reference/reference.h"

enum { X, Y };

/* --- Drawing ------------------------------------------------------------------------------------------- */

/* Every kind takes its uniforms in turn, whether it is used or not. */
typedef struct drawing {
    const hk_draw_attrs *attrs;
    const hk_scalar *uniform;
    double size[2], extent[2];
    hk_scalar *row;
} drawing;

static double between(drawing *d, double low, double high) {
    return low + (high - low) * d->uniform++->f;
}

static bool happens(drawing *d, double chance) {
    return d->uniform++->f < (float)chance;
}

/* From 1 / most to most, evenly in its logarithm. */
static double factor_up_to(drawing *d, double most) {
    return exp(between(d, -log(most), log(most)));
}

/* The sample's pixels to one of the result's, along each axis. */
static void draw_scales(drawing *d, double scales[2]) {
    const hk_augment *how = &d->attrs->how;
    scales[X] = factor_up_to(d, 1 + how->zoom);
    scales[Y] = d->attrs->is_sound ? 1 : scales[X];
    double side = sqrt(between(d, how->crop, 1)), stretch = factor_up_to(d, sqrt(HK_MOST_STRETCH));
    if (how->crop == 0) return;
    scales[X] *= fmin(side * stretch, 1);
    scales[Y] *= fmin(side / stretch, 1);
}

/* The view lies anywhere within the sample, or around it if it is larger. A mosaic's holds the corner where
 * the four pictures meet. */
static double draw_centre(drawing *d, int axis, double scale, bool is_mosaic) {
    double place = between(d, -1, 1), slack = fabs(d->extent[axis] - scale * d->size[axis]);
    if (d->attrs->is_sound && axis == Y) return 0.5;
    if (is_mosaic) return d->extent[axis] + place * d->size[axis] / 2;
    return d->extent[axis] / 2 + place * (slack / 2 + d->attrs->how.shift * d->size[axis]);
}

static void draw_map(drawing *d) {
    const hk_augment *how = &d->attrs->how;
    double scales[2];
    draw_scales(d, scales);
    double across = happens(d, how->flip) ? -scales[X] : scales[X];
    double down = happens(d, how->vflip) ? -scales[Y] : scales[Y];
    double angle = between(d, -how->rotate, how->rotate) * M_PI / 180;
    bool is_mosaic = happens(d, how->mosaic);
    d->row[HK_MAP_XX].f = cos(angle) * across;
    d->row[HK_MAP_XY].f = -sin(angle) * down;
    d->row[HK_MAP_YX].f = sin(angle) * across;
    d->row[HK_MAP_YY].f = cos(angle) * down;
    d->row[HK_MAP_MOSAIC].f = is_mosaic;
    for (int axis = X; axis <= Y; axis++) {
        hk_scalar *map = d->row + (axis == X ? HK_MAP_XX : HK_MAP_YX);
        double middle = (map[X].f * d->size[X] + map[Y].f * d->size[Y]) / 2;
        /* Whole pixels, so that a mere flip or shift blurs nothing. */
        map[2].f = rint(draw_centre(d, axis, scales[axis], is_mosaic) - middle);
    }
}

/* Contrast about the middle grey, a tint, and brightness. For sound, only the volume. */
static void draw_colour(drawing *d) {
    bool is_sound = d->attrs->is_sound;
    double amount = d->attrs->how.colour, contrast = factor_up_to(d, 1 + amount);
    for (int c = 0; c < 3; c++)
        d->row[HK_DRAW_GAIN + c].f = contrast * factor_up_to(d, is_sound ? 1 : 1 + amount / 4);
    double offset = (1 - contrast) / 2 + between(d, -amount / 3, amount / 3);
    d->row[HK_DRAW_OFFSET].f = is_sound ? 0 : offset * d->attrs->white;
}

/* Up to half of each side of a picture, or an eighth of a sound. */
static void draw_erasing(drawing *d) {
    double most = d->attrs->is_sound ? 0.125 : 0.5;
    for (int axis = X; axis <= Y; axis++) {
        d->row[HK_DRAW_ERASED_CENTRE + axis].f = between(d, 0, d->size[axis]);
        d->row[HK_DRAW_ERASED_REACH + axis].f = between(d, most / 8, most / 2) * d->size[axis];
    }
    if (d->attrs->is_sound) d->row[HK_DRAW_ERASED_REACH + Y].f = 1;
    if (!happens(d, d->attrs->how.erase)) d->row[HK_DRAW_ERASED_REACH + X].f = 0;
}

static husk_status evaluate_draws(const hk_evaluation *run) {
    const hk_draw_attrs *attrs = run->node->attrs;
    const hk_view_sizes *sizes = &attrs->sizes;
    for (int64_t sample = 0; sample < run->node->shape.dims[0]; sample++) {
        drawing d = {attrs,
                     run->inputs[0] + sample * HK_DRAW_UNIFORMS,
                     {(double)sizes->width, (double)sizes->height},
                     {(double)sizes->from_width, (double)sizes->from_height},
                     run->result + sample * HK_DRAW_COLUMNS};
        for (int axis = X; axis <= Y && run->node->input_count > 1; axis++)
            d.extent[axis] = run->inputs[1][2 * sample + axis].f;
        draw_map(&d);
        draw_colour(&d);
        draw_erasing(&d);
        double share = between(&d, 0.5, 1);
        d.row[HK_DRAW_OWN_SHARE].f = happens(&d, attrs->how.mixup) ? share : 1;
    }
    return HUSK_OK;
}

/* --- Boxes --------------------------------------------------------------------------------------------- */

/* `origin` is where the box's picture lies in the mosaic. */
static void move_box(const hk_scalar *box, const double origin[2], const hk_scalar *map, const double size[2],
                     hk_scalar *moved) {
    double determinant = map[HK_MAP_XX].f * map[HK_MAP_YY].f - map[HK_MAP_XY].f * map[HK_MAP_YX].f;
    double low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY};
    for (int corner = 0; corner < 4; corner++) {
        double x = box[corner % 2 ? HK_RIGHT : HK_LEFT].f + origin[X] - map[HK_MAP_X0].f;
        double y = box[corner / 2 ? HK_BOTTOM : HK_TOP].f + origin[Y] - map[HK_MAP_Y0].f;
        const double point[] = {(map[HK_MAP_YY].f * x - map[HK_MAP_XY].f * y) / determinant,
                                (map[HK_MAP_XX].f * y - map[HK_MAP_YX].f * x) / determinant};
        for (int axis = X; axis <= Y; axis++) {
            low[axis] = fmin(low[axis], point[axis]);
            high[axis] = fmax(high[axis], point[axis]);
        }
    }
    double whole = (high[X] - low[X]) * (high[Y] - low[Y]);
    for (int axis = X; axis <= Y; axis++) {
        low[axis] = fmax(low[axis], 0);
        high[axis] = fmin(high[axis], size[axis]);
    }
    double width = high[X] - low[X], height = high[Y] - low[Y];
    if (fmin(width, height) < HK_SMALLEST_BOX || width * height < HK_LEAST_VISIBLE * whole) return;
    const double columns[] = {low[X], low[Y], high[X], high[Y], box[HK_BOX_CLASS].f, box[HK_BOX_CROWD].f};
    for (int i = 0; i < HK_BOX_COLUMNS; i++) moved[i].f = columns[i];
}

static husk_status evaluate_moved_boxes(const hk_evaluation *run) {
    const hk_move_boxes_attrs *attrs = run->node->attrs;
    const int64_t *dims = run->node->inputs[0]->shape.dims;
    const double size[] = {(double)attrs->sizes.width, (double)attrs->sizes.height};
    for (int64_t i = 0; i < hk_count(run->node); i++) run->result[i].f = 0;
    for (int64_t row = 0; row < hk_count(run->node) / HK_BOX_COLUMNS; row++) {
        int64_t sample = row / dims[1] / attrs->pictures, picture = row / dims[1] % attrs->pictures;
        const hk_scalar *map = run->inputs[1] + sample * HK_DRAW_COLUMNS;
        const double origin[] = {picture % 2 ? (double)attrs->sizes.from_width : 0,
                                 picture / 2 ? (double)attrs->sizes.from_height : 0};
        int64_t source = (sample + picture) % dims[0] * dims[1] + row % dims[1];
        if (picture == 0 || map[HK_MAP_MOSAIC].f != 0)
            move_box(run->inputs[0] + source * HK_BOX_COLUMNS, origin, map, size,
                     run->result + row * HK_BOX_COLUMNS);
    }
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_augment[] = {
    {&hk_op_draw_augmentation, evaluate_draws}, {&hk_op_move_boxes, evaluate_moved_boxes}, {NULL, NULL}};
