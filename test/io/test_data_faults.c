/* Damaged files and failing allocations: an error or the right result, never a crash or a leak. */
#include "core/base/text.h"
#include "husk/husk.h"
#include "io/data/dataset.h"
#include "io/file.h"
#include "test/support/data_files.h"
#include "test/support/fuzzing.h"
#include "test/support/mutants.h"

#include <stdlib.h>
#include <string.h>

static void append_file(hk_text *input, const char *path, bool with_length) {
    hk_bytes file;
    assert_ok(hk_file_map(path, &file));
    if (with_length) hk_text_append(input, &(char){(char)file.size}, 1);
    hk_text_append(input, (const char *)file.data, file.size);
    hk_bytes_free(&file);
}

static void try_mutants(const char *target, fuzz_feed parse, const char *labels_path, const char *path) {
    hk_text input = {0};
    if (labels_path) append_file(&input, labels_path, true);
    append_file(&input, path, false);
    try_mutants_of(target, parse, &input);
    hk_text_free(&input);
}

static void put_small_npy(void) {
    put_npy("npy/x.npy", "{'descr': '>i2', 'fortran_order': True, 'shape': (4, 1, 2), }", "abcdefghijklmnop",
            16);
    put_npy("npy/y.npy", "{'descr': '|u1', 'fortran_order': False, 'shape': (4, 2), }", "\1\0\0\1\1\0\0\1",
            8);
}

static void put_small_csv(void) {
    put_text("a.csv", "Title\r\nId;a;\"b\";label\r\n1;1,5;-2e3;cat\r\n\r\n2;1.234,5;0;\"d\xf6g\"\r\n3;7;8;"
                      "cat\r\n4;0;1;dog\r\n");
}

static void mutated_arrays_and_tables_do_no_harm(void **state) {
    (void)state;
    put_idx_split("idx", "train", 6);
    try_mutants("idx", fuzz_idx, "idx/train-labels-idx1-ubyte", "idx/train-images-idx3-ubyte");
    gzip_file("idx/train-images-idx3-ubyte");
    try_mutants("idx", fuzz_idx, "idx/train-labels-idx1-ubyte", "idx/train-images-idx3-ubyte.gz");
    put_small_npy();
    try_mutants("npy", fuzz_npy, "npy/y.npy", "npy/x.npy");
    put_text("names", "c\nd\ne\nf\ng\nh\ni\nj\nk\nl\n");
    try_mutants("cifar", fuzz_cifar, NULL, "names");
    put_small_csv();
    try_mutants("csv", fuzz_csv, NULL, "a.csv");
    put_text("b.csv", "0,1,2\n1,0.5,\"1,000\"\n0,2,3\n# note\n1,4,5\n");
    try_mutants("csv", fuzz_csv, NULL, "b.csv");
}

static void mutated_pictures_do_no_harm(void **state) {
    (void)state;
    uint8_t rows[9 * 9 * 4];
    for (int i = 0; i < (int)sizeof rows; i++) rows[i] = pattern_byte(0, i);
    for (int i = 0; i < 2; i++) {
        test_picture picture = {.width = 9,
                                .height = 9,
                                .rows = rows,
                                .type = i ? 3 : 6,
                                .bits = i ? 2 : 8,
                                .palette = i ? rows : NULL,
                                .channels = 3 + i,
                                .progressive = i,
                                .orientation = 6};
        put_png("a", picture);
        try_mutants("picture", fuzz_picture, NULL, "a");
        put_jpeg("a", picture);
        try_mutants("picture", fuzz_picture, NULL, "a");
    }
}

/* --- Allocations ------------------------------------------------------------------------------------- */

/* Gives a hash of what it made, or 0 on failure. */
typedef uint64_t (*job)(const char *path);

static void fail_each_allocation(job run, const char *path) {
    int64_t start = hk_allocation_count();
    uint64_t want = run(path);
    assert_ok(want ? HUSK_OK : hk_failure());
    for (int64_t i = hk_allocation_count() - start - 1; i >= 0; i--) {
        hk_set_error(HUSK_ERR_ARGUMENT, "no cause was set");
        hk_fail_allocation(hk_allocation_count() + i);
        uint64_t got = run(path);
        hk_fail_allocation(-1);
        if (got != want) assert_fails(got ? HUSK_OK : hk_failure(), HUSK_ERR_MEMORY, "memory");
    }
}

static uint64_t open_held_out(const char *path) {
    bool pictures = !strstr(path, "npy") && !strstr(path, "csv");
    husk_dataset *dataset =
        husk_dataset_open(path, OPTS(.split = HUSK_TEST, .val_split = 0.5f, .skip_broken = true,
                                     .height = pictures ? 2 : 0, .width = pictures ? 2 : 0));
    uint64_t hash = dataset ? hk_hash(HK_HASH_START, dataset->samples,
                                      (size_t)dataset->info.count * dataset->sample_bytes)
                            : 0;
    husk_dataset_free(dataset);
    return hash;
}

static uint64_t write_report(const char *folder) {
    husk_dataset *data = husk_dataset_new(
        &(husk_dataset_source){
            .count = 1, .shape = HUSK_SHAPE(1, 1, 2), .samples = (float[]){0, 1}, .labels = (int32_t[]){1}},
        NULL);
    husk_logger *logger = data ? husk_logger_open(folder) : NULL;
    husk_log_progress(
        &(husk_progress){.event = HUSK_FIT_EPOCH, .history = &(husk_epoch){.step = 1}, .history_count = 1},
        logger);
    husk_evaluation result = {.samples = 1, .classes = 2, .predictions = &(husk_prediction){1, 0, 0, 1}};
    husk_report_opts report = {.logger = logger, .evaluation = &result, .data = data};
    bool written = logger && husk_write_report("report.html", &report) == HUSK_OK;
    husk_dataset_free(data);
    return husk_logger_close(logger) == HUSK_OK && written;
}

static uint64_t classify_once(const char *selector) {
    husk_device *device = husk_device_open(selector);
    husk_graph *model = husk_graph_new(device, NULL);
    husk_output(husk_flatten(husk_input(model, "x", HUSK_F32, HUSK_SHAPE(1, 3, 1, 1))), "scores");
    bool named = husk_set_class_names(model, 3, (const char *[]){"r", "g", "b"}) == HUSK_OK;
    husk_classifier *classifier = named ? husk_classifier_new(model, NULL) : NULL;
    const husk_classification *result =
        husk_classify(classifier, &(husk_image){"aza", 1, 1, 0, HUSK_PIXELS_RGB});
    uint64_t letter = result ? (uint8_t)result->name[0] : 0;
    husk_classifier_free(classifier);
    husk_graph_free(model);
    husk_device_free(device);
    return letter;
}

static void failing_allocations_are_reported(void **state) {
    (void)state;
    put_idx_split("idx", "train", 6);
    gzip_file("idx/train-images-idx3-ubyte");
    put_cifar("cifar/train.bin", 2, 0, 12);
    put_small_npy();
    put_small_csv();
    const char *const paths[] = {"idx", "cifar", "npy", "a.csv"};
    for (int i = 0; i < HK_COUNT(paths); i++) fail_each_allocation(open_held_out, paths[i]);
    fail_each_allocation(write_report, "logs");
    fail_each_allocation(classify_once, "reference");
}

static void a_failing_allocation_is_no_broken_picture(void **state) {
    (void)state;
    const char *const paths[] = {"d/train/a/1.png", "d/train/b/1.png", "d/test/b/1.png", "d/test/b/2.png",
                                 "d/test/b/3.png"};
    for (int i = 0; i < HK_COUNT(paths); i++) put_plain_png(paths[i], 3, 3, (uint32_t)i);
    cut_file(paths[3], 20);
    fail_each_allocation(open_held_out, "d");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(mutated_arrays_and_tables_do_no_harm),
        scratch_test(mutated_pictures_do_no_harm),
        scratch_test(failing_allocations_are_reported),
        scratch_test(a_failing_allocation_is_no_broken_picture),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
