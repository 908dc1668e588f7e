/* Squeeze-and-excite for one image of cpu/bottleneck.cl: two dense layers, which only wait for their weights.
 *
 * HIDDEN, PARTS     the units between them, and the tasks into which each is cut
 * squeeze_weights   as [unit][channel]
 * excite_weights    as [slot][unit][WIDTH]
 * after_sums, after_squeeze, after_excite   the maps; the second takes one unit at a time */
#if EXCITES

/* Memory delivers several rows of weights faster than one. */
#define STREAMS_AT_ONCE 4

typedef union {
    vec all;
    float each[WIDTH];
} lanes;

INLINE early_weights weights_of_part(PARAMS, idx part) {
    const early_weights own = {squeeze_weights + part * HIDDEN / PARTS * CHANNELS,
                               excite_weights + part * SLOTS / PARTS * HIDDEN * WIDTH,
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
    ROLLED for (idx first = part * HIDDEN / PARTS; first < end; first += STREAMS_AT_ONCE) {
        source weights[STREAMS_AT_ONCE];
        lanes totals[STREAMS_AT_ONCE];
        EACH(i, STREAMS_AT_ONCE) {
            weights[i] = squeeze_weights + min(first + i, end - 1) * CHANNELS;
            totals[i].all = 0.0f;
        }
        ROLLED for (size_t c = 0; c + WIDTH <= CHANNELS; c += WIDTH) {
            EACH(i, STREAMS_AT_ONCE) {
                PREFETCH(weights[i] + STREAMS_AT_ONCE * CHANNELS + c);
                totals[i].all = madd(load(means + c), load(weights[i] + c), totals[i].all);
            }
        }
        ROLLED for (idx i = 0; i < min((idx)STREAMS_AT_ONCE, end - first); i++) {
            float total = 0.0f;
            EACH(lane, WIDTH) total += totals[i].each[lane];
            ROLLED for (idx c = CHANNELS / WIDTH * WIDTH; c < CHANNELS; c++) total +=
                means[c] * weights[i][c];
            hidden[first + i] = after_squeeze(ARGS, first + i, total);
        }
    }
}

INLINE void excite(PARAMS, source hidden, idx part, target gates) {
    const idx end = (part + 1) * SLOTS / PARTS;
    ROLLED for (idx first = part * SLOTS / PARTS; first < end; first += STREAMS_AT_ONCE) {
        source weights[STREAMS_AT_ONCE];
        vec totals[STREAMS_AT_ONCE];
        EACH(i, STREAMS_AT_ONCE) {
            weights[i] = excite_weights + min(first + i, end - 1) * HIDDEN * WIDTH;
            totals[i] = 0.0f;
        }
        ROLLED for (size_t unit = 0; unit < HIDDEN; unit++) {
            EACH(i, STREAMS_AT_ONCE) {
                PREFETCH(weights[i] + (STREAMS_AT_ONCE * HIDDEN + unit) * WIDTH);
                totals[i] = madd(hidden[unit], load(weights[i] + unit * WIDTH), totals[i]);
            }
        }
        ROLLED for (idx i = 0; i < min((idx)STREAMS_AT_ONCE, end - first); i++) store(
            after_excite(ARGS, slot_start(first + i, CHANNELS), totals[i]), gates + (first + i) * WIDTH);
    }
}

#endif
