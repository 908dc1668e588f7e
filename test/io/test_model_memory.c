/* Models in memory, and saving only what the outputs need. */
#include "test/support/models.h"

#include <stdlib.h>
#include <string.h>

#include "io/file.h"
#include "test/support/onnx_text.h"

static const char *const paths[] = {"model.husk", "model.gguf", "model.onnx", "model.safetensors"};

/* A student, with a teacher and labels that its output does not need. */
static husk_graph *new_model(void) {
    husk_device *device = open_reference_device();
    husk_graph *graph = husk_graph_new(device, &(husk_graph_opts){.seed = 3});
    husk_device_free(device);
    husk_input(graph, "labels", HUSK_I32, HUSK_SHAPE(HUSK_ANY));
    husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 3));
    husk_dropout(husk_dense(x, &(husk_dense_opts){.name = "teacher", .units = 50}), 0.5);
    husk_tensor *features = husk_name(husk_batch_norm(x, &(husk_norm_opts){.name = "norm"}), "features");
    husk_output(husk_dense(husk_dropout(features, 0.5), &(husk_dense_opts){.name = "fc", .units = 2}), "y");
    assert_ok(husk_set_class_names(graph, 2, (const char *[]){"no", "yes"}));
    husk_graph_advance_random(graph);
    return graph;
}

static void assert_same_answers(husk_graph *got, husk_graph *want, husk_mode mode) {
    const float x[] = {1, 2, 3, -1, 0, 5};
    assert_ok(status_of(got));
    assert_ok(husk_write(husk_find(got, "x"), x, sizeof x));
    assert_ok(husk_write(husk_find(want, "x"), x, sizeof x));
    assert_agree(husk_in_mode(husk_find(got, "y"), mode), husk_in_mode(husk_find(want, "y"), mode), 1e-6);
    assert_string_equal(husk_class_name(got, 1), "yes");
}

static void only_what_the_outputs_need_is_saved(void **state) {
    (void)state;
    husk_graph *model = new_model();
    for (int i = 0; i < HK_COUNT(paths); i++) {
        assert_ok(husk_save(model, paths[i], &(husk_save_opts){.outputs_only = true}));
        husk_graph *loaded = must_load(paths[i]);
        assert_true(!husk_find(loaded, "teacher.weight") && !husk_find(loaded, "labels"));
        assert_agree(husk_find(loaded, "norm.running_var"), husk_find(model, "norm.running_var"), 0);
        if (i < 3) assert_same_answers(loaded, model, i < 2 ? HUSK_MODE_TRAIN : HUSK_MODE_EVAL);
        if (i < 2) assert_non_null(husk_find(loaded, "features"));
        if (i == 3)
            assert_fails(husk_save(loaded, "none.husk", &(husk_save_opts){.outputs_only = true}),
                         HUSK_ERR_ARGUMENT, "no outputs");
        husk_graph_free(loaded);
    }
    husk_graph_free(model);
}

static void every_format_goes_to_memory_and_loads_from_any_address(void **state) {
    (void)state;
    husk_graph *model = new_model();
    husk_device *device = husk_graph_device(model);
    for (int i = 0; i < HK_COUNT(paths); i++) {
        hk_bytes file;
        assert_ok(husk_save(model, paths[i], NULL));
        assert_ok(hk_file_map(paths[i], &file));
        void *saved;
        size_t bytes;
        assert_ok(husk_save_memory(model, strchr(paths[i], '.') + i % 2, &saved, &bytes, NULL));
        assert_int_equal(bytes, file.size);
        assert_memory_equal(saved, file.data, bytes);
        free(saved);
        char *memory = malloc(file.size + 1);
        assert_non_null(memory);
        memcpy(memory + 1, file.data, file.size);
        assert_fails(status_of(husk_load_memory(device, memory + 1, file.size / 2, NULL)), HUSK_ERR_FORMAT,
                     "the model in memory: ");
        husk_graph *loaded = husk_load_memory(device, memory + 1, file.size, NULL);
        memset(memory, 0xff, file.size + 1);
        free(memory);
        assert_agree(husk_find(loaded, "fc.weight"), husk_find(model, "fc.weight"), 0);
        if (i < 3) assert_same_answers(loaded, model, HUSK_MODE_EVAL);
        husk_graph_free(loaded);
        hk_bytes_free(&file);
    }
    assert_fails(status_of(husk_load_memory(device, NULL, 9, NULL)), HUSK_ERR_FORMAT, "empty");
    assert_fails(husk_save_memory(model, "pt", &(void *){0}, &(size_t){0}, NULL), HUSK_ERR_ARGUMENT,
                 "the format must be");
    husk_graph_free(model);
}

static void a_model_in_memory_reads_no_file(void **state) {
    (void)state;
    put_file("weights", (const float[]){0, 0, 3, 4}, 4 * sizeof(float));
    put_onnx("a.onnx", 20, "in x 2; file w 2 = weights; Add x,w > y; out y");
    husk_graph *from_file = must_load("a.onnx");
    hk_bytes file;
    assert_ok(hk_file_map("a.onnx", &file));
    assert_fails(status_of(husk_load_memory(husk_graph_device(from_file), file.data, file.size, NULL)),
                 HUSK_ERR_UNSUPPORTED, "convert it to one file");
    hk_bytes_free(&file);
    husk_graph_free(from_file);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(only_what_the_outputs_need_is_saved),
        scratch_test(every_format_goes_to_memory_and_loads_from_any_address),
        scratch_test(a_model_in_memory_reads_no_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
