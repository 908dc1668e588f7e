/* The HTML report and TensorBoard's event files. */
#include "io/data/reader.h"
#include "io/file.h"
#include "test/support/data_files.h"
#include "train/report/log.h"

#include <math.h>
#include <string.h>

static const char *page_of(const husk_report_opts *opts) {
    static char page[1 << 17];
    assert_ok(husk_write_report("report.html", opts));
    hk_bytes file;
    assert_ok(hk_file_map("report.html", &file));
    assert_true(file.size < sizeof page);
    snprintf(page, sizeof page, "%.*s", (int)file.size, file.data);
    hk_bytes_free(&file);
    return page;
}

static void log_run(husk_logger *logger, int64_t steps) {
    husk_epoch epoch = {.train = {.samples = 4, .loss = 0.75, .accuracy = 0.5},
                        .validation = {.samples = 4, .loss = 1.25, .accuracy = 0.25},
                        .step = steps};
    husk_progress progress = {.event = HUSK_FIT_BEGIN, .recent_loss = NAN, .rate = 0.01, .history = &epoch};
    assert_true(husk_log_progress(&progress, logger));
    for (progress.step = 1; progress.step <= steps; progress.step++) {
        progress.history_count = progress.step == steps;
        progress.event = progress.step == steps ? HUSK_FIT_EPOCH : HUSK_FIT_PROGRESS;
        progress.recent_loss = 2;
        assert_true(husk_log_progress(&progress, logger));
    }
}

#ifdef HUSK_HAVE_PNG
static void assert_first_picture(const char *page, const char *pixels) {
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    assert_contains(page, "base64,");
    uint8_t file[512];
    size_t size = 0;
    unsigned bits = 0, held = 0;
    for (const char *at = strstr(page, "base64,") + 7; *at != '=' && *at != '"'; at++) {
        bits = bits << 6 | (unsigned)(strchr(digits, *at) - digits);
        held += 6;
        if (held >= 8) file[size++] = (uint8_t)(bits >> (held -= 8));
    }
    husk_image *image = husk_image_decode(file, size);
    assert_ok(status_of(image));
    assert_memory_equal(image->pixels, pixels, strlen(pixels));
    husk_image_free(image);
}
#endif

static void the_page_shows_the_run_and_keeps_names_as_text(void **state) {
    (void)state;
    husk_dataset *data = husk_dataset_new(
        &(husk_dataset_source){.count = 3,
                               .shape = HUSK_SHAPE(3, 1, 2),
                               .dtype = HUSK_U8,
                               .samples = "......______abcdef",
                               .labels = (int32_t[]){0, 0, 1},
                               .class_count = 2,
                               .class_names = (const char *[]){"<script>\"a\"&", "caf\xc3\xa9\xff"}},
        NULL);
    husk_evaluation result = {
        .samples = 3,
        .loss = 1.5,
        .accuracy = 1 / 3.0,
        .classes = 2,
        .confusion = (int64_t[]){1, 1, 1, 0},
        .predictions = (husk_prediction[]){{0, 0, 0.9f, 0.9f}, {0, 1, 0.4f, 0.6f}, {1, 0, 0.2f, 0.8f}}};
    husk_logger *logger = husk_logger_open(NULL);
    log_run(logger, 3);
    husk_report_opts opts = {
        .title = "</title>", .logger = logger, .evaluation = &result, .data = data, .mistakes = 1};
    const char *page = page_of(&opts);
    const char *const parts[] = {"<h1>&lt;/title&gt;</h1>",
                                 "<b>33.33%</b>accuracy",
                                 "<polyline",
                                 "<td>1.2500<td>25.00%",
                                 "<th scope=row>&lt;script&gt;&quot;a&quot;&amp;",
                                 "<th>50.0%",
                                 "is <b>caf\xc3\xa9&#xfffd;</b> (20.0%)",
                                 "1 of 2,",
                                 "sample 2"};
    for (int i = 0; i < HK_COUNT(parts); i++) assert_contains(page, parts[i]);
    assert_false(strstr(page, "<script") || strstr(page, "http") || strstr(page, "nan") ||
                 strstr(page, "sample 1"));
#ifdef HUSK_HAVE_PNG
    assert_first_picture(page, "acebdf");
#endif
    result.samples = 4;
    assert_fails(husk_write_report("report.html", &opts), HUSK_ERR_ARGUMENT, "the dataset has 3");
    assert_ok(husk_logger_close(logger));
    husk_dataset_free(data);
}

static void many_classes_give_a_list_of_confusions(void **state) {
    (void)state;
    static int64_t confusion[100 * 100] = {[0] = 50, [7 * 100 + 3] = 2, [98 * 100 + 99] = 9};
    const char *page = page_of(
        &(husk_report_opts){.evaluation = &(husk_evaluation){.classes = 100, .confusion = confusion}});
    assert_contains(page, "samples\n<tr><td>98<td>99<td>9\n<tr><td>7<td>3<td>2\n</table>");
}

static void a_long_run_keeps_a_bounded_curve(void **state) {
    (void)state;
    husk_logger *logger = husk_logger_open(NULL);
    log_run(logger, 100000);
    assert_in_range(logger->point_count, HK_CURVE_POINTS / 2, HK_CURVE_POINTS);
    int64_t events = 0;
    for (int i = 0; i < logger->point_count; i++) {
        events += logger->points[i].events;
        assert_true(logger->points[i].loss == 2.0 * (double)logger->points[i].events);
    }
    assert_int_equal(events, 100000);
    assert_contains(page_of(&(husk_report_opts){.logger = logger}), ">100000</text>");
    assert_ok(husk_logger_close(logger));
}

static void event_files_hold_framed_scalars(void **state) {
    (void)state;
    husk_logger *logger = husk_logger_open("runs/first");
    log_run(logger, 2);
    assert_ok(husk_log_scalar(logger, "mine", 300, 1.5));
    assert_fails(husk_log_scalar(logger, "", 0, 0), HUSK_ERR_ARGUMENT, "tag");

    hk_listing folder;
    assert_ok(hk_list_folder(&folder, "runs/first"));
    assert_int_equal(folder.count, 1);
    assert_contains(folder.entries[0].name, "events.out.tfevents.");
    hk_bytes file;
    assert_ok(hk_file_map(folder.entries[0].path, &file));
    int records = 0;
    size_t at = 0;
    for (; at < file.size; at += 16 + hk_load_little(file.data + at, 8)) records++;
    assert_int_equal(at, file.size);
    assert_int_equal(records, 2 + 2 * 2 + 4 + 1);
    /* The last record's length and its checksum, as TensorBoard computes it; then its step and summary. */
    assert_memory_equal(file.data + at - 43, "\x1b\0\0\0\0\0\0\0\x1a\x0d\x9e\x13", 12);
    assert_memory_equal(file.data + at - 22, "\x10\xac\x02\x2a\x0d\x0a\x0b\x0a\x04mine\x15\0\0\xc0\x3f", 18);
    hk_bytes_free(&file);
    hk_listing_free(&folder);
    assert_ok(husk_logger_close(logger));

    put_text("file", "");
    assert_fails(status_of(husk_logger_open("file")), HUSK_ERR_IO, "file: cannot make the folder");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(the_page_shows_the_run_and_keeps_names_as_text),
        scratch_test(many_classes_give_a_list_of_confusions),
        scratch_test(a_long_run_keeps_a_bounded_curve),
        scratch_test(event_files_hold_framed_scalars),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
