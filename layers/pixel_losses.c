/* Losses of a class for each pixel. Both weigh a picture by its labelled pixels, so their sum is a weighted
 * mean too, and no figure depends on how the pictures are batched. */
#include "core/ops/loss.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"
#include "layers/common.h"

static husk_status check_mask(const husk_tensor *logits, const husk_tensor *mask, const char *loss) {
    const int64_t *dims = logits->shape.dims, *pixels = mask->shape.dims;
    if (logits->shape.rank == 4 && mask->shape.rank == 3 && dims[1] > 0 &&
        hk_dims_agree(dims[0], pixels[0]) && hk_dims_agree(dims[2], pixels[1]) &&
        hk_dims_agree(dims[3], pixels[2]))
        return HUSK_OK;
    return hk_fail(HUSK_ERR_SHAPE,
                   "%s: logits [n, classes, h, w] need a mask [n, h, w], but they are %s and %s", loss,
                   hk_shape_text(logits->shape).chars, hk_shape_text(mask->shape).chars);
}

/* f32 in the shape of the logits: 1 at each pixel's class, and so all 0 where it has none. */
static husk_tensor *one_hot_mask(husk_tensor *logits, husk_tensor *mask, const char *loss) {
    if (!logits || !mask || !hk_accepts(logits, check_mask(logits, mask, loss))) return NULL;
    int64_t classes = logits->shape.dims[1];
    husk_tensor *labels =
        husk_reshape(husk_arange(logits->graph, HUSK_F32, 0, (double)classes, 1), HUSK_SHAPE(classes, 1, 1));
    return hk_as_f32(husk_eq(husk_unsqueeze(hk_as_f32(mask), HUSK_AXES(1)), labels));
}

static husk_tensor *by_class(husk_tensor *x) {
    return husk_sum(x, HUSK_AXES(2, 3));
}

static husk_tensor *mean_by_pixel(husk_tensor *sums, husk_tensor *truth) {
    return hk_node(&hk_op_weighted_mean, NULL, husk_sum(sums, HUSK_ALL_AXES),
                   husk_sum(by_class(truth), HUSK_ALL_AXES));
}

husk_tensor *husk_pixel_cross_entropy(husk_tensor *logits, husk_tensor *mask) {
    husk_tensor *truth = one_hot_mask(logits, mask, "pixel_cross_entropy");
    if (!truth) return NULL;
    husk_tensor *surprise = husk_neg(husk_log_softmax(hk_as_f32(logits), 1));
    return mean_by_pixel(by_class(husk_mul(truth, surprise)), truth);
}

husk_tensor *husk_dice_loss(husk_tensor *logits, husk_tensor *mask) {
    husk_tensor *truth = one_hot_mask(logits, mask, "dice_loss");
    if (!truth) return NULL;
    husk_tensor *one = husk_scalar(truth, 1), *labels = husk_unsqueeze(hk_as_f32(mask), HUSK_AXES(1));
    husk_tensor *is_labelled = husk_and(husk_ge(labels, husk_scalar(one, 0)),
                                        husk_lt(labels, husk_scalar(one, (double)logits->shape.dims[1])));
    husk_tensor *shares = husk_mul(husk_exp(husk_log_softmax(hk_as_f32(logits), 1)), hk_as_f32(is_labelled));
    husk_tensor *overlap = by_class(husk_mul(shares, truth)), *area = by_class(truth);
    husk_tensor *dice =
        husk_div(husk_add(husk_add(overlap, overlap), one), husk_add(husk_add(by_class(shares), area), one));
    husk_tensor *losses = husk_mean(husk_sub(one, dice), HUSK_AXES(1));
    return mean_by_pixel(husk_mul(losses, husk_sum(area, HUSK_AXES(1))), truth);
}
