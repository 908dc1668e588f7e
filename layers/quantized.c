/* Products and lookups on quantized weights; core/ops/quantize.h says why they are recorded like this. */
#include "core/ops/promote.h"
#include "husk/quantize.h"
#include "husk/shape.h"

husk_tensor *husk_quantized_linear(husk_tensor *x, husk_tensor *weight) {
    if (!x || !weight) return hk_no_tensor();
    husk_shape shape = weight->shape;
    int64_t depth = x->shape.rank > 0 ? x->shape.dims[x->shape.rank - 1] : HUSK_UNKNOWN;
    if (shape.rank == 2 && depth >= 0) shape.dims[1] = depth;
    return husk_linear(x, husk_dequantize_as(weight, shape));
}

husk_tensor *husk_quantized_conv_sized(husk_tensor *x, husk_tensor *weight, husk_shape shape,
                                       const husk_conv_opts *opts, size_t size) {
    return husk_conv_sized(x, husk_dequantize_as(weight, shape), opts, size);
}

husk_tensor *husk_quantized_gather_rows(husk_tensor *table, husk_tensor *indices) {
    return husk_gather_rows(husk_dequantize(table), indices);
}
