#include "io/file.h"

#include <math.h>

#include "core/base/conversions.h"

#define MAX_NUMBER_CHARS 1100 /* the smallest double, written out in full */

bool hk_parse_double(const char *chars, size_t length, char point, double *value) {
    char text[MAX_NUMBER_CHARS + 1];
    if (length == 0 || length > MAX_NUMBER_CHARS) return false;
    for (size_t i = 0; i < length; i++) {
        char c = chars[i];
        if (!hk_is_digit(c) && c != point && c != '-' && c != '+' && hk_lower(c) != 'e') return false;
        text[i] = c == point ? '.' : c;
    }
    text[length] = '\0';
    return hk_read_double(text, value);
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
