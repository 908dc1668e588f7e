/* safetensors files, and loading weights by name. */
#include "core/base/memory.h"
#include "test/support/models.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void put_safetensors(const char *path, const char *header, const void *data, size_t size) {
    uint64_t length = strlen(header);
    char *file = malloc(8 + length + size + 1);
    if (!file) abort();
    memcpy(file, &length, 8);
    memcpy(file + 8, header, length + 1);
    memcpy(file + 8 + length, data, size);
    put_file(path, file, 8 + length + size);
    free(file);
}

static husk_graph *classifier(const char *head, int64_t hidden, int64_t classes, uint64_t seed) {
    husk_device *device = open_reference_device();
    husk_graph *graph = husk_graph_new(device, &(husk_graph_opts){.seed = seed});
    husk_device_free(device);
    husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 2, 3, 2));
    x = husk_conv2d(x, &(husk_conv2d_opts){.name = "conv", .filters = hidden, .kernel = {3, 2}});
    x = husk_flatten(husk_batch_norm(x, &(husk_norm_opts){.name = "norm"}));
    husk_output(husk_dense(x, &(husk_dense_opts){.name = head, .units = classes}), "logits");
    assert_ok(husk_graph_status(graph));
    return graph;
}

static void assert_same(husk_graph *a, husk_graph *b, const char *name, double tolerance) {
    assert_agree(husk_find(a, name), husk_find(b, name), tolerance);
}

/* The header's length is odd, so no value is aligned. */
static void every_type_is_read_as_stored(void **state) {
    (void)state;
    static const uint8_t data[] = {0,    0,    0xc0, 0x3f, 0,    0x3c, 0,    0xc1, 0x20, 0x40,
                                   0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 200};
    put_safetensors("w",
                    "{\"half\":{\"dtype\":\"F16\",\"shape\":[1,2],\"data_offsets\":[4,8]},"
                    "\"__metadata__\":{\"note\":\"[[[[[[[[[[\\\"\"},"
                    "\"single\":{\"dtype\":\"F32\",\"shape\":[],\"data_offsets\":[0,4]},"
                    "\"brain\":{\"dtype\":\"BF16\",\"shape\":[1],\"data_offsets\":[8,10]},"
                    "\"none\":{\"dtype\":\"F32\",\"shape\":[0,3],\"data_offsets\":[10,10]},"
                    "\"count\":{\"dtype\":\"I64\",\"shape\":[],\"data_offsets\":[10,18]},"
                    "\"byte\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[18,19]}}",
                    data, sizeof data);
    husk_graph *file = must_load("w");
    assert_reads(husk_find(file, "single"), 0, 1.5);
    assert_reads(husk_find(file, "half"), 0, 1, -2.5);
    assert_reads(husk_find(file, "brain"), 0, 2.5);
    assert_reads(husk_find(file, "count"), 0, -2);
    assert_reads(husk_find(file, "byte"), 0, 200);
    assert_shape(husk_find(file, "none"), HUSK_SHAPE(0, 3));
    assert_int_equal(husk_graph_count(file, HUSK_PARAMETERS), 2);
    assert_int_equal(husk_graph_count(file, HUSK_OUTPUTS), 0);
    assert_fails(husk_save(file, "w.onnx", NULL), HUSK_ERR_ARGUMENT, "needs an output");
    husk_graph_free(file);
}

static void bad_headers_are_refused(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"{\"a\":", "not valid JSON"},
        {"{\"a\":7}", "tensor 'a': needs a dtype"},
        {"{\"a\":[[[[[[[[[[[[]]]]]]]]]]]]}", "nested too deeply"},
        {"{\"a\":{\"dtype\":\"F32\",\"shape\":[-1],\"data_offsets\":[0,4]}}", "needs a dtype"},
        {"{\"a\":{\"dtype\":\"F32\",\"shape\":[2],\"data_offsets\":[0,4]}}", "do not span the 8 bytes"},
        {"{\"a\":{\"dtype\":\"U8\",\"shape\":[4000000000],\"data_offsets\":[0,4000000000]}}", "cut short"},
        {"{\"a\":{\"dtype\":\"U8\",\"shape\":[4294967296,4294967296],\"data_offsets\":[0,0]}}",
         "impossibly large"},
        {"{\"a\":{\"dtype\":\"U8\",\"shape\":[4],\"data_offsets\":[0,4]},"
         "\"b\":{\"dtype\":\"U8\",\"shape\":[4],\"data_offsets\":[3,7]}}",
         "'a' and 'b' overlap"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        put_safetensors("w", cases[i][0], "12345678", 8);
        assert_not_loaded("w", HUSK_ERR_FORMAT, cases[i][1]);
    }
    put_safetensors("w", "{\"a\":{\"dtype\":\"C64\",\"shape\":[1],\"data_offsets\":[0,8]}}", "12345678", 8);
    assert_not_loaded("w", HUSK_ERR_UNSUPPORTED, "tensor 'a': type C64");
    put_file("w", "\xff\xff\xff\xff\0\0\0\0{}", 10);
    assert_not_loaded("w", HUSK_ERR_FORMAT, "cut short in its header");
}

static void weights_come_back_from_every_format_and_type(void **state) {
    (void)state;
    static const struct {
        const char *path;
        husk_dtype stored;
        double tolerance;
    } cases[] = {{"w.husk", HUSK_F32, 0},
                 {"w.onnx", HUSK_F32, 0},
                 {"w.safetensors", HUSK_F32, 0},
                 {"w.safetensors", HUSK_F16, 1e-3},
                 {"w.safetensors", HUSK_BF16, 8e-3}};
    husk_graph *saved = classifier("fc", 2, 3, 1);
    assert_ok(husk_write(husk_find(saved, "norm.running_var"), (float[]){2, 3}, 8));
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        assert_ok(husk_save(saved, cases[i].path, &(husk_save_opts){.weights = cases[i].stored}));
        husk_graph *file = must_load(cases[i].path), *model = classifier("fc", 2, 3, 2);
        assert_int_equal(husk_tensor_dtype(husk_find(file, "conv.weight")), cases[i].stored);
        assert_ok(husk_load_weights(model, cases[i].path, NULL));
        assert_same(model, saved, "conv.weight", cases[i].tolerance);
        assert_same(model, saved, "fc.bias", cases[i].tolerance);
        assert_reads(husk_find(model, "norm.running_var"), 0, 2, 3);
        husk_graph_free(model);
        husk_graph_free(file);
    }
    husk_graph_free(saved);
}

static void count_line(const char *line, void *count) {
    *(int *)count += line[0] != '\0';
}

static void every_mismatch_is_listed_and_nothing_changes(void **state) {
    (void)state;
    husk_graph *saved = classifier("fc", 2, 3, 1), *model = classifier("fc", 2, 4, 2),
               *fresh = classifier("fc", 2, 4, 2);
    husk_parameter(saved, "old", HUSK_SHAPE(1), HUSK_ONES);
    husk_variable(saved, "norm.num_batches_tracked", HUSK_I64, HUSK_SCALAR, HUSK_ZEROS);
    husk_parameter(model, "new", HUSK_SHAPE(1), HUSK_ONES);
    assert_ok(husk_save(saved, "w.safetensors", NULL));
    int lines = 0;
    husk_weights_opts opts = {.on_mismatch = count_line, .user = &lines};
    assert_fails(husk_load_weights(model, "w.safetensors", &opts), HUSK_ERR_SHAPE,
                 "w.safetensors: 4 tensors do not match: fc.weight is f32 [3, 2] in the file but f32 [4, 2] "
                 "in the model; "
                 "fc.bias is f32 [3] in the file but f32 [4] in the model; new is missing from the file; old "
                 "is not in the model");
    assert_int_equal(lines, 4);
    opts.allow_missing = opts.allow_unused = true;
    assert_fails(husk_load_weights(model, "w.safetensors", &opts), HUSK_ERR_SHAPE, "2 tensors do not match");
    assert_same(model, fresh, "conv.weight", 0);

    opts.replace_head = true;
    assert_ok(husk_load_weights(model, "w.safetensors", &opts));
    assert_same(model, saved, "conv.weight", 0);
    assert_reads(husk_find(model, "new"), 0, 1);

    for (int i = 0; i < 300; i++) {
        char name[32];
        snprintf(name, sizeof name, "further.%d", i);
        husk_parameter(fresh, name, HUSK_SHAPE(1), HUSK_ONES);
    }
    assert_fails(husk_load_weights(fresh, "w.safetensors", NULL), HUSK_ERR_SHAPE, " more");
    husk_graph_free(saved);
    husk_graph_free(model);
    husk_graph_free(fresh);
}

static void only_a_head_that_does_not_fit_is_replaced(void **state) {
    (void)state;
    const husk_weights_opts opts = {.replace_head = true};
    husk_graph *saved = classifier("fc", 2, 3, 1), *fitting = classifier("fc", 2, 3, 2);
    assert_ok(husk_save(saved, "w.safetensors", NULL));
    assert_ok(husk_load_weights(fitting, "w.safetensors", &opts));
    assert_same(fitting, saved, "fc.weight", 0);
    assert_string_equal(notices(), "");

    const char *const heads[][2] = {{"fc", "fc.weight"}, {"head", "head.weight"}};
    for (int i = 0; i < 2; i++) {
        husk_graph *model = classifier(heads[i][0], 2, 5, 2), *fresh = classifier(heads[i][0], 2, 5, 2);
        assert_ok(husk_load_weights(model, "w.safetensors", &opts));
        assert_same(model, saved, "conv.weight", 0);
        assert_same(model, fresh, heads[i][1], 0);
        assert_contains(notices(), heads[i][1]);
        husk_graph_free(model);
        husk_graph_free(fresh);
    }
    husk_graph *wider = classifier("fc", 4, 3, 2);
    assert_fails(husk_load_weights(wider, "w.safetensors", &opts), HUSK_ERR_SHAPE,
                 "conv.weight is f32 [2, 2, 3, 2]");
    husk_graph_free(wider);
    husk_graph_free(fitting);
    husk_graph_free(saved);
}

static void doubles_are_rounded_to_floats(void **state) {
    (void)state;
    const char *header = "{\"w\":{\"dtype\":\"F64\",\"shape\":[2],\"data_offsets\":[0,16]}}";
    put_safetensors("w", header, (double[]){0.1, -3}, 16);
    husk_graph *file = must_load("w");
    assert_reads(husk_find(file, "w"), 0, 0.1f, -3);
    assert_contains(notices(), "rounded to f32");
    husk_graph_free(file);
    put_safetensors("w", header, (double[]){0.1, 1e300}, 16);
    husk_device *device = open_reference_device();
    assert_fails(status_of(husk_load(device, "w", NULL)), HUSK_ERR_FORMAT, "tensor 'w': the value 1e+300");
    husk_device_free(device);
}

/* A convolution over `channels`, called PREFIXconv. */
static husk_graph *one_convolution(const char *prefix, int64_t channels, uint64_t seed) {
    husk_device *device = open_reference_device();
    husk_graph *graph = husk_graph_new(device, &(husk_graph_opts){.seed = seed});
    husk_device_free(device);
    char name[64];
    snprintf(name, sizeof name, "%sconv", prefix);
    husk_tensor *x = husk_input(graph, "x", HUSK_F32, HUSK_SHAPE(1, channels, 2, 2));
    husk_output(husk_conv2d(x, &(husk_conv2d_opts){.name = name, .filters = 2, .kernel = {2, 2}}), "y");
    const float greys[] = {1, 2, 3, 4, 1, 2, 3, 4, 1, 2, 3, 4};
    assert_ok(husk_write(x, greys, (size_t)channels * 4 * sizeof *greys));
    return graph;
}

static void assert_takes_weights(husk_graph *from, husk_graph *to, const char *notice) {
    assert_ok(husk_save(from, "w.safetensors", NULL));
    assert_ok(husk_load_weights(to, "w.safetensors", NULL));
    assert_same(to, from, "y", 1e-6);
    assert_contains(notices(), notice);
    husk_graph_free(from);
    husk_graph_free(to);
}

static void the_prefixes_of_wrappers_are_put_right(void **state) {
    (void)state;
    const char *const prefixes[] = {"module.", "_orig_mod.", "model.", "module._orig_mod.", "backbone."};
    for (int i = 0; i < HK_COUNT(prefixes); i++)
        assert_takes_weights(one_convolution(prefixes[i], 3, 1), one_convolution("", 3, 2), prefixes[i]);
    assert_takes_weights(one_convolution("", 3, 1), one_convolution("module.", 3, 2),
                         "get the model's prefix");

    husk_graph *twins = one_convolution("student.", 3, 1), *model = one_convolution("", 3, 2);
    husk_conv2d(husk_find(twins, "x"),
                &(husk_conv2d_opts){.name = "teacher.conv", .filters = 2, .kernel = {2, 2}});
    assert_ok(husk_save(twins, "w.safetensors", NULL));
    assert_fails(husk_load_weights(model, "w.safetensors", &(husk_weights_opts){.allow_unused = true}),
                 HUSK_ERR_SHAPE, "conv.weight is missing");
    husk_graph_free(twins);
    husk_graph_free(model);
}

static void weights_convert_between_grey_and_rgb(void **state) {
    (void)state;
    assert_takes_weights(one_convolution("", 3, 1), one_convolution("", 1, 2), "converted for grey");
    assert_takes_weights(one_convolution("", 1, 1), one_convolution("", 3, 2), "converted for RGB");
}

static void weights_that_are_not_finite_replace_no_file(void **state) {
    (void)state;
    const char *const paths[] = {"a.husk", "a.gguf", "a.onnx", "a.safetensors"};
    husk_graph *model = one_convolution("", 1, 1);
    husk_tensor *bias = husk_find(model, "conv.bias");
    for (int i = 0; i < HK_COUNT(paths); i++) {
        assert_ok(husk_write(bias, (float[]){1, 1e6f}, 8));
        assert_ok(husk_save(model, paths[i], NULL));
        assert_ok(husk_write(bias, (float[]){1, i % 2 ? NAN : -INFINITY}, 8));
        assert_fails(husk_save(model, paths[i], NULL), HUSK_ERR_ARGUMENT, "'conv.bias' is not finite");
        assert_ok(husk_load_weights(model, paths[i], NULL));
        assert_reads(bias, 0, 1, 1e6);
    }
    assert_fails(husk_save(model, "a.safetensors", &(husk_save_opts){.weights = HUSK_F16}), HUSK_ERR_ARGUMENT,
                 "not finite as f16");
    husk_graph_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(every_type_is_read_as_stored),
        scratch_test(bad_headers_are_refused),
        scratch_test(weights_come_back_from_every_format_and_type),
        scratch_test(every_mismatch_is_listed_and_nothing_changes),
        scratch_test(only_a_head_that_does_not_fit_is_replaced),
        scratch_test(doubles_are_rounded_to_floats),
        scratch_test(the_prefixes_of_wrappers_are_put_right),
        scratch_test(weights_convert_between_grey_and_rgb),
        scratch_test(weights_that_are_not_finite_replace_no_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
