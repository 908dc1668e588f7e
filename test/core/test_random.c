/* Known answers and seeded statistics of random tensors, on the device under test. Each bound lies about five
 * standard deviations out, so a sound generator passes with any seed. */
#include <stdlib.h>
#include <string.h>

#include "core/base/threefry.h"
#include "husk/random.h"
#include "test/support/reference_graph.h"

#define DRAWS 100000
#define BINS 20

static void assert_near(double got, double want, double deviation) {
    if (!(fabs(got - want) <= 5 * deviation)) fail_msg("%g is not within 5 x %g of %g", got, deviation, want);
}

/* Pearson's statistic has a mean of bins - 1, and twice that variance; its upper tail is the longer one. */
static void assert_even(const int *counts, int bins, int total) {
    double expected = (double)total / bins, statistic = 0;
    for (int i = 0; i < bins; i++) statistic += (counts[i] - expected) * (counts[i] - expected) / expected;
    assert_near(statistic, bins - 1, 1.5 * sqrt(2.0 * (bins - 1)));
}

static void threefry_gives_the_known_answers(void **state) {
    static const hk_words known[][3] = {
        {{{0, 0, 0, 0}}, {{0, 0, 0, 0}}, {{0x9c6ca96a, 0xe17eae66, 0xfc10ecd4, 0x5256a7d8}}},
        {{{~0u, ~0u, ~0u, ~0u}}, {{~0u, ~0u, ~0u, ~0u}}, {{0x2a881696, 0x57012287, 0xf6c7446e, 0xa16a6732}}},
        {{{1, 2, 3, 4}}, {{5, 6, 7, 8}}, {{0x32af697f, 0x7fac35cb, 0xaa26adb1, 0x4c055ef9}}},
    };
    for (int i = 0; i < 3; i++) {
        hk_words got = hk_threefry(known[i][0], known[i][1]);
        assert_memory_equal(&got, &known[i][2], sizeof got);
    }
    /* The first block of a graph's first random tensor has a counter and a key of zero. */
    hk_words first;
    assert_ok(husk_read(husk_random_bits(*state, HUSK_SHAPE(4)), &first, sizeof first));
    assert_memory_equal(&first, &known[0][2], sizeof first);
}

static void uniforms_are_even_and_independent(void **state) {
    float *x = read_all(husk_uniform(*state, HUSK_SHAPE(DRAWS), -1, 1), NULL);
    int counts[BINS] = {0};
    double products = 0;
    for (int i = 0; i < DRAWS; i++) {
        assert_true(x[i] >= -1 && x[i] < 1);
        counts[(int)((x[i] + 1.0) * BINS / 2)]++;
        products += x[i] * x[(i + 1) % DRAWS];
    }
    free(x);
    assert_even(counts, BINS, DRAWS);
    assert_near(products / DRAWS, 0, 1 / (3 * sqrt(DRAWS)));
}

/* Between two neighbouring floats, half of all draws would round up to the bound. */
static void uniforms_stay_below_the_bound(void **state) {
    float *x = read_all(husk_uniform(*state, HUSK_SHAPE(64), 1, nextafterf(1, 2)), NULL);
    for (int i = 0; i < 64; i++) assert_true(x[i] == 1);
    free(x);
}

static void gaussians_have_the_right_shape(void **state) {
    float *x = read_all(husk_normal(*state, HUSK_SHAPE(DRAWS), 3, 2), NULL);
    int counts[BINS] = {0};
    double sum = 0, squares = 0, fourths = 0, pairs = 0;
    for (int i = 0; i < DRAWS; i++) {
        assert_true(isfinite(x[i]));
        double z = (x[i] - 3.0) / 2;
        counts[(int)(BINS * erfc(-z / sqrt(2)) / 2)]++;
        sum += z;
        squares += z * z;
        fourths += z * z * z * z;
        if (i % 2) pairs += z * (x[i - 1] - 3.0) / 2;
    }
    free(x);
    assert_even(counts, BINS, DRAWS);
    assert_near(sum / DRAWS, 0, sqrt(1.0 / DRAWS));
    assert_near(squares / DRAWS, 1, sqrt(2.0 / DRAWS));
    assert_near(fourths / DRAWS, 3, sqrt(96.0 / DRAWS));
    assert_near(pairs / (DRAWS / 2.0), 0, sqrt(2.0 / DRAWS));
}

static void bernoulli_has_its_probability(void **state) {
    const float probabilities[] = {0, 0.3f, 1};
    for (int row = 0; row < 3; row++) {
        double p = probabilities[row], hits = 0;
        uint8_t *x = read_all(husk_bernoulli(*state, HUSK_SHAPE(DRAWS), (float)p), NULL);
        for (int i = 0; i < DRAWS; i++) hits += x[i];
        free(x);
        assert_near(hits / DRAWS, p, sqrt(p * (1 - p) / DRAWS));
    }
}

/* A plain remainder would hit the lowest third of the second range twice as often as the others. */
static void integers_have_no_modulo_bias(void **state) {
    const int64_t widths[] = {1, (int64_t)1 << 62};
    for (int row = 0; row < 2; row++) {
        int64_t width = widths[row],
                *x = read_all(husk_random_int(*state, HUSK_SHAPE(DRAWS), -2 * width, width), NULL);
        int counts[3] = {0};
        for (int i = 0; i < DRAWS; i++) {
            assert_true(x[i] >= -2 * width && x[i] < width);
            counts[(x[i] >= -width) + (x[i] >= 0)]++;
        }
        free(x);
        assert_even(counts, 3, DRAWS);
    }
}

static void permutations_are_complete_and_even(void **state) {
    enum { LONG = 1031, ROUNDS = 1200 };
    int64_t *order = read_all(husk_permutation(*state, LONG), NULL);
    bool seen[LONG] = {false};
    for (int i = 0; i < LONG; i++) {
        assert_in_range(order[i], 0, LONG - 1);
        assert_false(seen[order[i]]);
        seen[order[i]] = true;
    }
    free(order);

    husk_tensor *three = husk_permutation(*state, 3);
    int counts[6] = {0};
    for (int round = 0; round < ROUNDS; round++) {
        int64_t x[3];
        assert_ok(husk_read(three, x, sizeof x));
        counts[2 * x[0] + (x[1] < x[2])]++;
        husk_graph_advance_random(*state);
    }
    assert_even(counts, 6, ROUNDS);
}

static bool same_bits(husk_tensor *tensor, const hk_words *other) {
    hk_words words;
    assert_ok(husk_read(tensor, &words, sizeof words));
    return memcmp(&words, other, sizeof words) == 0;
}

static void only_seed_tensor_and_counter_change_values(void **state) {
    husk_graph *g = *state;
    husk_tensor *bits = husk_random_bits(g, HUSK_SHAPE(4));
    hk_words first;
    assert_ok(husk_read(bits, &first, sizeof first));
    assert_true(same_bits(bits, &first));
    assert_false(same_bits(husk_random_bits(g, HUSK_SHAPE(4)), &first));
    husk_graph_advance_random(g);
    assert_false(same_bits(bits, &first));

    const uint64_t seeds[] = {0, 1, (uint64_t)1 << 32};
    for (int i = 0; i < 3; i++) {
        husk_graph *other = husk_graph_new(husk_graph_device(g), &(husk_graph_opts){.seed = seeds[i]});
        assert_int_equal(same_bits(husk_random_bits(other, HUSK_SHAPE(4)), &first), seeds[i] == 0);
        husk_graph_free(other);
    }
}

static void bad_parameters_are_refused(void **state) {
    husk_graph *g = *state;
    assert_refused(g, husk_uniform(g, HUSK_SCALAR, 1, 0), HUSK_ERR_ARGUMENT, "low <= high");
    assert_refused(g, husk_normal(g, HUSK_SCALAR, 0, -1), HUSK_ERR_ARGUMENT, "deviation");
    assert_refused(g, husk_bernoulli(g, HUSK_SCALAR, NAN), HUSK_ERR_ARGUMENT, "probability");
    assert_refused(g, husk_random_int(g, HUSK_SCALAR, 2, 2), HUSK_ERR_ARGUMENT, "below high");
    assert_refused(g, husk_permutation(g, -1), HUSK_ERR_ARGUMENT, "negative");
    assert_refused(g, husk_random_bits(g, HUSK_SHAPE(HUSK_UNKNOWN)), HUSK_ERR_SHAPE, "unknown");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        device_test(threefry_gives_the_known_answers),
        device_test(uniforms_are_even_and_independent),
        device_test(uniforms_stay_below_the_bound),
        device_test(gaussians_have_the_right_shape),
        device_test(bernoulli_has_its_probability),
        device_test(integers_have_no_modulo_bias),
        device_test(permutations_are_complete_and_even),
        device_test(only_seed_tensor_and_counter_change_values),
        reference_test(bad_parameters_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
