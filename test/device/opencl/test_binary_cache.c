/* The cache of built programs gives back what was stored, or nothing. */
#include "test/support/support.h"

#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "device/opencl/runtime/binary_cache.h"
#include "test/device/opencl/support/cache_fuzzing.h"
#include "test/support/mutants.h"

static char folder[] = "/tmp/husk-cache-XXXXXX";

static void store(const char *key, const char *text) {
    hk_binary_cache_store(key, (const unsigned char *)text, strlen(text) + 1);
}

static bool holds(const char *key, const char *text) {
    size_t bytes = 0;
    unsigned char *found = hk_binary_cache_load(key, &bytes);
    bool right = text ? found && bytes == strlen(text) + 1 && memcmp(found, text, bytes) == 0 : !found;
    free(found);
    return right;
}

static void find_entries(glob_t *entries) {
    char pattern[64];
    snprintf(pattern, sizeof pattern, "%s/husk/programs/*", folder);
    assert_int_equal(glob(pattern, 0, NULL, entries), 0);
}

static void rewrite(const char *path, const unsigned char *bytes, size_t count) {
    FILE *file = fopen(path, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(bytes, 1, count, file), count);
    assert_int_equal(fclose(file), 0);
}

static void any_damage_is_a_miss(void **state) {
    (void)state;
    assert_true(holds("source", NULL));
    store("source", "binary");
    assert_true(holds("source", "binary") && holds("other source", NULL));

    glob_t entries;
    find_entries(&entries);
    assert_int_equal(entries.gl_pathc, 1);
    unsigned char bytes[256];
    FILE *file = fopen(entries.gl_pathv[0], "rb");
    assert_non_null(file);
    size_t count = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    for (size_t i = 0; i < count; i++) {
        rewrite(entries.gl_pathv[0], bytes, i);
        assert_true(holds("source", NULL));
        bytes[i] ^= 0x40;
        rewrite(entries.gl_pathv[0], bytes, count);
        assert_true(holds("source", NULL));
        bytes[i] ^= 0x40;
    }
    globfree(&entries);
    store("source", "rebuilt");
    assert_true(holds("source", "rebuilt"));
}

static void two_processes_never_see_half_an_entry(void **state) {
    (void)state;
    store("source", "same");
    pid_t child = fork();
    bool whole = true;
    for (int i = 0; i < 300; i++) {
        store("source", "same");
        whole = whole && holds("source", "same");
    }
    if (child == 0) _exit(!whole);
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(whole && status == 0);
}

static void store_at(const char *key, time_t when) {
    char path[HK_PATH_BYTES];
    store(key, "binary");
    assert_true(hk_binary_cache_path(key, "", path));
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[]){{when, 0}, {when, 0}}, 0), 0);
}

static void pruning_takes_the_least_used_and_spares_tunings(void **state) {
    (void)state;
    const uint64_t entry_bytes = 32 + strlen("key 1") + sizeof "binary";
    hk_binary_cache_prune(0, "kept");
    char stranger[HK_PATH_BYTES];
    assert_true(hk_binary_cache_path("key 0", ".txt", stranger));
    rewrite(stranger, (const unsigned char *)"notes", 5);
    store_at("kept1", 1000);
    store_at("key 2", 2000);
    store_at("key 3", 3000);
    store_at("key 4", 4000);
    assert_true(holds("key 2", "binary"));

    hk_binary_cache_prune(3 * entry_bytes, "kept");
    assert_true(holds("key 3", NULL) && holds("key 2", "binary") && holds("key 4", "binary"));
    hk_binary_cache_prune(0, "kept");
    assert_true(holds("kept1", "binary") && holds("key 2", NULL));
    assert_int_equal(unlink(stranger), 0);
}

static void a_folder_that_cannot_be_written_does_no_harm(void **state) {
    (void)state;
    setenv("XDG_CACHE_HOME", "/dev/null/cache", 1);
    store("source", "binary");
    assert_true(holds("source", NULL));
}

static void mutated_entries_and_tunings_do_no_harm(void **state) {
    (void)state;
    hk_text input = {0};
    sound_program_entry(&input);
    try_mutants_of("program_cache", fuzz_program_cache, &input);
    hk_text_free(&input);
    for (uint8_t variant = 0; variant < TUNING_VARIANTS; variant++) {
        input = (hk_text){0};
        sound_tunings(variant, &input);
        try_mutants_of("tuning_cache", fuzz_tuning_cache, &input);
        hk_text_free(&input);
    }
}

static int make_folder(void **state) {
    (void)state;
    return mkdtemp(folder) ? setenv("XDG_CACHE_HOME", folder, 1) : -1;
}

static int remove_folder(void **state) {
    (void)state;
    glob_t entries;
    find_entries(&entries);
    for (size_t i = 0; i < entries.gl_pathc; i++) unlink(entries.gl_pathv[i]);
    globfree(&entries);
    char path[64];
    snprintf(path, sizeof path, "%s/husk/programs", folder);
    for (int level = 0; level < 3; level++, *strrchr(path, '/') = '\0') rmdir(path);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_damage_is_a_miss),
        cmocka_unit_test(two_processes_never_see_half_an_entry),
        cmocka_unit_test(pruning_takes_the_least_used_and_spares_tunings),
        cmocka_unit_test(a_folder_that_cannot_be_written_does_no_harm),
        cmocka_unit_test(mutated_entries_and_tunings_do_no_harm),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
