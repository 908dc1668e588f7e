#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for strtod_l() */

#include "io/file.h"

#include <locale.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#define MAX_NUMBER_CHARS 1100 /* the smallest double, written out in full */

static locale_t c_locale;

static void make_c_locale(void) {
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

bool hk_parse_double(const char *chars, size_t length, char point, double *value) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    char text[MAX_NUMBER_CHARS + 1], *end;
    if (length == 0 || length > MAX_NUMBER_CHARS) return false;
    for (size_t i = 0; i < length; i++) {
        char c = chars[i];
        if (!hk_is_digit(c) && c != point && c != '-' && c != '+' && hk_lower(c) != 'e') return false;
        text[i] = c == point ? '.' : c;
    }
    text[length] = '\0';
    pthread_once(&once, make_c_locale);
    if (!c_locale) return false;
    *value = strtod_l(text, &end, c_locale);
    return end == text + length;
}

/* Replaces the locale's decimal mark, which may take several bytes. */
static hk_number_chars with_point(hk_number_chars text) {
    char *to = text.chars;
    for (const char *from = text.chars; *from; from++) {
        if (hk_is_digit(*from) || (*from >= 'a' && *from <= 'z') || *from == '-' || *from == '+')
            *to++ = *from;
        else if (to == text.chars || to[-1] != '.')
            *to++ = '.';
    }
    *to = '\0';
    return text;
}

hk_number_chars hk_number_text(double value, int digits) {
    hk_number_chars text;
    snprintf(text.chars, sizeof text.chars, "%.*g", (int)hk_min(digits, 17), isnan(value) ? NAN : value);
    return with_point(text);
}

hk_number_chars hk_fixed_text(double value, int decimals) {
    if (!(fabs(value) < 1e18)) return hk_number_text(value, 17);
    hk_number_chars text;
    snprintf(text.chars, sizeof text.chars, "%.*f", (int)hk_min(decimals, 17), value);
    return with_point(text);
}
