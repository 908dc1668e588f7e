/* Average precision, worked by hand. tool/crosscheck/coco_map.py compares it with pycocotools on real data.
 */
#include <math.h>

#include "test/support/support.h"
#include "train/tasks/average_precision.h"

/* The first class has two boxes and a crowd. By falling score the guesses are: the first box exactly, inside
 * the crowd, the first box again, and the second with an IoU of 0.72. The second class is guessed but never
 * labelled, and the third never guessed. */
static void precision_follows_coco(void **state) {
    (void)state;
    static const float labelled[2][2][HK_BOX_COLUMNS] = {{{0, 0, 10, 10, 0, 0}, {20, 0, 90, 90, 0, 1}},
                                                         {{0, 0, 10, 10, 0, 0}, {5, 5, 9, 9, 2, 0}}};
    static const float found[2][3][HK_BOX_COLUMNS] = {
        {{0, 0, 10, 10, 0, 0.9f}, {30, 5, 40, 15, 0, 0.8f}, {0, 0, 10, 9, 0, 0.7f}},
        {{0, 0, 10, 10, 1, 0.95f}, {0, 0, 9, 8, 0, 0.6f}}};
    hk_class_precision results[3];
    assert_ok(hk_average_precision((hk_box_lists){found[0][0], 3}, (hk_box_lists){labelled[0][0], 2}, 2, 3,
                                   results));
    double both = (51 + 50 * 2.0 / 3) / 101, one = 51.0 / 101;
    assert_int_equal(results[0].labelled, 2);
    assert_true(fabs(results[0].at_50 - both) < 1e-12 && fabs(results[0].mean - (both + one) / 2) < 1e-12);
    assert_true(isnan(results[1].at_50));
    assert_true(results[2].at_50 == 0 && results[2].mean == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(precision_follows_coco)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
