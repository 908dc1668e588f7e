/* The kinds of reduction. Reduction K of a fusion group keeps its fields in the generated `state`, over
 * vectors of N of register type T. A block of at most BLOCK terms is started, added to and closed; closed
 * states are merged. Short blocks keep long sums accurate. `s` is the state being changed, `t` the later one.
 * A sum or a variance can also `take` terms into a state that starts as zeros and counts them.
 *
 * WIDTH, ALONG_LANES   the elements of a vector, and whether they are terms of one result */
#ifndef REDUCE_CL
#define REDUCE_CL

#define BLOCK 64

/* A state of zeros is empty. A GPU's sums and variances merge with one unaided, since its compiler would move
 * their loads behind these branches, and so wait for each in turn. */
#define MERGE_EMPTY(s, t)                                                                                    \
    if (t.count == 0.0f) return;                                                                             \
    if (s->count == 0.0f) {                                                                                  \
        *s = t;                                                                                              \
        return;                                                                                              \
    }
#define TAKE_LANE(T, field) s.field = ((const T *)&t->field)[lane]

/* A CPU merges thousands of blocks in a row, so it also keeps what each merge rounds away (Knuth's two-sum).
 * A GPU merges them as a tree. */
#if FAMILY_CPU
#define SUM_FIELDS(T, N, K) VECTOR(T, N) sum##K, lost##K
#define SUM_CLOSE(T, N, K) s->lost##K = 0.0f
#define SUM_MERGE(T, N, K)                                                                                   \
    const VECTOR(T, N) both##K = s->sum##K + t.sum##K, later##K = both##K - s->sum##K;                       \
    s->lost##K += t.lost##K + ((s->sum##K - (both##K - later##K)) + (t.sum##K - later##K));                  \
    s->sum##K = both##K
#define SUM_LANE(T, N, K) TAKE_LANE(T, sum##K), TAKE_LANE(T, lost##K)
#define SUM_RESULT(N, K) (s.lost##K == s.lost##K ? s.sum##K + s.lost##K : s.sum##K)
#else
#define SUM_FIELDS(T, N, K) VECTOR(T, N) sum##K
#define SUM_CLOSE(T, N, K)
#define SUM_MERGE(T, N, K) s->sum##K += t.sum##K
#define SUM_LANE(T, N, K) TAKE_LANE(T, sum##K)
#define SUM_RESULT(N, K) s.sum##K
#endif
#define SUM_start(T, N, K, term) s->sum##K = term
#define SUM_add(T, N, K, term) s->sum##K += term
#define SUM_take SUM_add

#define INTEGER_SUM_FIELDS(T, N, K) VECTOR(T, N) sum##K
#define INTEGER_SUM_start(T, N, K, term) s->sum##K = term
#define INTEGER_SUM_add(T, N, K, term) s->sum##K = INT_add(T, N, s->sum##K, term)
#define INTEGER_SUM_CLOSE(T, N, K)
#define INTEGER_SUM_MERGE(T, N, K) INTEGER_SUM_add(T, N, K, t.sum##K)
#define INTEGER_SUM_LANE(T, N, K) TAKE_LANE(T, sum##K)
#define INTEGER_SUM_RESULT(N, K) s.sum##K

#define MAX_FIELDS(T, N, K) VECTOR(T, N) best##K
#define MAX_start(T, N, K, term) s->best##K = term
#define MAX_add(T, N, K, term) s->best##K = term > s->best##K || term != term ? term : s->best##K
#define MAX_CLOSE(T, N, K)
#define MAX_MERGE(T, N, K) MAX_add(T, N, K, t.best##K)
#define MAX_LANE(T, N, K) TAKE_LANE(T, best##K)
#define MAX_RESULT(N, K) s.best##K

#define MIN_FIELDS MAX_FIELDS
#define MIN_start MAX_start
#define MIN_add(T, N, K, term) s->best##K = term < s->best##K || term != term ? term : s->best##K
#define MIN_CLOSE MAX_CLOSE
#define MIN_MERGE(T, N, K) MIN_add(T, N, K, t.best##K)
#define MIN_LANE MAX_LANE
#define MIN_RESULT MAX_RESULT

/* A block sums distances from its first term and their squares, so a large mean cancels before any square is
 * taken. Closed, it holds its mean, as a distance too, and its squares about that; Chan's formula merges
 * those. */
#if NVIDIA_SM
#define SHARE native_divide /* within 2 ulp there, and merges are a chain of latencies */
#else
#define SHARE(split, whole) ((split) / (whole))
#endif
#define VARIANCE_FIELDS(T, N, K) VECTOR(T, N) origin##K, mean##K, squares##K
#define VARIANCE_start(T, N, K, term) s->origin##K = term, s->mean##K = s->squares##K = term - term
#define VARIANCE_add(T, N, K, term)                                                                          \
    const VECTOR(T, N) distance##K = term - s->origin##K;                                                    \
    s->mean##K += distance##K;                                                                               \
    s->squares##K = fma(distance##K, distance##K, s->squares##K)
#define VARIANCE_take(T, N, K, term)                                                                         \
    s->origin##K = s->count == 0.0f ? term : s->origin##K;                                                   \
    VARIANCE_add(T, N, K, term)
#define VARIANCE_CLOSE(T, N, K)                                                                              \
    const VECTOR(T, N) average##K = s->mean##K * (1.0f / s->count);                                          \
    s->squares##K -= s->mean##K * average##K;                                                                \
    s->mean##K = average##K
#define VARIANCE_MERGE(T, N, K)                                                                              \
    s->origin##K = s->count == 0.0f ? t.origin##K : s->origin##K;                                            \
    const float share##K = SHARE(t.count, fmax(s->count + t.count, 1.0f));                                   \
    const VECTOR(T, N) apart##K = (t.origin##K - s->origin##K) + (t.mean##K - s->mean##K);                   \
    const VECTOR(T, N) step##K = t.count == 0.0f ? SPLAT(T, N, 0) : apart##K;                                \
    s->squares##K += t.squares##K + step##K * (step##K * (s->count * share##K));                             \
    s->mean##K += step##K * share##K
#define VARIANCE_LANE(T, N, K) TAKE_LANE(T, origin##K), TAKE_LANE(T, mean##K), TAKE_LANE(T, squares##K)
#define VARIANCE_RESULT(N, K) (s.squares##K < 0.0f ? SPLAT(float, N, 0) : s.squares##K / s.count)

#define LANE_NUMBERS_1 0
#define LANE_NUMBERS_2 (long2)(0, 1)
#define LANE_NUMBERS_4 (long4)(0, 1, 2, 3)
#define LANE_NUMBERS_8 (long8)(0, 1, 2, 3, 4, 5, 6, 7)
#define LANE_NUMBERS_16 (long16)(LANE_NUMBERS_8, LANE_NUMBERS_8 + 8)
#if ALONG_LANES
#define POSITION(N) ((long)c2 + PASTE(LANE_NUMBERS_, N))
#else
#define POSITION(N) SPLAT(long, N, (long)c1)
#endif

/* NaN beats any number, and of equals the earlier position wins, in whatever order they meet. */
#define CHALLENGE(T, N, K, beats, value, place)                                                              \
    const VECTOR(int, N) number##K = TRUTH(N, s->best##K == s->best##K),                                     \
                         rival##K = TRUTH(N, value != value);                                                \
    const VECTOR(int, N) wins##K =                                                                           \
        TRUTH(N, value beats s->best##K) | (rival##K & number##K) |                                          \
        ((TRUTH(N, value == s->best##K) | rival##K) & TRUTH(N, place < s->position##K));                     \
    s->best##K = CONDITION(T, N, wins##K) ? value : s->best##K;                                              \
    s->position##K = CONDITION(long, N, wins##K) ? place : s->position##K
#define ARGMAX_FIELDS(T, N, K)                                                                               \
    VECTOR(T, N) best##K;                                                                                    \
    VECTOR(long, N) position##K
#define ARGMAX_start(T, N, K, term) s->best##K = term, s->position##K = POSITION(N)
#define ARGMAX_add(T, N, K, term) CHALLENGE(T, N, K, >, term, POSITION(N))
#define ARGMAX_CLOSE(T, N, K)
#define ARGMAX_MERGE(T, N, K) CHALLENGE(T, N, K, >, t.best##K, t.position##K)
#define ARGMAX_LANE(T, N, K) TAKE_LANE(T, best##K), TAKE_LANE(long, position##K)
#define ARGMAX_RESULT(N, K) s.position##K

#define ARGMIN_FIELDS ARGMAX_FIELDS
#define ARGMIN_start ARGMAX_start
#define ARGMIN_add(T, N, K, term) CHALLENGE(T, N, K, <, term, POSITION(N))
#define ARGMIN_CLOSE ARGMAX_CLOSE
#define ARGMIN_MERGE(T, N, K) CHALLENGE(T, N, K, <, t.best##K, t.position##K)
#define ARGMIN_LANE ARGMAX_LANE
#define ARGMIN_RESULT ARGMAX_RESULT

/* The generated names at the kernel's width, and at the width of its results. */
#define WIDE(name) PASTE(name, WIDTH)
#if ALONG_LANES
#define TOTAL(name) PASTE(name, 1)
#else
#define TOTAL(name) WIDE(name)
#endif

#endif
