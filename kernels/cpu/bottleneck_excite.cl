/* Squeeze-and-excite for one image of cpu/bottleneck.cl: two dense layers, which only wait for their weights.
 *
 * HIDDEN, PARTS     the units between them, and the tasks into which each is cut
 * squeeze_weights   as [unit][channel]
 * excite_weights    as [panel][unit][EXCITE_VECTORS][WIDTH]
 * after_sums, after_squeeze, after_excite   the maps; the second takes one unit at a time */
#if EXCITES

/* Each of these has a stream of weights of its own. */
#define UNITS_AT_ONCE 4
#define EXCITE_PANELS CEIL_DIV(SLOTS, EXCITE_VECTORS)

typedef union {
    vec all;
    float each[WIDTH];
} lanes;

INLINE early_weights weights_of_part(PARAMS, idx part) {
    const early_weights own = {squeeze_weights + part * HIDDEN / PARTS * CHANNELS,
                               excite_weights +
                                   part * EXCITE_PANELS / PARTS * HIDDEN * EXCITE_VECTORS * WIDTH,
                               CEIL_DIV(HIDDEN, PARTS) * CHANNELS};
    return own;
}

INLINE void squeeze(PARAMS, source sums, idx part, target means, target hidden) {
    ROLLED for (idx slot = 0; slot < SLOTS; slot++) {
        vec sum = 0.0f;
        ROLLED for (idx band = 0; band < BANDS; band++) sum += load(sums + (band * SLOTS + slot) * WIDTH);
        store(after_sums(ARGS, slot_start(slot, CHANNELS), sum), means + slot_start(slot, CHANNELS));
    }
    const idx end = (part + 1) * HIDDEN / PARTS;
    ROLLED for (idx first = part * HIDDEN / PARTS; first < end; first += UNITS_AT_ONCE) {
        source weights[UNITS_AT_ONCE];
        lanes totals[UNITS_AT_ONCE];
        EACH(i, UNITS_AT_ONCE) {
            weights[i] = squeeze_weights + min(first + i, end - 1) * CHANNELS;
            totals[i].all = 0.0f;
        }
        ROLLED for (size_t c = 0; c + WIDTH <= CHANNELS; c += WIDTH) {
            EACH(i, UNITS_AT_ONCE) {
                PREFETCH(weights[i] + UNITS_AT_ONCE * CHANNELS + c);
                totals[i].all = madd(load(means + c), load(weights[i] + c), totals[i].all);
            }
        }
        ROLLED for (idx i = 0; i < min((idx)UNITS_AT_ONCE, end - first); i++) {
            float total = 0.0f;
            EACH(lane, WIDTH) total += totals[i].each[lane];
            ROLLED for (idx c = CHANNELS / WIDTH * WIDTH; c < CHANNELS; c++) total +=
                means[c] * weights[i][c];
            hidden[first + i] = after_squeeze(ARGS, first + i, total);
        }
    }
}

INLINE void excite(PARAMS, source hidden, idx part, target gates) {
    ROLLED for (idx panel = part * EXCITE_PANELS / PARTS; panel < (part + 1) * EXCITE_PANELS / PARTS;
                panel++) {
        source weights = excite_weights + panel * HIDDEN * EXCITE_VECTORS * WIDTH;
        vec totals[EXCITE_VECTORS];
        EACH(j, EXCITE_VECTORS) totals[j] = 0.0f;
        ROLLED for (idx unit = 0; unit < HIDDEN; unit++, weights += EXCITE_VECTORS * WIDTH) {
            EACH(j, EXCITE_VECTORS) {
                PREFETCH(weights + 1024 + j * WIDTH);
                totals[j] = madd(hidden[unit], load(weights + j * WIDTH), totals[j]);
            }
        }
        ROLLED for (idx j = 0; j < min((idx)EXCITE_VECTORS, SLOTS - panel * EXCITE_VECTORS); j++) {
            const idx slot = panel * EXCITE_VECTORS + j;
            store(after_excite(ARGS, slot_start(slot, CHANNELS), totals[j]), gates + slot * WIDTH);
        }
    }
}

#endif
