/* Running sums over x [outer, LENGTH, INNER], in chunks. With TOTALS it writes each chunk's sum; once those
 * have been summed up in turn, they tell each chunk where to start. The rounding error so grows with the
 * logarithm of the length.
 *
 * CHUNK      the elements of a chunk
 * IS_FLOAT   whether x holds floats */

/* Integers are added without their sign, so that they wrap. */
#if IS_FLOAT
typedef float number;
#else
typedef ulong number;
#endif

KERNEL {
    BIND_ARGS;
    const idx chunks = CEIL_DIV(LENGTH, CHUNK);
    FOR_EACH_ITEM(item) {
        idx chunk = item / INNER % chunks, outer = item / INNER / chunks;
        idx at = (outer * LENGTH + chunk * CHUNK) * INNER + item % INNER;
        idx count = min((idx)CHUNK, (idx)(LENGTH - chunk * CHUNK));
        number sum = 0;
#if TOTALS
        for (idx i = 0; i < count; i++) sum += x[at + i * INNER];
        y[item] = sum;
#else
        number start = chunk > 0 ? before[item - INNER] : 0;
        for (idx i = 0; i < count; i++) {
            sum += x[at + i * INNER];
            y[at + i * INNER] = start + sum;
        }
#endif
    }
}
