#include "husk/attention.h"

#include <math.h>

#include "core/ops/attention.h"
#include "husk/math.h"
#include "husk/nn.h"
#include "husk/shape.h"
#include "layers/layer.h"

static husk_tensor *as_bias(husk_tensor *mask) {
    if (hk_is_float(mask->dtype)) return hk_as_f32(mask);
    husk_tensor *zero = husk_full(mask->graph, HUSK_F32, HUSK_SCALAR, 0);
    return husk_where(mask, zero, husk_scalar(zero, -INFINITY));
}

husk_tensor *husk_attend_sized(husk_tensor *queries, husk_tensor *keys, husk_tensor *values,
                               const husk_attend_opts *opts, size_t size) {
    husk_attend_opts o;
    if (!keys || !values || !HK_READ_OPTS(queries, &o, opts, size)) return NULL;
    if (queries->shape.rank != 4 || keys->shape.rank != 4 || values->shape.rank != 4 ||
        queries->shape.dims[3] < 1)
        return hk_graph_fail(queries->graph, HUSK_ERR_SHAPE,
                             "attention takes three tensors [n, heads, length, width] of a known width");
    hk_attention_attrs attrs = {.scale = o.scale != 0 ? o.scale : 1 / sqrt((double)queries->shape.dims[3]),
                                .causal = o.causal,
                                .zero_masked_rows = o.mask != NULL};
    husk_tensor *mask = o.mask ? as_bias(o.mask) : NULL, *q = hk_widen(queries), *k = hk_widen(keys);
    return hk_narrow_like(hk_attention(q, k, hk_widen(values), mask, attrs), queries);
}

/* --- The layer ----------------------------------------------------------------------------------------- */

typedef struct projections {
    husk_tensor *weight, *bias; /* of queries, keys and values together; the bias may be NULL */
    int64_t width, heads;
} projections;

/* Parts [first, first + count) of the three, each [n, heads, length, width / heads]. */
static void project(const projections *p, husk_tensor *x, int first, int count, husk_tensor **parts) {
    int64_t start = first * p->width, stop = start + count * p->width;
    husk_tensor *y = husk_linear(x, count == 3 ? p->weight : husk_slice(p->weight, 0, start, stop, 1));
    if (p->bias) y = husk_add(y, count == 3 ? p->bias : husk_slice(p->bias, 0, start, stop, 1));
    y = husk_reshape(y,
                     HUSK_SHAPE(x->shape.dims[0], x->shape.dims[1], count * p->heads, p->width / p->heads));
    husk_split(y, 2, count, NULL, parts + first);
    for (int i = first; i < first + count; i++) parts[i] = husk_transpose(parts[i], 1, 2);
}

static husk_status check_layer(const husk_tensor *x, const husk_attention_opts *opts) {
    HK_TRY(hk_check_positive("heads", opts->heads));
    const husk_tensor *memory = opts->memory ? opts->memory : x;
    if (x->shape.rank != 3 || memory->shape.rank != 3 || x->shape.dims[2] < 1 ||
        x->shape.dims[2] % opts->heads != 0)
        return hk_fail(HUSK_ERR_SHAPE,
                       "it takes sequences [n, length, width] whose width splits into %lld heads, not %s",
                       (long long)opts->heads, hk_shape_text(x->shape).chars);
    if (opts->key_mask && (opts->key_mask->shape.rank != 2 || hk_is_float(opts->key_mask->dtype)))
        return hk_fail(HUSK_ERR_SHAPE, "`key_mask` must be bool or integers [n, keys]");
    return HUSK_OK;
}

static husk_tensor *attention(hk_layer *self, husk_tensor *x, const husk_attention_opts *opts) {
    int64_t width = x->shape.dims[2];
    float bound = (float)sqrt(6.0 / (4.0 * (double)width));
    projections p = {.width = width, .heads = opts->heads};
    p.weight = hk_layer_parameter(self, "in_proj_weight", HUSK_SHAPE(3 * width, width), opts->weight_init,
                                  husk_init_of(HUSK_INIT_UNIFORM, -bound, bound));
    if (!opts->no_bias)
        p.bias = hk_layer_parameter(self, "in_proj_bias", HUSK_SHAPE(3 * width), opts->bias_init, HUSK_ZEROS);
    husk_tensor *parts[3];
    project(&p, x, 0, opts->memory ? 1 : 3, parts);
    if (opts->memory) project(&p, opts->memory, 1, 2, parts);

    husk_attend_opts how = {.mask = opts->mask, .causal = opts->causal};
    if (opts->key_mask) how.mask = husk_unsqueeze(as_bias(opts->key_mask), HUSK_AXES(1, 2));
    if (opts->key_mask && opts->mask) how.mask = husk_add(how.mask, as_bias(opts->mask));
    husk_tensor *y =
        husk_flatten_axes(husk_transpose(husk_attend(parts[0], parts[1], parts[2], &how), 1, 2), 2, 3);
    husk_shape square = HUSK_SHAPE(width, width);
    y = husk_linear(
        y, hk_layer_parameter(self, "out_proj.weight", square, opts->weight_init, hk_within_fan_in(square)));
    return opts->no_bias ? y
                         : husk_add(y, hk_layer_parameter(self, "out_proj.bias", HUSK_SHAPE(width),
                                                          opts->bias_init, HUSK_ZEROS));
}

husk_tensor *husk_attention_sized(husk_tensor *x, const husk_attention_opts *opts, size_t size) {
    husk_attention_opts o;
    if (!HK_READ_OPTS(x, &o, opts, size)) return NULL;
    hk_layer self = hk_layer_enter(x, o.name, "attention");
    return hk_layer_leave(&self, hk_accepts(x, check_layer(x, &o)) ? attention(&self, x, &o) : NULL);
}
