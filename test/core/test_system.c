/* What differs by system gives the same results on each. */
#include "core/base/conversions.h"
#include "io/data/reader.h"
#include "io/table/cell.h"
#include "test/support/data_files.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* No code page has all of these, and the last takes two units of UTF-16. */
#define STRANGE_NAME "Größe 猫 данные 🐈"

static void assert_holds(const char *path, const char *text) {
    hk_bytes file;
    assert_ok(hk_file_map(path, &file));
    assert_int_equal(file.size, strlen(text));
    assert_memory_equal(file.data, text, file.size);
    hk_bytes_free(&file);
}

static void assert_lists(const char *folder, int count, const char *first) {
    hk_listing listing;
    assert_ok(hk_list_folder(&listing, folder));
    assert_int_equal(listing.count, count);
    assert_string_equal(listing.entries[0].name, first);
    hk_listing_free(&listing);
}

static void names_are_utf8_and_bytes_stay_as_they_are(void **state) {
    (void)state;
    static const char bytes[] = "a\nb\r\nc\x1a after the end-of-file mark of DOS";
    assert_ok(hk_make_folders(STRANGE_NAME));
    assert_ok(hk_file_write(STRANGE_NAME "/" STRANGE_NAME, bytes, strlen(bytes)));
    assert_lists(STRANGE_NAME, 1, STRANGE_NAME);
    assert_holds(STRANGE_NAME "/" STRANGE_NAME, bytes);
    char *real = hk_real_path(STRANGE_NAME "/./" STRANGE_NAME);
    assert_true(real && hk_root_length(real) > 0 &&
                hk_ends_with_ignoring_case(real, "/" STRANGE_NAME "/" STRANGE_NAME));
    assert_holds(real, bytes);
    free(real);
}

static void paths_may_be_longer_than_260_characters(void **state) {
    (void)state;
    hk_text path = {0};
    for (int i = 0; i < 8; i++) hk_text_printf(&path, "%050d/", i);
    assert_ok(hk_make_folders(path.chars));
    hk_text_printf(&path, "file");
    for (int i = 0; i < 2; i++) assert_ok(hk_file_write(path.chars, i ? "new" : "old", 3));
    assert_holds(path.chars, "new");
    hk_text_free(&path);
}

static void writers_of_one_file_do_not_meet(void **state) {
    (void)state;
    put_text("file", "old");
    put_text("file.husk-3.tmp", "left by a process that died");
    hk_writer writers[3];
    for (int i = 0; i < HK_COUNT(writers); i++) {
        assert_ok(hk_writer_open(&writers[i], "file"));
        hk_writer_put(&writers[i], &"abc"[i], 1);
    }
    assert_lists(".", 4, "file");
    assert_holds("file", "old");
    assert_ok(hk_writer_commit(&writers[1]));
    assert_holds("file", "b");
    assert_ok(hk_writer_commit(&writers[0]));
    hk_writer_abandon(&writers[2]);
    assert_holds("file", "a");
    assert_lists(".", 1, "file");
}

static void failures_name_their_cause(void **state) {
    (void)state;
    hk_bytes file;
    put_text("folder/file", "");
    assert_fails(hk_file_map("folder", &file), HUSK_ERR_IO, "is a folder");
    assert_fails(hk_file_map("none", &file), HUSK_ERR_IO, "none: cannot open: no such file");
    assert_fails(hk_file_write("no/file", "", 0), HUSK_ERR_IO, "no/file: cannot write: no such file");
    assert_fails(hk_file_write("folder", "", 0), HUSK_ERR_IO, "folder: cannot write: is a directory");
    assert_fails(hk_make_folders("folder/file/below"), HUSK_ERR_IO, "not a directory");
    assert_true(hk_can_write_in("folder") && !hk_can_write_in("none"));
    assert_lists("folder", 1, "file");
}

static void large_files_are_mapped_and_offsets_have_64_bits(void **state) {
    (void)state;
    enum { BYTES = 17 << 20 };
    char *data = calloc(BYTES, 1), last = 0;
    assert_non_null(data);
    data[BYTES - 1] = 'z';
    assert_ok(hk_file_write("large", data, BYTES));
    free(data);
    hk_bytes file;
    assert_ok(hk_file_map("large", &file));
    assert_true(file.mapped && file.size == BYTES && file.data[BYTES - 1] == 'z');
    hk_bytes_free(&file);
    int descriptor = hk_open_to_read("large");
    assert_int_equal(hk_read_at(descriptor, ((uint64_t)1 << 32) + BYTES - 1, &last, 1), 0);
    assert_true(hk_read_at(descriptor, BYTES - 1, &last, 1) == 1 && last == 'z');
    hk_close(descriptor);
}

static void the_cache_lies_in_the_usual_place(void **state) {
    (void)state;
#ifdef _WIN32
    const char *variable = "LOCALAPPDATA", *usual = "/" STRANGE_NAME;
#else
    const char *variable = "HOME", *usual = "/" STRANGE_NAME "/.cache";
#endif
    char path[HK_PATH_BYTES];
    use_scratch_as_cache();
    assert_true(hk_cache_folder(path) && hk_is_folder(path));
    hk_set_variable("XDG_CACHE_HOME", "relative", true);
    hk_set_variable(variable, "/" STRANGE_NAME, true);
    assert_true(hk_cache_folder(path));
    assert_string_equal(path, usual);
}

static void paths_are_taken_apart(void **state) {
    (void)state;
    static const char *const cases[][3] = {
        {"a", ".", "a"},        {"/a", "/", "a"},         {"a/b/c", "a/b", "c"},
#ifdef _WIN32
        {"C:\\a", "C:\\", "a"}, {"C:/a\\b", "C:/a", "b"}, {"\\\\host\\share\\a", "\\\\host\\share\\", "a"},
#else
        {"a\\b", ".", "a\\b"},
#endif
    };
    hk_pool pool = {0};
    for (int i = 0; i < HK_COUNT(cases); i++) {
        assert_string_equal(hk_folder_of(&pool, cases[i][0]), cases[i][1]);
        assert_string_equal(hk_file_name(cases[i][0]), cases[i][2]);
    }
    hk_pool_free(&pool);
}

#define assert_decodes(encoding, bytes, want) check_decodes(encoding, bytes, sizeof(bytes) - 1, want)

static void check_decodes(hk_encoding encoding, const char *bytes, size_t size, const char *want) {
    hk_text text = {0};
    assert_ok(hk_append_decoded(&text, encoding, bytes, size));
    assert_string_equal(hk_text_chars(&text), want);
    hk_text_free(&text);
}

static void text_is_decoded(void **state) {
    (void)state;
    assert_decodes(HK_WINDOWS_1252, "\x80\x81\xe4", "€ä");
    assert_decodes(HK_UTF16, "\xff\xfe\xe4\0\x3d\xd8\x08\xdc\x3d\xd8x\0", "ä🐈x");
    assert_decodes(HK_UTF16, "\xfe\xff\0\xe4\xd8\x3d\xdc\x08", "ä🐈");
    assert_decodes(HK_UTF32_LITTLE, "\x08\xf4\1\0\xff\xff\xff\xffx\0\0\0", "🐈x");
    assert_decodes(HK_UTF32_BIG, "\0\1\xf4\x08", "🐈");
}

static void dates_are_read(void **state) {
    (void)state;
    static const struct {
        const char *text;
        double days; /* NaN for no date */
    } cases[] = {{"1970-01-01", 0},
                 {"1969-12-31 6:00 PM", -0.25},
                 {"2000-02-29T12:00:00Z", 11016.5},
                 {"31/12/68", 36159},
                 {"1/1/69", -365},
                 {"Tue, 1 Mar 2022 12:00 am", 19052},
                 {"SEPTEMBER 1752", -79379},
                 {"1900-02-29", NAN},
                 {"2023-04-31", NAN},
                 {"2023-13-01", NAN},
                 {"2023-01-01 24:00", NAN}};
    for (int i = 0; i < HK_COUNT(cases); i++) {
        double days = NAN;
        bool is_date = hk_cell_date(cases[i].text, true, &days);
        if (is_date ? days != cases[i].days : !isnan(cases[i].days)) fail_msg("%s: %g", cases[i].text, days);
    }
}

/* The first lies just beyond the middle between two doubles, and the second just before the largest. */
static void numbers_are_rounded_correctly(void **state) {
    (void)state;
    double value;
    assert_true(hk_read_double("9007199254740993.0000000000000000000001", &value) && value == 0x1p53 + 2);
    assert_true(hk_read_double("1.7976931348623158e308", &value) && value == 0x1.fffffffffffffp1023);
    assert_string_equal(hk_number_text(1e-5, 9).chars, "1e-05");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(names_are_utf8_and_bytes_stay_as_they_are),
        scratch_test(paths_may_be_longer_than_260_characters),
        scratch_test(writers_of_one_file_do_not_meet),
        scratch_test(failures_name_their_cause),
        scratch_test(large_files_are_mapped_and_offsets_have_64_bits),
        scratch_test(the_cache_lies_in_the_usual_place),
        cmocka_unit_test(paths_are_taken_apart),
        cmocka_unit_test(text_is_decoded),
        cmocka_unit_test(dates_are_read),
        cmocka_unit_test(numbers_are_rounded_correctly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
