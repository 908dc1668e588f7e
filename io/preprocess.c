#include "io/preprocess.h"

#include "core/base/shape.h"
#include "husk/math.h"
#include "husk/shape.h"

#include <math.h>

typedef husk_tensor *(*binary_op)(husk_tensor *, husk_tensor *);

bool hk_floats_look_like_bytes(const float *values, size_t count) {
    bool large = false;
    for (size_t i = 0; i < count; i++) {
        if (values[i] < 0) return false;
        large |= values[i] > 2;
    }
    return large;
}

/* --- Shapes ------------------------------------------------------------------------------------------ */

static husk_shape without_ones(husk_shape shape) {
    husk_shape rest = {.rank = 1, .dims = {HUSK_ANY}};
    for (int i = 1; i < shape.rank; i++)
        if (shape.dims[i] != 1) rest.dims[rest.rank++] = shape.dims[i];
    return rest;
}

static husk_shape row_shape(husk_shape batch) {
    return batch.rank > 1 ? husk_shape_of(batch.rank - 1, batch.dims + 1) : HUSK_SCALAR;
}

/* They differ only by dimensions of 1, or one of them is flat. */
static bool rows_are_alike(husk_shape a, husk_shape b) {
    int64_t count = hk_shape_product(a, 1, a.rank);
    if (count < 0 || count != hk_shape_product(b, 1, b.rank)) return false;
    return a.rank == 2 || b.rank == 2 || hk_shape_equal(without_ones(a), without_ones(b));
}

husk_tensor *hk_batch_shaped_like(husk_tensor *batch, husk_shape shape) {
    if (!batch || shape.rank == 0 || batch->shape.rank == 0) return batch;
    shape.dims[0] = batch->shape.dims[0];
    if (hk_shape_equal(batch->shape, shape) || !rows_are_alike(batch->shape, shape)) return batch;
    return husk_reshape(batch, shape);
}

/* Pictures get their channels where the input has them. */
static husk_tensor *with_channels_as(husk_tensor *x, const husk_tensor *input) {
    if (!x || x->shape.rank != 4 || input->shape.rank != 4) return x;
    bool is_last = hk_is_channels_last(row_shape(x->shape));
    if (is_last == hk_is_channels_last(row_shape(input->shape))) return x;
    if (is_last) return husk_permute(x, HUSK_AXES(0, 3, 1, 2));
    return x->shape.dims[1] == input->shape.dims[3] ? husk_permute(x, HUSK_AXES(0, 2, 3, 1)) : x;
}

/* --- Values ------------------------------------------------------------------------------------------ */

/* `op` of a batch and values in a shape that broadcasts to its rows. Neutral values record nothing. */
static husk_tensor *apply(binary_op op, husk_tensor *x, husk_shape shape, const float *values,
                          float neutral) {
    if (!x) return NULL;
    int64_t count = husk_shape_count(shape);
    bool alike = true;
    for (int64_t i = 1; i < count; i++) alike = alike && values[i] == values[0];
    if (alike) return values[0] == neutral ? x : op(x, husk_scalar(x, values[0]));
    return op(x, husk_constant(x->graph, HUSK_F32, shape, values, (size_t)count * sizeof *values));
}

/* The shape in which values for each channel broadcast to the batch. In a short flat row each value is a
 * channel, unless only the first channel's figures are set. */
static husk_shape channel_shape(husk_shape batch, bool several) {
    if (!several) return HUSK_SCALAR;
    if (hk_is_channels_last(row_shape(batch))) return HUSK_SHAPE(batch.dims[3]);
    if (batch.rank < 2 || batch.dims[1] < 1 || batch.dims[1] > HUSK_MAX_CHANNELS) return HUSK_SCALAR;
    husk_shape shape = row_shape(batch);
    for (int i = 1; i < shape.rank; i++) shape.dims[i] = 1;
    return shape;
}

static husk_tensor *normalized(husk_tensor *x, const husk_preprocess *how) {
    if (!x) return NULL;
    bool several = x->shape.rank == 4, differ = false;
    for (int c = 1; c < HUSK_MAX_CHANNELS; c++) {
        several |= how->mean[c] != 0 || how->std[c] != 1;
        differ |= c < how->channels && (how->mean[c] != how->mean[0] || how->std[c] != how->std[0]);
    }
    /* A flattened picture has its channels one after another. */
    husk_shape flat = x->shape, planes = HUSK_SHAPE(flat.dims[0], how->channels, how->height, how->width);
    bool unflattens = differ && flat.rank == 2 && flat.dims[1] == hk_shape_product(planes, 1, 4);
    if (unflattens && !(x = husk_reshape(x, planes))) return NULL;
    husk_shape shape = channel_shape(x->shape, several || unflattens);
    x = apply(husk_div, apply(husk_sub, x, shape, how->mean, 0), shape, how->std, 1);
    return unflattens ? husk_reshape(x, flat) : x;
}

static husk_tensor *checked_for(husk_tensor *batch, const hk_scaling *scaling) {
    if (!batch || hk_shape_product(batch->shape, 1, batch->shape.rank) == scaling->count) return batch;
    hk_set_error(HUSK_ERR_SHAPE, "the model standardizes rows of %d values, which does not fit %s",
                 scaling->count, hk_shape_text(row_shape(batch->shape)).chars);
    return hk_graph_failed(batch->graph);
}

husk_tensor *hk_record_standardizing(husk_tensor *batch, const hk_scaling *scaling) {
    if (scaling->count == 0 || !(batch = checked_for(batch, scaling))) return batch;
    husk_shape row = row_shape(batch->shape);
    return apply(husk_div, apply(husk_sub, batch, row, scaling->mean, 0), row, scaling->std, 1);
}

husk_tensor *hk_record_own_units(husk_tensor *batch, const hk_scaling *scaling) {
    if (scaling->count == 0 || !(batch = checked_for(batch, scaling))) return batch;
    husk_shape row = row_shape(batch->shape);
    return apply(husk_add, apply(husk_mul, batch, row, scaling->std, 1), row, scaling->mean, 0);
}

/* The factor that brings raw values to the scale on which the model's input, or else its mean, is given. */
static float scale_for(const hk_model_info *info, hk_raw_values values) {
    float scale = hk_preprocess_filled(info->preprocess).scale;
    bool are_bytes = values == HK_RAW_BYTES ||
                     (values == HK_RAW_FLOATS_LIKE_BYTES && info->sample_kind == HK_SAMPLES_BYTES);
    bool graph_scales = info->scales_in_graph && info->sample_kind == HK_SAMPLES_BYTES;
    if (graph_scales) return are_bytes ? 1 : 1 / scale;
    return are_bytes ? scale : 1;
}

/* Integer inputs, such as tokens, take the samples as they are stored. */
husk_tensor *hk_record_preprocessing(husk_tensor *raw, hk_raw_values values, const husk_tensor *input) {
    const hk_model_info *info = hk_info_of(input->graph);
    husk_preprocess how;
    if (husk_get_preprocess(input->graph, &how) != HUSK_OK) return NULL;
    husk_tensor *x = with_channels_as(raw, input);
    if (hk_is_float(input->dtype)) {
        x = apply(husk_mul, x, HUSK_SCALAR, &(float){scale_for(info, values)}, 1);
        x = normalized(input->shape.rank == 4 ? hk_batch_shaped_like(x, input->shape) : x, &how);
        if (!info->scales_in_graph) x = hk_record_standardizing(x, &info->features);
    }
    return husk_cast(hk_batch_shaped_like(x, input->shape), input->dtype);
}

const hk_scaling *hk_target_scaling(const husk_graph *model) {
    return &hk_info_of(hk_info_of(model)->scales_in_graph ? NULL : model)->targets;
}

bool hk_model_needs_scaling(const husk_graph *model) {
    const hk_model_info *info = hk_info_of(model);
    bool is_for_pictures = info->sample_kind == HK_SAMPLES_UNKNOWN && info->preprocess.channels > 0;
    return !info->scales_in_graph &&
           (info->sample_kind == HK_SAMPLES_BYTES || is_for_pictures || info->features.count > 0 ||
            info->targets.count > 0 || hk_preprocess_normalizes(&info->preprocess));
}
