/* What one step of a recurrent layer does to CELL_WIDTH units, apart from the product with its weight.
 * Backwards, the states are their gradients.
 *
 * CELL, BACKWARD             an hk_cell, and whether this is hk_op_time_loop_grad
 * UNITS, STEPS, descends     the sizes, and whether time runs from the last step to the first
 * x, result                  the loop's first input, and its result
 * first_hidden, first_cell   [n, UNITS], or one number where has_hidden or has_cell is 0
 * last_hidden, last_cell     written if KEEPS_HIDDEN and KEEPS_CELL
 * lengths                    if HAS_LENGTHS
 * forwards:  bias; `previous` and `saved` are written if KEEPS_PREVIOUS and KEEPS_SAVED
 * backwards: previous; dy, one number where has_dy is 0; hidden_sums is written if KEEPS_SUMS */
#ifndef RECURRENT_CELL_CL
#define RECURRENT_CELL_CL

#define CELL_TANH 0
#define CELL_RELU 1
#define CELL_LSTM 2
#define CELL_GRU 3

#define GATES (CELL == CELL_LSTM ? 4 : CELL == CELL_GRU ? 3 : 1)
#define SAVED (GATES == 1 ? 1 : GATES + 1)
#define SUMS (GATES * UNITS)
#define EACH_GATE(g) UNROLL for (int g = 0; g < GATES; g++)

typedef VECTOR(float, CELL_WIDTH) units;
#define load_units(from) LOAD_GLOBAL(float, CELL_WIDTH, from)
#define store_units(value, to) STORE_GLOBAL(float, CELL_WIDTH, value, to)

typedef struct {
    units hidden, cell;
} state;

/* What a step reads from memory. A GPU asks for it before the product, which hides the wait. */
typedef struct {
    units x[5], dy, previous;
} operands;

INLINE units sigmoid(units x) {
    return 1.0f / (1.0f + exp(-x));
}

/* One exp(), where the built-in tanh() of a CPU takes several times as long. The series keeps small values
 * exact. */
INLINE units squash(units x) {
    const units square = x * x,
                series = x + x * square * (-1.0f / 3 + square * (2.0f / 15 - square * (17.0f / 315)));
    return square < 0.03f ? series : 1.0f - 2.0f / (1.0f + exp(2.0f * x));
}

INLINE idx length_of(PARAMS, idx sequence) {
#if HAS_LENGTHS
    if (lengths[sequence] < 0 || lengths[sequence] > STEPS)
        RAISE_FAULT(FAULT_INDEX, lengths[sequence], STEPS + 1);
    return lengths[sequence];
#else
    return STEPS;
#endif
}

INLINE state first_state(PARAMS, idx at) {
    const state first = {has_hidden ? load_units(first_hidden + at) : (units)first_hidden[0],
                         has_cell ? load_units(first_cell + at) : (units)first_cell[0]};
    return first;
}

INLINE void keep_state(PARAMS, idx at, state last) {
#if KEEPS_HIDDEN
    store_units(last.hidden, last_hidden + at);
#endif
#if KEEPS_CELL
    store_units(last.cell, last_cell + at);
#endif
}

#if !BACKWARD

/* `step` counts through all sequences. */
INLINE operands operands_of(PARAMS, idx step, idx unit) {
    operands in;
    EACH_GATE(g) in.x[g] = load_units(x + step * SUMS + g * UNITS + unit);
    return in;
}

/* `products` are the weight times the hidden state, by gate. Past its length a sequence keeps its state. */
INLINE state advance(PARAMS, idx step, idx unit, bool counts, operands in, const units *products, state old) {
    units own[4], v[5];
    EACH_GATE(g) own[g] = products[g] + load_units(bias + g * UNITS + unit);
    state next = old;
#if CELL == CELL_LSTM
    EACH_GATE(g) v[g] = g == 2 ? squash(in.x[g] + own[g]) : sigmoid(in.x[g] + own[g]);
    v[4] = old.cell;
    next.cell = v[1] * old.cell + v[0] * v[2];
    next.hidden = v[3] * squash(next.cell);
#elif CELL == CELL_GRU
    v[0] = sigmoid(in.x[0] + own[0]);
    v[1] = sigmoid(in.x[1] + own[1]);
    v[2] = squash(in.x[2] + v[0] * own[2]);
    v[3] = own[2];
    next.hidden = v[2] + v[1] * (old.hidden - v[2]);
#else
    const units sum = in.x[0] + own[0];
    next.hidden = v[0] = CELL == CELL_TANH ? squash(sum) : sum < 0.0f ? 0.0f : sum;
#endif
    store_units(counts ? next.hidden : (units)0, result + step * UNITS + unit);
#if KEEPS_PREVIOUS
    store_units(counts ? old.hidden : (units)0, previous + step * UNITS + unit);
#endif
#if KEEPS_SAVED
    UNROLL for (int g = 0; g < SAVED; g++)
        store_units(counts ? v[g] : (units)0, saved + (step * SAVED + g) * UNITS + unit);
#endif
    return counts ? next : old;
}

#else

INLINE operands operands_of(PARAMS, idx step, idx unit) {
    operands in;
    UNROLL for (int g = 0; g < SAVED; g++) in.x[g] = load_units(x + (step * SAVED + g) * UNITS + unit);
    in.dy = has_dy ? load_units(dy + step * UNITS + unit) : (units)dy[0];
    if (CELL == CELL_GRU) in.previous = load_units(previous + step * UNITS + unit);
    return in;
}

/* Gives the gradients of the products in `slopes`. Their product with the weight must then be added to the
 * returned hidden state. */
INLINE state retreat(PARAMS, idx step, idx unit, bool counts, operands in, units *slopes, state old) {
    const units *v = in.x, dh = old.hidden + in.dy;
    units d[4];
    state next = {(units)0, old.cell};
#if CELL == CELL_LSTM
    const units squashed = squash(v[1] * v[4] + v[0] * v[2]),
                dc = old.cell + dh * v[3] * (1.0f - squashed * squashed);
    d[0] = dc * v[2] * v[0] * (1.0f - v[0]);
    d[1] = dc * v[4] * v[1] * (1.0f - v[1]);
    d[2] = dc * v[0] * (1.0f - v[2] * v[2]);
    d[3] = dh * squashed * v[3] * (1.0f - v[3]);
    next.cell = dc * v[1];
#elif CELL == CELL_GRU
    d[2] = dh * (1.0f - v[1]) * (1.0f - v[2] * v[2]);
    d[0] = d[2] * v[3] * v[0] * (1.0f - v[0]);
    d[1] = dh * (in.previous - v[2]) * v[1] * (1.0f - v[1]);
    next.hidden = dh * v[1];
#else
    d[0] = CELL == CELL_TANH ? dh * (1.0f - v[0] * v[0]) : v[0] > 0.0f ? dh : 0.0f;
#endif
    EACH_GATE(g) {
        /* Gradients fade over many steps, and denormals would slow a CPU down a hundredfold. */
        d[g] = counts ? (fabs(d[g]) < 0x1p-100f ? 0.0f : d[g]) : (units)0;
        slopes[g] = CELL == CELL_GRU && g == 2 ? d[g] * v[0] : d[g];
        store_units(d[g], result + step * SUMS + g * UNITS + unit);
#if KEEPS_SUMS
        store_units(slopes[g], hidden_sums + step * SUMS + g * UNITS + unit);
#endif
    }
    next.cell = fabs(next.cell) < 0x1p-100f ? 0.0f : next.cell;
    next.hidden = fabs(next.hidden) < 0x1p-100f ? 0.0f : next.hidden;
    return counts ? next : old;
}

#endif

#endif
