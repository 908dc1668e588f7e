/* First values of variables. They are drawn on the host, so every device starts from the same bits. */
#include <math.h>
#include <string.h>

#include "core/base/memory.h"
#include "core/graph/variable.h"

static husk_status check_filters(husk_init init, husk_shape shape) {
    if (init.kind == HUSK_INIT_WHITENING && (shape.rank != 4 || init.a < 0))
        return hk_fail(HUSK_ERR_ARGUMENT, "whitening needs filters of rank 4, not %s, and an a of 0 or more",
                       hk_shape_text(shape).chars);
    if (init.kind == HUSK_INIT_WHITENING) return HUSK_OK;
    if (shape.rank < 2)
        return hk_fail(HUSK_ERR_SHAPE, "a Dirac initializer needs two dimensions, not %s",
                       hk_shape_text(shape).chars);
    if (init.a == 0 || (init.a >= 1 && init.a == floorf(init.a) && fmod((double)shape.dims[0], init.a) == 0))
        return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "a Dirac initializer's groups must divide the filters of %s",
                   hk_shape_text(shape).chars);
}

husk_status hk_init_check(husk_init init, husk_dtype dtype, husk_shape shape) {
    if ((unsigned)init.kind > HUSK_INIT_WHITENING)
        return hk_fail(HUSK_ERR_ARGUMENT, "there is no initializer %d", (int)init.kind);
    if (hk_is_quantized(dtype) && init.kind == HUSK_INIT_CONSTANT && init.a != 0)
        return hk_fail(HUSK_ERR_ARGUMENT, "%s can only start as zeros", husk_dtype_name(dtype));
    if (init.kind <= HUSK_INIT_CONSTANT) return HUSK_OK;
    if (!hk_is_float(dtype))
        return hk_fail(HUSK_ERR_ARGUMENT, "a random initializer cannot fill %s", husk_dtype_name(dtype));
    if (!isfinite(init.a) || !isfinite(init.b))
        return hk_fail(HUSK_ERR_ARGUMENT, "an initializer's numbers must be finite");
    if (init.kind == HUSK_INIT_UNIFORM && init.a > init.b)
        return hk_fail(HUSK_ERR_ARGUMENT, "a uniform initializer's lower bound lies above its upper one");
    if (init.kind == HUSK_INIT_NORMAL && init.b < 0)
        return hk_fail(HUSK_ERR_ARGUMENT, "a normal initializer's standard deviation is negative");
    if (init.kind >= HUSK_INIT_DIRAC) return check_filters(init, shape);
    if (init.kind >= HUSK_INIT_XAVIER_UNIFORM && shape.rank < 2)
        return hk_fail(HUSK_ERR_SHAPE, "Xavier and He initializers need two dimensions, not %s",
                       hk_shape_text(shape).chars);
    return HUSK_OK;
}

/* An initializer with fans as the plain uniform or normal distribution that they come to. */
static husk_init without_fans(husk_init init, husk_shape shape) {
    if (init.kind < HUSK_INIT_XAVIER_UNIFORM) return init;
    double taps = (double)hk_shape_product(shape, 2, shape.rank);
    double fan_in = (double)shape.dims[1] * taps, fan_out = (double)shape.dims[0] * taps;
    if (init.kind >= HUSK_INIT_DIRAC)
        return husk_init_of(HUSK_INIT_UNIFORM, (float)(-1 / sqrt(fan_in)), (float)(1 / sqrt(fan_in)));
    double gain = init.a != 0 ? init.a : 1;
    double variance = init.kind <= HUSK_INIT_XAVIER_NORMAL ? gain * gain * 2 / (fan_in + fan_out)
                                                           : 2 / ((1 + (double)init.a * init.a) * fan_in);
    if (init.kind == HUSK_INIT_XAVIER_NORMAL || init.kind == HUSK_INIT_HE_NORMAL)
        return husk_init_of(HUSK_INIT_NORMAL, 0, (float)sqrt(variance));
    float bound = (float)sqrt(3 * variance);
    return husk_init_of(HUSK_INIT_UNIFORM, -bound, bound);
}

static double draw(husk_init init, hk_words block, int element) {
    switch (init.kind) {
    case HUSK_INIT_CONSTANT: return init.a;
    case HUSK_INIT_UNIFORM: return init.a + ((double)init.b - init.a) * hk_unit_uniform(block.word[element]);
    case HUSK_INIT_NORMAL: return init.a + init.b * hk_block_normal(block, element);
    default: return 0;
    }
}

/* Overwrites the filters that have a channel to pass on. */
static void set_identities(int64_t groups, husk_dtype dtype, husk_shape shape, char *data) {
    size_t size = hk_unit_size(dtype);
    int64_t taps = hk_shape_product(shape, 2, shape.rank), channels = shape.dims[1], centre = 0;
    for (int axis = 2; axis < shape.rank; axis++) centre = centre * shape.dims[axis] + shape.dims[axis] / 2;
    hk_scalar one = hk_scalar_from_double(1, dtype);
    for (int64_t filter = 0; filter < shape.dims[0]; filter++, data += (size_t)(channels * taps) * size) {
        int64_t channel = filter % (shape.dims[0] / groups);
        if (channel >= channels) continue;
        memset(data, 0, (size_t)(channels * taps) * size);
        hk_scalars_store(data + (size_t)(channel * taps + centre) * size, &one, dtype, 1);
    }
}

void hk_init_draw(husk_init init, hk_stream stream, husk_dtype dtype, husk_shape shape, void *data) {
    int64_t count = hk_unit_count(dtype, shape);
    if (count == 0) return;
    husk_init plain = without_fans(init, shape);
    for (int64_t first = 0; first < count; first += 4) {
        hk_words block = {{0}};
        if (init.kind > HUSK_INIT_CONSTANT) block = hk_stream_block(stream, (uint64_t)first / 4, 0);
        hk_scalar scalars[4];
        for (int i = 0; i < 4; i++) scalars[i] = hk_scalar_from_double(draw(plain, block, i), dtype);
        hk_scalars_store((char *)data + (size_t)first * hk_unit_size(dtype), scalars, dtype,
                         hk_min(4, count - first));
    }
    if (init.kind == HUSK_INIT_DIRAC) set_identities(hk_max((int64_t)init.a, 1), dtype, shape, data);
}
