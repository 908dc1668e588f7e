/* One small launch draws a row of numbers for each sample. A second moves the pictures by the first of those,
 * and applies colour and erasing by the others as its epilogue. */
#include "train/augment.h"

#include "husk/math.h"
#include "husk/random.h"
#include "husk/shape.h"

enum { X, Y };

static husk_tensor *draw(husk_graph *graph, const hk_augment *how, hk_augment_frame frame,
                         hk_view_sizes sizes) {
    husk_tensor *inputs[] = {husk_uniform(graph, HUSK_SHAPE(HUSK_ANY, HK_DRAW_UNIFORMS), 0, 1),
                             frame.extents};
    return hk_node_new(&(hk_node_spec){.op = &hk_op_draw_augmentation,
                                       .input_count = frame.extents ? 2 : 1,
                                       .inputs = inputs,
                                       .attrs = &(hk_draw_attrs){*how, sizes, frame.is_sound, frame.white}});
}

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
    x = husk_mul(x, columns_of(draws, HK_DRAW_GAIN, x->shape.dims[1] == 3 ? 3 : 1, 4));
    x = husk_add(x, columns_of(draws, HK_DRAW_OFFSET, 1, 4));
    return frame.white > 1 ? husk_clamp(x, 0, frame.white) : x;
}

static husk_tensor *erased(husk_tensor *x, const hk_moves *moves) {
    husk_tensor *is_within[2];
    for (int axis = X; axis <= Y; axis++) {
        int64_t size = axis == X ? moves->sizes.width : moves->sizes.height;
        husk_tensor *places = husk_arange(husk_tensor_graph(x), HUSK_F32, 0.5, (double)size, 1);
        if (axis == Y) places = husk_reshape(places, HUSK_SHAPE(size, 1));
        husk_tensor *distance =
            husk_abs(husk_sub(places, columns_of(moves->draws, HK_DRAW_ERASED_CENTRE + axis, 1, 4)));
        is_within[axis] = husk_lt(distance, columns_of(moves->draws, HK_DRAW_ERASED_REACH + axis, 1, 4));
    }
    return husk_where(husk_and(is_within[X], is_within[Y]), husk_scalar(x, 0), x);
}

husk_tensor *hk_mix_rows(husk_tensor *rows, const hk_moves *moves) {
    if (!rows || !moves->mixes) return rows;
    husk_tensor *others = husk_flip(rows, HUSK_AXES(0));
    return husk_add(others, husk_mul(columns_of(moves->draws, HK_DRAW_OWN_SHARE, 1, rows->shape.rank),
                                     husk_sub(rows, others)));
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
    hk_view_sizes sizes = {height, width, frame.height ? frame.height : height,
                           frame.width ? frame.width : width};
    *moves = (hk_moves){.draws = draw(batch->graph, augment, frame, sizes),
                        .sizes = sizes,
                        .has_mosaics = augment->mosaic > 0,
                        .mixes = augment->mixup > 0};

    husk_tensor *x = shape.rank == 4 ? batch : husk_reshape(batch, HUSK_SHAPE(HUSK_ANY, 1, height, width));
    x = warp(x, moves->draws, (hk_warp_attrs){.height = moves->sizes.height, .width = moves->sizes.width});
    if (augment->colour > 0) x = recoloured(x, moves->draws, frame);
    if (augment->erase > 0) x = erased(x, moves);
    x = hk_mix_rows(x, moves);
    return shape.rank == 4 ? x : husk_reshape(x, shape);
}

/* --- Targets ----------------------------------------------------------------------------------------- */

husk_tensor *hk_move_masks(husk_tensor *masks, const hk_moves *moves, double fill) {
    hk_warp_attrs how = {moves->sizes.height, moves->sizes.width, true, fill};
    return husk_squeeze(warp(husk_unsqueeze(masks, HUSK_AXES(1)), moves->draws, how), HUSK_AXES(1));
}

husk_tensor *hk_move_boxes(husk_tensor *boxes, const hk_moves *moves) {
    hk_move_boxes_attrs how = {moves->sizes, moves->has_mosaics ? 4 : 1};
    return hk_node(&hk_op_move_boxes, &how, boxes, moves->draws);
}
