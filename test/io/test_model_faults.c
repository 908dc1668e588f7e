/* Model files under seeded mutations, and loading and saving while each allocation fails in turn. */
#include "core/base/threefry.h"
#include "io/file.h"
#include "test/support/models.h"
#include "test/support/mutants.h"
#include "test/support/onnx_text.h"

#include <stdlib.h>
#include <string.h>

static const char small_onnx[] =
    "in x 1,1,4,4; float w 2,1,3,3; float b 2 = 1,2; Identity b > v; float fc 3,8; int zero = 0; ints first "
    "= 0; ints rest = -1;"
    "Conv x,w,b > c pads=[1,1,1,1]; BatchNormalization c,b,b,b,v > n; MaxPool n > p kernel_shape=[2,2] "
    "strides=[2,2];"
    "Shape p > s; Gather s,zero > n0; Unsqueeze n0,first > n1; Add rest,first > r; Concat n1,r > t axis=0;"
    "Reshape p,t > f; Gemm f,fc > g transB=1; Softmax g > y; out y";

static const char *const paths[] = {"a.husk", "a.onnx", "a.safetensors", "a.gguf"};

static void put_small_models(void) {
    put_onnx("theirs.onnx", 20, small_onnx);
    husk_graph *graph = must_load("theirs.onnx");
    assert_ok(husk_set_class_names(graph, 3, (const char *[]){"a", "b", "c"}));
    for (int i = 0; i < HK_COUNT(paths); i++) assert_ok(husk_save(graph, paths[i], NULL));
    husk_graph_free(graph);
}

static void try_mutants(const char *path, int count, fuzz_feed feed) {
    hk_bytes file = {0};
    assert_ok(hk_file_map(path, &file));
    assert_true(feed(file.data, file.size));
    keep_seed(feed == fuzz_checkpoint ? "checkpoint" : strrchr(path, '.') + 1, file.data, file.size);
    uint8_t *mutant = hk_alloc(file.size, 1);
    if (!mutant) abort();
    int accepted = 0;
    for (int i = 0; i < count; i++) {
        memcpy(mutant, file.data, file.size);
        for (int change = 0; change <= i % 2; change++) {
            hk_words draw = hk_stream_block((hk_stream){.seed = (uint64_t)i}, (uint64_t)change, 0);
            uint8_t *byte = &mutant[draw.word[0] % file.size];
            const uint8_t choices[] = {
                (uint8_t)draw.word[2], (uint8_t)(*byte + 1), (uint8_t)(*byte - 1), 0, 0x7f, 0xff};
            *byte = choices[draw.word[1] % sizeof choices];
        }
        accepted += feed(mutant, file.size);
    }
    /* Mutants that all fail at the door would test nothing. */
    assert_in_range(accepted, 1, count - 1);
    free(mutant);
    hk_bytes_free(&file);
}

static void mutated_models_do_no_harm(void **state) {
    (void)state;
    put_small_models();
    try_mutants("theirs.onnx", 1000, fuzz_model);
    try_mutants("a.onnx", 500, fuzz_model);
    try_mutants("a.safetensors", 300, fuzz_model);
    try_mutants("a.husk", 1000, fuzz_checkpoint);
    try_mutants("a.gguf", 300, fuzz_gguf);
    try_mutants(HUSK_TEST_DATA "/models/foreign.gguf", 500, fuzz_gguf);
    try_mutants(VERSION1, 300, fuzz_checkpoint);
    try_mutants(VERSION1_EXPERTS, 300, fuzz_checkpoint);
    try_mutants(HUSK_TEST_DATA "/models/table_version1.husk", 300, fuzz_checkpoint);
    try_mutants(VERSION1_TRAINING, 300, fuzz_checkpoint);
}

static husk_status load_and_save(husk_device *device, const char *from) {
    husk_graph *graph = husk_load(device, from, NULL);
    husk_status status =
        graph ? husk_load_weights(graph, "a.safetensors", &(husk_weights_opts){.replace_head = true})
              : husk_last_status();
    const char *const copies[] = {"b.husk", "b.onnx", "b.safetensors", "b.gguf"};
    for (int i = 0; i < HK_COUNT(copies) && status == HUSK_OK; i++)
        status = husk_save(graph, copies[i], NULL);
    husk_graph_free(graph);
    return status;
}

static void each_allocation_may_fail(void **state) {
    (void)state;
    put_small_models();
    husk_device *device = open_reference_device();
    const char *const sources[] = {"theirs.onnx", "a.husk", "a.gguf"};
    for (int i = 0; i < HK_COUNT(sources); i++) {
        int64_t start = hk_allocation_count();
        assert_ok(load_and_save(device, sources[i]));
        int64_t count = hk_allocation_count() - start;
        for (int64_t failing = 0; failing < count; failing++) {
            hk_fail_allocation(hk_allocation_count() + failing);
            husk_status status = load_and_save(device, sources[i]);
            hk_fail_allocation(-1);
            assert_fails(status, HUSK_ERR_MEMORY, "memory");
        }
    }
    husk_device_free(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(mutated_models_do_no_harm),
        scratch_test(each_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
