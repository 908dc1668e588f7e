/* Runs the generated `compute` over ROWS x COLUMNS in vectors of WIDTH, and `compute_one` over a row's tail.
 *
 * HAS_TAIL              whether WIDTH may fail to divide COLUMNS
 * ONE_ROW               whether ROWS is always 1
 * ROW_RUN, COLUMN_RUN   a work-item's share, on a CPU
 * STREAMS               whether results are stored past the caches */

INLINE void compute_tail(PARAMS, const idx row, idx column, const idx end) {
#if HAS_TAIL
    _Pragma("nounroll") for (; column < end; column++) compute_one(ARGS, row, column);
#endif
}

KERNEL {
    BIND_ARGS;
#if FAMILY_CPU
    const idx runs = CEIL_DIV(COLUMNS, COLUMN_RUN);
    const idx first_row = (idx)get_group_id(0) / runs * ROW_RUN,
              first = (idx)get_group_id(0) % runs * COLUMN_RUN;
    const idx end = min(first + COLUMN_RUN, COLUMNS), end_row = min(first_row + ROW_RUN, ROWS);
    for (idx row = first_row; row < end_row; row++) {
        idx column = first;
        for (; column + WIDTH <= end; column += WIDTH) compute(ARGS, row, column);
        compute_tail(ARGS, row, column, end);
    }
    if (STREAMS) END_STREAMS;
#else
    const uidx vectors = CEIL_DIV(COLUMNS, WIDTH);
    FOR_EACH_ITEM(item) {
        const idx row = ONE_ROW ? 0 : (uidx)item / vectors,
                  column = (ONE_ROW ? item : (uidx)item % vectors) * WIDTH;
        if (!HAS_TAIL || column + WIDTH <= COLUMNS)
            compute(ARGS, row, column);
        else
            compute_tail(ARGS, row, column, COLUMNS);
    }
#endif
}
