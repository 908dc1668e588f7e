/* A stable merge sort of each lane, in which every entry works out its own place, and only the first K of a
 * run are kept. The first pass sorts runs of SPAN elements: by counting, or for a small K by selecting. Each
 * later one merges WAYS runs, which cover SPAN elements each, by bisection. A pass has no barriers and no
 * order among its items.
 *
 * LENGTH, INNER        x is [outer, LENGTH, INNER]
 * IS_FLOAT, SMALLEST   whether it holds floats, and whether the order rises
 * FIRST_PASS, KEPT     whether this is that pass, and K if it selects or else 0
 * COVERED              the elements that a merged run covers */

/* The entries that a lane has in runs that cover `covered` elements each; the last run may be shorter. */
INLINE idx lane_entries(PARAMS, idx covered) {
    idx kept = min(covered, (idx)K);
    return LENGTH / covered * kept + min(kept, (idx)(LENGTH % covered));
}

/* Writes an entry of a new run, each of which covers `covered` elements. */
INLINE void place(PARAMS, idx lane, idx covered, idx run_index, idx rank, long key, long position) {
    if (rank >= K) return;
    if (covered >= LENGTH) {
        result[(lane / INNER * K + rank) * INNER + lane % INNER] = position;
        return;
    }
    idx at = lane * lane_entries(ARGS, covered) + run_index * min(covered, (idx)K) + rank;
    new_keys[at] = key;
    new_positions[at] = position;
}

#if FIRST_PASS

/* An integer that rises in the order of the sort. */
INLINE long key_at(PARAMS, idx lane, idx position) {
#if IS_FLOAT
    float value = get(ARGS, lane / INNER, position, lane % INNER);
    int magnitude = as_int(value) & INT_MAX;
    long key = isnan(value) ? INT_MAX : as_int(value) < 0 ? -magnitude : magnitude;
#else
    long key = get(ARGS, lane / INNER, position, lane % INNER);
#endif
    return SMALLEST ? key : ~key;
}

#if KEPT
/* An item walks a run, and keeps its best K, which is the constant KEPT, in order. Few elements beat the last
 * of those. */
KERNEL {
    BIND_ARGS;
    const idx runs = CEIL_DIV(LENGTH, SPAN);
    FOR_EACH_ITEM(item) {
        const idx lane = item / (runs * INNER) * INNER + item % INNER, run_index = item / INNER % runs;
        const idx first = run_index * SPAN, count = min((idx)SPAN, LENGTH - first);
        long best[KEPT];
        int places[KEPT];
        UNROLL for (int i = 0; i < KEPT; i++) best[i] = LONG_MAX, places[i] = 0;
        for (int at = 0; at < count; at++) {
            long key = key_at(ARGS, lane, first + at);
            if (at >= KEPT && key >= best[KEPT - 1]) continue;
            int position = at;
            bool moves = false;
            UNROLL for (int i = 0; i < KEPT; i++) {
                moves = moves || i >= at || key < best[i];
                const long other = best[i];
                const int other_position = places[i];
                best[i] = moves ? key : other;
                places[i] = moves ? position : other_position;
                key = moves ? other : key;
                position = moves ? other_position : position;
            }
        }
        UNROLL for (int i = 0; i < KEPT; i++) {
            if (i < count) place(ARGS, lane, SPAN, run_index, i, best[i], first + places[i]);
        }
    }
}
#else
KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        idx lane = item / LENGTH, position = item % LENGTH, first = position / SPAN * SPAN, rank = 0;
        long key = key_at(ARGS, lane, position);
        for (idx other = first; other < min(first + SPAN, (idx)LENGTH) && rank < K; other++) {
            long other_key = key_at(ARGS, lane, other);
            rank += other_key < key || (other_key == key && other < position);
        }
        place(ARGS, lane, SPAN, position / SPAN, rank, key, position);
    }
}
#endif

#else

/* How many of a run's keys go before `key`. Equal ones do if the run is an earlier one. */
INLINE idx count_before(const __global long *sorted, idx count, long key, bool earlier) {
    idx low = 0;
    while (count > 0) {
        idx half_count = count / 2;
        long other = sorted[low + half_count];
        bool before = other < key || (earlier && other == key);
        low = before ? low + count - half_count : low;
        count = half_count;
    }
    return low;
}

KERNEL {
    BIND_ARGS;
    const idx runs = CEIL_DIV(LENGTH, SPAN), kept = min((idx)SPAN, (idx)K),
              entries = lane_entries(ARGS, SPAN);
    FOR_EACH_ITEM(item) {
        idx lane = item / entries, own = item % entries / kept, rank = item % entries % kept,
            first = own / WAYS * WAYS;
        long key = keys[item];
        for (idx other = first; other < min(first + WAYS, runs) && rank < K; other++) {
            idx count = other == own ? 0 : min(kept, (idx)(LENGTH - other * SPAN));
            rank += count_before(keys + lane * entries + other * kept, count, key, other < own);
        }
        place(ARGS, lane, COVERED, own / WAYS, rank, key, positions[item]);
    }
}

#endif
