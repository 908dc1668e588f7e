/* Atomic writing, gzip, and numbers as text. */
#include "io/data/reader.h"
#include "io/input.h"
#include "test/support/data_files.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#ifndef _WIN32
#include <sys/resource.h>
#endif
#include <sys/stat.h>
#include <unistd.h>

#ifndef _WIN32
static void assert_holds(const char *path, const char *text) {
    hk_bytes file;
    assert_ok(hk_file_map(path, &file));
    assert_int_equal(file.size, strlen(text));
    assert_memory_equal(file.data, text, file.size);
    hk_bytes_free(&file);
}

static int entry_count(void) {
    hk_listing listing;
    assert_ok(hk_list_folder(&listing, "."));
    int count = listing.count;
    hk_listing_free(&listing);
    return count;
}

static void old_content_stays_until_the_commit(void **state) {
    (void)state;
    put_text("file", "old");
    assert_int_equal(chmod("file", 0600), 0);
    assert_int_equal(symlink("file", "link"), 0);
    hk_writer writer;
    assert_ok(hk_writer_open(&writer, "file"));
    hk_writer_put(&writer, "lost", 4);
    hk_writer_abandon(&writer);
    assert_ok(hk_writer_open(&writer, "link"));
    hk_writer_put(&writer, "new", 3);
    assert_holds("file", "old");
    assert_ok(hk_writer_commit(&writer));
    assert_holds("file", "new");
    assert_int_equal(entry_count(), 2);
    struct stat status;
    assert_true(lstat("link", &status) == 0 && S_ISLNK(status.st_mode));
    assert_true(stat("file", &status) == 0 && (status.st_mode & 0777) == 0600);
}

static void a_failed_write_leaves_the_old_file(void **state) {
    (void)state;
    static const char large[1 << 16];
    put_text("file", "old");
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
    signal(SIGXFSZ, SIG_IGN);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, before.rlim_max}), 0);
    husk_status status = hk_file_write("file", large, sizeof large);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);
    assert_fails(status, HUSK_ERR_IO, "file: cannot write: file too large");
    assert_holds("file", "old");
    assert_int_equal(entry_count(), 1);
    assert_fails(hk_file_write("no/file", "", 0), HUSK_ERR_IO, "no/file: cannot write: no such file");
    assert_fails(hk_make_folders("file/below"), HUSK_ERR_IO, "not a directory");
}

static void only_regular_files_are_read(void **state) {
    (void)state;
    hk_bytes file;
    assert_int_equal(mkfifo("pipe", 0600), 0);
    assert_fails(hk_file_map("pipe", &file), HUSK_ERR_IO, "pipe: is not a regular file");
    assert_fails(hk_file_map(".", &file), HUSK_ERR_IO, "is a folder");
    assert_fails(hk_file_map("none", &file), HUSK_ERR_IO, "none: cannot open: no such file");
}
#endif

/* `copies` gzip members in a row, each of `size` bytes of `fill`. */
static void put_members(const char *path, char fill, size_t size, int copies) {
    static char plain[1 << 20];
    put_file("member", memset(plain, fill, size), size);
    gzip_file("member");
    hk_bytes member;
    assert_ok(hk_file_map("member.gz", &member));
    hk_text joined = {0};
    for (int i = 0; i < copies; i++) hk_text_append(&joined, (const char *)member.data, member.size);
    put_file(path, joined.chars, joined.length);
    hk_text_free(&joined);
    hk_bytes_free(&member);
}

static void gzip_unpacks_to_memory_or_to_disk(void **state) {
    (void)state;
    put_members("three.gz", 'a', 1000, 3);
    for (uint64_t limit = 1500; limit <= 3000; limit += 1500) {
        hk_input input;
        assert_ok(hk_input_open(&input, "three.gz", UINT64_MAX, limit));
        assert_int_equal(input.size, 3000);
        assert_int_equal(input.on_disk, limit < 3000);
        char ends[2];
        assert_ok(hk_input_read(&input, 0, ends, 1));
        assert_ok(hk_input_read(&input, 2999, ends + 1, 1));
        assert_memory_equal(ends, "aa", 2);
        assert_fails(hk_input_read(&input, 2999, ends, 2), HUSK_ERR_FORMAT, "cut off");
        hk_input_close(&input);
    }
}

static void gzip_bombs_and_damage_are_refused(void **state) {
    (void)state;
    hk_input input;
    put_members("bomb.gz", 0, 1 << 20, 4096);
    assert_fails(hk_input_open(&input, "bomb.gz", UINT64_MAX, UINT64_MAX), HUSK_ERR_FORMAT, "like a bomb");
    assert_fails(hk_input_open(&input, "bomb.gz", 100, UINT64_MAX), HUSK_ERR_FORMAT,
                 "more than the 100 bytes");
    cut_file("member.gz", 3);
    assert_fails(hk_input_open(&input, "member.gz", UINT64_MAX, UINT64_MAX), HUSK_ERR_FORMAT,
                 "member.gz: the gzip data is cut off");
}

static double parsed(const char *text, char mark) {
    double value;
    return hk_parse_double(text, strlen(text), mark, &value) ? value : NAN;
}

/* test_comma_locale.sh runs this in another locale. */
static void numbers_are_the_same_in_every_locale(void **state) {
    (void)state;
    assert_true(parsed("-1,5e2", ',') == -150 && parsed(".5", '.') == 0.5 && parsed("+7.", '.') == 7);
    assert_true(parsed("0.000000000000000000000000000000000000000000000000123", '.') == 1.23e-49);
    assert_true(parsed("1e999999999999", '.') == INFINITY && parsed("1e-999999999999", '.') == 0);
    const char *const wrong[] = {"",   "-",    ".",   "1e",  "e1",   "1,5",
                                 " 1", "0x10", "nan", "inf", "1e5x", "1.2.3"};
    for (int i = 0; i < HK_COUNT(wrong); i++) assert_true(isnan(parsed(wrong[i], '.')));

    float values[500];
    seeded_floats(values, HK_COUNT(values), 1, -1, 1);
    for (int i = 0; i < HK_COUNT(values); i++) {
        double value = values[i] / 3.0 * pow(10, i % 60 - 30);
        assert_true(parsed(hk_number_text(value, 17).chars, '.') == value);
        assert_true((float)parsed(hk_number_text(values[i], 9).chars, '.') == values[i]);
    }
    assert_string_equal(hk_fixed_text(-1234.5678, 2).chars, "-1234.57");
    assert_string_equal(hk_number_text(-NAN, 6).chars, "nan");
}

int main(void) {
    const struct CMUnitTest tests[] = {
#ifndef _WIN32
        scratch_test(old_content_stays_until_the_commit),
        scratch_test(a_failed_write_leaves_the_old_file),
        scratch_test(only_regular_files_are_read),
#endif
        scratch_test(gzip_unpacks_to_memory_or_to_disk),
        scratch_test(gzip_bombs_and_damage_are_refused),
        cmocka_unit_test(numbers_are_the_same_in_every_locale),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
