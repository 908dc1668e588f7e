/* For tests that run one graph on the device under test and on the reference device. */
#ifndef TEST_COMPARING_H
#define TEST_COMPARING_H

#include "test/support/support.h"

extern husk_device *tested_device, *reference_device;

/* A CMocka group's setup and teardown, for those two. A notice then fails the test: a kernel that the driver
 * refuses is replaced with one, by a portable kernel whose right results would hide the failure. */
int open_both_devices(void **state);
int free_both_devices(void **state);

/* Computes `count` tensors with one plan, and compares each with its twin. */
void assert_all_agree(int count, husk_tensor *const *got, husk_tensor *const *want, double tolerance);

/* $HUSK_SWEEP, the number of seeded shapes to add; without it the test is skipped. */
long sweep_count_or_skip(void);

/* The next of a seeded sequence, from `low` to `high`. */
static inline int64_t draw(uint64_t *seed, int64_t low, int64_t high) {
    return low + (int64_t)(seeded_fraction(seed) * (double)(high - low + 1));
}

#endif
