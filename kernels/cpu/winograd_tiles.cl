/* Cutting images into image tiles of IMAGE_TILE_H x IMAGE_TILE_W outputs, and transforming the inputs of
 * each.
 *
 * INPUTS_STRIDE, OUTPUTS_STRIDE   the floats between the points of the two halves of scratch
 * and the sizes of cpu/pass.cl and cpu/winograd_points.cl */
#ifndef CPU_WINOGRAD_IMAGE_TILE_CL
#define CPU_WINOGRAD_IMAGE_TILE_CL

#include "cpu/winograd_points.cl"

#define IMAGE_TILES_H CEIL_DIV(OUT_H, IMAGE_TILE_H)
#define IMAGE_TILES_W CEIL_DIV(OUT_W, IMAGE_TILE_W)
#define IMAGE_TILES (BATCH * IMAGE_TILES_H * IMAGE_TILES_W)

typedef struct {
    idx image, y, x; /* of its first output */
} image_tile;

INLINE image_tile image_tile_at(PARAMS, idx index) {
    image_tile p;
    p.x = take(&index, IMAGE_TILES_W) * IMAGE_TILE_W;
    p.y = take(&index, IMAGE_TILES_H) * IMAGE_TILE_H;
    p.image = index;
    return p;
}

/* The image tile's input rows, from the column where it starts; that may be in the padding. */
INLINE void locate_inputs(PARAMS, image_tile p, source *rows) {
    EACH(i, POINTS) {
        idx y = p.y + ORIGIN_H + i;
        rows[i] =
            within(y, IN_H) ? x + ((p.image * IN_H + y) * IN_W + p.x + ORIGIN_W) * INPUTS : (source)zeros;
    }
}

/* With few channels the transforms would wait for memory, while the products leave it idle. So at each point,
 * the product asks for a share of the next image tiles [first, end): one row of every POINTS-th. */
#define REQUESTED_CHANNELS 64

INLINE void request_inputs(PARAMS, idx first, idx end, int point) {
    if (INPUTS > REQUESTED_CHANNELS) return;
    for (idx i = first + point / POINTS; i < end; i += POINTS) {
        image_tile p = image_tile_at(ARGS, i);
        idx y = p.y + ORIGIN_H + point % POINTS;
        request_run(x + ((p.image * IN_H + y) * IN_W + p.x) * INPUTS, IMAGE_TILE_W * INPUTS);
    }
}

/* Transforms one vector of channels into POINTS x POINTS vectors that are `stride` apart. */
INLINE void spread_inputs(PARAMS, image_tile p, const source *rows, idx channel, target to, idx stride) {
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
