/* Threefry-4x32-20 on RANDOM_WIDTH blocks at once; core/base/threefry.h defines the streams and
 * distributions. A program includes this once for each width, starting with 1. `run` holds the seed and the
 * counter. */
#define RANDOM_N(name) PASTE(name, RANDOM_WIDTH)

typedef struct {
    RANDOM_N(uint) x0, x1, x2, x3;
} RANDOM_N(random_block);

#define THREEFRY_MIX(a, b, bits) (x.a += x.b, x.b = (x.b << bits | x.b >> (32 - bits)) ^ x.a)
#define THREEFRY_TWO_ROUNDS(r0, r1, r2, r3)                                                                  \
    (THREEFRY_MIX(x0, x1, r0), THREEFRY_MIX(x2, x3, r1), THREEFRY_MIX(x0, x3, r2), THREEFRY_MIX(x2, x1, r3))
#define THREEFRY_INJECT(n)                                                                                   \
    (x.x0 += key[n % 5], x.x1 += key[(n + 1) % 5], x.x2 += key[(n + 2) % 5], x.x3 += key[(n + 3) % 5] + n)

INLINE RANDOM_N(random_block)
    RANDOM_N(threefry)(const uint8 run, const uint stream, const RANDOM_N(long) block, const uint attempt) {
    const uint key[5] = {run.s0, run.s1, stream, attempt, 0x1bd11bdau ^ run.s0 ^ run.s1 ^ stream ^ attempt};
    RANDOM_N(random_block) x;
    x.x0 = CONVERT(uint, RANDOM_WIDTH, block & 0xffffffffl);
    x.x1 = CONVERT(uint, RANDOM_WIDTH, block >> 32);
    x.x2 = run.s2;
    x.x3 = run.s3;
    THREEFRY_INJECT(0u);
    UNROLL for (uint n = 1; n <= 5; n++) {
        if (n % 2)
            THREEFRY_TWO_ROUNDS(10, 26, 11, 21), THREEFRY_TWO_ROUNDS(13, 27, 23, 5);
        else
            THREEFRY_TWO_ROUNDS(6, 20, 17, 11), THREEFRY_TWO_ROUNDS(25, 10, 18, 20);
        THREEFRY_INJECT(n);
    }
    return x;
}

#define UNIT_UNIFORM(N, bits) (CONVERT(float, N, AS(int, N, (bits) >> 8)) * 0x1p-24f)

INLINE RANDOM_N(uint) RANDOM_N(random_bits)(const uint8 run, const uint stream, const RANDOM_N(long) index) {
    const RANDOM_N(random_block) x = RANDOM_N(threefry)(run, stream, index >> 2, 0);
    const RANDOM_N(int) word = CONVERT(int, RANDOM_WIDTH, index & 3);
    return word < 2 ? (word == 0 ? x.x0 : x.x1) : (word == 2 ? x.x2 : x.x3);
}

INLINE RANDOM_N(float)
    RANDOM_N(random_normal)(const uint8 run, const uint stream, const RANDOM_N(long) index) {
    const RANDOM_N(random_block) x = RANDOM_N(threefry)(run, stream, index >> 2, 0);
    const RANDOM_N(int) word = CONVERT(int, RANDOM_WIDTH, index & 3);
    const RANDOM_N(float) radius =
        sqrt(-2.0f * log(1.0f - UNIT_UNIFORM(RANDOM_WIDTH, word < 2 ? x.x0 : x.x2)));
    /* A sine is the cosine a quarter turn earlier, and that subtraction is exact. */
    const RANDOM_N(float) turns = UNIT_UNIFORM(RANDOM_WIDTH, word < 2 ? x.x1 : x.x3);
    return radius * cospi(2.0f * (turns - 0.25f * CONVERT(float, RANDOM_WIDTH, word & 1)));
}

#if RANDOM_WIDTH == 1
/* Elements `index` to `index` + 3, where `index` is a multiple of 4. */
INLINE uint4 random_four_words(const uint8 run, const uint stream, const long index) {
    const random_block1 x = threefry1(run, stream, index >> 2, 0);
    return (uint4)(x.x0, x.x1, x.x2, x.x3);
}

static inline long random_below(const uint8 run, const uint stream, const long index, const ulong range) {
    for (uint attempt = 0;; attempt++) {
        const random_block1 x = threefry1(run, stream, index, attempt);
        const ulong bits = (ulong)x.x1 << 32 | x.x0;
        if (bits >= (0 - range) % range) return (long)(bits % range);
    }
}
#endif

#undef RANDOM_N
#undef THREEFRY_MIX
#undef THREEFRY_TWO_ROUNDS
#undef THREEFRY_INJECT
