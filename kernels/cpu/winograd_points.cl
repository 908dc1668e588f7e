/* Winograd's minimal filtering on POINTS (6 or 8) points: 0, pairs p and -p, and infinity.
 *
 * POINTS inputs d and r taps g give m = POINTS + 1 - r outputs y:
 *     y  = collect_m(scale * evaluate_r(g)  * spread(d))
 *     dg = collect_r(scale * evaluate_m(dy) * spread(d))
 * where collect is the transpose of evaluate. In two dimensions each applies along both axes, so 16 outputs
 * take 36 products in place of 144 for a 3x3 filter, and 64 in place of 400 for a 5x5 one.
 *
 * TAPS_H, TAPS_W   the filter's size: r along each axis */
#ifndef CPU_WINOGRAD_POINTS_CL
#define CPU_WINOGRAD_POINTS_CL

#include "cpu/vector.cl"

#define PAIRS (POINTS / 2 - 1)
#define IMAGE_TILE_H (POINTS + 1 - TAPS_H)
#define IMAGE_TILE_W (POINTS + 1 - TAPS_W)

#define EACH(i, count) UNROLL for (int i = 0; i < (count); i++)
/* Unrolling whole transforms along a line doubles the build time and gains nothing. */
#define EACH_LINE(i) ROLLED for (int i = 0; i < POINTS; i++)

/* A pair's positive point to a power. Points that lie nearly reciprocal lose the fewest digits, and these
 * have powers that are exact in a float. */
INLINE float power(int pair, int exponent) {
    float p = PAIRS == 2 ? (pair == 0 ? 0.625f : 1.5f) : (pair == 0 ? 1.0f : pair == 1 ? 0.5f : 2.0f);
    return (exponent & 1 ? p : 1.0f) * (exponent & 2 ? p * p : 1.0f) * (exponent & 4 ? p * p * p * p : 1.0f);
}

/* Weighs d by the coefficients of the product of (x^2 - p^2) over the other pairs. */
INLINE vec other_pairs(int pair, const vec *d) {
    float first = power((pair + 1) % PAIRS, 2), second = power((pair + 2) % PAIRS, 2);
    if (PAIRS == 2) return madd(-first, d[0], d[2]);
    return madd(first * second, d[0], madd(-(first + second), d[2], d[4]));
}

/* Weighs d, for each point, by the coefficients of the product of (x - p) over the other finite points. */
INLINE void spread(const vec *d, vec *v) {
    v[0] = madd(-power(0, 2), other_pairs(0, d), other_pairs(0, d + 2));
    EACH(pair, PAIRS) {
        vec even = other_pairs(pair, d + 2), odd = other_pairs(pair, d + 1);
        v[2 * pair + 1] = madd(power(pair, 1), odd, even);
        v[2 * pair + 2] = madd(-power(pair, 1), odd, even);
    }
    v[POINTS - 1] = madd(-power(0, 2), other_pairs(0, d + 1), other_pairs(0, d + 3));
}

/* The value of that product at its own point. */
INLINE float norm(int point) {
    if (point == POINTS - 1) return 1.0f;
    float square = point == 0 ? 0.0f : power((point - 1) / 2, 2), product = 1.0f;
    EACH(pair, PAIRS) product *= square == power(pair, 2) ? 2.0f * square : square - power(pair, 2);
    return product;
}

/* The scale is applied to the weights, or to their gradient. */
INLINE float scale(int row, int column) {
    return 1.0f / (norm(row) * norm(column));
}

/* The polynomial with `count` (at least 2) coefficients g, at each point. */
INLINE void evaluate(const vec *g, int count, vec *e) {
    e[0] = g[0];
    EACH(pair, PAIRS) {
        vec halves[2] = {g[0], g[1]};
        EACH(i, POINTS) {
            if (i >= 2 && i < count) halves[i % 2] = madd(power(pair, i / 2 * 2), g[i], halves[i % 2]);
        }
        e[2 * pair + 1] = madd(power(pair, 1), halves[1], halves[0]);
        e[2 * pair + 2] = madd(-power(pair, 1), halves[1], halves[0]);
    }
    e[POINTS - 1] = g[count - 1];
}

INLINE void collect(const vec *e, int count, vec *g) {
    EACH(i, POINTS) {
        if (i >= count) continue;
        /* Adding to -0 changes nothing, so the compiler may drop it. */
        vec sum = i == 0 ? e[0] : i == count - 1 ? e[POINTS - 1] : (vec)(-0.0f);
        EACH(pair, PAIRS) {
            vec plus = e[2 * pair + 1], minus = e[2 * pair + 2];
            sum = madd(power(pair, i), i % 2 ? plus - minus : plus + minus, sum);
        }
        g[i] = sum;
    }
}

/* Evaluates `values` [height][width] along both axes, into POINTS x POINTS vectors that are `stride` apart.
 */
INLINE void evaluate_both(vec values[POINTS][POINTS], int height, int width, bool scaled, target to,
                          idx stride) {
    vec across[POINTS][POINTS];
    EACH(i, height) evaluate(values[i], width, across[i]);
    EACH_LINE(j) {
        vec column[POINTS], e[POINTS];
        EACH(i, POINTS) {
            if (i < height) column[i] = across[i][j];
        }
        evaluate(column, height, e);
        EACH(i, POINTS) store(scaled ? e[i] * scale(i, j) : e[i], to + (i * POINTS + j) * stride);
    }
}

/* The transpose of evaluate_both(). */
INLINE void collect_both(source from, idx stride, int height, int width, bool scaled,
                         vec values[POINTS][POINTS]) {
    vec down[POINTS][POINTS];
    EACH_LINE(j) {
        vec e[POINTS], column[POINTS];
        EACH(i, POINTS) {
            e[i] = load(from + (i * POINTS + j) * stride);
            if (scaled) e[i] *= scale(i, j);
        }
        collect(e, height, column);
        EACH(i, POINTS) {
            if (i < height) down[i][j] = column[i];
        }
    }
    EACH(i, height) collect(down[i], width, values[i]);
}

#endif
