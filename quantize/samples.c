#include "quantize/samples.h"

#include <stdlib.h>

#include "core/ops/axes.h"
#include "husk/math.h"
#include "io/data/dataset.h"
#include "io/data/statistics.h"
#include "io/preprocess.h"

/* All of a batch's activations are held at once. */
#define BATCH_VALUES (1 << 21)
#define LEAST_BATCH 4
#define MOST_BATCH 128
#define GOLDEN_SECTION 0.6180339887

/* Any number of steps of this size lie evenly in the dataset, and no sample comes twice before all have come.
 */
static int64_t spreading_stride(int64_t count) {
    int64_t stride = hk_max((int64_t)(GOLDEN_SECTION * (double)count), 1);
    while (hk_gcd(stride, count) != 1) stride++;
    return stride;
}

static husk_status check_fit(const husk_tensor *x, const husk_tensor *input, husk_shape sample) {
    bool fits = x->shape.rank == input->shape.rank;
    for (int i = 0; fits && i < x->shape.rank; i++)
        fits = hk_dims_agree(x->shape.dims[i], input->shape.dims[i]);
    return fits ? HUSK_OK
                : hk_fail(HUSK_ERR_SHAPE, "the samples are %s, which does not fit the input '%s' of %s",
                          hk_shape_text(sample).chars, input->name, hk_shape_text(input->shape).chars);
}

static husk_status record_preparing(hk_samples *self, const husk_tensor *input) {
    const husk_dataset_info *info = &self->data->info;
    hk_raw_values values;
    HK_TRY(hk_dataset_raw_values(self->data, &values));
    husk_shape shape = HUSK_SHAPE(self->batch);
    HK_TRY(hk_shape_splice(&shape, 1, 0, info->shape));
    if (!(self->graph = husk_graph_new(input->graph->device, NULL))) return hk_failure();
    self->raw = husk_input(self->graph, "raw samples", info->dtype, shape);
    self->prepared = hk_record_preprocessing(husk_cast(self->raw, HUSK_F32), values, input);
    if (!self->prepared) return hk_failure();
    HK_TRY(check_fit(self->prepared, input, info->shape));
    self->indices = hk_alloc((size_t)self->batch, sizeof *self->indices);
    self->stored = hk_alloc(hk_tensor_bytes(self->raw), 1);
    self->values = hk_alloc(hk_tensor_bytes(self->prepared), 1);
    return self->indices && self->stored && self->values ? HUSK_OK : hk_failure();
}

husk_status hk_samples_open(hk_samples *self, const husk_graph *model, husk_dataset *data, int64_t count) {
    *self = (hk_samples){0};
    int inputs = husk_graph_count(model, HUSK_INPUTS);
    if (inputs != 1)
        return hk_fail(HUSK_ERR_ARGUMENT, "calibrating needs a model with one input, not %d", inputs);
    const husk_tensor *input = husk_graph_tensor(model, HUSK_INPUTS, 0);
    if (input->shape.rank < 2 || input->shape.dims[0] == 0)
        return hk_fail(HUSK_ERR_SHAPE, "the model's input %s is not a batch of samples",
                       hk_shape_text(input->shape).chars);
    if (!(self->data = hk_dataset_for_model(data, model))) return hk_failure();
    const husk_dataset_info *info = &self->data->info;
    if (info->count == 0) return hk_fail(HUSK_ERR_ARGUMENT, "there are no samples to calibrate on");
    count = hk_min(count, info->count);
    int64_t fitting = BATCH_VALUES / hk_max(husk_shape_count(info->shape), 1);
    int64_t most = hk_min(hk_max(fitting, LEAST_BATCH), MOST_BATCH);
    self->batch =
        input->shape.dims[0] > 0 ? input->shape.dims[0] : hk_ceil_div(count, hk_ceil_div(count, most));
    self->batches = hk_ceil_div(count, self->batch);
    self->stride = spreading_stride(info->count);
    return record_preparing(self, input);
}

void hk_samples_close(hk_samples *self) {
    husk_dataset_free(self->data);
    husk_graph_free(self->graph);
    free(self->indices);
    free(self->stored);
    free(self->values);
}

husk_status hk_samples_write(hk_samples *self, int64_t batch, husk_tensor *input) {
    size_t bytes = hk_tensor_bytes(self->prepared);
    for (int64_t i = 0; i < self->batch; i++)
        self->indices[i] = (batch * self->batch + i) * self->stride % self->data->info.count;
    HK_TRY(husk_dataset_gather(self->data, self->indices, self->batch, self->stored, NULL));
    HK_TRY(husk_write(self->raw, self->stored, hk_tensor_bytes(self->raw)));
    HK_TRY(husk_read(self->prepared, self->values, bytes));
    return husk_write_shaped(input, self->prepared->shape, self->values, bytes);
}
