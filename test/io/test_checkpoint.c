/* The .husk file: what it keeps, and what damage, a full disk and a killed writer do to it. */
#include "io/checkpoint/checkpoint.h"
#include "io/file.h"
#include "test/support/models.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#ifndef _WIN32
#include <sys/resource.h>
#include <sys/wait.h>
#endif
#include <time.h>
#include <unistd.h>

static husk_graph *dense_model(int64_t inputs, int64_t units, uint64_t seed) {
    husk_device *device = open_reference_device();
    husk_graph *graph = husk_graph_new(device, &(husk_graph_opts){.seed = seed});
    husk_device_free(device);
    husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, inputs));
    husk_output(husk_tanh(husk_dense(x, &(husk_dense_opts){.name = "fc", .units = units})), "y");
    assert_ok(husk_graph_status(graph));
    return graph;
}

static uint8_t *content_of(const char *path, size_t *size) {
    hk_bytes bytes = {0};
    assert_ok(hk_file_map(path, &bytes));
    uint8_t *copy = hk_alloc(bytes.size, 1);
    if (!copy) abort();
    memcpy(copy, bytes.data, bytes.size);
    *size = bytes.size;
    hk_bytes_free(&bytes);
    return copy;
}

static void assert_same_file(const char *a, const char *b) {
    size_t a_size, b_size;
    uint8_t *a_bytes = content_of(a, &a_size), *b_bytes = content_of(b, &b_size);
    assert_int_equal(a_size, b_size);
    assert_memory_equal(a_bytes, b_bytes, a_size);
    free(a_bytes);
    free(b_bytes);
}

static void version_1_files_give_their_recorded_outputs(void **state) {
    (void)state;
    const char *const paths[] = {VERSION1, VERSION1_TRAINING, VERSION1_EXPERTS};
    for (int i = 0; i < HK_COUNT(paths); i++) {
        husk_graph *graph = must_load(paths[i]);
        write_given_inputs(graph, graph);
        assert_expected_outputs(graph, graph);
        husk_graph_free(graph);
    }
}

static void version_1_keeps_names_classes_and_preprocessing(void **state) {
    (void)state;
    husk_graph *graph = must_load(VERSION1);
    assert_int_equal(husk_class_count(graph), 3);
    assert_string_equal(husk_class_name(graph, 2), "\xc3\xa9l\xc3\xa9phant");
    husk_preprocess preprocess;
    assert_ok(husk_get_preprocess(graph, &preprocess));
    assert_true(preprocess.channels == 3 && preprocess.height == 4 && preprocess.width == 5);
    assert_true(preprocess.fit == HUSK_IMAGE_CROP && preprocess.filter == HUSK_IMAGE_BICUBIC);
    assert_true(preprocess.crop_fraction == 0.875f && preprocess.mean[2] == 0.125f && preprocess.std[1] == 3);
    assert_shape(husk_find(graph, "features"), HUSK_SHAPE(HUSK_ANY, 16));
    assert_shape(husk_find(graph, "sequence"), HUSK_SHAPE(HUSK_ANY, 2, husk_symbol(graph, "length")));
    assert_string_equal(husk_graph_tensor_name(graph, HUSK_PARAMETERS, 0), "conv.weight");
    assert_string_equal(husk_find(graph, "logits")->layer, "fc");
    husk_graph_free(graph);
}

static void saving_what_was_loaded_changes_nothing(void **state) {
    (void)state;
    husk_graph *first = must_load(VERSION1);
    assert_ok(husk_save(first, "a.husk", NULL));
    husk_graph *second = must_load("a.husk");
    assert_ok(husk_save(second, "b.HUSK", NULL));
    assert_same_file("a.husk", "b.HUSK");
    write_given_inputs(second, first);
    assert_expected_outputs(second, first);
    husk_graph_free(first);
    husk_graph_free(second);
}

/* Convolution weights have another layout on a device than in a file. */
static void a_file_moves_between_devices(void **state) {
    (void)state;
    husk_device *device = open_test_device();
    husk_graph *there = husk_load(device, VERSION1, NULL);
    write_given_inputs(there, there);
    assert_agree(husk_find(there, "logits"), husk_find(there, "expected.logits"), 1e-5);
    assert_ok(husk_save(there, "there.husk", NULL));
    husk_graph *here = must_load(VERSION1);
    assert_ok(husk_save(here, "here.husk", NULL));
    assert_same_file("here.husk", "there.husk");
    husk_graph_free(here);
    husk_graph_free(there);
    husk_device_free(device);
}

static void only_the_model_and_its_variables_are_saved(void **state) {
    (void)state;
    husk_graph *graph = dense_model(2, 3, 1);
    husk_tensor *label = husk_input(graph, "label", HUSK_I32, HUSK_SHAPE(HUSK_ANY));
    husk_name(husk_cross_entropy(husk_find(graph, "y"), label, NULL), "loss");
    husk_borrow(graph, "twin", husk_parameter(graph, "spare", HUSK_SHAPE(2), HUSK_ONES));
    assert_ok(husk_save(graph, "a.husk", NULL));
    husk_graph_free(graph);

    graph = must_load("a.husk");
    assert_int_equal(husk_graph_count(graph, HUSK_INPUTS), 1);
    assert_null(husk_find(graph, "loss"));
    assert_reads(husk_find(graph, "twin"), 0, 1, 1);
    assert_ok(husk_write(husk_find(graph, "spare"), (float[]){3, 4}, 8));
    assert_reads(husk_find(graph, "twin"), 0, 3, 4);
    husk_graph_free(graph);
}

static void restoring_sets_everything_or_nothing(void **state) {
    (void)state;
    husk_graph *saved = dense_model(2, 3, 1), *same = dense_model(2, 3, 2), *untouched = dense_model(2, 3, 2);
    husk_graph_advance_random(saved);
    hk_state kept = {"momentum", husk_find(saved, "fc.bias")->variable};
    assert_ok(hk_checkpoint_save(saved, "a.husk", &(hk_checkpoint_extras){.state = &kept, .state_count = 1}));
    hk_checkpoint *checkpoint = hk_checkpoint_open("a.husk");
    hk_state wanted = {"velocity", hk_variable_new(same->device, HUSK_F32, HUSK_SHAPE(3))};
    assert_fails(hk_checkpoint_restore(checkpoint, same, &wanted, 1), HUSK_ERR_SHAPE,
                 "a.husk: the file lacks the training state 'velocity'");
    assert_agree(husk_find(same, "fc.weight"), husk_find(untouched, "fc.weight"), 0);

    wanted.name = "momentum";
    assert_ok(hk_checkpoint_restore(checkpoint, same, &wanted, 1));
    assert_agree(husk_find(same, "fc.weight"), husk_find(saved, "fc.weight"), 0);
    assert_true(same->opts.seed == 1 && same->random_counter == 1);

    husk_graph *wider = dense_model(2, 4, 1);
    assert_fails(hk_checkpoint_restore(checkpoint, wider, NULL, 0), HUSK_ERR_SHAPE,
                 "'fc.weight' is f32 [3, 2] in the file but f32 [4, 2]");
    husk_parameter(same, "extra", HUSK_SHAPE(1), HUSK_ZEROS);
    assert_fails(hk_checkpoint_restore(checkpoint, same, NULL, 0), HUSK_ERR_SHAPE, "the model has 'extra'");
    hk_checkpoint_close(checkpoint);
    hk_variable_release(wanted.variable);
    husk_graph *graphs[] = {saved, same, untouched, wider};
    for (int i = 0; i < 4; i++) husk_graph_free(graphs[i]);
}

static void version_1_keeps_a_trainers_records_and_state(void **state) {
    (void)state;
    husk_graph *graph = must_load(VERSION1_TRAINING);
    hk_checkpoint *checkpoint = hk_checkpoint_open(VERSION1_TRAINING);
    hk_record record = hk_checkpoint_record(checkpoint, "position");
    assert_int_equal(record.bytes, 7);
    assert_memory_equal(record.data, "epoch 3", 7);
    assert_null(hk_checkpoint_record(checkpoint, "absent").data);
    hk_state momentum = {"momentum", hk_variable_new(graph->device, HUSK_F32, HUSK_SHAPE(2))};
    float values[2];
    assert_ok(hk_checkpoint_restore(checkpoint, graph, &momentum, 1));
    assert_ok(hk_variable_read(momentum.variable, values));
    assert_close(values, ((float[]){1.5f, -2}), 2, 0);
    hk_variable_release(momentum.variable);
    hk_checkpoint_close(checkpoint);
    husk_graph_free(graph);
}

/* Only the zeros between the parts may change unnoticed, and they mean nothing. */
static void every_cut_and_every_flipped_byte_is_noticed(void **state) {
    (void)state;
    husk_graph *graph = dense_model(2, 3, 1);
    assert_ok(husk_save(graph, "whole.husk", NULL));
    size_t size;
    uint8_t *bytes = content_of("whole.husk", &size);
    for (size_t at = 0; at < size; at++) {
        put_file("bad.husk", bytes, at);
        assert_not_loaded("bad.husk", HUSK_ERR_FORMAT, at < 8 ? "bad.husk: " : "cut short");
        bytes[at] ^= 0x10;
        put_file("bad.husk", bytes, size);
        bytes[at] ^= 0x10;
        husk_graph *loaded = try_load("bad.husk");
        if (!loaded) continue;
        assert_int_equal(bytes[at], 0);
        assert_ok(husk_save(loaded, "again.husk", NULL));
        assert_same_file("again.husk", "whole.husk");
        husk_graph_free(loaded);
    }
    bytes[size - 5] ^= 1;
    put_file("bad.husk", bytes, size);
    assert_not_loaded("bad.husk", HUSK_ERR_FORMAT, "(fc.bias): the values are damaged");
    bytes[8] = 3;
    put_file("bad.husk", bytes, size);
    assert_not_loaded("bad.husk", HUSK_ERR_UNSUPPORTED, "format version 3 needs a newer Husk");
    free(bytes);
    husk_graph_free(graph);
}

static void an_unknown_op_is_named(void **state) {
    (void)state;
    husk_graph *graph = dense_model(2, 3, 1);
    assert_ok(husk_save(graph, "a.husk", NULL));
    size_t size;
    uint8_t *bytes = content_of("a.husk", &size);
    for (size_t at = 0; at + 4 <= size; at++)
        if (memcmp(bytes + at, "tanh", 4) == 0) bytes[at + 3] = 'k';
    reseal_checkpoint(bytes, size);
    put_file("a.husk", bytes, size);
    assert_not_loaded("a.husk", HUSK_ERR_UNSUPPORTED, "unknown op 'tank'");
    free(bytes);
    husk_graph_free(graph);
}

static void other_files_and_names_are_explained(void **state) {
    (void)state;
    assert_not_loaded("absent.husk", HUSK_ERR_IO, "absent.husk");
    put_text("a", "");
    assert_not_loaded("a", HUSK_ERR_FORMAT, "the file is empty");
    put_text("a", "PK\3\4 and so on");
    assert_not_loaded("a", HUSK_ERR_FORMAT, "PyTorch's .pt");
    put_text("a", "version https://git-lfs.github.com/spec/v1\n");
    assert_not_loaded("a", HUSK_ERR_FORMAT, "Git LFS pointer");
    assert_not_loaded(NULL, HUSK_ERR_ARGUMENT, "path is empty");

    husk_graph *graph = dense_model(2, 3, 1);
    assert_fails(husk_save(graph, "a.pt", NULL), HUSK_ERR_ARGUMENT, "must end in .husk");
    assert_fails(husk_save(graph, "a.husk", &(husk_save_opts){.weights = HUSK_F16}), HUSK_ERR_ARGUMENT,
                 "as f16");
    assert_fails(husk_save(graph, "no/folder.husk", NULL), HUSK_ERR_IO, "no/folder.husk");
    husk_reshape(husk_find(graph, "fc.bias"), HUSK_SHAPE(7));
    assert_fails(husk_save(graph, "a.husk", NULL), HUSK_ERR_SHAPE, "do not fill");
    husk_graph_free(graph);
}

#ifndef _WIN32
static int count_files(void) {
    int count = 0;
    DIR *folder = opendir(".");
    if (!folder) abort();
    for (const struct dirent *entry; (entry = readdir(folder));)
        count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
    closedir(folder);
    return count;
}
#endif

#ifndef _WIN32
/* A limit on the size of files fails a write part of the way, as a full disk does. */
static void a_full_disk_leaves_the_previous_file(void **state) {
    (void)state;
    husk_graph *small = dense_model(2, 3, 1), *large = dense_model(100, 300, 2);
    const char *const paths[] = {"a.husk", "a.onnx", "a.safetensors"};
    struct rlimit usual, tight;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    tight = (struct rlimit){50000, usual.rlim_max};
    signal(SIGXFSZ, SIG_IGN);
    for (int i = 0; i < 3; i++) {
        assert_ok(husk_save(small, paths[i], NULL));
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &tight), 0);
        husk_status status = husk_save(large, paths[i], NULL);
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
        assert_fails(status, HUSK_ERR_IO, paths[i]);
        husk_graph *loaded = must_load(paths[i]);
        assert_agree(husk_find(loaded, "fc.weight"), husk_find(small, "fc.weight"), 0);
        husk_graph_free(loaded);
        assert_int_equal(count_files(), i + 1);
    }
    husk_graph_free(small);
    husk_graph_free(large);
}

static void a_killed_writer_leaves_a_whole_file(void **state) {
    (void)state;
    husk_graph *graph = dense_model(256, 256, 1);
    assert_ok(husk_save(graph, "a.husk", NULL));
    assert_ok(husk_save(graph, "expected.husk", NULL));
    for (int round = 1; round <= 8; round++) {
        pid_t writer = fork();
        assert_true(writer >= 0);
        while (writer == 0)
            if (husk_save(graph, "a.husk", NULL) != HUSK_OK) _exit(1);
        nanosleep(&(struct timespec){.tv_nsec = 1700000L * round}, NULL);
        int status = 0;
        assert_int_equal(kill(writer, SIGKILL), 0);
        assert_int_equal(waitpid(writer, &status, 0), writer);
        assert_true(WIFSIGNALED(status));
        assert_same_file("a.husk", "expected.husk");
    }
    husk_graph_free(graph);
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
#ifndef _WIN32
        scratch_test(a_killed_writer_leaves_a_whole_file), /* forks, so before a driver starts threads */
        scratch_test(a_full_disk_leaves_the_previous_file),
#endif
        scratch_test(version_1_files_give_their_recorded_outputs),
        scratch_test(version_1_keeps_names_classes_and_preprocessing),
        scratch_test(version_1_keeps_a_trainers_records_and_state),
        scratch_test(saving_what_was_loaded_changes_nothing),
        scratch_test(only_the_model_and_its_variables_are_saved),
        scratch_test(restoring_sets_everything_or_nothing),
        scratch_test(every_cut_and_every_flipped_byte_is_noticed),
        scratch_test(an_unknown_op_is_named),
        scratch_test(other_files_and_names_are_explained),
        scratch_test(a_file_moves_between_devices),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
