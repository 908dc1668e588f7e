/* ONNX models as exporters write them, and round trips. test/runners/onnx_cases.c covers the operators. */
#include "core/base/text.h"
#include "core/graph/graph.h"
#include "test/support/onnx_models.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void a_baked_batch_size_is_freed(void **state) {
    (void)state;
    static const char *const models[] = {
        "in x 1,2,1,1; ints s = 1,2; Reshape x,s > f",
        "in x 2,2,1,1; ints s = 2,-1; Reshape x,s > f",
        "in x 2,2,1,1; ints s = 4,-1; ints t = 2,2; Reshape x,s > merged; Reshape merged,t > f",
        "in x 2,2,1,1; ints s = 2,2,2,1; ints a = 2,3; Resize x,_,_,s > r; ReduceMax r,a > f keepdims=0",
        "in x 2,2; ints s = 2,2; float one 1,1 = 1; Expand one,s > e; Mul x,e > f",
        "in x 1,2; float token 1,1 = 9; Concat token,x > c axis=1; ints s = 1,2; Split c,s > a,f axis=1",
    };
    for (int i = 0; i < HK_COUNT(models); i++) {
        char text[512];
        snprintf(text, sizeof text, "%s; float w 1,2 = 10,1; Gemm f,w > y transB=1; out y", models[i]);
        husk_graph *graph = import(20, text);
        assert_shape(husk_find(graph, "y"), HUSK_SHAPE(HUSK_ANY, 1));
        write_floats(graph, "x", 1, 2, 3, 4, 5, 6);
        assert_reads(husk_find(graph, "y"), 0, 12, 34, 56);
        husk_graph_free(graph);
    }
    assert_string_equal(notices(), "");
}

static void a_model_that_mixes_samples_keeps_its_batch(void **state) {
    (void)state;
    static const char *const models[] = {
        "Softmax m > y axis=0",
        "ReduceMean m > mean axes=[0]; Sub m,mean > y",
        "Transpose m > t; ints s = 2,2; Reshape t,s > y",
        "float offsets 2,2; Add m,offsets > y",
    };
    for (int i = 0; i < HK_COUNT(models); i++) {
        char text[512];
        snprintf(text, sizeof text, "in x 2,2; float w 2,2; MatMul x,w > m; %s; out y", models[i]);
        husk_graph *graph = import(13, text);
        assert_shape(husk_find(graph, "x"), HUSK_SHAPE(2, 2));
        husk_graph_free(graph);
    }
    assert_contains(notices(), "model.onnx: the model keeps its batch size of 2");
}

static void shape_arithmetic_folds_away(void **state) {
    (void)state;
    husk_graph *graph = import(
        13,
        "in x n,length,4; int zero = 0; int one = 1; ints first = 0; ints two = 2; ints four = 4;"
        "Shape x > s; Gather s,zero > n0; Unsqueeze n0,first > n; Gather s,one > l0; Unsqueeze l0,first > l;"
        "Div four,two > half; Concat n,l,half,two > target axis=0; Reshape x,target > y; out y");
    husk_tensor *y = husk_find(graph, "y");
    assert_shape(y, HUSK_SHAPE(HUSK_ANY, husk_symbol(graph, "length"), 2, 2));
    assert_string_equal(y->op->name, "reshape");
    husk_graph_free(graph);
}

static void inputs_that_decide_a_shape_are_read_from_the_data(void **state) {
    (void)state;
    husk_graph *graph = import(18, "in x n; in:7 stop 1; ints start = 1; Slice x,start,stop > y; Split x > "
                                   "a,b num_outputs=2; out y; out b");
    write_floats(graph, "x", 1, 2, 3, 4, 5);
    assert_ok(husk_write(husk_find(graph, "stop"), (int64_t[]){3}, 8));
    assert_reads(husk_find(graph, "y"), 0, 2, 3);
    assert_reads(husk_find(graph, "b"), 0, 4, 5);
    assert_ok(husk_write(husk_find(graph, "stop"), (int64_t[]){-1}, 8));
    assert_reads(husk_find(graph, "y"), 0, 2, 3, 4);
    husk_graph_free(graph);
}

static void older_opsets_keep_their_meaning(void **state) {
    (void)state;
    husk_graph *graph = import(
        9, "in x 1,2,2; Softmax x > soft; Clip x > clip min=1.5; Pad x > pad pads=[0,0,1,0,0,0] value=7.0;"
           "Slice x > slice starts=[1] ends=[9] axes=[2]; TopK x > top,where k=1; float s 3 = 1,1,1.5; "
           "Upsample x,s > up;"
           "out soft; out clip; out pad; out slice; out top; out up");
    write_floats(graph, "x", 1, 1, 1, 1);
    assert_reads(husk_find(graph, "soft"), 1e-6, 0.25, 0.25, 0.25, 0.25);
    write_floats(graph, "x", 1, 2, 4, 3);
    assert_reads(husk_find(graph, "clip"), 0, 1.5, 2, 4, 3);
    assert_reads(husk_find(graph, "pad"), 0, 7, 1, 2, 7, 4, 3);
    assert_reads(husk_find(graph, "slice"), 0, 2, 3);
    assert_reads(husk_find(graph, "top"), 0, 2, 4);
    assert_reads(husk_find(graph, "up"), 0, 1, 1, 2, 4, 4, 3);
    husk_graph_free(graph);
}

/* As PyTorch writes a fresh network: equal tensors are stored once. */
static void an_imported_model_trains_with_untied_weights(void **state) {
    (void)state;
    husk_graph *graph =
        import(14, "in x 1,1; float scale 1 = 1; float bias 1 = 0; float offset 1 = 5; float half _ = 0.5;"
                   "Identity scale > variance; Identity bias > shift; Sub x,offset > centred;"
                   "BatchNormalization centred,scale,bias,bias,variance > n momentum=0.75; Add n,shift > y;"
                   "Dropout y,half > dropped; out y; out dropped");
    assert_int_equal(husk_graph_count(graph, HUSK_PARAMETERS), 3);
    assert_int_equal(husk_graph_count(graph, HUSK_VARIABLES), 2);
    husk_tensor *y = husk_find(graph, "y"), *dropped = husk_find(graph, "dropped");
    write_floats(graph, "x", 6, 10);
    assert_reads(y, 1e-4, 1, 5);
    assert_reads(husk_in_mode(y, HUSK_MODE_TRAIN), 1e-4, -1, 1);
    assert_agree(dropped, y, 0);
    husk_tensor *change = husk_in_mode(husk_abs(husk_sub(dropped, y)), HUSK_MODE_TRAIN);
    assert_reads(change, 1e-4, 1, 1);

    husk_trainer *trainer = husk_trainer_new(
        husk_sum(y, HUSK_ALL_AXES), &(husk_trainer_opts){.optimizer = husk_sgd(0.5, 0), .freeze = "bias"});
    assert_ok(husk_trainer_step(trainer));
    assert_reads(husk_find(graph, "shift"), 1e-6, -1);
    assert_reads(husk_find(graph, "bias"), 0, 0);
    assert_reads(husk_graph_tensor(graph, HUSK_VARIABLES, 0), 1e-6, 0.75);
    assert_reads(husk_find(graph, "variance"), 1e-6, 2.75);
    husk_trainer_free(trainer);
    husk_graph_free(graph);
}

static void fresh_weights_that_were_merged_come_apart(void **state) {
    (void)state;
    husk_graph *graph =
        import(20, "in x 1,2; float ones 2 = 1,1; float shared 2,2; LayerNormalization x,ones > a;"
                   "MatMul a,shared > b; LayerNormalization b,ones > c; MatMul c,shared > y; out y");
    assert_int_equal(husk_graph_count(graph, HUSK_PARAMETERS), 3);
    assert_reads(husk_graph_tensor(graph, HUSK_PARAMETERS, 2), 0, 1, 1);
    husk_graph_free(graph);
}

static void a_program_can_put_its_own_head_on(void **state) {
    (void)state;
    husk_graph *model = import(20, "in x 1,2; float body 2,2 = 1,0,0,2; float fc 2,9; MatMul x,body > "
                                   "features; MatMul features,fc > y; out y");
    husk_graph *tuned = husk_graph_new(husk_graph_device(model), NULL);
    husk_tensor *features = husk_copy_subgraph(tuned, husk_find(model, "features"), NULL);
    husk_graph_free(model);
    husk_dense_opts head = {.name = "head", .units = 1, .weight_init = HUSK_ONES, .no_bias = true};
    husk_tensor *y = husk_output(husk_dense(features, &head), "y");
    husk_trainer *trainer = husk_trainer_new(
        husk_sum(y, HUSK_ALL_AXES), &(husk_trainer_opts){.optimizer = husk_sgd(1, 0), .only = "head"});
    write_floats(tuned, "x", 1, 2, 3, 4);
    assert_ok(husk_trainer_step(trainer));
    assert_reads(husk_find(tuned, "head.weight"), 0, -3, -11);
    assert_reads(husk_find(tuned, "body"), 0, 1, 0, 0, 2);
    assert_null(husk_find(tuned, "fc"));
    husk_trainer_free(trainer);
    husk_graph_free(tuned);
}

static void external_weights_load_from_the_models_folder_only(void **state) {
    (void)state;
    const float values[] = {0, 0, 3, 4};
    put_file("model/data/weights", values, sizeof values);
    put_file("outside", values, sizeof values);
    put_file("model/short", values, sizeof values - 1);
#ifndef _WIN32
    assert_int_equal(symlink("../outside", "model/link"), 0);
#endif
    static const char *const cases[][2] = {{"data/weights", NULL},
                                           {"../outside", "outside the model's folder"},
                                           {"data/../../outside", "outside the model's folder"},
                                           {"/absolute", "outside the model's folder"},
#ifdef _WIN32
                                           {"data\\..\\..\\outside", "outside the model's folder"},
                                           {"C:\\outside", "outside the model's folder"},
#else
                                           {"link", "outside the model's folder"},
#endif
                                           {"short", "cut short"},
                                           {"absent", "absent"}};
    for (int i = 0; i < HK_COUNT(cases); i++) {
        char text[256];
        snprintf(text, sizeof text, "in x 2; file w 2 = %s; Add x,w > y; out y", cases[i][0]);
        put_onnx("model/a.onnx", 20, text);
        husk_graph *graph = try_load("model/a.onnx");
        if (cases[i][1]) {
            assert_null(graph);
            assert_contains(husk_last_error(), cases[i][1]);
        } else {
            assert_reads(husk_find(graph, "w"), 0, 3, 4);
        }
        husk_graph_free(graph);
    }
}

static void all_that_is_unsupported_is_listed_at_once(void **state) {
    (void)state;
    assert_not_imported(20,
                        "in x 1; in:8 d 1; STFT x > a; Det a > b; STFT b > c; Relu c > g leak=1;"
                        "Cast g > y to=14; out y",
                        HUSK_ERR_UNSUPPORTED,
                        "model.onnx: unsupported: STFT, Det, Relu with attribute leak, type complex64, "
                        "type string");
    assert_not_imported(26, "in x 1; Relu x > y; out y", HUSK_ERR_UNSUPPORTED, "opset 26");
    assert_not_imported(20, "in x 1,1,2,2,2,2; float w 1,1,1,1,1,1; Conv x,w > y; out y",
                        HUSK_ERR_UNSUPPORTED, "4-D Conv");
    assert_not_imported(20, "in x n,1; Squeeze x > y; out y", HUSK_ERR_UNSUPPORTED, "Squeeze without axes");
}

static void malformed_models_are_refused_with_the_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"in x 1; Relu z > y; out y", "node 0 (Relu): nothing computes its input 'z'"},
        {"in x 1; Relu z > y; Relu y > z; out y", "no earlier node computes 'z'"},
        {"in x 1; Relu x > x; out x", "two values are called 'x'"},
        {"in x 1; Add x > y; out y", "cannot take 1 inputs"},
        {"in x 1; Elu x > y alpha=big; out y", "'alpha' has the wrong type"},
        {"in x 1; out y", "nothing computes the output 'y'"},
        {"in x 1; float w 1000000000 = 1; Add x,w > y; out y", "initializer 'w': it has 4 bytes"},
    };
    for (int i = 0; i < HK_COUNT(cases); i++)
        assert_not_imported(20, cases[i][0], HUSK_ERR_FORMAT, cases[i][1]);
    put_onnx("model.onnx", 20, "in x 1; Relu x > y; out y");
    cut_file("model.onnx", 9);
    assert_not_loaded("model.onnx", HUSK_ERR_FORMAT, "cut short");
}

/* Wraps the bytes from `*start` on in a field with a length of five bytes. */
static void wrap(uint8_t *bytes, size_t *start, size_t size, int field) {
    size_t length = size - *start;
    *start -= 6;
    bytes[*start] = (uint8_t)(field << 3 | 2);
    for (int i = 0; i < 5; i++)
        bytes[*start + 1 + i] = (uint8_t)((length >> 7 * i & 0x7f) | (i < 4 ? 0x80 : 0));
}

static void deep_nesting_and_bombs_are_refused(void **state) {
    (void)state;
    enum { DEPTH = 100000, SIZE = 18 * DEPTH + 8 };
    uint8_t *bytes = calloc(SIZE, 1);
    if (!bytes) abort();
    size_t start = SIZE;
    for (int i = 0; i < 3 * DEPTH; i++)
        wrap(bytes, &start, SIZE, (int[]){6, 5, 1}[i % 3]); /* graph, attribute, node */
    wrap(bytes, &start, SIZE, 7);
    bytes[0] = 0x08;
    put_file("deep.onnx", bytes, SIZE);
    assert_not_loaded("deep.onnx", HUSK_ERR_FORMAT, "no outputs");

    for (size_t i = 8; i < SIZE; i++) bytes[i] = i % 2 ? 0 : 1 << 3 | 2; /* empty nodes */
    put_file("bomb.onnx", bytes, SIZE);
    assert_not_loaded("bomb.onnx", HUSK_ERR_FORMAT, "would unpack to over");
    free(bytes);
}

static void a_chain_of_10000_nodes_goes_through_every_format(void **state) {
    (void)state;
    hk_text text = {0};
    hk_text_printf(&text, "in v0 1; float one _ = 1; out v10000");
    for (int i = 0; i < 10000; i++) hk_text_printf(&text, "; Add v%d,one > v%d", i, i + 1);
    husk_graph *graph = import(20, hk_text_chars(&text));
    hk_text_free(&text);
    for (int i = 0; i < 2; i++) {
        const char *path = i ? "chain.onnx" : "chain.husk";
        assert_ok(husk_save(graph, path, NULL));
        husk_graph_free(graph);
        graph = must_load(path);
    }
    write_floats(graph, "v0", 5);
    assert_reads(husk_find(graph, "v10000"), 0, 10005);
    husk_graph_free(graph);
}

/* tool/crosscheck/onnx_export.py has ONNX Runtime run the outputs that need operators beyond the importer. */
static void every_exported_op_comes_back(void **state) {
    (void)state;
    husk_graph *source = must_load(VERSION1), *part = husk_graph_new(husk_graph_device(source), NULL);
    for (int i = 0; i < husk_graph_count(source, HUSK_OUTPUTS); i++) {
        const char *name = husk_graph_tensor_name(source, HUSK_OUTPUTS, i);
        char word[64];
        snprintf(word, sizeof word, " %s ", name);
        if (!strstr(" col2im trigonometry cumsum repeat ", word))
            husk_output(husk_copy_subgraph(part, husk_find(source, name), NULL), name);
    }
    assert_ok(husk_save(part, "part.onnx", NULL));
    husk_graph *back = must_load("part.onnx");
    assert_int_equal(husk_graph_count(back, HUSK_OUTPUTS), husk_graph_count(source, HUSK_OUTPUTS) - 4);
    assert_shape(husk_find(back, "logits"), HUSK_SHAPE(HUSK_ANY, 3));
    write_given_inputs(back, source);
    assert_expected_outputs(back, source);
    husk_graph_free(back);
    husk_graph_free(part);
    husk_graph_free(source);
}

static void export_keeps_class_names_and_refuses_what_onnx_lacks(void **state) {
    (void)state;
    husk_graph *graph = import(20, "in x n,2; Relu x > y; out y");
    assert_ok(husk_set_class_names(graph, 2, (const char *[]){"no", "yes"}));
    assert_ok(husk_set_preprocess(graph, &(husk_preprocess){.mean = {0.5f}}));
    assert_ok(husk_save(graph, "a.onnx", &(husk_save_opts){.bare = true}));
    husk_output(husk_grad(husk_find(graph, "y"), husk_find(graph, "x"), HUSK_MODE_EVAL), "slope");
    assert_fails(husk_save(graph, "a.onnx", NULL), HUSK_ERR_UNSUPPORTED,
                 "a.onnx: ONNX cannot express the op 'grad'");
    husk_graph_free(graph);

    graph = must_load("a.onnx");
    husk_preprocess preprocess;
    assert_ok(husk_get_preprocess(graph, &preprocess));
    assert_true(preprocess.mean[0] == 0.5f);
    assert_string_equal(husk_class_name(graph, 1), "yes");
    husk_graph_free(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(a_baked_batch_size_is_freed),
        scratch_test(a_model_that_mixes_samples_keeps_its_batch),
        scratch_test(shape_arithmetic_folds_away),
        scratch_test(inputs_that_decide_a_shape_are_read_from_the_data),
        scratch_test(older_opsets_keep_their_meaning),
        scratch_test(an_imported_model_trains_with_untied_weights),
        scratch_test(fresh_weights_that_were_merged_come_apart),
        scratch_test(a_program_can_put_its_own_head_on),
        scratch_test(external_weights_load_from_the_models_folder_only),
        scratch_test(all_that_is_unsupported_is_listed_at_once),
        scratch_test(malformed_models_are_refused_with_the_cause),
        scratch_test(deep_nesting_and_bombs_are_refused),
        scratch_test(a_chain_of_10000_nodes_goes_through_every_format),
        scratch_test(every_exported_op_comes_back),
        scratch_test(export_keeps_class_names_and_refuses_what_onnx_lacks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
