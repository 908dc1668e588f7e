/* For the tests of model files. */
#ifndef TEST_MODELS_H
#define TEST_MODELS_H

#include "husk/husk.h"
#include "test/support/data_files.h"

/* test/data/models/README.md says what these hold. */
#define VERSION1 HUSK_TEST_DATA "/models/version1.husk"
#define VERSION1_EXPERTS HUSK_TEST_DATA "/models/version1_experts.husk"
#define VERSION1_TRAINING HUSK_TEST_DATA "/models/version1_training.husk"

/* Loads on the reference device; NULL on failure. */
husk_graph *try_load(const char *path);
husk_graph *must_load(const char *path);
#define assert_not_loaded(path, status, text) assert_fails(status_of(try_load(path)), status, text)

/* Writes every input of `graph` from the variable "given.NAME" of `source`. */
void write_given_inputs(husk_graph *graph, const husk_graph *source);
/* Every output of `graph` agrees with the variable "expected.NAME" of `source`. */
void assert_expected_outputs(husk_graph *graph, const husk_graph *source);

/* Makes the header's checksum fit a checkpoint whose bytes were changed, as far as its length allows. */
void reseal_checkpoint(uint8_t *data, size_t size);

/* Loads the bytes as a model, and runs and exports it if it is small, for the libFuzzer targets and the
 * seeded mutation tests alike. Returns whether they were accepted; a refusal without a cause aborts. */
int fuzz_model(const uint8_t *data, size_t size);
/* The same after resealing. */
int fuzz_checkpoint(const uint8_t *data, size_t size);
/* The same, after listing and copying a GGUF file, whose copy must open too. */
int fuzz_gguf(const uint8_t *data, size_t size);

#endif
