/* What every test needs: CMocka, devices, seeded data and assertions on values. */
#ifndef TEST_SUPPORT_H
#define TEST_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "husk/graph.h"
#include "test/support/system.h"
#include "tool/cases/compare.h"

/* The device under test ($HUSK_DEVICE, or else the best one) with $HUSK_GUARD set, and the reference device.
 * The caller frees them. */
husk_device *open_test_device(void);
husk_device *open_reference_device(void);

/* A CMocka setup and teardown: `*state` is a new graph on the device under test, which stays open. */
int new_test_graph(void **state);
int free_test_graph(void **state);
#define device_test(test) cmocka_unit_test_setup_teardown(test, new_test_graph, free_test_graph)

void seeded_floats(float *data, int64_t count, uint64_t seed, float low, float high);

/* A written input: floats from [-1, 1), integers from [0, 100), or both values of bool. */
husk_tensor *seeded_input(husk_graph *graph, const char *name, husk_dtype dtype, husk_shape shape,
                          uint64_t seed);

/* A written input with a name of its own, from numbers converted to `dtype`. Unlike a constant it is never
 * folded away, so it reaches the device's kernels. */
husk_tensor *input_from(husk_graph *graph, husk_dtype dtype, husk_shape shape, const double *values,
                        int64_t count);
#define VALUES(...)                                                                                          \
    (const double[]){__VA_ARGS__}, (int64_t)(sizeof((const double[]){__VA_ARGS__}) / sizeof(double))
#define input_of(graph, dtype, shape, ...) input_from(graph, dtype, shape, VALUES(__VA_ARGS__))

/* The tensor's elements in memory that the caller frees. `count` may be NULL. */
void *read_all(husk_tensor *tensor, int64_t *count);

#define assert_ok(call) check_status((call), HUSK_OK, "", __FILE__, __LINE__)
/* The call returns `status`, with `text` somewhere in husk_last_error(). */
#define assert_fails(call, status, text) check_status((call), (status), (text), __FILE__, __LINE__)
/* The same for an op, which returns NULL. Clears the graph's error. */
#define assert_refused(graph, tensor, status, text)                                                          \
    check_refused((graph), (tensor), (status), (text), __FILE__, __LINE__)

/* These compare by largest_difference(). */
#define assert_close(got, want, count, tolerance)                                                            \
    check_close((got), (want), HUSK_F32, (int64_t)(count), (tolerance), __FILE__, __LINE__)
/* Reading the tensor gives the listed numbers, converted to its type. */
#define assert_reads(tensor, tolerance, ...)                                                                 \
    check_reads((tensor), (tolerance), VALUES(__VA_ARGS__), __FILE__, __LINE__)
/* Two tensors, of any graphs, have one type and shape and agree. */
#define assert_agree(got, want, tolerance) check_agree((got), (want), (tolerance), __FILE__, __LINE__)
#define assert_shape(tensor, shape) check_shape((tensor), (shape), __FILE__, __LINE__)

void check_status(husk_status got, husk_status want, const char *text, const char *file, int line);
void check_refused(husk_graph *graph, const husk_tensor *tensor, husk_status want, const char *text,
                   const char *file, int line);
void check_close(const void *got, const void *want, husk_dtype dtype, int64_t count, double tolerance,
                 const char *file, int line);
void check_reads(husk_tensor *tensor, double tolerance, const double *want, int64_t count, const char *file,
                 int line);
void check_agree(husk_tensor *got, husk_tensor *want, double tolerance, const char *file, int line);
void check_shape(const husk_tensor *tensor, husk_shape want, const char *file, int line);

#endif
