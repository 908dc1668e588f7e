/* Test-time augmentation, as a model that applies another to several views of its input. */
#include <string.h>

#include "husk/math.h"
#include "husk/shape.h"
#include "io/file.h"
#include "io/scores.h"
#include "train/task.h"

typedef struct view_kinds {
    bool flip, shift;
} view_kinds;

static husk_status parse(const char *list, view_kinds *kinds) {
    const char *separators = ",; \t", *at = list ? list : "";
    bool is_known = true;
    for (size_t length; *(at += strspn(at, separators)); at += length) {
        length = strcspn(at, separators);
        bool is_flip = length == strlen("flip") && strncmp(at, "flip", length) == 0;
        bool is_shift = length == strlen("shift") && strncmp(at, "shift", length) == 0;
        kinds->flip |= is_flip;
        kinds->shift |= is_shift;
        is_known &= is_flip || is_shift;
    }
    if (is_known && (kinds->flip || kinds->shift)) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "the views to average are flip, shift or flip,shift, not \"%s\"",
                   list ? list : "");
}

static husk_status check_model(const husk_tensor *input, const husk_tensor *output) {
    if (!input || input->shape.rank != 4 || !hk_is_float(input->dtype))
        return hk_fail(HUSK_ERR_SHAPE,
                       "views can be averaged only for a model whose first input takes pictures");
    if (hk_is_float(output->dtype) && hk_shape_product(output->shape, 2, output->shape.rank) == 1)
        return HUSK_OK;
    return hk_fail(HUSK_ERR_SHAPE,
                   "views can be averaged only for an output that is a row of floats, not %s %s",
                   husk_dtype_name(output->dtype), hk_shape_text(output->shape).chars);
}

static husk_tensor *copy_with(husk_graph *into, husk_tensor *tensor, husk_tensor *old,
                              husk_tensor *replacement) {
    if (!replacement) return NULL;
    return husk_copy_subgraph(into, tensor,
                              &(husk_copy_opts){.replace_count = 1, .replace = &old, .with = &replacement});
}

/* Down and to the right, with the reflection at the edges. */
static husk_tensor *shifted(husk_tensor *pictures, int height_axis, int pixels) {
    husk_pad_opts how = {.border = HUSK_BORDER_REFLECT};
    for (int axis = height_axis; axis <= height_axis + 1; axis++) {
        how.before[axis] = pixels;
        how.after[axis] = -pixels;
    }
    return pixels ? husk_pad(pictures, &how) : pictures;
}

/* The picture in its own place counts as much as the two shifts together. */
static husk_tensor *mean_over_views(husk_graph *into, husk_tensor *input, husk_tensor *logits,
                                    view_kinds kinds) {
    husk_tensor *pictures = husk_copy_subgraph(into, input, NULL), *sum = NULL;
    int height_axis = hk_is_channels_last(husk_shape_of(3, input->shape.dims + 1)) ? 1 : 2;
    for (int pixels = -kinds.shift; pixels <= kinds.shift; pixels++) {
        husk_tensor *view = shifted(pictures, height_axis, pixels);
        double share = (!kinds.shift ? 1 : pixels ? 0.25 : 0.5) / (kinds.flip ? 2 : 1);
        for (int mirrors = 0; mirrors <= kinds.flip; mirrors++) {
            husk_tensor *term =
                copy_with(into, logits, input, mirrors ? husk_flip(view, HUSK_AXES(height_axis + 1)) : view);
            if (!(term = husk_mul(term, husk_scalar(term, share)))) return NULL;
            sum = sum ? husk_add(sum, term) : term;
        }
    }
    return sum;
}

husk_graph *husk_average_views(husk_graph *model, const char *views) {
    view_kinds kinds = {0};
    husk_tensor *output = hk_task_output(model, NULL), *logits;
    husk_tensor *input = output ? husk_graph_tensor(model, HUSK_INPUTS, 0) : NULL;
    if (!output || parse(views, &kinds) != HUSK_OK || check_model(input, output) != HUSK_OK) return NULL;
    husk_graph *result = husk_graph_new(model->device, &model->opts);
    if (!result) return NULL;
    /* A last softmax or sigmoid comes after the mean, where losses and metrics look for it. */
    hk_score_kind_of(output, &logits);
    husk_tensor *mean = mean_over_views(result, input, logits, kinds);
    if (logits != output) mean = copy_with(result, output, logits, mean);
    if (husk_output(mean, husk_graph_tensor_name(model, HUSK_OUTPUTS, 0)) &&
        hk_model_info_copy(result, model) == HUSK_OK)
        return result;
    husk_graph_free(result);
    return NULL;
}
