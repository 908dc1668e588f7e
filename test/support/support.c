#include "test/support/support.h"

#include <inttypes.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/shape.h"

static _Noreturn void fail_at(const char *file, int line, const char *format, ...) HK_PRINTF(3, 4);

static _Noreturn void fail_at(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    print_error("\n");
    _fail(file, line);
    abort(); /* _fail() jumps out of the test */
}

static void *elements(husk_dtype dtype, int64_t count) {
    void *data = calloc((size_t)count + 1, husk_dtype_size(dtype));
    if (!data) fail_at(__FILE__, __LINE__, "out of memory");
    return data;
}

/* --- Devices and graphs ------------------------------------------------------------------------------- */

static husk_device *open_device(const char *selector) {
    husk_device *device = husk_device_open(selector);
    if (!device) fail_at(__FILE__, __LINE__, "%s", husk_last_error());
    return device;
}

/* With $HUSK_TEST_DECIMAL_MARK, a test runs in the environment's locale, which must have that mark. */
__attribute__((constructor)) static void adopt_locale(void) {
    const char *mark = getenv("HUSK_TEST_DECIMAL_MARK");
    if (mark && (!setlocale(LC_NUMERIC, "") || strcmp(localeconv()->decimal_point, mark) != 0)) abort();
}

husk_device *open_test_device(void) {
    setenv("HUSK_GUARD", "1", 0);
    return open_device(NULL);
}

husk_device *open_reference_device(void) {
    return open_device("reference");
}

/* Kept for the whole program, so that tests share its built kernels. */
static husk_device *shared_device;

int new_test_graph(void **state) {
    if (!shared_device) shared_device = open_test_device();
    *state = husk_graph_new(shared_device, NULL);
    return *state ? 0 : -1;
}

int free_test_graph(void **state) {
    husk_graph_free(*state);
    return 0;
}

/* --- Data --------------------------------------------------------------------------------------------- */

void seeded_floats(float *data, int64_t count, uint64_t seed, float low, float high) {
    seeded_values(data, HUSK_F32, count, seed, low, high);
}

/* Takes `data` over. */
static husk_tensor *written_input(husk_graph *graph, const char *name, husk_dtype dtype, husk_shape shape,
                                  void *data, int64_t count) {
    husk_tensor *input = husk_input(graph, name, dtype, shape);
    husk_status status = husk_write(input, data, (size_t)count * husk_dtype_size(dtype));
    free(data);
    assert_ok(status);
    return input;
}

husk_tensor *seeded_input(husk_graph *graph, const char *name, husk_dtype dtype, husk_shape shape,
                          uint64_t seed) {
    int64_t count = husk_shape_count(shape);
    void *data = elements(dtype, count);
    bool real = hk_is_float(dtype);
    seeded_values(data, dtype, count, seed, real ? -1 : 0, real ? 1 : dtype == HUSK_BOOL ? 2 : 100);
    return written_input(graph, name, dtype, shape, data, count);
}

static void *converted(husk_dtype dtype, const double *values, int64_t count) {
    char *data = elements(dtype, count);
    for (int64_t i = 0; i < count; i++) {
        hk_scalar scalar = hk_scalar_from_double(values[i], dtype);
        hk_scalars_store(data + (size_t)i * husk_dtype_size(dtype), &scalar, dtype, 1);
    }
    return data;
}

husk_tensor *input_from(husk_graph *graph, husk_dtype dtype, husk_shape shape, const double *values,
                        int64_t count) {
    char name[32];
    snprintf(name, sizeof name, "values%d", husk_graph_count(graph, HUSK_INPUTS));
    return written_input(graph, name, dtype, shape, converted(dtype, values, count), count);
}

static void *read_at(husk_tensor *tensor, husk_shape *shape, const char *file, int line) {
    check_status(husk_resolve_shape(tensor, shape), HUSK_OK, "", file, line);
    husk_dtype dtype = husk_tensor_dtype(tensor);
    int64_t count = husk_shape_count(*shape);
    void *data = elements(dtype, count);
    if (husk_read(tensor, data, (size_t)count * husk_dtype_size(dtype)) == HUSK_OK) return data;
    free(data);
    fail_at(file, line, "the read failed: %s", husk_last_error());
}

void *read_all(husk_tensor *tensor, int64_t *count) {
    husk_shape shape;
    void *data = read_at(tensor, &shape, __FILE__, __LINE__);
    if (count) *count = husk_shape_count(shape);
    return data;
}

/* --- Assertions --------------------------------------------------------------------------------------- */

void check_status(husk_status got, husk_status want, const char *text, const char *file, int line) {
    if (got != want)
        fail_at(file, line, "status %d instead of %d: %s", (int)got, (int)want,
                got ? husk_last_error() : "no failure");
    if (!strstr(husk_last_error(), text))
        fail_at(file, line, "\"%s\" does not mention \"%s\"", husk_last_error(), text);
}

void check_refused(husk_graph *graph, const husk_tensor *tensor, husk_status want, const char *text,
                   const char *file, int line) {
    if (tensor) fail_at(file, line, "the op was not refused");
    check_status(husk_graph_status(graph), want, text, file, line);
    husk_graph_clear_error(graph);
}

static void check_difference(difference found, double tolerance, const char *file, int line) {
    if (found.error <= tolerance) return;
    fail_at(file, line, "element %" PRId64 " is %.9g instead of %.9g: an error of %.3g, above %.3g",
            found.index, found.got, found.want, found.error, tolerance);
}

void check_close(const void *got, const void *want, husk_dtype dtype, int64_t count, double tolerance,
                 const char *file, int line) {
    check_difference(largest_difference(got, want, dtype, count), tolerance, file, line);
}

void check_reads(husk_tensor *tensor, double tolerance, const double *want, int64_t count, const char *file,
                 int line) {
    husk_shape shape;
    husk_dtype dtype = husk_tensor_dtype(tensor);
    void *got = read_at(tensor, &shape, file, line), *wanted = converted(dtype, want, count);
    bool fits = husk_shape_count(shape) == count;
    difference found = largest_difference(got, wanted, dtype, fits ? count : 0);
    free(got);
    free(wanted);
    if (!fits)
        fail_at(file, line, "shape %s does not have %" PRId64 " elements", hk_shape_text(shape).chars, count);
    check_difference(found, tolerance, file, line);
}

static void check_shapes(husk_shape got, husk_shape want, const char *file, int line) {
    if (!hk_shape_equal(got, want))
        fail_at(file, line, "shape %s instead of %s", hk_shape_text(got).chars, hk_shape_text(want).chars);
}

void check_agree(husk_tensor *got, husk_tensor *want, double tolerance, const char *file, int line) {
    husk_dtype dtype = husk_tensor_dtype(want);
    husk_shape got_shape, want_shape;
    void *got_data = read_at(got, &got_shape, file, line),
         *want_data = read_at(want, &want_shape, file, line);
    bool fits = husk_tensor_dtype(got) == dtype && hk_shape_equal(got_shape, want_shape);
    difference found =
        largest_difference(got_data, want_data, dtype, fits ? husk_shape_count(want_shape) : 0);
    free(got_data);
    free(want_data);
    check_shapes(got_shape, want_shape, file, line);
    if (!fits)
        fail_at(file, line, "%s instead of %s", husk_dtype_name(husk_tensor_dtype(got)),
                husk_dtype_name(dtype));
    check_difference(found, tolerance, file, line);
}

void check_shape(const husk_tensor *tensor, husk_shape want, const char *file, int line) {
    if (!tensor) fail_at(file, line, "the op failed: %s", husk_last_error());
    check_shapes(husk_tensor_shape(tensor), want, file, line);
}
