/* Cutting images into patches of PATCH_H x PATCH_W outputs, and transforming the inputs of each. */
#ifndef CPU_WINOGRAD_PATCH_CL
#define CPU_WINOGRAD_PATCH_CL

#include "cpu/winograd_points.cl"

#define PATCHES_H CEIL_DIV(OUT_H, PATCH_H)
#define PATCHES_W CEIL_DIV(OUT_W, PATCH_W)
#define PATCHES (BATCH * PATCHES_H * PATCHES_W)

typedef struct {
    idx image, y, x; /* of its first output */
} patch;

INLINE patch patch_at(PARAMS, idx index) {
    patch p;
    p.x = take(&index, PATCHES_W) * PATCH_W;
    p.y = take(&index, PATCHES_H) * PATCH_H;
    p.image = index;
    return p;
}

/* The patch's input rows, from the column where it starts; that may be in the padding. */
INLINE void locate_inputs(PARAMS, patch p, source *rows) {
    EACH(i, POINTS) {
        idx y = p.y + ORIGIN_H + i;
        rows[i] =
            within(y, IN_H) ? x + ((p.image * IN_H + y) * IN_W + p.x + ORIGIN_W) * INPUTS : (source)zeros;
    }
}

/* With few channels the transforms would wait for memory, while the products leave it idle. So at each point,
 * the product asks for a share of the next patches [first, end): one row of every POINTS-th. */
#define REQUESTED_CHANNELS 64

INLINE void request_inputs(PARAMS, idx first, idx end, int point) {
    if (INPUTS > REQUESTED_CHANNELS) return;
    for (idx i = first + point / POINTS; i < end; i += POINTS) {
        patch p = patch_at(ARGS, i);
        idx y = p.y + ORIGIN_H + point % POINTS;
        request_run(x + ((p.image * IN_H + y) * IN_W + p.x) * INPUTS, PATCH_W * INPUTS);
    }
}

/* Transforms one vector of channels into POINTS x POINTS vectors that are `stride` apart. */
INLINE void spread_inputs(PARAMS, patch p, const source *rows, idx channel, target to, idx stride) {
    vec down[POINTS][POINTS];
    EACH_LINE(j) {
        vec d[POINTS];
        if (within(p.x + ORIGIN_W + j, IN_W)) {
            EACH(i, POINTS) d[i] = load(rows[i] + (j * INPUTS + channel));
            spread(d, down[j]);
        } else {
            EACH(i, POINTS) down[j][i] = 0.0f;
        }
    }
    EACH_LINE(i) {
        vec d[POINTS], v[POINTS];
        EACH(j, POINTS) d[j] = down[j][i];
        spread(d, v);
        EACH(j, POINTS) store(v[j], to + (i * POINTS + j) * stride);
    }
}

#endif
