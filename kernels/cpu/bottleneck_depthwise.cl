/* The first stage of cpu/bottleneck.cl. For one panel of channels, it expands the input row by row into a
 * ring that stays in the cache, between zeros, and convolves those rows. The ring lies as
 * [row][vector][column].
 *
 * EXPANDS, INPUTS, CHANNELS      whether there is an expansion, and the channels before and after it
 * EXPAND_ROWS, EXPAND_VECTORS    its tile; the weights come as [panel][input channel][EXPAND_PANEL]
 * IN_H, OUT_H, KERNEL_H          the depthwise sizes, with STEP_H, DILATION_H and ORIGIN_H; likewise _W
 * MEMBERS                        see cpu/members.cl
 * RUN                            the output pixels that are summed at once
 * RING_PIXELS                    the columns of the ring
 * EARLY_STEP                     the floats of the excitation's weights that a step of a tile asks for, or 0
 * after_expand, after_depthwise  the maps that follow each, of a channel and a vector */
#include "cpu/members.cl"

#define EXPAND_PANEL (EXPAND_VECTORS * WIDTH)
#define EXPAND_PANELS CEIL_DIV(SLOTS, EXPAND_VECTORS)
#define RING_ROWS ((KERNEL_H - 1) * DILATION_H + 1)
#define LINE_OF_RING (RING_PIXELS * WIDTH)
#define RING_FLOATS (RING_ROWS * EXPAND_VECTORS * LINE_OF_RING)
#define TAPS (KERNEL_H * KERNEL_W)

#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++)

INLINE target ring_line(target ring, idx row, idx vector) {
    return ring + ((idx)((uidx)row % RING_ROWS) * EXPAND_VECTORS + vector) * LINE_OF_RING;
}

/* The expansion leaves memory idle, and the excitation only waits for it. So a worker asks for its part of
 * those weights early: `left` floats from `next` on, and then from `then` on. */
typedef struct {
    source next, then;
    idx left;
} early_weights;

INLINE source take_early(early_weights *early, idx floats) {
    source first = early->next;
    early->next = early->left > 0 && early->left <= floats ? early->then : first + floats;
    early->left -= floats;
    return first;
}

#if EXPANDS
/* All tiles of a band together ask for the weights of the next panel. */
#define AHEAD_STEP CEIL_DIV(EXPAND_PANEL, CEIL_DIV(IN_W, EXPAND_ROWS) * (BAND_ROWS * STEP_H))

ISOLATED void expand_tile(source pixels, source panel, source ahead, source early, target to) {
    vec sums[EXPAND_ROWS][EXPAND_VECTORS];
    EACH(i, EXPAND_ROWS) {
        EACH(j, EXPAND_VECTORS) sums[i][j] = 0.0f;
    }
    ROLLED for (size_t k = 0; k < INPUTS; k++) {
        PREFETCH(ahead + k * AHEAD_STEP);
        if (EARLY_STEP) PREFETCH(early + k * EARLY_STEP);
        vec right[EXPAND_VECTORS];
        EACH(j, EXPAND_VECTORS) right[j] = load(panel + k * EXPAND_PANEL + j * WIDTH);
        EACH(i, EXPAND_ROWS) {
            const vec left = pixels[i * INPUTS + k];
            EACH(j, EXPAND_VECTORS) sums[i][j] = madd(left, right[j], sums[i][j]);
        }
    }
    EACH(i, EXPAND_ROWS) {
        EACH(j, EXPAND_VECTORS) store(sums[i][j], to + j * LINE_OF_RING + i * WIDTH);
    }
}
#endif

/* The last tile of a row moves back to end with it. */
INLINE void stage_row(PARAMS, source pixels, idx panel, idx vectors, source *ahead, early_weights *early,
                      target to) {
#if EXPANDS
    ROLLED for (idx column = 0; column < IN_W; column += EXPAND_ROWS, *ahead += INPUTS * AHEAD_STEP) {
        const idx at = min(column, (idx)(IN_W - EXPAND_ROWS));
        expand_tile(pixels + at * INPUTS, expand_weights + panel * INPUTS * EXPAND_PANEL, *ahead,
                    take_early(early, INPUTS * EARLY_STEP), to + at * WIDTH);
    }
#endif
    ROLLED for (idx j = 0; j < vectors; j++, to += LINE_OF_RING) {
        const idx channel = slot_start(panel * EXPAND_VECTORS + j, CHANNELS);
        _Pragma("unroll 2") for (size_t i = 0; i < IN_W; i++) {
#if EXPANDS
            store(after_expand(ARGS, channel, load(to + i * WIDTH)), to + i * WIDTH);
#else
            store(load(pixels + i * CHANNELS + channel), to + i * WIDTH);
#endif
        }
    }
}

/* The compiler loads each input once, for all the taps of its row. */
ISOLATED void convolve_run(target ring, idx top, idx vector, idx column, source taps, target to) {
    vec sums[RUN];
    EACH(i, RUN) sums[i] = 0.0f;
    ROLLED for (idx r = 0; r < KERNEL_H; r++) {
        if (!within(top + r * DILATION_H, IN_H)) continue;
        source line = ring_line(ring, top + r * DILATION_H, vector) + column * STEP_W * WIDTH;
        EACH_MEMBER(member) {
            vec weights[KERNEL_W];
            EACH(s, KERNEL_W)
            weights[s] = load(taps + ((r * KERNEL_W + s) * MEMBERS + member) * EXPAND_PANEL);
            EACH(i, RUN) {
                EACH(s, KERNEL_W) {
                    const vec input = load_member(line + (i * STEP_W + s * DILATION_W) * WIDTH, member);
                    sums[i] = madd(input, weights[s], sums[i]);
                }
            }
        }
    }
    EACH(i, RUN) store(sums[i], to + i * WIDTH);
}

/* Computes rows [first_row, end_row) of one panel into `middle`, which points at the first of them in slot 0.
 * With EXCITES it also writes their sums, a vector for each slot. */
INLINE void convolve_band(PARAMS, idx image, idx first_row, idx end_row, idx panel, idx next_panel,
                          early_weights *early, target ring, target middle, target sums) {
    const idx first_slot = panel * EXPAND_VECTORS, vectors = min((idx)EXPAND_VECTORS, SLOTS - first_slot);
    source taps = depthwise_weights + panel * TAPS * MEMBERS * EXPAND_PANEL;
#if EXPANDS
    source ahead = expand_weights + next_panel * INPUTS * EXPAND_PANEL;
#else
    source ahead = taps;
#endif
    vec totals[EXPAND_VECTORS];
    EACH(j, EXPAND_VECTORS) totals[j] = 0.0f;
    idx staged = 0;
    ROLLED for (idx row = first_row; row < end_row; row++) {
        const idx top = row * STEP_H + ORIGIN_H;
        ROLLED for (staged = max(staged, top); staged < min(top + RING_ROWS, (idx)IN_H); staged++)
            stage_row(ARGS, x + (image * IN_H + staged) * IN_W * INPUTS, panel, vectors, &ahead, early,
                      ring_line(ring, staged, 0) - ORIGIN_W * WIDTH);
        ROLLED for (idx j = 0; j < vectors; j++) {
            target to = middle + (first_slot + j) * SLOT_FLOATS + (row - first_row) * OUT_W * WIDTH;
            ROLLED for (idx column = 0; column < OUT_W; column += RUN) {
                const idx at = min(column, (idx)(OUT_W - RUN));
                convolve_run(ring, top, j, at, taps + j * WIDTH, to + at * WIDTH);
            }
            const idx channel = slot_start(first_slot + j, CHANNELS);
            vec sum = 0.0f;
            _Pragma("unroll 2") for (size_t i = 0; i < OUT_W; i++) {
                const vec value = after_depthwise(ARGS, channel, load(to + i * WIDTH));
                store(value, to + i * WIDTH);
                sum += value;
            }
            if (EXCITES) totals[j] += sum;
        }
    }
    ROLLED for (idx j = 0; EXCITES && j < vectors; j++) store(totals[j], sums + (first_slot + j) * WIDTH);
}
