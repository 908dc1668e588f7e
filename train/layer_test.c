/* Choosing the shapes on which a layer is tested, and shrinking one that fails. */
#include <inttypes.h>
#include <math.h>

#include "core/graph/graph.h"
#include "train/layer_trial.h"

/* Each size up to here is tried, since a mistake may show only at some remainders. Larger ones are bisected.
 */
#define EVERY_SIZE_UP_TO 9

static husk_status complete(husk_layer_test *test) {
    if (test->smallest.rank == 0 && test->largest.rank == 0) {
        test->smallest = HUSK_SHAPE(1, 1);
        test->largest = HUSK_SHAPE(9, 131);
    }
    HK_TRY(hk_shape_check(test->largest));
    bool in_order = test->smallest.rank == test->largest.rank;
    for (int axis = 0; in_order && axis < test->largest.rank; axis++)
        in_order = test->smallest.dims[axis] >= 0 && test->smallest.dims[axis] <= test->largest.dims[axis];
    if (!in_order)
        return hk_fail(HUSK_ERR_SHAPE,
                       "`smallest` and `largest` need sizes, of one rank and in that order, not %s and %s",
                       hk_shape_text(test->smallest).chars, hk_shape_text(test->largest).chars);
    if (test->low == 0 && test->high == 0) test->low = -1, test->high = 1;
    if (test->shapes == 0) test->shapes = 6;
    if (test->tolerance == 0) test->tolerance = 1e-4;
    if (test->shapes > 0 && test->tolerance > 0 && test->low < test->high && isfinite(test->high - test->low))
        return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "`shapes`, `tolerance`, `low` or `high` is out of range");
}

/* Half of the sizes lie at or next to a power of two, where tiles and vectors end. The others are odd. */
static int64_t draw_size(hk_stream stream, int axis, int64_t least, int64_t most) {
    uint64_t first = 3 * (uint64_t)axis;
    int64_t size = least + (int64_t)hk_stream_below(stream, first, (uint64_t)(most - least + 1)), power = 1;
    while (2 * power <= size) power *= 2;
    size = hk_stream_below(stream, first + 1, 2) ? size | 1
                                                 : power - 1 + (int64_t)hk_stream_below(stream, first + 2, 3);
    return hk_min(hk_max(size, least), most);
}

static husk_shape shape_number(const husk_layer_test *test, int number) {
    if (number < 2) return number == 0 ? test->largest : test->smallest;
    husk_shape shape = test->largest;
    for (int axis = 0; axis < shape.rank; axis++)
        shape.dims[axis] = draw_size((hk_stream){.seed = test->seed, .id = (uint32_t)number}, axis,
                                     test->smallest.dims[axis], test->largest.dims[axis]);
    return shape;
}

/* The smallest shape that is known to fail, and how it does. */
typedef struct failure {
    husk_shape shape;
    hk_saved_error cause;
} failure;

static bool fails_at(const hk_layer_subject *subject, failure *known, int axis, int64_t size) {
    husk_shape shape = known->shape;
    shape.dims[axis] = size;
    if (hk_try_layer(subject, shape) != HUSK_ERR_FAULT) return false;
    known->shape = shape;
    hk_save_error(&known->cause);
    return true;
}

static bool shrink_axis(const hk_layer_subject *subject, failure *known, int axis) {
    int64_t before = known->shape.dims[axis], least = subject->test.smallest.dims[axis];
    for (int64_t last = hk_max(least, EVERY_SIZE_UP_TO); least <= last && least < before; least++)
        if (fails_at(subject, known, axis, least)) return true;
    while (least < known->shape.dims[axis]) {
        int64_t middle = least + (known->shape.dims[axis] - least) / 2;
        if (!fails_at(subject, known, axis, middle)) least = middle + 1;
    }
    return known->shape.dims[axis] < before;
}

static husk_status report_smallest(const hk_layer_subject *subject, husk_shape shape) {
    failure known = {.shape = shape};
    hk_save_error(&known.cause);
    /* Until every axis has been tried since the last one shrank. */
    for (int axis = 0, settled = 0; settled < shape.rank; axis = (axis + 1) % shape.rank)
        settled = shrink_axis(subject, &known, axis) ? 1 : settled + 1;
    hk_restore_error(&known.cause);
    hk_add_context("the layer fails for x of %s, with seed %" PRIu64 " on %s",
                   hk_shape_text(known.shape).chars, subject->test.seed, subject->device->info.name);
    return HUSK_ERR_FAULT;
}

static husk_status try_shapes(const hk_layer_subject *subject) {
    const husk_layer_test *test = &subject->test;
    int count = hk_shape_equal(test->smallest, test->largest) ? 1 : test->shapes;
    for (int number = 0; number < count; number++) {
        husk_shape shape = shape_number(test, number);
        husk_status status = hk_try_layer(subject, shape);
        if (status == HUSK_ERR_FAULT) return report_smallest(subject, shape);
        if (status == HUSK_OK) continue;
        hk_add_context("the layer cannot run on x of %s", hk_shape_text(shape).chars);
        return status;
    }
    return HUSK_OK;
}

husk_status husk_test_layer_sized(husk_layer_fn layer, const husk_layer_test *test, size_t size) {
    hk_layer_subject subject = {.layer = layer};
    if (!layer) return hk_fail(HUSK_ERR_ARGUMENT, "there is no layer to test");
    HK_TRY(hk_read_opts(&subject.test, sizeof subject.test, test, size));
    HK_TRY(complete(&subject.test));
    subject.device = husk_device_open(subject.test.device);
    subject.reference = subject.device ? husk_device_open("reference") : NULL;
    if (subject.device) subject.device->guarded = true;
    husk_status status = subject.reference ? try_shapes(&subject) : hk_failure();
    husk_device_free(subject.reference);
    husk_device_free(subject.device);
    return status;
}
