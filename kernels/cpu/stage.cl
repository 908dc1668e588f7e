/* Copying pixels of `x` into a worker's scratch through load_x(), which may compute them, as a batch norm and
 * its ReLU. The copy is in the first-level cache, so the tensor of those values never exists. */
#ifndef CPU_STAGE_CL
#define CPU_STAGE_CL

#include "cpu/vector.cl"

/* Defines `name`, which copies channels [first, first + count) of `pixels` pixels from `pixel` on, in vectors
 * of `width` <= count. */
#define DEFINE_STAGE(name, loader, width)                                                                    \
    INLINE void name(PARAMS, idx pixel, idx pixels, idx first, idx count, target to, idx stride) {           \
        ROLLED for (idx i = 0; i < pixels; i++) {                                                            \
            _Pragma("unroll 4") for (idx c = 0; c < count; c += width) {                                     \
                idx at = count % width == 0 ? c : min(c, count - width);                                     \
                STORE_GLOBAL(float, width, loader(ARGS, pixel + i, first + at), to + i * stride + at);       \
            }                                                                                                \
        }                                                                                                    \
    }

#endif
