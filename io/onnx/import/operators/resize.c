/* Resize, and Upsample before it. */
#include "io/onnx/import/operators/operators.h"

#include "husk/math.h"
#include "husk/nn.h"

static const char *refuse_resize(const Hk__Onnx__Node *message) {
    const Hk__Onnx__Attribute *coordinates = hk_onnx_attribute(message, "coordinate_transformation_mode");
    return coordinates && strncmp(coordinates->s, "tf_", 3) == 0 ? coordinates->s : NULL;
}

static hk_dynamic_attrs read_resize(hk_onnx_node *node) {
    /* Up to opset 10 there was one way, and no attribute for it. */
    bool is_old = node->opset < 11;
    return (hk_dynamic_attrs){
        .kind = hk_onnx_choice(node, "mode", hk_onnx_resize_methods, HUSK_RESIZE_NEAREST),
        .coordinates = hk_onnx_choice(node, "coordinate_transformation_mode", hk_onnx_resize_coordinates,
                                      is_old ? HUSK_COORDINATES_ASYMMETRIC : HUSK_COORDINATES_HALF_PIXEL),
        .nearest = hk_onnx_choice(node, "nearest_mode", hk_onnx_resize_roundings,
                                  is_old ? HUSK_NEAREST_FLOOR : HUSK_NEAREST_HALF_DOWN),
        .aspect = hk_onnx_choice(node, "keep_aspect_ratio_policy", hk_onnx_resize_aspects, HK_ASPECT_STRETCH),
        .filter = {hk_onnx_float(node, "cubic_coeff_a", -0.75f), hk_onnx_int(node, "antialias", 0) != 0,
                   hk_onnx_int(node, "exclude_outside", 0) != 0}};
}

/* The scales that are above 1, or else those below, with 1 in place of the others. */
static hk_onnx_argument one_sided(hk_onnx_argument scales, bool above) {
    husk_tensor *one = husk_scalar(scales.tensor, 1);
    scales.tensor = (above ? husk_maximum : husk_minimum)(scales.tensor, one);
    for (int i = 0; i < scales.known.count; i++) {
        double *scale = &scales.known.scalars[i].f;
        if (!scales.known.open[i] && (above ? *scale < 1 : *scale > 1)) *scale = 1;
    }
    return scales;
}

/* Up to opset 10 the nearest input is the one before along an axis that grows, and the one after along an
 * axis that shrinks. */
static husk_tensor *resize_to_old_nearest(husk_tensor *x, hk_dynamic_attrs attrs,
                                          const hk_onnx_argument *arguments) {
    for (int grows = 0; grows < 2; grows++) {
        hk_onnx_argument step[] = {one_sided(arguments[0], grows), arguments[1]};
        attrs.nearest = grows ? HUSK_NEAREST_FLOOR : HUSK_NEAREST_CEIL;
        x = hk_onnx_dynamic(&hk_op_resize_by, &attrs, x, step);
    }
    return x;
}

/* Up to opset 8 the scales are an attribute. */
static hk_onnx_argument scales_of(hk_onnx_node *node) {
    const Hk__Onnx__Attribute *listed = hk_onnx_typed(node, "scales", HK_ONNX_FLOATS);
    if (!listed) return hk_onnx_argument_of(node, node->opset < 11 ? 1 : 2, NULL);
    hk_onnx_argument scales =
        hk_onnx_argument_from(husk_constant(node->graph, HUSK_F32, HUSK_SHAPE((int64_t)listed->n_floats),
                                            listed->floats, listed->n_floats * sizeof(float)));
    for (int i = 0; i < scales.known.count; i++) {
        scales.known.scalars[i].f = listed->floats[i];
        scales.known.open[i] = false;
    }
    return scales;
}

static husk_tensor *build_resize(hk_onnx_node *node) {
    husk_tensor *x = node->inputs[0];
    hk_onnx_argument arguments[] = {scales_of(node), hk_onnx_argument_of(node, -1, "axes")};
    if (arguments[0].known.count == 0) arguments[0] = hk_onnx_argument_of(node, 3, NULL);
    if (arguments[0].known.count == 0) return hk_onnx_fail(node, "has neither scales nor sizes");
    if (!arguments[1].tensor) arguments[1] = hk_onnx_counting(node, x->shape.rank, 0, 1);

    hk_numbers *target = &arguments[0].known;
    int64_t batch = node->importer->baked_batch;
    bool has_baked_size = batch && !target->is_float && !target->open[0] && target->scalars[0].i == batch &&
                          arguments[1].known.scalars[0].i == 0 && x->shape.dims[0] == HUSK_ANY;
    if (has_baked_size) {
        target->scalars[0].i = HUSK_ANY;
        target->open[0] = true;
    }
    hk_dynamic_attrs attrs = read_resize(node);
    if (node->opset < 11 && attrs.kind == HUSK_RESIZE_NEAREST && target->is_float)
        return resize_to_old_nearest(x, attrs, arguments);
    husk_tensor *y = hk_onnx_dynamic(&hk_op_resize_by, &attrs, x, arguments);
    /* A recorded argument would still hold the baked size. */
    if (y && y->op == &hk_op_resize_by && has_baked_size) node->importer->needs_baked_batch = true;
    return y;
}

const hk_onnx_operator hk_onnx_resize_operators[] = {
    {"Resize", 1, 4, 1,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value "
     "keep_aspect_ratio_policy mode nearest_mode",
     .build = build_resize, .refuses = refuse_resize},
    {"Upsample", 1, 2, 1, "mode scales", .build = build_resize},
    {0},
};
