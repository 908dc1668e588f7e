/* CSV files as people and spreadsheets write them. */
#include "core/base/text.h"
#include "husk/husk.h"
#include "io/data/dataset.h"
#include "test/support/data_files.h"

#include <stdio.h>
#include <string.h>

static void assert_table(const char *path, const husk_dataset_opts *opts, const char *const names[3]) {
    for (uint64_t limit = 0; limit <= 20; limit += 20) {
        husk_dataset_opts options = opts ? *opts : (husk_dataset_opts){0};
        options.memory_limit = strstr(path, "utf16") ? 0 : limit;
        husk_dataset *dataset = must_open(path, &options);
        assert_int_equal(husk_dataset_count(dataset), 3);
        assert_int_equal(dataset->sample_bytes, 2 * sizeof(float));
        float samples[6];
        int32_t labels[3];
        assert_ok(husk_dataset_gather(dataset, (int64_t[]){1, 2, 0}, 3, samples, labels));
        assert_close(samples, ((float[]){1234.5f, 0, 0.25f, 7, 1.5f, -2}), 6, 0);
        for (int i = 0; i < 3; i++)
            assert_string_equal(husk_dataset_class_name(dataset, labels[i]), names[(i + 1) % 3]);
        husk_dataset_free(dataset);
    }
}

static void ordinary_forms_read_like_the_clean_one(void **state) {
    (void)state;
    static const char *const forms[] = {
        "1,1.5,-2\n0,1234.5,0\n2,0.25,7\n",
        "label,a,b\n1,1.5,-2\n0,1234.5,0\n2,0.25,7",
        "\xef\xbb\xbf\"label\",a,b\r\n1,1.5,-2\r\n0,1234.5,0\r\n2,0.25,7\r\n\x1a",
        "\357\273\2771,1.5,-2\r0,1234.5,0\r2,0.25,7\r",
        "a;Label;b\n1,5;1;-2\n1234,5;0;0\n0,25;2;7\n",
        "sep=;\n1;1,5;-2\n0;1.234,5;0\n2;0,25;7\n",
        "1;1.5;-2\n0;1'234.5;0\n2;.25;7\n",
        "a\tb\tclass\n1,5\t\342\210\2222\t1\n1\302\240234,5\t0\t0\n0,25\t7\t2\n",
        "\"1\",\"1,5\",\"-2\"\n\"0\",\"1234,5\",\"0\"\n\"2\",\"0,25\",\"7\"\n",
        "1, 1.5 , -2 \n0, \"1,234.5\", 0\n2, 0.25, 7\n",
        "My 5\" data, 2024\n\nlabel,a,b\n\n1,1.5,-2\n,,\n0,1234.5,0\n  \n2,0.25,7\n\n\n",
        "Results;;\n;;\n1;1,5;-2\n0;1234,5;0\n2;0,25;7\n",
        "label,\"two\nlines\",\"a, \"\"b\"\"\",\n,cm,kg,\n1,1.5,-2,\n0,1234.5,0,\n2,0.25,7,\n",
        ",1,1.5,-2\n,0,1234.5,0\n,2,0.25,7\n",
        ",0,1,target\n0,1.5,-2,1\n1,1234.5,0,0\n2,0.25,7,2\n",
        "0,1,2\n1,1.5,-2\n0,1234.5,0\n2,0.25,7\n",
        "Id,kind,a,b\n7,1,1.5,-2\n8,0,1234.5,0\nId,kind,a,b\n9,2,0.25,7\n",
        "```csv\nlabel,a,b\n-,cm,-\n1,1.5,(2)\n0,1234.5,0\n2,0.25,7\n```\n",
        "1,\xef\xbc\x91\xef\xbc\x8e\xef\xbc\x95,2-\n0,$1234.5,0\n2,25%,7\n",
        "# label a b\n1.000e+00 1.5e0 -2e0\n0.0 1.2345E+3  0\n2.0 2.5e-1 7\n",
    };
    const char *const names[] = {"1", "0", "2"};
    for (int i = 0; i < HK_COUNT(forms); i++) {
        char path[32];
        snprintf(path, sizeof path, "form%d.csv", i);
        put_text(path, forms[i]);
        assert_table(path, NULL, names);
    }
    assert_contains(notices(), "form10.csv: line 1 is taken for a title: My 5\" data, 2024");
    assert_contains(notices(), "column 1 (Id) is left out");
    gzip_file("form1.csv");
    assert_table("form1.csv.gz", NULL, names);

    uint8_t wide[256] = {0xff, 0xfe};
    for (size_t i = 0; forms[4][i]; i++) wide[2 + 2 * i] = (uint8_t)forms[4][i];
    put_file("utf16.csv", wide, 2 + 2 * strlen(forms[4]));
    assert_table("utf16.csv", NULL, names);
}

static void labels_may_be_words_or_any_whole_numbers(void **state) {
    (void)state;
    put_text("a.csv", "a,b,species\n1.5,-2,Caf\xe9\n1234.5,0,\"big, \"\"cat\"\"\"\n0.25,7,big\xc2\xa0 dog\n");
    assert_table("a.csv", NULL, (const char *[]){"Caf\xc3\xa9", "big, \"cat\"", "big dog"});
    put_text("a.csv", "tv|\"wide,1.5,-2\n\"Big\" cat,1234.5,0\n5\" disk,0.25,7\n");
    assert_table("a.csv", NULL, (const char *[]){"tv|\"wide", "\"Big\" cat", "5\" disk"});
    put_text("a.csv", "kind,a,b\nx,$1.500,-2\ny,\"$1,234.5\",0\nz,0.25,7\n");
    assert_table("a.csv", NULL, (const char *[]){"x", "y", "z"});
    put_text("a.csv", "a,year,b\n1.5,2020,-2\n1234.5,-1,0\n0.25,2020.0,7\n");
    const char *const years[] = {"2020", "-1", "2020"};
    assert_table("a.csv", OPTS(.label_column = "YEAR"), years);
    assert_table("a.csv", OPTS(.label_column = "2"), years);
    assert_not_opened("a.csv", OPTS(.label_column = "age"), HUSK_ERR_ARGUMENT, "no column is named \"age\"");

    husk_dataset *dataset = must_open("a.csv", OPTS(.regression = true));
    assert_close(dataset->targets, ((float[]){1.5f, 1234.5f, 0.25f}), 3, 0);
    husk_dataset_free(dataset);
}

static void doubtful_files_name_the_line_and_the_cause(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"", "a.csv: is empty"},
        {"label,a\n", "has no rows of numbers"},
        {"label,a,b\n1,2,3\n\n0,l,3\n1,4,5\n", "a.csv: line 4: the column \"a\": \"l\" is not a number"},
        {"label,day\n1,01/02/2024\n0,03/04/2024\n", "line 2: 01/02/2024 may have its day or its month first"},
        {"label,day\n1,13/02/2024\n0,03/14/2024\n", "does not go with the day before the month on line 2"},
        {"1,2\n0,1,3\n1,2,3\n", "line 1: has 2 columns, but the other rows have 3"},
        {"label,a\n1,2\n0,1,5\n1,2\n", "line 3: has 3 columns, but the header has 2"},
        {"a,b\n1,2,3\n0,1,5\n", "line 1: the header has 2 columns, but the rows have 3"},
        {"1;1,5\n0;2.5\n", "line 2, column 2: \"2.5\" does not go with the decimal comma on line 1"},
        {"1;12\n0;1.234\n", "line 2: 1.234 may have a decimal mark or a thousands mark"},
        {"1,2\n0,1e40\n", "too large for a float"},
        {"1,2\n0,\"3\n1,4\n", "line 2: a quote is never closed"},
        {"1,2\n,3\n", "line 2, column 1: the label is missing"},
        {"1,2\nl,3\n0,4\n", "line 2: the label \"l\" is a word"},
        {"cat,2\ndog,3\nTotal,5\n", "line 3: \"Total\" looks like a summary"},
        {"age,size,answer\n31,2,yes\n45,3,no\n", "could be in column 1 (age) or in column 3 (answer)"},
        {"label,a,label\n1,2,3\n", "several columns are named \"label\""},
    };
    for (int i = 0; i < HK_COUNT(cases); i++) {
        put_text("a.csv", cases[i][0]);
        assert_not_opened("a.csv", NULL, HUSK_ERR_FORMAT, cases[i][1]);
    }
    put_text("a.csv", "1,2\n0.5,3\n");
    assert_not_opened("a.csv", OPTS(.task = HUSK_TASK_CLASSIFY), HUSK_ERR_FORMAT,
                      "line 2: the label 0.5 is not a class");
    put_text("a.csv", "1;12\n0;1.234\n");
    husk_dataset *dataset = must_open("a.csv", OPTS(.decimal_mark = ','));
    assert_close(dataset->samples, ((float[]){12, 1234}), 2, 0);
    husk_dataset_free(dataset);
}

/* The row of a table as a model sees it that was trained on the columns a, b, A and b again. */
static void assert_seen_as(const husk_graph *model, const char *table, const float want[4]) {
    put_text("other.csv", table);
    for (uint64_t limit = 0; limit < 2; limit++) {
        husk_dataset *opened = must_open("other.csv", OPTS(.memory_limit = limit));
        husk_dataset *views[] = {must_open("other.csv", OPTS(.model = model, .memory_limit = limit)),
                                 hk_dataset_for_model(opened, model)};
        for (int i = 0; i < HK_COUNT(views); i++) {
            float row[4];
            assert_ok(husk_dataset_read(views[i], 1, 1, row, NULL));
            assert_close(row, want, 4, 0);
            husk_dataset_free(views[i]);
        }
        husk_dataset_free(opened);
    }
}

static void columns_follow_the_models_names(void **state) {
    (void)state;
    husk_device *device = open_reference_device();
    husk_graph *trained = husk_graph_new(device, NULL);
    husk_tensor *x = husk_input(trained, "x", HUSK_F32, HUSK_SHAPE(HUSK_ANY, 4));
    husk_output(husk_dense(x, &(husk_dense_opts){.units = 2}), "scores");
    put_text("train.csv", "a,b,A,b,label\n1,2,3,4,0\n5,6,7,8,1\n");
    husk_dataset *data = must_open("train.csv", NULL);
    assert_ok(husk_fit(trained, data, NULL));
    husk_dataset_free(data);

    const char *const paths[] = {"m.husk", "m.onnx", "m.gguf", HUSK_TEST_DATA "/models/table_version1.husk"};
    for (int i = 0; i < HK_COUNT(paths); i++) {
        if (i < 3) assert_ok(husk_save(trained, paths[i], NULL));
        husk_graph *model = husk_load(device, paths[i], NULL);
        assert_ok(status_of(model));
        assert_seen_as(model, "label,b,A,b,a\n0,0,0,0,0\n1,2,3,4,1\n", (float[]){1, 2, 3, 4});
        husk_graph_free(model);
    }
    assert_seen_as(trained, "B,B,label,A,a\n0,0,0,0,0\n2,4,1,3,1\n", (float[]){1, 2, 3, 4});
    assert_seen_as(trained, "0,0,0,0,0\n4,3,2,1,1\n", (float[]){4, 3, 2, 1});
    assert_seen_as(trained, "more,a,b,A,b,label\n7,0,0,0,0,0\n8,1,2,3,4,1\n", (float[]){1, 2, 3, 4});
    put_text("other.csv", "A,a,p,q,label\n0,0,0,0,0\n3,1,2,4,1\n");
    assert_not_opened(
        "other.csv", OPTS(.model = trained), HUSK_ERR_ARGUMENT,
        "needs the columns \"b\", \"b\", which the data lacks; the model does not use \"p\", \"q\"");
    husk_graph_free(trained);
    husk_device_free(device);
}

/* Long enough for rows to straddle the reader's buffer. */
static void rows_of_pixels_are_pictures_of_bytes(void **state) {
    (void)state;
    enum { ROWS = 1500, PIXELS = 100 };
    hk_text text = {0};
    for (int row = 0; row < ROWS; row++) {
        hk_text_printf(&text, "%d", row % 4);
        for (int i = 0; i < PIXELS; i++) hk_text_printf(&text, ",%d", pattern_byte(row, i));
        hk_text_printf(&text, "\r\n");
    }
    put_text("d/digits_train.csv", text.chars);
    put_file("d/digits_test.csv", text.chars, (size_t)(strchr(text.chars, '\n') - text.chars));
    hk_text_free(&text);

    husk_dataset *dataset = must_open("d", NULL);
    assert_int_equal(dataset->info.dtype, HUSK_U8);
    assert_memory_equal(dataset->info.shape.dims, ((int64_t[]){1, 10, 10}), 3 * sizeof(int64_t));
    assert_int_equal(dataset->info.count, ROWS);
    for (int i = 0; i < ROWS * PIXELS; i++)
        assert_int_equal(((uint8_t *)dataset->samples)[i], pattern_byte(i / PIXELS, i % PIXELS));
    husk_dataset_free(dataset);
    dataset = must_open("d", OPTS(.split = HUSK_TEST, .no_bytes = true));
    assert_true(dataset->info.dtype == HUSK_F32 && dataset->info.count == 1);
    husk_dataset_free(dataset);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(ordinary_forms_read_like_the_clean_one),
        scratch_test(labels_may_be_words_or_any_whole_numbers),
        scratch_test(doubtful_files_name_the_line_and_the_cause),
        scratch_test(columns_follow_the_models_names),
        scratch_test(rows_of_pixels_are_pictures_of_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
