/* The cpu family's own real functions, against C's in doubles. docs/cpu-kernels.md states these errors. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/memory.h"
#include "core/graph/device.h"
#include "husk/husk.h"
#include "test/support/comparing.h"

/* Odd, so that the last elements take narrower vectors. */
#define COUNT 200003
/* Smaller results may be zero. */
#define LEAST_RESULT (2 * FLT_MIN)

static const float special[] = {0,     -0.0f, 1,        -1,     2,       -2,       3,        -3,        0.5f,
                                -0.5f, 10,    16777215, -1e10f, FLT_MAX, -FLT_MAX, INFINITY, -INFINITY, NAN};

static float xs[COUNT], ys[COUNT];

static husk_tensor *input_of_all(husk_graph *graph, const char *name, const float values[COUNT]) {
    husk_tensor *input = husk_input(graph, name, HUSK_F32, HUSK_SHAPE(COUNT));
    assert_ok(husk_write(input, values, sizeof(float[COUNT])));
    return input;
}

/* In units of the last place; infinite for a wrong special value or sign. */
static double ulps_off(float got, double want) {
    if (isnan(want) || isnan(got)) return isnan(want) && isnan(got) ? 0 : INFINITY;
    if (!signbit(got) != !signbit(want)) return INFINITY;
    if (isinf((float)want)) return isinf(got) ? 0 : INFINITY;
    if (fabs(want) < LEAST_RESULT) return fabsf(got) <= (want == 0 ? 0 : LEAST_RESULT) ? 0 : INFINITY;
    return fabs(got - want) / ldexp(FLT_EPSILON, ilogb(want));
}

static void check(const char *name, husk_tensor *result, double (*exact)(double x, double y), double limit) {
    float *got = read_all(result, NULL);
    double worst = 0;
    for (int i = 0; i < COUNT; i++) {
        double want = exact(xs[i], ys[i]), error = ulps_off(got[i], want);
        if (error > limit) fail_msg("%s(%.9g, %.9g) gives %.9g, not %.9g", name, xs[i], ys[i], got[i], want);
        worst = fmax(worst, error);
    }
    print_message("%s: %.2f ulp\n", name, worst);
    free(got);
}

/* Floats of every size, then many from where the function bends, and the special ones. */
static void check_unary(const char *name, husk_tensor *(*op)(husk_tensor *), double (*exact)(double, double),
                        float reach, double limit) {
    uint64_t seed = 1;
    for (int i = 0; i < COUNT; i++) {
        double fraction = 2 * seeded_fraction(&seed) - 1;
        xs[i] = (float)(i % 4 ? reach * fraction : ldexp(fraction, (int)draw(&seed, -100, 127)));
    }
    memcpy(xs, special, sizeof special);
    memcpy(xs + COUNT - HK_COUNT(special), special, sizeof special);
    husk_graph *graph = husk_graph_new(tested_device, NULL);
    check(name, op(input_of_all(graph, "x", xs)), exact, limit);
    husk_graph_free(graph);
}

#define EXACT(name, value)                                                                                   \
    static double exact_##name(double x, double y) {                                                         \
        (void)y;                                                                                             \
        return value;                                                                                        \
    }
EXACT(exp, exp(x))
EXACT(sigmoid, 1 / (1 + exp(-x)))
EXACT(tanh, tanh(x))
EXACT(erf, erf(x))

static void functions_keep_their_errors(void **state) {
    (void)state;
    check_unary("exp", husk_exp, exact_exp, 90, 1.5);
    check_unary("sigmoid", husk_sigmoid, exact_sigmoid, 20, 3);
    check_unary("tanh", husk_tanh, exact_tanh, 3, 3);
    check_unary("erf", husk_erf, exact_erf, 4.2f, 8);
}

static void check_pow(double limit) {
    husk_graph *graph = husk_graph_new(tested_device, NULL);
    check("pow", husk_pow(input_of_all(graph, "x", xs), input_of_all(graph, "y", ys)), pow, limit);
    husk_graph_free(graph);
}

/* Other devices have no doubles to count on, and use their driver's. */
static void pow_keeps_its_error(void **state) {
    (void)state;
    if (tested_device->info.kind != HUSK_DEVICE_CPU || !strstr(tested_device->info.platform, "Portable"))
        skip();
    uint64_t seed = 2;
    for (int i = 0; i < COUNT; i++) {
        double fraction = 2 * seeded_fraction(&seed) - 1;
        xs[i] = (float)(i % 3 == 0 ? 1 + fraction / 2 : ldexp(fraction, (int)draw(&seed, -100, 100)));
        /* Results of every size, and some beyond. */
        double y = 140 * (2 * seeded_fraction(&seed) - 1) / log2(fabs((double)xs[i]));
        ys[i] = (float)(i % 2 ? y : rint(y));
    }
    for (int i = 0; i < HK_COUNT(special) * HK_COUNT(special); i++) {
        xs[i] = xs[COUNT - 1 - i] = special[i / HK_COUNT(special)];
        ys[i] = ys[COUNT - 1 - i] = special[i % HK_COUNT(special)];
    }
    check_pow(0.6);

    /* Whole powers below 2^24 are exact. */
    for (int i = 0; i < COUNT; i++) {
        xs[i] = (float)(i % 31 - 15);
        ys[i] = (float)(i % 7);
    }
    check_pow(0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(functions_keep_their_errors),
                                       cmocka_unit_test(pow_keeps_its_error)};
    setenv("HUSK_KERNELS", "cpu", 1);
    return cmocka_run_group_tests(tests, open_both_devices, free_both_devices);
}
