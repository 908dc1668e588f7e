#include "train/loss_scale.h"

#include "core/ops/leaf.h"
#include "husk/shape.h"
#include "io/file.h"

#define LEAST_SCALE 0x1p-14f
#define MOST_SCALE 0x1p30f
#define RUNS_TO_GROW 2000 /* as in PyTorch's GradScaler */

static husk_status start_at(hk_loss_scale *scale, float value) {
    return hk_variable_write(scale->state,
                             (float[HK_SCALE_ELEMENTS]){[HK_SCALE_NOW] = value, [HK_SCALE_BEFORE] = value});
}

husk_status hk_loss_scale_init(hk_loss_scale *scale, husk_graph *graph, double first) {
    if (first == 0) return HUSK_OK;
    if (!(first >= LEAST_SCALE && first <= MOST_SCALE))
        return hk_fail(HUSK_ERR_ARGUMENT, "a loss scale must be from 2^-14 to 2^30, not %s",
                       hk_number_text(first, 6).chars);
    const float limits[HK_SCALE_ELEMENTS] = {
        [HK_SCALE_LEAST] = LEAST_SCALE, [HK_SCALE_MOST] = MOST_SCALE, [HK_SCALE_RUNS_TO_GROW] = RUNS_TO_GROW};
    husk_shape shape = HUSK_SHAPE(HK_SCALE_ELEMENTS);
    scale->first = (float)first;
    scale->state = hk_variable_new(graph->device, HUSK_F32, shape);
    husk_tensor *state = hk_leaf(graph, &hk_op_variable, NULL, scale->state);
    scale->factor = husk_reshape(husk_slice(state, 0, HK_SCALE_NOW, HK_SCALE_NOW + 1, 1), HUSK_SCALAR);
    scale->update = (hk_update){.rule = HK_UPDATE_LOSS_SCALE,
                                .target = scale->state,
                                .value = husk_constant(graph, HUSK_F32, shape, limits, sizeof limits)};
    HK_TRY(husk_graph_status(graph));
    return start_at(scale, scale->first);
}

void hk_loss_scale_free(hk_loss_scale *scale) {
    hk_variable_release(scale->state);
}

husk_status hk_loss_scale_read(const hk_loss_scale *scale, float state[HK_SCALE_ELEMENTS]) {
    if (scale->state) return hk_variable_read(scale->state, state);
    for (int i = 0; i < HK_SCALE_ELEMENTS; i++) state[i] = i == HK_SCALE_NOW || i == HK_SCALE_BEFORE ? 1 : 0;
    return HUSK_OK;
}

husk_status hk_loss_scale_store(const hk_loss_scale *scale, double stored[HK_SCALE_ELEMENTS]) {
    float state[HK_SCALE_ELEMENTS] = {0};
    if (scale->state) HK_TRY(hk_variable_read(scale->state, state));
    for (int i = 0; i < HK_SCALE_ELEMENTS; i++) stored[i] = state[i];
    return HUSK_OK;
}

bool hk_is_stored_loss_scale(const double stored[HK_SCALE_ELEMENTS]) {
    for (int i = 0; i < HK_SCALE_ELEMENTS; i++)
        if (!(stored[i] >= 0 && stored[i] <= MOST_SCALE)) return false;
    return stored[HK_SCALE_NOW] == 0 || stored[HK_SCALE_NOW] >= LEAST_SCALE;
}

husk_status hk_loss_scale_restore(hk_loss_scale *scale, const double stored[HK_SCALE_ELEMENTS],
                                  bool has_sums) {
    if (!scale->state) return HUSK_OK;
    if (stored[HK_SCALE_NOW] == 0) return start_at(scale, has_sums ? 1 : scale->first);
    float state[HK_SCALE_ELEMENTS];
    for (int i = 0; i < HK_SCALE_ELEMENTS; i++) state[i] = (float)stored[i];
    return hk_variable_write(scale->state, state);
}
