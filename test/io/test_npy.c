/* .npy files, and printing tensors. */
#include "husk/npy.h"
#include "husk/shape.h"
#include "io/file.h"
#include "test/support/data_files.h"
#include "test/support/reference_graph.h"

#include <string.h>

#define HEADER(descr, order, shape) "{'descr': '" descr "', 'fortran_order': " order ", 'shape': " shape ", }"

static void assert_loads(const char *header, const void *stored, size_t size, husk_dtype dtype,
                         const void *want, size_t bytes) {
    put_npy("a.npy", header, stored, size);
    husk_array *array = husk_array_load("a.npy");
    assert_ok(status_of(array));
    assert_int_equal(array->dtype, dtype);
    assert_int_equal(array->bytes, bytes);
    assert_memory_equal(array->data, want, bytes);
    husk_array_free(array);
}

static void types_and_orders_are_converted(void **state) {
    (void)state;
    assert_loads(HEADER(">f8", "False", "()"), "\xbf\xf8\0\0\0\0\0\0", 8, HUSK_F32, (float[]){-1.5f}, 4);
    assert_loads(HEADER(">f4", "False", "(1,)"), "\x40\x20\0\0", 4, HUSK_F32, (float[]){2.5f}, 4);
    assert_loads(HEADER("<i2", "False", "(2,)"), "\xfe\xff\x01\x02", 4, HUSK_I32, (int32_t[]){-2, 513}, 8);
    assert_loads(HEADER(">u4", "False", "(1L,)"), "\xff\0\0\x01", 4, HUSK_I64, (int64_t[]){0xff000001}, 8);
    assert_loads(HEADER(">i8", "False", "(1,)"), "\x7f\xff\xff\xff\xff\xff\xff\xfe", 8, HUSK_I64,
                 (int64_t[]){INT64_MAX - 1}, 8);
    assert_loads(HEADER("|b1", "False", "(3,)"), "\0\1\7", 3, HUSK_BOOL, "\0\1\1", 3);
    assert_loads(HEADER("|u1", "True", "(2, 3, 2)"), "agciekbhdjfl", 12, HUSK_U8, "abcdefghijkl", 12);
    assert_loads("{\"shape\":(0,3),\"fortran_order\":True,\"descr\":\"<f2\"}", "", 0, HUSK_F16, "", 0);
}

static void bad_files_are_named_with_their_cause(void **state) {
    (void)state;
    static const struct {
        const char *header;
        size_t size;
        husk_status status;
        const char *cause;
    } cases[] = {
        {HEADER("<f4", "False", "(3,)"), 8, HUSK_ERR_FORMAT, "a.npy: is cut off"},
        {HEADER("<f4", "False", "(1,)"), 8, HUSK_ERR_FORMAT, "is too long"},
        {HEADER("<f4", "False", "(100000000, 100000)"), 8, HUSK_ERR_FORMAT, "is cut off"},
        {HEADER("<f4", "False", "(4294967296, 4294967296)"), 0, HUSK_ERR_FORMAT, "impossible shape"},
        {HEADER("<f4", "False", "(1,1,1,1,1,1,1,1,1)"), 4, HUSK_ERR_UNSUPPORTED, "more than 8 dimensions"},
        {HEADER("<f4", "False", "(-1,)"), 4, HUSK_ERR_FORMAT, "header is damaged"},
        {"{'descr': '<f4', 'shape': (1,)}", 4, HUSK_ERR_FORMAT, "header is damaged"},
        {HEADER("|O", "False", "(1,)"), 8, HUSK_ERR_UNSUPPORTED, "pickled objects"},
        {HEADER("<c8", "False", "(1,)"), 8, HUSK_ERR_UNSUPPORTED, "complex numbers"},
        {HEADER(">u8", "False", "(1,)"), 8, HUSK_ERR_FORMAT, "does not fit the type i64"},
        {HEADER(">f8", "False", "(1,)"), 8, HUSK_ERR_FORMAT, "does not fit the type f32"},
    };
    for (int i = 0; i < HK_COUNT(cases); i++) {
        put_npy("a.npy", cases[i].header, "\xfe\0\0\0\0\0\0\0", cases[i].size);
        assert_fails(status_of(husk_array_load("a.npy")), cases[i].status, cases[i].cause);
    }
    put_text("a.npy", "PK\3\4");
    assert_fails(status_of(husk_array_load("a.npy")), HUSK_ERR_FORMAT, ".npz");
}

static void tensors_of_every_type_come_back(void **state) {
    (void)state;
    husk_device *device = open_reference_device();
    husk_graph *graph = husk_graph_new(device, NULL);
    for (husk_dtype dtype = HUSK_F32; dtype < HUSK_BF16; dtype++) {
        husk_tensor *x = seeded_input(graph, husk_dtype_name(dtype), dtype, HUSK_SHAPE(3, 101), 1);
        assert_ok(husk_save_npy(x, "a.npy"));
        assert_agree(husk_load_npy(graph, "a.npy"), x, 0);
    }
    assert_ok(husk_save_npy(input_of(graph, HUSK_BF16, HUSK_SHAPE(1), 2.5), "a.npy"));
    assert_reads(husk_load_npy(graph, "a.npy"), 0, 2.5);

    hk_bytes file;
    assert_ok(hk_file_map("a.npy", &file));
    assert_int_equal(file.size, 128 + 4);
    assert_memory_equal(file.data, "\x93NUMPY\1\0\x76\0" HEADER("<f4", "False", "(1,)") "  ", 69);
    hk_bytes_free(&file);
    assert_refused(graph, husk_load_npy(graph, "none.npy"), HUSK_ERR_IO, "none.npy");
    husk_graph_free(graph);
    husk_device_free(device);
}

static void conversion_loses_nothing_unsaid(void **state) {
    (void)state;
    husk_array floats = {HUSK_F32, HUSK_SHAPE(2), (float[]){3, 300}, 8};
    husk_array *whole = husk_array_convert(&floats, HUSK_I64);
    assert_ok(status_of(whole));
    assert_memory_equal(whole->data, ((int64_t[]){3, 300}), 16);
    husk_array_free(whole);
    assert_fails(status_of(husk_array_convert(&floats, HUSK_U8)), HUSK_ERR_FORMAT, "300 does not fit");
    floats.data = (float[]){0.5f, 70000};
    assert_fails(status_of(husk_array_convert(&floats, HUSK_I32)), HUSK_ERR_FORMAT, "0.5 does not fit");
    assert_fails(status_of(husk_array_convert(&floats, HUSK_F16)), HUSK_ERR_FORMAT, "70000 does not fit");
    floats.bytes = 4;
    assert_fails(husk_array_save(&floats, "a.npy"), HUSK_ERR_SHAPE, "cannot have 4 bytes");
}

static void assert_prints(husk_tensor *tensor, const char *want) {
    char text[1024] = "";
    FILE *stream = tmpfile();
    assert_ok(husk_print(tensor, stream));
    rewind(stream);
    assert_true(fread(text, 1, sizeof text - 1, stream) > 0);
    fclose(stream);
    assert_string_equal(text, want);
}

static void tensors_print_in_columns(void **state) {
    husk_graph *graph = *state;
    husk_tensor *x = husk_constant(graph, HUSK_F32, HUSK_SHAPE(2, 1, 2), (float[]){1, -2.5f, 30, 4}, 16);
    assert_prints(husk_name(x, "x"), "x: f32 [2, 1, 2]\n[[[   1, -2.5]],\n\n [[  30,    4]]]\n");
    assert_prints(husk_constant(graph, HUSK_BOOL, HUSK_SCALAR, "\1", 1), "bool []\ntrue\n");
    assert_prints(husk_constant(graph, HUSK_I32, HUSK_SHAPE(0, 2), "", 0), "i32 [0, 2]\n[]\n");
    uint8_t many[2 * 600];
    for (int i = 0; i < HK_COUNT(many); i++) many[i] = (uint8_t)(i % 7);
    assert_prints(husk_constant(graph, HUSK_U8, HUSK_SHAPE(2, 600), many, sizeof many),
                  "u8 [2, 600]\n[[0, 1, 2, ..., 2, 3, 4],\n [5, 6, 0, ..., 0, 1, 2]]\n");
}

static void a_tensor_is_read_into_an_array_of_its_own_type(void **state) {
    husk_tensor *x = input_of(*state, HUSK_I32, HUSK_SHAPE(3, 2), 1, 2, 3, 4, 5, 6);
    husk_array *array = husk_array_read(husk_transpose(x, 0, 1));
    assert_non_null(array);
    assert_int_equal(array->dtype, HUSK_I32);
    assert_true(array->shape.rank == 2 && array->shape.dims[0] == 2 && array->shape.dims[1] == 3);
    assert_int_equal(array->bytes, 6 * sizeof(int32_t));
    assert_memory_equal(array->data, ((int32_t[]){1, 3, 5, 2, 4, 6}), array->bytes);
    husk_array_free(array);
    assert_null(husk_array_read(husk_input(*state, "unwritten", HUSK_F32, HUSK_SHAPE(HUSK_ANY))));
    assert_non_null(strstr(husk_last_error(), "unwritten"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(types_and_orders_are_converted),
        scratch_test(bad_files_are_named_with_their_cause),
        scratch_test(tensors_of_every_type_come_back),
        scratch_test(conversion_loses_nothing_unsaid),
        reference_test(a_tensor_is_read_into_an_array_of_its_own_type),
        cmocka_unit_test_setup_teardown(tensors_print_in_columns, new_test_graph, free_test_graph),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
