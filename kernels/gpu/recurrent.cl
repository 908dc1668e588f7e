/* The time loop with a work-group for each sequence. The weight of 128 LSTM units is larger than any local
 * memory, but not than a unit's registers and cache together. So each work-item owns some of the product's
 * columns, keeps the start of each in registers for all steps, and reads the rest again.
 *
 * KEPT     the terms of a column that stay in registers, a multiple of 4
 * packed   from ops/recurrent_pack.cl, as one panel; and all that ops/recurrent_cell.cl takes */
#include "ops/recurrent_cell.cl"

#define QUADS CEIL_DIV(UNITS, 4)
#define OWN_COLUMNS CEIL_DIV(SUMS, GROUP_SIZE)
#define OWN_UNITS CEIL_DIV(UNITS, GROUP_SIZE)
#define PANEL (OWN_COLUMNS * GROUP_SIZE)
/* Backwards, the columns of each gate take that gate's slopes, and the gates' products are then added up. */
#define VECTORS (BACKWARD ? GATES : 1)

#define EACH_COLUMN(i) UNROLL for (int i = 0; i < OWN_COLUMNS; i++)
#define EACH_OWN_UNIT(i, unit)                                                                               \
    UNROLL for (int i = 0; i < OWN_UNITS; i++) for (int unit = member + i * GROUP_SIZE, once = unit < UNITS; \
                                                    once; once = 0)

INLINE float4 four_terms(const __global float *packed, int quad, int column) {
    packed += (idx)quad * 4 * PANEL + column;
    return (float4)(packed[0], packed[PANEL], packed[2 * PANEL], packed[3 * PANEL]);
}

INLINE void multiply(__local float *products, __local const float4 *vectors, const float4 *kept,
                     const __global float *packed, int member) {
    __local const float4 *left[OWN_COLUMNS];
    float4 sums[OWN_COLUMNS];
    EACH_COLUMN(i) {
        left[i] = vectors + (BACKWARD ? min((member + i * GROUP_SIZE) / UNITS, GATES - 1) * QUADS : 0);
        sums[i] = 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int quad = 0; quad < KEPT / 4; quad++) EACH_COLUMN(i) sums[i] =
        fma(left[i][quad], kept[quad * OWN_COLUMNS + i], sums[i]);
    _Pragma("unroll 2") for (int quad = KEPT / 4; quad < QUADS; quad++) EACH_COLUMN(i) sums[i] =
        fma(left[i][quad], four_terms(packed, quad, member + i * GROUP_SIZE), sums[i]);
    EACH_COLUMN(i)
    if (member + i * GROUP_SIZE < SUMS)
        products[member + i * GROUP_SIZE] = sums[i].x + sums[i].y + (sums[i].z + sums[i].w);
    barrier(CLK_LOCAL_MEM_FENCE);
}

KERNEL {
    BIND_ARGS;
    __local float4 vectors[VECTORS * QUADS];
    __local float products[SUMS];
    __local float *vector = (__local float *)vectors;
    const int member = (int)get_local_id(0);
    const idx sequence = (idx)GROUP_ID, length = length_of(ARGS, sequence);
    float4 kept[KEPT / 4 * OWN_COLUMNS + 1];
    UNROLL for (int quad = 0; quad < KEPT / 4; quad++) EACH_COLUMN(i) kept[quad * OWN_COLUMNS + i] =
        four_terms(packed, quad, member + i * GROUP_SIZE);
    for (int i = member; i < VECTORS * QUADS; i += GROUP_SIZE) vectors[i] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    state states[OWN_UNITS];
    operands next[OWN_UNITS];
    const int direction = descends ? -1 : 1;
    idx time = descends ? STEPS - 1 : 0, done = 0;
    EACH_OWN_UNIT(i, unit) {
        states[i] = first_state(ARGS, sequence * UNITS + unit);
        if (BACKWARD) next[i] = operands_of(ARGS, sequence * STEPS + time, unit);
    }
    do {
        const idx step = sequence * STEPS + time;
        units by_gate[GATES];
        EACH_OWN_UNIT(i, unit) {
#if BACKWARD
            states[i] = retreat(ARGS, step, unit, time < length, next[i], by_gate, states[i]);
            EACH_GATE(g) vector[g * QUADS * 4 + unit] = by_gate[g];
            if (done + 1 < STEPS) next[i] = operands_of(ARGS, step + direction, unit);
#else
            vector[unit] = states[i].hidden;
            next[i] = operands_of(ARGS, step, unit);
#endif
        }
        multiply(products, vectors, kept, packed, member);
        EACH_OWN_UNIT(i, unit) {
            EACH_GATE(g) by_gate[g] = products[g * UNITS + unit];
#if BACKWARD
            EACH_GATE(g) states[i].hidden += by_gate[g];
#else
            states[i] = advance(ARGS, step, unit, time < length, next[i], by_gate, states[i]);
#endif
        }
        time += direction;
    } while (++done < STEPS);
    EACH_OWN_UNIT(i, unit) keep_state(ARGS, sequence * UNITS + unit, states[i]);
}
