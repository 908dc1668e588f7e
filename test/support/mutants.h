/* Seeded mutations of small inputs: the quick stand-in for libFuzzer. */
#ifndef TEST_MUTANTS_H
#define TEST_MUTANTS_H

#include "core/base/text.h"

/* Returns whether the bytes were accepted. */
typedef int (*fuzz_feed)(const uint8_t *data, size_t size);

/* With $HUSK_FUZZ_SEEDS set to a folder's full path, keeps a sound input there for the fuzz target. */
void keep_seed(const char *target, const void *data, size_t size);

/* The input must be accepted, and some of its mutants refused. It is kept as a seed. */
void try_mutants_of(const char *target, fuzz_feed feed, const hk_text *input);

#endif
