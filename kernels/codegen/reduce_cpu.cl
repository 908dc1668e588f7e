/* Reductions on a CPU: a work-item streams through OUTPUT_RUN of the outer results, or through one split of
 * one. device/opencl/codegen/reduce.c explains the coordinates.
 *
 * OUTER, STEPS, INNER   their extents
 * VECTOR_RUN            the vectors of results that an item sums side by side; at most MAX_VECTOR_RUN
 * INTERLEAVE            the streams in which it reads its terms
 * IN_SPLITS, SPLITS     whether several items share a result, and how many
 * LAST_MERGES           whether the last of those to end also merges the splits */

#if IN_SPLITS
#define PARTIALS ((__global TOTAL(state) *)partial_memory)
#else
#define PARTIALS ((__global TOTAL(state) *)0)
#endif

/* Split `split` of `count` things starts here. */
#define SPLIT_START(split, count) ((idx)((long)(count) * (split) / SPLITS))

/* A core reads faster from several places at once, so a long run of terms is cut into INTERLEAVE
 * equal pieces that are walked side by side. */

INLINE TOTAL(state) merge_splits(PARAMS, const idx output) {
    TOTAL(state) total = PARTIALS[output * SPLITS];
    for (idx split = 1; split < SPLITS; split++) TOTAL(merge)(&total, PARTIALS[output * SPLITS + split]);
    return total;
}

#if ALONG_LANES
/* Merges the terms from `first` to `end` of one row, in blocks of vectors of N, and in as many pieces. */
#define ADD_BLOCKS(N, interleave, total, first, end)                                                         \
    for (idx at = first, length = (end - first) / interleave; at < first + length;                           \
         at += BLOCK / interleave * N) {                                                                     \
        const idx stop = min(at + BLOCK / interleave * N, first + length);                                   \
        PASTE(state, N) block;                                                                               \
        PASTE(start, N)(ARGS, outer, step, at, &block);                                                      \
        UNROLL for (int s = 1; s < interleave; s++)                                                          \
            PASTE(add, N)(ARGS, outer, step, at + s * length, &block);                                       \
        for (idx inner = at + N; inner < stop; inner += N) {                                                 \
            UNROLL for (int s = 0; s < interleave; s++)                                                      \
                PASTE(add, N)(ARGS, outer, step, inner + s * length, &block);                                \
        }                                                                                                    \
        PASTE(close, N)(&block, (stop - at) / N * interleave);                                               \
        PASTE(merge, N)(&total, block);                                                                      \
    }

INLINE state1 reduce_split(PARAMS, const idx outer, const idx split) {
    const idx first = SPLIT_START(split, STEPS * INNER), end = SPLIT_START(split + 1, STEPS * INNER);
    WIDE(state) lanes = {0};
    state1 total = {0};
    for (idx step = first / INNER; step * INNER < end; step++) {
        const idx from = max(first - step * INNER, (idx)0), to = min(end - step * INNER, INNER);
        const idx tail = to - (to - from) % (INTERLEAVE * WIDTH);
        ADD_BLOCKS(WIDTH, INTERLEAVE, lanes, from, tail);
        if (INTERLEAVE * WIDTH > 1) ADD_BLOCKS(1, 1, total, tail, to);
    }
    for (int lane = 0; lane < WIDTH; lane++) merge1(&total, lane_of(&lanes, lane));
    return total;
}

INLINE void run_piece(PARAMS, const idx piece, const idx split, const bool merging) {
    for (idx outer = piece * OUTPUT_RUN; outer < min((piece + 1) * OUTPUT_RUN, OUTER); outer++) {
        const state1 total = merging ? merge_splits(ARGS, outer) : reduce_split(ARGS, outer, split);
        if (IN_SPLITS && !merging)
            PARTIALS[outer * SPLITS + split] = total;
        else
            finish(ARGS, outer, 0, total);
    }
}
#else
/* A ragged last vector moves back to end at the edge; what it shares with its neighbour comes out the same.
 */
#define COLUMN(vector) min((vector)*WIDTH, INNER - WIDTH)

/* Merges `length` steps from `begin`, and the same in each further piece. */
INLINE void add_steps(PARAMS, const idx outer, const idx first, const idx count, const idx begin,
                      const idx length, const int interleave, WIDE(state) * totals) {
    for (idx at = begin; at < begin + length; at += BLOCK / interleave) {
        const idx stop = min(at + BLOCK / interleave, begin + length);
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
                UNROLL for (int s = 1; s < INTERLEAVE; s++) {
                    if (s < interleave) WIDE(add)(ARGS, outer, step + s * length, COLUMN(first + v), &block);
                }
                blocks[v] = block;
            }
        }
        for (idx v = 0; v < count; v++) {
            WIDE(close)(&blocks[v], (stop - at) * interleave);
            WIDE(merge)(&totals[v], blocks[v]);
        }
    }
}

INLINE void reduce_split(PARAMS, const idx outer, const idx first, const idx count, const idx split,
                         WIDE(state) * totals) {
    const idx begin = SPLIT_START(split, STEPS), steps = SPLIT_START(split + 1, STEPS) - begin;
    for (idx v = 0; v < count; v++) totals[v].count = 0.0f;
    add_steps(ARGS, outer, first, count, begin, steps / INTERLEAVE, INTERLEAVE, totals);
    if (INTERLEAVE > 1 && STEPS % (SPLITS * INTERLEAVE) != 0)
        add_steps(ARGS, outer, first, count, begin + steps - steps % INTERLEAVE, steps % INTERLEAVE, 1,
                  totals);
}

INLINE void run_piece(PARAMS, const idx piece, const idx split, const bool merging) {
    const idx vectors = CEIL_DIV(INNER, WIDTH), runs = CEIL_DIV(vectors, VECTOR_RUN);
    const idx first = piece % runs * VECTOR_RUN, count = min(VECTOR_RUN, vectors - first);
    const idx first_outer = piece / runs * OUTPUT_RUN;
    for (idx outer = first_outer; outer < min(first_outer + OUTPUT_RUN, OUTER); outer++) {
        WIDE(state) totals[MAX_VECTOR_RUN];
        if (!merging) reduce_split(ARGS, outer, first, count, split, totals);
        _Pragma("nounroll") for (idx v = 0; v < count; v++) {
            const idx output = outer * vectors + first + v;
            if (IN_SPLITS && !merging)
                PARTIALS[output * SPLITS + split] = totals[v];
            else
                finish(ARGS, outer, COLUMN(first + v), merging ? merge_splits(ARGS, output) : totals[v]);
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
    const idx item = get_group_id(0), piece = item / SPLITS;
    run_piece(ARGS, piece, item % SPLITS, false);
    FENCE;
    if (atomic_inc(arrivals + piece) < SPLITS - 1) return;
    FENCE;
    arrivals[piece] = 0;
    run_piece(ARGS, piece, 0, true);
}
#else
KERNEL {
    BIND_ARGS;
    const idx item = get_group_id(0);
#if IN_SPLITS
    run_piece(ARGS, phase == 1 ? item : item / SPLITS, item % SPLITS, phase == 1);
#else
    run_piece(ARGS, item, 0, false);
#endif
}
#endif
