/* Reductions on a CPU: a work-item streams through OUTPUT_RUN of the outer results, or through one part of
 * one. device/opencl/reduce.c explains the coordinates. */

#if IN_PARTS
#define PARTIALS ((__global TOTAL(state) *)partial_memory)
#define MERGING (phase == 1)
#else
#define PARTIALS ((__global TOTAL(state) *)0)
#define MERGING false
#endif

/* Part `part` of `count` things starts here. */
#define PART_START(part, count) ((idx)((long)(count) * (part) / PARTS))

INLINE TOTAL(state) merge_parts(PARAMS, const idx output) {
    TOTAL(state) total = PARTIALS[output * PARTS];
    for (idx part = 1; part < PARTS; part++) TOTAL(merge)(&total, PARTIALS[output * PARTS + part]);
    return total;
}

#if ALONG_LANES
/* Merges the terms from `first` to `end` of one row, in blocks of vectors of N. */
#define ADD_BLOCKS(N, total, first, end)                                                                     \
    for (idx at = first; at < end; at += BLOCK * N) {                                                        \
        const idx stop = min(at + BLOCK * N, end);                                                           \
        PASTE(state, N) block;                                                                               \
        PASTE(start, N)(ARGS, outer, step, at, &block);                                                      \
        for (idx inner = at + N; inner < stop; inner += N) PASTE(add, N)(ARGS, outer, step, inner, &block);  \
        PASTE(close, N)(&block, (stop - at) / N);                                                            \
        PASTE(merge, N)(&total, block);                                                                      \
    }

INLINE state1 reduce_part(PARAMS, const idx outer, const idx part) {
    const idx first = PART_START(part, STEPS * INNER), end = PART_START(part + 1, STEPS * INNER);
    WIDE(state) lanes = {0};
    state1 total = {0};
    for (idx step = first / INNER; step * INNER < end; step++) {
        const idx from = max(first - step * INNER, (idx)0), to = min(end - step * INNER, INNER);
        const idx tail = to - (to - from) % WIDTH;
        ADD_BLOCKS(WIDTH, lanes, from, tail);
        if (WIDTH > 1) ADD_BLOCKS(1, total, tail, to);
    }
    for (int lane = 0; lane < WIDTH; lane++) merge1(&total, lane_of(&lanes, lane));
    return total;
}

KERNEL {
    BIND_ARGS;
    const idx item = get_group_id(0), part = item % PARTS,
              first = (MERGING ? item : item / PARTS) * OUTPUT_RUN;
    for (idx outer = first; outer < min(first + OUTPUT_RUN, OUTER); outer++) {
        const state1 total = MERGING ? merge_parts(ARGS, outer) : reduce_part(ARGS, outer, part);
        if (IN_PARTS && !MERGING)
            PARTIALS[outer * PARTS + part] = total;
        else
            finish(ARGS, outer, 0, total);
    }
}
#else
/* A ragged last vector moves back to end at the edge; what it shares with its neighbour comes out the same.
 */
#define COLUMN(vector) min((vector)*WIDTH, INNER - WIDTH)

INLINE void reduce_part(PARAMS, const idx outer, const idx first, const idx count, const idx part,
                        WIDE(state) * totals) {
    const idx end = PART_START(part + 1, STEPS);
    for (idx v = 0; v < count; v++) totals[v].count = 0.0f;
    for (idx at = PART_START(part, STEPS); at < end; at += BLOCK) {
        const idx stop = min(at + BLOCK, end);
        WIDE(state) blocks[MAX_VECTOR_RUN];
        for (idx v = 0; v < count; v++) WIDE(start)(ARGS, outer, at, COLUMN(first + v), &blocks[v]);
        for (idx step = at + 1; step < stop; step++) {
            for (idx v = 0; v < count; v++) WIDE(add)(ARGS, outer, step, COLUMN(first + v), &blocks[v]);
        }
        for (idx v = 0; v < count; v++) {
            WIDE(close)(&blocks[v], stop - at);
            WIDE(merge)(&totals[v], blocks[v]);
        }
    }
}

KERNEL {
    BIND_ARGS;
    const idx vectors = CEIL_DIV(INNER, WIDTH), runs = CEIL_DIV(vectors, VECTOR_RUN);
    const idx item = get_group_id(0), part = item % PARTS, piece = MERGING ? item : item / PARTS;
    const idx first = piece % runs * VECTOR_RUN, count = min(VECTOR_RUN, vectors - first);
    const idx first_outer = piece / runs * OUTPUT_RUN;
    for (idx outer = first_outer; outer < min(first_outer + OUTPUT_RUN, OUTER); outer++) {
        WIDE(state) totals[MAX_VECTOR_RUN];
        if (!MERGING) reduce_part(ARGS, outer, first, count, part, totals);
        _Pragma("nounroll") for (idx v = 0; v < count; v++) {
            const idx output = outer * vectors + first + v;
            if (IN_PARTS && !MERGING)
                PARTIALS[output * PARTS + part] = totals[v];
            else
                finish(ARGS, outer, COLUMN(first + v), MERGING ? merge_parts(ARGS, output) : totals[v]);
        }
    }
}
#endif
