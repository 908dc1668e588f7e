/* The built-in networks for segmentation and detection. */
#include "layers/blocks.h"

#include "core/ops/dynamic.h"
#include "husk/detect.h"
#include "husk/math.h"
#include "husk/shape.h"

static husk_tensor *pair(husk_graph *graph, int64_t first, int64_t second) {
    return husk_constant(graph, HUSK_I64, HUSK_SHAPE(2), (int64_t[]){first, second}, 2 * sizeof(int64_t));
}

/* The top left of `x`, in the height and width of `like`, which only a run decides. */
static husk_tensor *cut_when_known(husk_tensor *x, husk_tensor *like) {
    const int64_t *dims = like->shape.dims;
    husk_tensor *stops =
        husk_stack(2, (husk_tensor *[]){husk_axis_size(like, 2), husk_axis_size(like, 3)}, 0);
    husk_tensor *inputs[] = {x, pair(x->graph, 0, 0), stops, pair(x->graph, 2, 3), pair(x->graph, 1, 1)};
    const hk_numbers known[] = {
        {.count = 2},
        {.count = 2, .scalars = {{.i = dims[2]}, {.i = dims[3]}}, .open = {dims[2] < 0, dims[3] < 0}},
        {.count = 2, .scalars = {{.i = 2}, {.i = 3}}},
        {.count = 2, .scalars = {{.i = 1}, {.i = 1}}}};
    return stops ? hk_dynamic(&hk_op_slice_by, NULL, inputs, known) : NULL;
}

/* Undoes a stride of 2 that was applied to `like`, whose sides may be odd. */
static husk_tensor *doubled(husk_tensor *x, husk_tensor *like) {
    x = husk_resize(x, &(husk_resize_opts){.scale = {2, 2}});
    if (!x || !like) return NULL;
    if (like->shape.dims[2] < 0 || like->shape.dims[3] < 0) return cut_when_known(x, like);
    return husk_slice(husk_slice(x, 2, 0, like->shape.dims[2], 1), 3, 0, like->shape.dims[3], 1);
}

/* Brings coarse features to the filters and the size of finer ones, and adds the two. */
static husk_tensor *merge(husk_tensor *coarse, husk_tensor *fine, const char *layer) {
    if (!fine) return NULL;
    coarse = hk_conv_unit(coarse, hk_member(layer, "lateral").chars, fine->shape.dims[1], 1, 1);
    return husk_add(doubled(coarse, fine), fine);
}

husk_tensor *hk_unet(husk_tensor *x, int64_t classes) {
    static const struct {
        const char *down, *up;
        int filters;
    } levels[] = {{"down1", "up1", 16},
                  {"down2", "up2", 32},
                  {"down3", "up3", 64},
                  {"down4", "up4", 64},
                  {"down5", NULL, 128}};
    husk_tensor *skips[HK_COUNT(levels)];
    for (int i = 0; i < HK_COUNT(levels); i++) {
        x = hk_conv_unit(x, hk_member(levels[i].down, "0").chars, levels[i].filters, 3, i > 0 ? 2 : 1);
        if (i > 0) x = hk_conv_unit(x, hk_member(levels[i].down, "1").chars, levels[i].filters, 3, 1);
        skips[i] = x;
    }
    for (int i = HK_COUNT(levels) - 2; i >= 0; i--)
        x = hk_conv_unit(merge(x, skips[i], levels[i].up), levels[i].up, levels[i].filters, 3, 1);
    return husk_conv2d(x, &(husk_conv2d_opts){.name = "fc", .filters = classes, .kernel = {1, 1}});
}

/* From the stages at strides of 8, 16 and 32 to boxes on the finest of those grids. */
static husk_tensor *neck_and_head(husk_tensor *pictures, husk_tensor *const stages[3], int64_t classes) {
    if (!stages[2]) return NULL;
    int64_t filters = stages[0]->shape.dims[1];
    husk_tensor *x = merge(merge(stages[2], stages[1], "neck.0"), stages[0], "neck.1");
    x = hk_conv_unit(hk_conv_unit(x, "neck.2", filters, 3, 1), "neck.3", filters, 3, 1);
    return husk_detection_head(x, classes, pictures->shape.dims[2], pictures->shape.dims[3]);
}

husk_tensor *hk_detector(husk_tensor *x, int64_t classes) {
    husk_tensor *stages[3], *stem = hk_conv_unit(hk_conv_unit(x, "stem.0", 16, 3, 2), "stem.1", 32, 3, 2);
    stages[0] = hk_residual_stage(hk_conv_unit(stem, "stem.2", 32, 3, 1), 2, 1, 64, 2);
    stages[1] = hk_residual_stage(stages[0], 3, 1, 96, 2);
    stages[2] = hk_residual_stage(stages[1], 4, 1, 128, 2);
    return neck_and_head(x, stages, classes);
}

husk_tensor *hk_detector18(husk_tensor *x, int64_t classes) {
    husk_tensor *stages[3], *features = hk_residual_stage(hk_resnet18_stem(x), 1, 2, 64, 1);
    for (int i = 0; i < 3; i++) stages[i] = features = hk_residual_stage(features, i + 2, 2, 128 << i, 2);
    return neck_and_head(x, stages, classes);
}
