/* Build errors point into the author's own text, whatever the compiler makes of #line. */
#include "test/support/support.h"

#include "device/opencl/runtime/build_log.h"

static void assert_translates(const char *log, const char *want) {
    static const char source[] = "#define A\n#line 40 \"mine.cl\"\nforty\nforty-one\n#line 7\nseven\n";
    hk_text line = {0};
    hk_build_log_in_one_line(log, source, &line);
    assert_string_equal(hk_text_chars(&line), want);
    hk_text_free(&line);
}

static void positions_follow_the_directives(void **state) {
    (void)state;
    assert_translates("<kernel>:4:2: error: bad\n   forty-one\n\n", "mine.cl:41:2: error: bad forty-one");
    assert_translates("input.cl:1:9: note\ninput.cl:6:1: error", "program:1:9: note mine.cl:7:1: error");
    assert_translates("error: mine.cl:41:2: bad", "error: mine.cl:41:2: bad");
    assert_translates("<kernel>: no line  \n  ", "<kernel>: no line  ");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(positions_follow_the_directives)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
