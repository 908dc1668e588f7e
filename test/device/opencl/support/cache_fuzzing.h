/* Feeds bytes to the caches, for the libFuzzer targets and the seeded mutation tests alike. No driver is
 * called. Each moves $XDG_CACHE_HOME to a scratch folder, and aborts on a broken promise. */
#ifndef TEST_CACHE_FUZZING_H
#define TEST_CACHE_FUZZING_H

#include "core/base/text.h"

/* The bytes are an entry's file, and their parity decides whether its checksum is mended. Returns whether it
 * was a hit. */
int fuzz_program_cache(const uint8_t *data, size_t size);
void sound_program_entry(hk_text *input);

/* The first byte chooses a family and a precision. The rest are the stored choices for the products of a
 * small network, and then more of the table. The network must still be planned. Returns whether some choice
 * was found. */
int fuzz_tuning_cache(const uint8_t *data, size_t size);
#define TUNING_VARIANTS 4
void sound_tunings(uint8_t variant, hk_text *input);

#endif
