/* Reductions on a CPU: a work-item streams through OUTPUT_RUN of the outer results, or through one part of
 * one. device/opencl/codegen/reduce.c explains the coordinates. */

#if IN_PARTS
#define PARTIALS ((__global TOTAL(state) *)partial_memory)
#else
#define PARTIALS ((__global TOTAL(state) *)0)
#endif

/* Part `part` of `count` things starts here. */
#define PART_START(part, count) ((idx)((long)(count) * (part) / PARTS))

/* A core reads faster from several places at once, so a long run of terms is cut into STRANDS
 * equal pieces that are walked side by side. */

INLINE TOTAL(state) merge_parts(PARAMS, const idx output) {
    TOTAL(state) total = PARTIALS[output * PARTS];
    for (idx part = 1; part < PARTS; part++) TOTAL(merge)(&total, PARTIALS[output * PARTS + part]);
    return total;
}

#if ALONG_LANES
/* Merges the terms from `first` to `end` of one row, in blocks of vectors of N, and in as many strands. */
#define ADD_BLOCKS(N, strands, total, first, end)                                                            \
    for (idx at = first, length = (end - first) / strands; at < first + length; at += BLOCK / strands * N) { \
        const idx stop = min(at + BLOCK / strands * N, first + length);                                      \
        PASTE(state, N) block;                                                                               \
        PASTE(start, N)(ARGS, outer, step, at, &block);                                                      \
        UNROLL for (int s = 1; s < strands; s++) PASTE(add, N)(ARGS, outer, step, at + s * length, &block);  \
        for (idx inner = at + N; inner < stop; inner += N) {                                                 \
            UNROLL for (int s = 0; s < strands; s++)                                                         \
                PASTE(add, N)(ARGS, outer, step, inner + s * length, &block);                                \
        }                                                                                                    \
        PASTE(close, N)(&block, (stop - at) / N * strands);                                                  \
        PASTE(merge, N)(&total, block);                                                                      \
    }

INLINE state1 reduce_part(PARAMS, const idx outer, const idx part) {
    const idx first = PART_START(part, STEPS * INNER), end = PART_START(part + 1, STEPS * INNER);
    WIDE(state) lanes = {0};
    state1 total = {0};
    for (idx step = first / INNER; step * INNER < end; step++) {
        const idx from = max(first - step * INNER, (idx)0), to = min(end - step * INNER, INNER);
        const idx tail = to - (to - from) % (STRANDS * WIDTH);
        ADD_BLOCKS(WIDTH, STRANDS, lanes, from, tail);
        if (STRANDS * WIDTH > 1) ADD_BLOCKS(1, 1, total, tail, to);
    }
    for (int lane = 0; lane < WIDTH; lane++) merge1(&total, lane_of(&lanes, lane));
    return total;
}

INLINE void run_piece(PARAMS, const idx piece, const idx part, const bool merging) {
    for (idx outer = piece * OUTPUT_RUN; outer < min((piece + 1) * OUTPUT_RUN, OUTER); outer++) {
        const state1 total = merging ? merge_parts(ARGS, outer) : reduce_part(ARGS, outer, part);
        if (IN_PARTS && !merging)
            PARTIALS[outer * PARTS + part] = total;
        else
            finish(ARGS, outer, 0, total);
    }
}
#else
/* A ragged last vector moves back to end at the edge; what it shares with its neighbour comes out the same.
 */
#define COLUMN(vector) min((vector)*WIDTH, INNER - WIDTH)

/* Merges `length` steps from `begin`, and the same in each further strand. */
INLINE void add_steps(PARAMS, const idx outer, const idx first, const idx count, const idx begin,
                      const idx length, const int strands, WIDE(state) * totals) {
    for (idx at = begin; at < begin + length; at += BLOCK / strands) {
        const idx stop = min(at + BLOCK / strands, begin + length);
        WIDE(state) blocks[MAX_VECTOR_RUN];
        for (idx step = at; step < stop; step++) {
            for (idx v = 0; v < count; v++) {
                WIDE(state) block;
                if (step == at) {
                    WIDE(start)(ARGS, outer, step, COLUMN(first + v), &block);
                } else {
                    block = blocks[v];
                    WIDE(add)(ARGS, outer, step, COLUMN(first + v), &block);
                }
                UNROLL for (int s = 1; s < STRANDS; s++) {
                    if (s < strands) WIDE(add)(ARGS, outer, step + s * length, COLUMN(first + v), &block);
                }
                blocks[v] = block;
            }
        }
        for (idx v = 0; v < count; v++) {
            WIDE(close)(&blocks[v], (stop - at) * strands);
            WIDE(merge)(&totals[v], blocks[v]);
        }
    }
}

INLINE void reduce_part(PARAMS, const idx outer, const idx first, const idx count, const idx part,
                        WIDE(state) * totals) {
    const idx begin = PART_START(part, STEPS), steps = PART_START(part + 1, STEPS) - begin;
    for (idx v = 0; v < count; v++) totals[v].count = 0.0f;
    add_steps(ARGS, outer, first, count, begin, steps / STRANDS, STRANDS, totals);
    if (STRANDS > 1 && STEPS % (PARTS * STRANDS) != 0)
        add_steps(ARGS, outer, first, count, begin + steps - steps % STRANDS, steps % STRANDS, 1, totals);
}

INLINE void run_piece(PARAMS, const idx piece, const idx part, const bool merging) {
    const idx vectors = CEIL_DIV(INNER, WIDTH), runs = CEIL_DIV(vectors, VECTOR_RUN);
    const idx first = piece % runs * VECTOR_RUN, count = min(VECTOR_RUN, vectors - first);
    const idx first_outer = piece / runs * OUTPUT_RUN;
    for (idx outer = first_outer; outer < min(first_outer + OUTPUT_RUN, OUTER); outer++) {
        WIDE(state) totals[MAX_VECTOR_RUN];
        if (!merging) reduce_part(ARGS, outer, first, count, part, totals);
        _Pragma("nounroll") for (idx v = 0; v < count; v++) {
            const idx output = outer * vectors + first + v;
            if (IN_PARTS && !merging)
                PARTIALS[output * PARTS + part] = totals[v];
            else
                finish(ARGS, outer, COLUMN(first + v), merging ? merge_parts(ARGS, output) : totals[v]);
        }
    }
}
#endif

#if LAST_MERGES
/* OpenCL promises nothing between work-groups, but a processor's cores share one coherent memory. */
#if defined(__x86_64__) || defined(__aarch64__)
#define FENCE __atomic_thread_fence(__ATOMIC_SEQ_CST)
#else
#define FENCE mem_fence(CLK_GLOBAL_MEM_FENCE)
#endif

KERNEL {
    BIND_ARGS;
    const idx item = get_group_id(0), piece = item / PARTS;
    run_piece(ARGS, piece, item % PARTS, false);
    FENCE;
    if (atomic_inc(arrivals + piece) < PARTS - 1) return;
    FENCE;
    arrivals[piece] = 0;
    run_piece(ARGS, piece, 0, true);
}
#else
KERNEL {
    BIND_ARGS;
    const idx item = get_group_id(0);
#if IN_PARTS
    run_piece(ARGS, phase == 1 ? item : item / PARTS, item % PARTS, phase == 1);
#else
    run_piece(ARGS, item, 0, false);
#endif
}
#endif
