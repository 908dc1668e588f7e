/* Attention, or its gradient, with a task for SPAN queries of one head. Vectors lie along a panel of queries,
 * so the softmax needs no sums across lanes, and the keys and values are never transposed. The scores exist
 * for one BLOCK of keys at a time.
 *
 * WIDTH, TILE_ROWS, TILE_VECTORS   the tile of cpu/tile.cl
 * PITCH                            floats for a packed row: both widths fit, in whole panels
 * KEY_FLOATS                       floats for all packed rows of a head, and for a tile more
 * and all that ops/attention.cl takes */
#include "codegen/worker.cl"
#include "cpu/exp.cl"
#include "cpu/region.cl"
#include "cpu/tile.cl"
#include "cpu/transpose.cl"
#include "ops/attention.cl"

#define PANEL_FLOATS ((PITCH + TILE_ROWS) * PANEL)

/* Rows [first, first + count) as [row][PITCH]; zeros from row `limit` on, and after the width. */
#define PACK_ROWS(to, operand, width, first, count, limit)                                                   \
    for (idx row = 0; row < (count); row++) {                                                                \
        const int filled = (first) + row < (limit) ? (width) : 0;                                            \
        for (int i = 0; i < filled; i += LOAD_WIDTH)                                                         \
            STORE_GLOBAL(float, LOAD_WIDTH, PIECE_OF(operand, head, (first) + row, i),                       \
                         (to) + row * PITCH + i);                                                            \
        for (int i = filled; i < PITCH; i++) (to)[row * PITCH + i] = 0;                                      \
    }

INLINE void transpose_panel(target columns, source rows, int width) {
    ROLLED for (int j = 0; j < TILE_VECTORS; j++) transpose_rows(
        rows + j * WIDTH * PITCH, PITCH, CEIL_DIV(width, WIDTH) * WIDTH, columns + j * WIDTH, PANEL);
}

INLINE void clear(target to, idx count) {
    for (idx i = 0; i < count; i += WIDTH) store((vec)0, to + i);
}

/* What the products ask for as they go, in this order: of the panel, of the next one, of the head, of the
 * next. */
enum { OWN_RESULT, NEXT_Q, NEXT_DY, NEXT_Y, OWN_DK, OWN_DV, NEXT_K, NEXT_V, WISHES };

typedef struct {
    region regions[WISHES];
    int first; /* that may have lines left */
} wishes;

#define ROWS_REGION(x, head, first, count, width)                                                            \
    region_of(ROWS_OF(x, head) + (first)*x##_position, count, x##_position, width, x##_column)
#define RESULT_REGION(to, head, first, count, length, width)                                                 \
    region_of((to) + RESULT_ROW(head, first, length) * (width), count, (JOINED ? 3 : 1) * HEADS * (width),   \
              width, 1)

INLINE void request_some(wishes *w) {
    while (w->first < WISHES - 1 && w->regions[w->first].runs <= 0) w->first++;
    if (FAMILY_CPU) request_lines(&w->regions[w->first], (GRADIENT ? 6 : 12) * WIDTH / 16);
}

/* sums[i] (+)= the sum over k of left[i * row_step + k * step] * right[k], for a panel of columns. */
INLINE void multiply(wishes *w, target sums, idx sum_pitch, bool adds, idx count, source left, idx row_step,
                     idx step, source right, idx right_pitch, idx steps) {
    ROLLED for (idx first = 0; first < count; first += TILE_ROWS) {
        source rows[TILE_ROWS];
        tile t;
        request_some(w);
        EACH_ROW(i) rows[i] = left + (first + i) * row_step;
        tile_clear(&t);
        tile_accumulate(&t, rows, step, right, right_pitch, steps);
        tile_merge(&t, sums + first * sum_pitch, sum_pitch, !adds);
    }
}

/* products[key] = the packed row of that key times the columns of the panel. */
INLINE void dot_rows(wishes *w, target products, source rows, idx count, source columns, int width) {
    multiply(w, products, PANEL, false, count, rows, PITCH, 1, columns, PANEL, width);
}

/* sums[column] += that column of the packed rows times their weights. */
INLINE void mix_rows(wishes *w, target sums, source rows, idx count, source weights, int width) {
    multiply(w, sums, PANEL, true, width, rows, 1, PITCH, weights, PANEL, count);
}

typedef union {
    vec all;
    float each[WIDTH];
} lanes;

/* The scores of one key for the vector of queries from `query` on. */
INLINE vec scores_of(PARAMS, vec products, idx head, idx query, idx key) {
    lanes scores = {products * scale};
#if HAS_MASK
    source biases = MASK_OF(head) + key * MASK_KEY;
    if (MASK_QUERY == 0) {
        scores.all += *biases;
    } else if (query + WIDTH <= QUERIES) {
        scores.all += gather(biases + query * MASK_QUERY, MASK_QUERY);
    } else {
        lanes rest = {0};
        for (int i = 0; i < QUERIES - query; i++) rest.each[i] = biases[(query + i) * MASK_QUERY];
        scores.all += rest.all;
    }
#endif
    if (!CAUSAL || key <= query) return scores.all;
    lanes numbers;
    UNROLL for (int i = 0; i < WIDTH; i++) numbers.each[i] = i;
    return numbers.all < (float)(key - query) ? -INFINITY : scores.all;
}

/* Packed rows to positions [first, first + count) of `length`. */
INLINE void write_rows(PARAMS, target to, source rows, idx head, idx first, idx count, idx length,
                       int width) {
    for (idx row = 0; row < count; row++)
        for (int i = 0; i < width; i += LOAD_WIDTH)
            STORE_GLOBAL(float, LOAD_WIDTH, LOAD_GLOBAL(float, LOAD_WIDTH, rows + row * PITCH + i),
                         to + RESULT_ROW(head, first + row, length) * width + i);
}

typedef struct {
    target keys, values, dk, dv;                                 /* packed rows of the head */
    target query_rows, query_columns, dy_rows, dy_columns, sums; /* of a panel */
    target weights, slopes;                                      /* [BLOCK][PANEL] */
} memory;

/* The sums pass through the rows of the queries, which are done with. */
INLINE void write_panel(PARAMS, const memory *m, idx head, idx query, int width) {
    ROLLED for (int i = 0; i < width; i += WIDTH)
        transpose_rows(m->sums + i * PANEL, PANEL, PANEL, m->query_rows + i, PITCH);
    write_rows(ARGS, result, m->query_rows, head, query, min((idx)PANEL, QUERIES - query), QUERIES, width);
}

#if !GRADIENT

INLINE void scale_sums(target sums, vec factor) {
    for (int i = 0; i < VALUE_WIDTH; i++) store(load(sums + i * PANEL) * factor, sums + i * PANEL);
}

/* The softmax is taken as the keys come: when the largest score rises, what was summed so far shrinks. */
INLINE void visit_panel(PARAMS, const memory *m, wishes *w, idx head, idx query, idx end) {
    vec largest[TILE_VECTORS], total[TILE_VECTORS];
    EACH_VECTOR(j) largest[j] = -INFINITY, total[j] = 0;
    for (idx first = 0; first < end; first += BLOCK) {
        const idx count = min((idx)BLOCK, end - first);
        dot_rows(w, m->weights, m->keys + first * PITCH, count, m->query_columns, KEY_WIDTH);
        ROLLED for (int j = 0; j < TILE_VECTORS; j++) {
            target weights = m->weights + j * WIDTH;
            vec peak = largest[j], sum = 0;
            for (idx key = 0; key < count; key++) {
                vec scores =
                    scores_of(ARGS, load(weights + key * PANEL), head, query + j * WIDTH, first + key);
                peak = scores > peak ? scores : peak;
                store(scores, weights + key * PANEL);
            }
            const vec shift = SHIFT(peak), shrink = exp_below_zero(largest[j] - shift);
            for (idx key = 0; key < count; key++) {
                vec weight = exp_below_zero(load(weights + key * PANEL) - shift);
                sum += weight;
                store(weight, weights + key * PANEL);
            }
            if (first > 0) scale_sums(m->sums + j * WIDTH, shrink);
            total[j] = total[j] * shrink + sum;
            largest[j] = peak;
        }
        mix_rows(w, m->sums, m->values + first * PITCH, count, m->weights, VALUE_WIDTH);
    }
    ROLLED for (int j = 0; j < TILE_VECTORS; j++) {
        const lanes shift = {SHIFT(largest[j])}, inverse = {INVERSE(total[j])};
        scale_sums(m->sums + j * WIDTH, inverse.all);
#if KEEPS_STATISTICS
        for (int i = 0; i < WIDTH && query + j * WIDTH + i < QUERIES; i++)
            vstore2((float2)(shift.each[i], inverse.each[i]), ROW_INDEX(head, query + j * WIDTH + i, QUERIES),
                    statistics);
#endif
    }
    write_panel(ARGS, m, head, query, VALUE_WIDTH);
}

#else

INLINE float dot_values(source a, source b) {
    lanes parts = {0};
    float sum = 0;
    for (int i = 0; i + WIDTH <= VALUE_WIDTH; i += WIDTH)
        parts.all = madd(load(a + i), load(b + i), parts.all);
    for (int i = VALUE_WIDTH / WIDTH * WIDTH; i < VALUE_WIDTH; i++) sum += a[i] * b[i];
    UNROLL for (int i = 0; i < WIDTH; i++) sum += parts.each[i];
    return sum;
}

/* sums[key] += that key's factors times the packed rows of the panel's queries. */
INLINE void spread_to_keys(wishes *w, target sums, source factors, idx count, source rows, int width,
                           idx queries) {
    ROLLED for (int i = 0; i < width; i += PANEL)
        multiply(w, sums + i, PITCH, true, count, factors, PANEL, 1, rows + i, PITCH, queries);
}

INLINE void visit_panel(PARAMS, const memory *m, wishes *w, idx head, idx query, idx end) {
    const idx queries = min((idx)PANEL, QUERIES - query);
    PACK_ROWS(m->dy_rows, dy, VALUE_WIDTH, query, PANEL, QUERIES);
    lanes shift[TILE_VECTORS], inverse[TILE_VECTORS], offset[TILE_VECTORS];
    for (int i = 0; i < PANEL; i++) {
        const idx row = ROW_INDEX(head, min(query + i, QUERIES - 1), QUERIES);
        shift[i / WIDTH].each[i % WIDTH] = statistics[2 * row];
        inverse[i / WIDTH].each[i % WIDTH] = statistics[2 * row + 1];
        offset[i / WIDTH].each[i % WIDTH] = dot_values(m->dy_rows + i * PITCH, y + row * VALUE_WIDTH);
    }
    transpose_panel(m->dy_columns, m->dy_rows, VALUE_WIDTH);
    for (idx first = 0; first < end; first += BLOCK) {
        const idx count = min((idx)BLOCK, end - first);
        dot_rows(w, m->weights, m->keys + first * PITCH, count, m->query_columns, KEY_WIDTH);
        dot_rows(w, m->slopes, m->values + first * PITCH, count, m->dy_columns, VALUE_WIDTH);
        ROLLED for (int j = 0; j < TILE_VECTORS; j++) {
            for (idx key = 0, at = j * WIDTH; key < count; key++, at += PANEL) {
                vec scores = scores_of(ARGS, load(m->weights + at), head, query + j * WIDTH, first + key);
                vec weight = exp_below_zero(scores - shift[j].all) * inverse[j].all;
                store(weight, m->weights + at);
                store(weight * (load(m->slopes + at) - offset[j].all) * scale, m->slopes + at);
            }
        }
        /* The last tile may reach keys that these queries do not see. */
        const idx spare = (CEIL_DIV(count, TILE_ROWS) * TILE_ROWS - count) * PANEL;
        clear(m->weights + count * PANEL, spare);
        clear(m->slopes + count * PANEL, spare);
        mix_rows(w, m->sums, m->keys + first * PITCH, count, m->slopes, KEY_WIDTH);
        if (KEEPS_DK)
            spread_to_keys(w, m->dk + first * PITCH, m->slopes, count, m->query_rows, KEY_WIDTH, queries);
        if (KEEPS_DV)
            spread_to_keys(w, m->dv + first * PITCH, m->weights, count, m->dy_rows, VALUE_WIDTH, queries);
    }
    write_panel(ARGS, m, head, query, KEY_WIDTH);
}

#endif

INLINE void wish_for_head(PARAMS, wishes *w, idx head, idx next_head) {
    for (int i = 0; i < WISHES; i++) w->regions[i].runs = 0;
#if GRADIENT && KEEPS_DK
    w->regions[OWN_DK] = RESULT_REGION(DK, head, 0, KEYS, KEYS, KEY_WIDTH);
#endif
#if GRADIENT && KEEPS_DV
    w->regions[OWN_DV] = RESULT_REGION(DV, head, 0, KEYS, KEYS, VALUE_WIDTH);
#endif
    w->regions[NEXT_K] = ROWS_REGION(k, next_head, 0, KEYS, KEY_WIDTH);
    w->regions[NEXT_V] = ROWS_REGION(v, next_head, 0, KEYS, VALUE_WIDTH);
}

INLINE void wish_for_panel(PARAMS, wishes *w, idx head, idx query, idx next_head, idx next) {
    const idx count = min((idx)PANEL, QUERIES - next);
    w->first = 0;
    w->regions[OWN_RESULT] = RESULT_REGION(result, head, query, min((idx)PANEL, QUERIES - query), QUERIES,
                                           GRADIENT ? KEY_WIDTH : VALUE_WIDTH);
    w->regions[NEXT_Q] = ROWS_REGION(q, next_head, next, count, KEY_WIDTH);
#if GRADIENT
    w->regions[NEXT_DY] = ROWS_REGION(dy, next_head, next, count, VALUE_WIDTH);
    w->regions[NEXT_Y] = region_of(y + ROW_INDEX(next_head, next, QUERIES) * VALUE_WIDTH, count,
                                   HEADS * VALUE_WIDTH, VALUE_WIDTH, 1);
#endif
}

KERNEL {
    BIND_ARGS;
    target of_panel = OWN_SCRATCH, of_block = of_panel + 5 * PANEL_FLOATS,
           of_head = of_block + 2 * BLOCK * PANEL;
    const memory m = {of_head,
                      of_head + KEY_FLOATS,
                      of_head + 2 * KEY_FLOATS,
                      of_head + 3 * KEY_FLOATS,
                      of_panel,
                      of_panel + PANEL_FLOATS,
                      of_panel + 2 * PANEL_FLOATS,
                      of_panel + 3 * PANEL_FLOATS,
                      of_panel + 4 * PANEL_FLOATS,
                      of_block,
                      of_block + BLOCK * PANEL};
    const idx spans = CEIL_DIV(QUERIES, SPAN);
    FOR_EACH_TASK(task) {
        const idx head = task / spans, start = task % spans * SPAN, end = min(start + SPAN, QUERIES);
        const idx next = min(LIKELY_AFTER(task), TASKS - 1);
        wishes w;
        wish_for_head(ARGS, &w, head, next / spans);
        PACK_ROWS(m.keys, k, KEY_WIDTH, 0, KEY_FLOATS / PITCH, KEYS);
        PACK_ROWS(m.values, v, VALUE_WIDTH, 0, KEY_FLOATS / PITCH, KEYS);
        if (GRADIENT) clear(m.dk, 2 * KEY_FLOATS);
        for (idx query = start; query < end; query += PANEL) {
            const bool ends = query + PANEL >= end;
            wish_for_panel(ARGS, &w, head, query, ends ? next / spans : head,
                           ends ? next % spans * SPAN : query + PANEL);
            PACK_ROWS(m.query_rows, q, KEY_WIDTH, query, PANEL, QUERIES);
            transpose_panel(m.query_columns, m.query_rows, KEY_WIDTH);
            clear(m.sums, PANEL_FLOATS);
            visit_panel(ARGS, &m, &w, head, query, CAUSAL ? min(KEYS, query + PANEL) : KEYS);
        }
#if GRADIENT && KEEPS_DK
        write_rows(ARGS, DK, m.dk, head, 0, KEYS, KEYS, KEY_WIDTH);
#endif
#if GRADIENT && KEEPS_DV
        write_rows(ARGS, DV, m.dv, head, 0, KEYS, KEYS, VALUE_WIDTH);
#endif
    }
}
