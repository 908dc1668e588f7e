/* Fills bytes [first, end) of a buffer: single bytes up to a word's edge, whole 16-byte words, single bytes
 * again. Word i of the buffer is word i % period of the table. */
__kernel void fill_bytes(__global uint4 *restrict words, __global const uint4 *restrict table,
                         const uint period, const uint run, const ulong first, const ulong end) {
    const ulong first_word = (first + 15) / 16, end_word = end / 16;
    if (get_global_id(0) == 0) {
        __global uchar *bytes = (__global uchar *)words;
        __global const uchar *pattern = (__global const uchar *)table;
        const ulong head_end = min(16 * first_word, end);
        for (ulong i = first; i < head_end; i++) bytes[i] = pattern[i % (16 * period)];
        for (ulong i = max(16 * end_word, head_end); i < end; i++) bytes[i] = pattern[i % (16 * period)];
    }
    const ulong start = first_word + (ulong)get_global_id(0) * run, stop = min(start + run, end_word);
    if (period == 1) {
        const uint4 word = table[0];
        for (ulong i = start; i < stop; i++) words[i] = word;
        return;
    }
    uint phase = (uint)(start % period);
    for (ulong i = start; i < stop; i++) {
        words[i] = table[phase];
        phase = phase + 1 == period ? 0 : phase + 1;
    }
}
