/* Recognising pictures among stored samples, putting their channels first, and fitting them to a size. */
#include "core/base/shape.h"
#include "io/data/source.h"
#include "io/image/fit.h"

#include <stdlib.h>
#include <string.h>

typedef husk_status (*convert_fn)(const husk_dataset *dataset, const uint8_t *stored, uint8_t *sample);

typedef struct conversion {
    hk_view view;
    convert_fn convert;
} conversion;

static husk_status read_converted(const husk_dataset *dataset, int64_t first, int64_t count, void *samples,
                                  void *targets) {
    (void)targets;
    const conversion *self = (const conversion *)dataset->source;
    uint8_t *stored = hk_alloc(1, self->view.parent->sample_bytes);
    husk_status status = stored ? HUSK_OK : HUSK_ERR_MEMORY;
    for (int64_t i = 0; i < count && status == HUSK_OK; i++) {
        status = hk_dataset_fetch(self->view.parent, first + i, 1, stored, NULL);
        if (status == HUSK_OK)
            status = self->convert(dataset, stored, hk_row(samples, i, dataset->sample_bytes));
    }
    free(stored);
    return status;
}

static husk_dataset *converted(husk_dataset *dataset, husk_shape shape, convert_fn convert) {
    husk_dataset *view = hk_view_new(dataset, sizeof(conversion), NULL, 0);
    if (!view) return NULL;
    view->source->read = read_converted;
    ((conversion *)view->source)->convert = convert;
    return hk_dataset_or_null(view, hk_dataset_set_samples(view, view->info.count, shape, view->info.dtype));
}

static husk_status put_channels_first(const husk_dataset *dataset, const uint8_t *stored, uint8_t *sample) {
    const int64_t *dims = dataset->info.shape.dims;
    int64_t area = dims[1] * dims[2];
    for (int64_t c = 0; c < dims[0]; c++) {
        for (int64_t i = 0; i < area; i++) {
            if (dataset->info.dtype == HUSK_U8)
                sample[c * area + i] = stored[i * dims[0] + c];
            else
                memcpy(sample + (c * area + i) * 4, stored + (i * dims[0] + c) * 4, sizeof(float));
        }
    }
    return HUSK_OK;
}

static husk_status fit_picture(const husk_dataset *dataset, const uint8_t *stored, uint8_t *sample) {
    const int64_t *dims = ((const hk_view *)dataset->source)->parent->info.shape.dims;
    hk_pixels pixels = {stored, (int)dims[0],      (int)dims[1], (int)dims[2], dims[2],
                        1,      dims[1] * dims[2], NULL};
    return hk_fit_pixels(&pixels, &dataset->fitted, sample);
}

husk_shape hk_flat_picture_shape(int64_t length, const husk_dataset_opts *opts) {
    int64_t area = (int64_t)opts->height * opts->width;
    if (area > 0 && (length == area || length == 3 * area))
        return HUSK_SHAPE(length / area, opts->height, opts->width);
    husk_shape model = hk_model_sample_shape(opts->model);
    if (model.rank == 3 && husk_shape_count(model) == length) return model;
    return hk_picture_shape(HUSK_SHAPE(length));
}

/* [height, width, 2 or 4]: grey or RGB with alpha, or as many bands of any kind. All of them are kept. */
static bool ends_in_alpha(husk_shape shape) {
    return shape.rank == 3 && (shape.dims[2] == 2 || shape.dims[2] == 4) &&
           hk_min(shape.dims[0], shape.dims[1]) > HUSK_MAX_CHANNELS;
}

static husk_dataset *with_channels_first(husk_dataset *dataset, const husk_dataset_opts *opts) {
    husk_shape shape = dataset->info.shape;
    if (hk_shape_equal(shape, hk_model_sample_shape(opts->model))) return dataset;
    if (hk_is_channels_last(shape)) return converted(dataset, hk_picture_shape(shape), put_channels_first);
    if (ends_in_alpha(shape)) {
        husk_shape planes = HUSK_SHAPE(shape.dims[2], shape.dims[0], shape.dims[1]);
        return converted(dataset, planes, put_channels_first);
    }
    husk_shape picture = shape.rank == 2 ? hk_picture_shape(shape) : HUSK_SCALAR;
    if (shape.rank == 1 && (dataset->info.dtype == HUSK_U8 || opts->height > 0))
        picture = hk_flat_picture_shape(shape.dims[0], opts);
    if (picture.rank == 3) dataset->info.shape = picture;
    return dataset;
}

husk_dataset *hk_dataset_shape_pictures(husk_dataset *dataset, const husk_dataset_opts *opts) {
    dataset = dataset ? with_channels_first(dataset, opts) : NULL;
    if (!dataset) return NULL;
    husk_shape shape = dataset->info.shape;
    husk_preprocess wanted = hk_dataset_wanted_fit(opts);
    bool asked = opts->height > 0 || opts->channels > 0;
    bool can_fit = dataset->info.dtype == HUSK_U8 && shape.rank == 3 &&
                   hk_shape_equal(shape, hk_picture_shape(shape)) &&
                   hk_max(shape.dims[1], shape.dims[2]) <= HK_MAX_FITTED_SIDE;
    if (!asked && (!can_fit || wanted.height == 0)) return dataset;

    husk_shape model = hk_picture_shape(hk_model_sample_shape(opts->model));
    husk_shape target = HUSK_SHAPE(wanted.channels   ? wanted.channels
                                   : model.rank == 3 ? model.dims[0]
                                                     : shape.dims[0],
                                   wanted.height ? wanted.height : shape.dims[1],
                                   wanted.width ? wanted.width : shape.dims[2]);
    bool has_size = hk_shape_equal(shape, target);
    if (can_fit) {
        wanted.channels = (int)target.dims[0];
        wanted.height = (int)target.dims[1];
        wanted.width = (int)target.dims[2];
        dataset->fitted = wanted;
        bool zooms = wanted.fit == HUSK_IMAGE_CROP && hk_preprocess_filled(wanted).crop_fraction < 1;
        return has_size && !zooms ? dataset : converted(dataset, target, fit_picture);
    }
    if (has_size) return dataset;
    return hk_dataset_or_null(dataset,
                              hk_fail(HUSK_ERR_SHAPE, "only pictures of bytes can be resized, not %s %s",
                                      husk_dtype_name(dataset->info.dtype), hk_shape_text(shape).chars));
}
