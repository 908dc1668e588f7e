/* GGUF files: metadata, tensors, whole models, and what is refused. */
#include "io/file.h"
#include "test/support/models.h"

#include <stdlib.h>
#include <string.h>

#define FOREIGN HUSK_TEST_DATA "/models/foreign.gguf"

static husk_gguf *must_open_gguf(const char *path) {
    husk_gguf *gguf = husk_gguf_open(path);
    assert_ok(status_of(gguf));
    return gguf;
}

static husk_gguf *reopened(husk_gguf *gguf) {
    assert_ok(husk_gguf_save(gguf, "a.gguf"));
    husk_gguf_free(gguf);
    return must_open_gguf("a.gguf");
}

static husk_graph *reference_graph(void) {
    husk_device *device = open_reference_device();
    husk_graph *graph = husk_graph_new(device, NULL);
    husk_device_free(device);
    return graph;
}

static void every_type_of_metadata_comes_back(void **state) {
    (void)state;
    static const size_t sizes[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};
    static const uint64_t items[] = {0x8877665544000101, 2, 3};
    husk_gguf_string words[] = {{"a\0b", 3}, {NULL, 0}};
    husk_gguf_value inner[] = {{HUSK_GGUF_STRING, true, 2, words}, {HUSK_GGUF_ARRAY, true, 0, NULL}};
    husk_gguf *gguf = husk_gguf_new();
    for (int i = 0; i < 2 * HK_COUNT(sizes); i++) {
        husk_gguf_value value = {(husk_gguf_type)(i / 2), i % 2, i % 2 ? 3 : 1, items};
        if (sizes[i / 2]) assert_ok(husk_gguf_set(gguf, (char[]){(char)('a' + i), 0}, value));
    }
    assert_ok(husk_gguf_set_string(gguf, "nested", "to be replaced"));
    assert_ok(husk_gguf_set(gguf, "nested", (husk_gguf_value){HUSK_GGUF_ARRAY, true, 2, inner}));

    gguf = reopened(gguf);
    assert_int_equal(husk_gguf_key_count(gguf), 23);
    for (int i = 0; i < 22; i++) {
        int number = husk_gguf_key(gguf, i)[0] - 'a';
        const husk_gguf_value *value = husk_gguf_get(gguf, husk_gguf_key(gguf, i));
        assert_int_equal(2 * value->type + value->is_array, number);
        assert_int_equal(value->count, number % 2 ? 3 : 1);
        assert_memory_equal(value->items, items, value->count * sizes[value->type]);
    }
    const husk_gguf_value *arrays = husk_gguf_get(gguf, "nested")->items;
    const husk_gguf_string *strings = arrays[0].items;
    assert_memory_equal(strings[0].chars, "a\0b", 4);
    assert_int_equal(strings[1].length + arrays[1].count, 0);

    inner[0] = (husk_gguf_value){HUSK_GGUF_ARRAY, true, 1, inner};
    assert_fails(husk_gguf_set(gguf, "cycle", inner[0]), HUSK_ERR_ARGUMENT, "nested more than 8");
    assert_fails(husk_gguf_set_string(gguf, "general.alignment", "8"), HUSK_ERR_ARGUMENT, "power of two");
    assert_fails(status_of(husk_gguf_get(gguf, "cycle")), HUSK_ERR_ARGUMENT, "no key 'cycle'");
    husk_gguf_free(gguf);
}

static void tensors_of_the_python_package_load(void **state) {
    (void)state;
    husk_graph *graph = must_load(FOREIGN);
    const char *const names[] = {"f32", "f16", "bf16", "i32"};
    for (int i = 0; i < HK_COUNT(names); i++) {
        assert_string_equal(husk_dtype_name(husk_tensor_dtype(husk_find(graph, names[i]))), names[i]);
        assert_shape(husk_find(graph, names[i]), HUSK_SHAPE(2, 3));
        assert_reads(husk_find(graph, names[i]), 0, 0, 1, 2, 3, 4, 5);
    }
    assert_shape(husk_find(graph, "q4_0"), HUSK_SHAPE(2, 32));

    husk_gguf *gguf = husk_gguf_new();
    assert_ok(husk_gguf_set(gguf, "general.alignment",
                            (husk_gguf_value){HUSK_GGUF_U32, false, 1, &(uint32_t){256}}));
    assert_ok(husk_gguf_add_tensor(gguf, "sum", husk_add(husk_find(graph, "f32"), husk_find(graph, "f32"))));
    assert_ok(husk_gguf_add_tensor(gguf, "blocks", husk_find(graph, "q8_0")));
    assert_fails(husk_gguf_add_tensor(gguf, "bytes", husk_cast(husk_find(graph, "i32"), HUSK_U8)),
                 HUSK_ERR_UNSUPPORTED, "cannot store 'bytes'");
    gguf = reopened(gguf);
    assert_reads(husk_gguf_load_tensor(gguf, graph, "sum"), 0, 0, 2, 4, 6, 8, 10);
    husk_gguf *theirs = must_open_gguf(FOREIGN);
    assert_int_equal(husk_gguf_tensor_count(gguf), 2);
    assert_null(husk_gguf_tensor_at(gguf, 2));
    assert_memory_equal(husk_gguf_tensor_at(gguf, 1)->data, husk_gguf_find_tensor(theirs, "q8_0")->data, 68);
    husk_gguf_free(theirs);
    husk_gguf_free(gguf);
    husk_graph_free(graph);
}

static void block_types_are_stored_or_refused(void **state) {
    (void)state;
    husk_graph *graph = must_load(FOREIGN);
    husk_output(husk_find(graph, "q4_0"), "blocks");
    uint8_t want[36], got[36];
    assert_ok(husk_read(husk_find(graph, "q4_0"), want, sizeof want));
    for (int i = 0; i < 2; i++) {
        assert_ok(husk_save(graph, i ? "a.husk" : "a.gguf", NULL));
        husk_graph *copy = must_load(i ? "a.husk" : "a.gguf");
        assert_ok(husk_load_weights(copy, FOREIGN, NULL));
        husk_graph_free(copy);
        copy = must_load(i ? "a.husk" : "a.gguf");
        assert_ok(husk_read(husk_find(copy, "blocks"), got, sizeof got));
        assert_memory_equal(got, want, sizeof want);
        husk_graph_free(copy);
    }
    assert_fails(husk_save(graph, "a.onnx", NULL), HUSK_ERR_UNSUPPORTED, "ONNX cannot store 'q4_0'");
    assert_fails(husk_save(graph, "a.safetensors", NULL), HUSK_ERR_UNSUPPORTED, "save as .gguf");
    assert_fails(husk_save_npy(husk_find(graph, "q4_0"), "a.npy"), HUSK_ERR_ARGUMENT, "dequantize");
    husk_graph_free(graph);
}

static void models_of_version_1_run(void **state) {
    (void)state;
    husk_graph *source = must_load(VERSION1);
    assert_ok(husk_save(source, "a.gguf", NULL));
    for (int i = 0; i < 2; i++) {
        husk_graph *graph = must_load(i ? "a.gguf" : HUSK_TEST_DATA "/models/version1.gguf");
        write_given_inputs(graph, graph);
        assert_expected_outputs(graph, source);
        assert_string_equal(husk_class_name(graph, 1), husk_class_name(source, 1));
        husk_graph_free(graph);
    }
    husk_graph_free(source);
}

static void a_model_keeps_what_gguf_cannot_express(void **state) {
    (void)state;
    char name[80] = {0};
    memset(name, 'n', 64);
    husk_graph *graph = reference_graph();
    husk_tensor *deep = husk_variable(graph, name, HUSK_U8, HUSK_SHAPE(2, 2, 1, 1, 1), HUSK_ZEROS);
    assert_ok(husk_write(deep, (uint8_t[]){1, 2, 3, 255}, 4));
    husk_parameter(graph, "husk.tensor.0", HUSK_SCALAR, HUSK_ZEROS);
    husk_gguf *gguf = husk_gguf_new();
    assert_ok(husk_gguf_add_model(gguf, graph));
    assert_fails(husk_gguf_add_model(gguf, graph), HUSK_ERR_ARGUMENT, "already");
    assert_fails(husk_gguf_add_tensor(gguf, name, deep), HUSK_ERR_ARGUMENT, "1 to 63 bytes");
    gguf = reopened(gguf);
    husk_graph *copy = must_load("a.gguf");
    assert_agree(husk_find(copy, name), deep, 0);
    assert_shape(husk_find(copy, "husk.tensor.0"), HUSK_SCALAR);

    assert_ok(husk_gguf_set(gguf, "husk.format_version",
                            (husk_gguf_value){HUSK_GGUF_U32, false, 1, &(uint32_t){3}}));
    assert_ok(husk_gguf_save(gguf, "b.gguf"));
    assert_not_loaded("b.gguf", HUSK_ERR_UNSUPPORTED, "newer Husk");
    husk_gguf_free(gguf);
    husk_graph_free(copy);
    husk_graph_free(graph);
}

/* Writes "b.gguf": "a.gguf" with one byte changed, counted from the end if negative. */
static void put_changed(int place, uint8_t byte) {
    hk_bytes file = {0};
    assert_ok(hk_file_map("a.gguf", &file));
    uint8_t copy[2048];
    assert_in_range(file.size, 1, sizeof copy);
    memcpy(copy, file.data, file.size);
    copy[place < 0 ? (int)file.size + place : place] = byte;
    put_file("b.gguf", copy, file.size);
    hk_bytes_free(&file);
}

static void lying_files_are_refused(void **state) {
    (void)state;
    husk_graph *graph = reference_graph();
    husk_gguf *gguf = husk_gguf_new();
    assert_ok(husk_gguf_add_tensor(gguf, "w", husk_parameter(graph, "w", HUSK_SHAPE(8), HUSK_ZEROS)));
    husk_gguf_free(reopened(gguf));
    static const struct {
        int place, byte;
        husk_status status;
        const char *text;
    } lies[] = {
        {4, 4, HUSK_ERR_UNSUPPORTED, "version 4"},    {15, 1, HUSK_ERR_FORMAT, "cut short"},
        {31, 255, HUSK_ERR_FORMAT, "cut short"},      {33, 5, HUSK_ERR_FORMAT, "5 dimensions"},
        {37, 9, HUSK_ERR_FORMAT, "before the end"},   {44, 127, HUSK_ERR_FORMAT, "impossibly large"},
        {45, 8, HUSK_ERR_FORMAT, "whole blocks"},     {49, 4, HUSK_ERR_FORMAT, "out of place"},
        {56, 255, HUSK_ERR_FORMAT, "before the end"}, {45, 12, HUSK_ERR_UNSUPPORTED, "'w' has the type Q4_K"},
    };
    for (int i = 0; i < HK_COUNT(lies); i++) {
        put_changed(lies[i].place, (uint8_t)lies[i].byte);
        assert_not_loaded("b.gguf", lies[i].status, lies[i].text);
    }
    gguf = must_open_gguf("b.gguf");
    assert_false(husk_gguf_tensor_at(gguf, 0)->supported);
    assert_fails(husk_gguf_save(gguf, "c.gguf"), HUSK_ERR_UNSUPPORTED, "Q4_K");
    husk_gguf_free(gguf);

    assert_ok(husk_save(graph, "a.gguf", NULL));
    put_changed(-1, 1);
    assert_not_loaded("b.gguf", HUSK_ERR_FORMAT, "checksum");
    husk_graph_free(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(every_type_of_metadata_comes_back),
        scratch_test(tensors_of_the_python_package_load),
        scratch_test(block_types_are_stored_or_refused),
        scratch_test(models_of_version_1_run),
        scratch_test(a_model_keeps_what_gguf_cannot_express),
        scratch_test(lying_files_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
