/* Tables as they come: what each kind of column becomes, and what a model then does with it. */
#include "core/base/text.h"
#include "husk/husk.h"
#include "io/data/dataset.h"
#include "test/support/data_files.h"

#include <math.h>
#include <string.h>

static void assert_row(husk_dataset *dataset, int64_t row, const float *want, int count) {
    float got[16];
    assert_int_equal(dataset->sample_bytes, count * sizeof(float));
    assert_ok(husk_dataset_read(dataset, row, 1, got, NULL));
    assert_close(got, want, count, 1e-6);
}

static void words_become_categories_and_gaps_are_filled_and_flagged(void **state) {
    (void)state;
    put_text("d/train.csv", "label,size,colour\n0,1,red\n1,NA,Blue\n0,5,\n1,3,RED\n");
    put_text("d/test.csv", "Colour;label;SIZE\ngreen;1;2,5\nblue;0;\n");
    husk_dataset *train = must_open("d", NULL), *test = must_open("d", OPTS(.split = HUSK_TEST));
    assert_row(train, 0, (float[]){1, 0, 0, 1, 0}, 5);
    assert_row(train, 1, (float[]){3, 1, 1, 0, 0}, 5);
    assert_row(train, 2, (float[]){5, 0, 0, 0, 1}, 5);
    assert_row(test, 0, (float[]){2.5f, 0, 0, 0, 0}, 5);
    assert_row(test, 1, (float[]){3, 1, 1, 0, 0}, 5);
    assert_contains(notices(),
                    "in 1 row, the column \"colour\" holds a category that the model has never seen");
    husk_dataset_free(train);
    husk_dataset_free(test);
}

static void dates_become_days_however_they_are_spelled(void **state) {
    (void)state;
    put_text("a.csv",
             "label,day\n0,1970-01-15\n1,15.01.1970\n0,15/01/1970\n1,\"Jan 15, 1970\"\n0,15-Jan-1970\n");
    husk_dataset *dataset = must_open("a.csv", NULL);
    double year = 2 * M_PI * 14 / 365.2425;
    for (int row = 0; row < 5; row++)
        assert_row(dataset, row, (float[]){14, (float)sin(year), (float)cos(year), 0, 1}, 5);
    husk_dataset_free(dataset);
}

/* A price that depends on the area, which is large, and on the town. */
static void put_houses(const char *path, int first, int count) {
    hk_text text = {0};
    hk_text_printf(&text, "house_id,area,town,remark,secret,price\n");
    for (int i = first; i < first + count; i++) {
        int area = 50000 + i * 7919 % 1000 * 10, price = 3 * area + (i % 2) * 20000;
        hk_text_printf(&text, "%d,%d,%s,note number %d,%d,%d.5\n", 9000 + 3 * i, area, i % 2 ? "Ulm" : "Hof",
                       i, price, price);
    }
    put_text(path, text.chars);
    hk_text_free(&text);
}

static husk_graph *line_for(husk_device *device, const husk_dataset *data) {
    husk_graph *model = husk_graph_new(device, NULL);
    husk_tensor *x = husk_input(model, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, data->info.shape.dims[0]));
    husk_output(husk_dense(x, &(husk_dense_opts){.name = "fc", .units = 1}), "y");
    return model;
}

static void assert_price(husk_graph *model) {
    husk_predictor *predictor = husk_predictor_new(model, NULL);
    const husk_predictions *answer = husk_predict_row(predictor, 3, (const char *[]){"TOWN", "other", "area"},
                                                      (const char *[]){" ulm", NULL, "55,000"});
    assert_ok(status_of(answer));
    assert_true(answer->task == HUSK_TASK_REGRESS && fabs(answer->values[0] - 185000.5) < 100);
    float by_row = answer->values[0];
    answer = husk_predict_values(predictor, (float[]){55000, 0, 1}, 3);
    assert_ok(status_of(answer));
    assert_close(answer->values, &by_row, 1, 0);
    assert_fails(status_of(husk_predict_row(predictor, 1, (const char *[]){"area"}, (const char *[]){"1"})),
                 HUSK_ERR_ARGUMENT, "\"town\"");
    husk_predictor_free(predictor);
}

static void one_row_gives_one_answer_from_every_file(void **state) {
    (void)state;
    put_houses("a.csv", 0, 60);
    put_houses("b.csv", 100, 30);
    husk_dataset_opts opts = {.label_column = "price", .ignore_columns = "secret"};
    husk_dataset *train = must_open("a.csv", &opts), *other = must_open("b.csv", &opts);
    assert_contains(notices(), "(house_id) is left out, as it identifies the rows");
    assert_contains(notices(), "(remark) is left out, as it holds free text");
    husk_device *device = open_reference_device();
    husk_graph *model = line_for(device, train);
    assert_ok(husk_fit(model, train, &(husk_fit_opts){.epochs = 100, .optimizer = husk_sgd(0.2, 0.5)}));
    assert_price(model);

    const char *const paths[] = {"m.husk", "m.gguf", "m.onnx", HUSK_TEST_DATA "/models/table_version2.husk"};
    for (int i = 0; i < HK_COUNT(paths); i++) {
        if (i < 3) assert_ok(husk_save(model, paths[i], NULL));
        husk_graph *loaded = husk_load(device, paths[i], NULL), *twin = line_for(device, train);
        assert_ok(status_of(loaded));
        assert_int_equal(husk_graph_count(loaded, HUSK_PARAMETERS), 2);
        assert_price(loaded);
        assert_ok(husk_load_weights(twin, paths[i], NULL));
        assert_price(twin);
        husk_evaluation *result = husk_evaluate(loaded, other, NULL);
        assert_true(husk_evaluation_metric(result, "rmse") < 100 &&
                    husk_evaluation_metric(result, "r2") > 0.9999);
        husk_evaluation_free(result);
        husk_graph_free(twin);
        husk_graph_free(loaded);
    }

    /* The exported graph needs nothing around it. */
    husk_graph *exported = husk_load(device, "m.onnx", NULL);
    assert_ok(husk_write(husk_find(exported, "x"), (float[]){55000, 0, 1}, 3 * sizeof(float)));
    assert_reads(husk_find(exported, "y"), 1e-3, 185000.5);
    husk_graph_free(exported);
    husk_graph_free(model);
    husk_device_free(device);
    husk_dataset_free(train);
    husk_dataset_free(other);
}

static void put_pixels(const char *path, int brightest) {
    hk_text text = {0};
    for (int i = 0; i < 4 * 64; i++)
        hk_text_printf(&text, "%s,%d%s",
                       i % 64    ? ""
                       : i < 128 ? "0"
                                 : "1",
                       i == 0 ? brightest : i % 200, i % 64 == 63 ? "\n" : "");
    put_text(path, text.chars);
    hk_text_free(&text);
}

static void scaling_is_decided_once(void **state) {
    (void)state;
    put_pixels("bytes.csv", 255);
    put_pixels("floats.csv", 256);
    husk_device *device = open_reference_device();
    for (int i = 0; i < 2; i++) {
        husk_dataset *data[] = {must_open("bytes.csv", NULL), must_open("floats.csv", NULL)};
        husk_graph *model = husk_graph_new(device, NULL);
        husk_tensor *x = husk_input(model, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 64));
        husk_output(husk_dense(x, &(husk_dense_opts){.units = 2}), "y");
        assert_ok(husk_fit(model, data[i], NULL));
        float losses[2];
        for (int k = 0; k < 2; k++) {
            husk_evaluation *result = husk_evaluate(model, data[k], NULL);
            assert_ok(status_of(result));
            losses[k] = (float)result->loss;
            husk_evaluation_free(result);
            husk_dataset_free(data[k]);
        }
        assert_close(&losses[0], &losses[1], 1, 1e-3);
        husk_graph_free(model);
    }
    husk_device_free(device);
}

static void each_of_four_values_has_its_own_mean(void **state) {
    (void)state;
    husk_device *device = open_reference_device();
    husk_graph *model = husk_graph_new(device, NULL);
    husk_output(husk_sigmoid(husk_input(model, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 4))), "y");
    assert_ok(
        husk_set_preprocess(model, &(husk_preprocess){.mean = {44, 17, 200, 4200}, .std = {1, 1, 1, 2}}));
    husk_predictor *predictor = husk_predictor_new(model, NULL);
    const husk_predictions *answer = husk_predict_values(predictor, (float[]){44, 17, 200, 4202}, 4);
    assert_ok(status_of(answer));
    assert_close(answer->values, ((float[]){0.5f, 0.5f, 0.5f, 1 / (1 + expf(-1))}), 4, 1e-6);
    assert_int_equal(answer->labels[0], 3);
    husk_predictor_free(predictor);
    husk_graph_free(model);
    husk_device_free(device);
}

static void assert_classes(const char *path, const char *const names[2], const int32_t labels[3]) {
    husk_dataset *dataset = must_open(path, NULL);
    assert_int_equal(husk_dataset_class_count(dataset), 2);
    for (int i = 0; i < 2; i++) assert_string_equal(husk_dataset_class_name(dataset, i), names[i]);
    assert_memory_equal(dataset->targets, labels, 3 * sizeof *labels);
    husk_dataset_free(dataset);
}

static void labels_are_names_in_any_form(void **state) {
    (void)state;
    put_text("a.csv", "label,x\ncaf\xc3\xa9,1\ntea,2\nCAFE\xcc\x81,3\n");
    assert_classes("a.csv", (const char *[]){"CAFE\xcc\x81", "tea"}, (int32_t[]){0, 1, 0});
    put_text("a.csv", "label,x\na,1\nA,2\na,3\n");
    assert_classes("a.csv", (const char *[]){"A", "a"}, (int32_t[]){1, 0, 1});

    put_npy("d/x.npy", "{'descr': '|i1', 'fortran_order': False, 'shape': (3, 1)}", "\1\2\3", 3);
    put_npy("d/y.npy", "{'descr': '<i2', 'fortran_order': False, 'shape': (3,)}",
            (int16_t[]){2021, 2019, 2021}, 6);
    assert_classes("d", (const char *[]){"2019", "2021"}, (int32_t[]){1, 0, 1});
    put_npy("d/y.npy", "{'descr': '<U2', 'fortran_order': False, 'shape': (3,)}",
            (int32_t[]){'n', 'o', 0xe4, 0, 'n', 'o'}, 24);
    assert_classes("d", (const char *[]){"no", "\xc3\xa4"}, (int32_t[]){0, 1, 0});
    put_npy("d/y.npy", "{'descr': '|S3', 'fortran_order': False, 'shape': (3,)}", "yesno\0yes", 9);
    assert_classes("d", (const char *[]){"no", "yes"}, (int32_t[]){1, 0, 1});
}

static void many_whole_numbers_are_classes_only_if_they_count_up(void **state) {
    (void)state;
    for (int first = 0; first <= 70; first += 70) {
        hk_text text = {0};
        for (int i = 0; i < 300; i++)
            hk_text_printf(&text, "%s%d,%d.5\n", i ? "" : "target,x\n", first + i % 30, i);
        put_text("a.csv", text.chars);
        hk_text_free(&text);
        husk_dataset *dataset = must_open("a.csv", NULL);
        assert_int_equal(dataset->info.task, first ? HUSK_TASK_REGRESS : HUSK_TASK_CLASSIFY);
        husk_dataset_free(dataset);
    }
    assert_contains(notices(), "is taken for 30 classes");
    assert_contains(notices(), "is taken for numbers to predict");
}

static void a_test_file_without_labels_is_no_split(void **state) {
    (void)state;
    put_text("d/train.csv", "a,won,b\n1,0,2\n3,0,4\n5,1,6\n7,1,8\n");
    put_text("d/test.csv", "a,b\n1,2\n3,4\n");
    put_text("d/sample_submission.csv", "won\n0\n0\n");
    husk_dataset *test = must_open("d", OPTS(.split = HUSK_TEST));
    assert_true(test->info.count == 2 && test->info.class_count == 2 && !test->info.is_training_data);
    assert_contains(notices(),
                    "d/test.csv: has no labels, so the test samples are held out from d/train.csv");
    husk_dataset_free(test);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(words_become_categories_and_gaps_are_filled_and_flagged),
        scratch_test(dates_become_days_however_they_are_spelled),
        scratch_test(one_row_gives_one_answer_from_every_file),
        scratch_test(scaling_is_decided_once),
        scratch_test(each_of_four_values_has_its_own_mean),
        scratch_test(labels_are_names_in_any_form),
        scratch_test(many_whole_numbers_are_classes_only_if_they_count_up),
        scratch_test(a_test_file_without_labels_is_no_split),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
