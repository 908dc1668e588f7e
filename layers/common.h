/* What the public functions of this folder share. */
#ifndef HK_LAYERS_COMMON_H
#define HK_LAYERS_COMMON_H

#include "core/graph/graph.h"

/* False if `x` is NULL, or if `status` is a failure, which then becomes that of x's graph. */
bool hk_accepts(const husk_tensor *x, husk_status status);

/* Starts a public function: checks `x`, and copies the caller's `given` options of `size` into `*opts`. */
#define HK_READ_OPTS(x, opts, given, size)                                                                   \
    ((x) != NULL && hk_accepts(x, hk_read_opts(opts, sizeof *(opts), given, size)))

/* Any type as f32. */
husk_tensor *hk_as_f32(husk_tensor *x);
/* f16 and bf16 as f32, and any other type as it is. */
husk_tensor *hk_widen(husk_tensor *x);
/* `y` in the type of `x`. */
husk_tensor *hk_narrow_like(husk_tensor *y, const husk_tensor *x);

/* Checks for images (a `rank` of 4), sequences (3), or either (0). `what` names the function. */
husk_status hk_check_spatial(const husk_tensor *x, int rank, const char *what);
/* Widened, and a sequence as an image of height 1; then back to the rank and type of `x`. */
husk_tensor *hk_as_images(husk_tensor *x);
husk_tensor *hk_from_images(husk_tensor *y, const husk_tensor *x);

/* The axes from 2 on, of which there must be one. */
husk_status hk_spatial_axes(const husk_tensor *x, const char *what, husk_axes *axes);

/* A scalar as it is, or a vector [c] shaped to broadcast along dimension 1 of `x`. */
husk_tensor *hk_per_channel(husk_tensor *vector, husk_tensor *x, const char *what);

#endif
