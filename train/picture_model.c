#include "train/picture_model.h"

#include <stdlib.h>

#include "husk/model.h"
#include "io/file.h"
#include "io/preprocess.h"
#include "train/task.h"

static husk_status check_model(const husk_graph *model, husk_task task, const husk_preprocess *preprocess) {
    husk_task trained = husk_model_task(model);
    if (trained && trained != task)
        return hk_fail(HUSK_ERR_ARGUMENT, "the model was trained to %s, not to %s",
                       husk_task_name(trained) ? husk_task_name(trained) : "do something new",
                       husk_task_name(task));
    const husk_tensor *input =
        husk_graph_count(model, HUSK_INPUTS) == 1 ? husk_graph_tensor(model, HUSK_INPUTS, 0) : NULL;
    if (!input || input->dtype != HUSK_F32 || input->shape.rank != 4 || input->shape.dims[0] > 1 ||
        input->shape.dims[1] != preprocess->channels)
        return hk_fail(HUSK_ERR_SHAPE,
                       "the model must have one input, of f32 pictures [n, 1 or 3, height, width]");
    if (preprocess->fit != HUSK_IMAGE_STRETCH)
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "to %s, pictures can only be stretched to a size, not cropped or letterboxed",
                       husk_task_name(task));
    return HUSK_OK;
}

husk_status hk_picture_model_init(hk_picture_model *self, husk_graph *model, husk_task task) {
    if (!model) return hk_null_handle("model");
    husk_tensor *output = hk_task_output(model, NULL);
    if (!output) return hk_failure();
    HK_TRY(husk_get_preprocess(model, &self->preprocess));
    HK_TRY(check_model(model, task, &self->preprocess));
    if (self->preprocess.height > 0 && self->preprocess.width > 0)
        HK_TRY(hk_fitter_init(&self->fitter, &self->preprocess, HK_MAX_IMAGE_SIDE, HK_MAX_IMAGE_SIDE));

    husk_tensor *input = husk_graph_tensor(model, HUSK_INPUTS, 0);
    if (!(self->graph = husk_graph_new(model->device, &model->opts))) return hk_failure();
    self->raw = husk_copy_subgraph(self->graph, input, NULL);
    husk_tensor *x = hk_record_preprocessing(self->raw, HK_RAW_BYTES, input);
    if (!x) return hk_failure();
    self->output = husk_copy_subgraph(self->graph, output,
                                      &(husk_copy_opts){.replace_count = 1, .replace = &input, .with = &x});
    return self->output ? HUSK_OK : hk_failure();
}

void hk_picture_model_free(hk_picture_model *self) {
    husk_graph_free(self->graph);
    hk_fitter_free(&self->fitter);
    free(self->values);
    hk_pool_free(&self->pool);
}

const char *const *hk_picture_model_names(hk_picture_model *self, const husk_graph *model, int count) {
    const char **names = hk_pool_alloc(&self->pool, (size_t)count, sizeof *names);
    for (int i = 0; names && i < count; i++) {
        const char *stored = husk_class_name(model, i);
        if (!(names[i] = hk_pool_strdup(&self->pool, stored ? stored : hk_fixed_text(i, 0).chars)))
            return NULL;
    }
    return names;
}

husk_status hk_picture_model_write(hk_picture_model *self, const uint8_t *planes, int height, int width) {
    husk_shape shape = HUSK_SHAPE(1, self->preprocess.channels, height, width);
    int64_t count = husk_shape_count(shape);
    if (!hk_reserve(&self->values, &self->value_capacity, count, sizeof *self->values)) return hk_failure();
    for (int64_t i = 0; i < count; i++) self->values[i] = planes[i];
    return husk_write_shaped(self->raw, shape, self->values, (size_t)count * sizeof *self->values);
}

husk_status hk_picture_model_fit(hk_picture_model *self, const hk_pixels *pixels) {
    hk_fitter_run(&self->fitter, pixels);
    return hk_picture_model_write(self, self->fitter.result, self->preprocess.height, self->preprocess.width);
}

husk_graph *hk_load_on(husk_device *device, const char *path, husk_precision precision) {
    husk_device *own = device ? NULL : husk_device_open(NULL);
    husk_graph *model =
        device || own ? husk_load(device ? device : own, path, &(husk_load_opts){.precision = precision})
                      : NULL;
    husk_device_free(own);
    return model;
}
