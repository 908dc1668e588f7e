#include "io/file.h"

#include <math.h>
#include <stdlib.h>

#define KEPT_DIGITS 40 /* far more than a double tells apart */
#define EXACT_DIGITS 15
#define EXACT_POWER 22
#define HUGE_EXPONENT 1000000000

/* digits * 10^exponent */
typedef struct decimal {
    char digits[KEPT_DIGITS + 24];
    int count;
    int64_t exponent;
} decimal;

static const char *scan_digits(const char *at, const char *end, bool fraction, decimal *number) {
    for (; at < end && hk_is_digit(*at); at++) {
        if (number->count == KEPT_DIGITS)
            number->exponent++;
        else if (number->count > 0 || *at != '0')
            number->digits[number->count++] = *at;
        if (fraction) number->exponent--;
    }
    return at;
}

static bool scan_exponent(const char *at, const char *end, decimal *number) {
    if (hk_lower(*at++) != 'e') return false;
    bool negative = at < end && *at == '-';
    if (at < end && (*at == '-' || *at == '+')) at++;
    if (at == end) return false;
    int64_t exponent = 0;
    for (; at < end && hk_is_digit(*at); at++) exponent = hk_min(exponent * 10 + (*at - '0'), HUGE_EXPONENT);
    number->exponent += negative ? -exponent : exponent;
    return at == end;
}

static double decimal_value(decimal *number) {
    static const double powers[EXACT_POWER + 1] = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                                   1e8,  1e9,  1e10, 1e11, 1e12, 1e13, 1e14, 1e15,
                                                   1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22};
    for (; number->count > 0 && number->digits[number->count - 1] == '0'; number->count--) number->exponent++;
    if (number->count == 0) return 0;
    if (number->count <= EXACT_DIGITS && llabs(number->exponent) <= EXACT_POWER) {
        /* Both operands are exact, so the one rounding is the right one. */
        int64_t whole = 0;
        for (int i = 0; i < number->count; i++) whole = whole * 10 + (number->digits[i] - '0');
        double power = powers[llabs(number->exponent)];
        return number->exponent < 0 ? (double)whole / power : (double)whole * power;
    }
    /* Without a decimal mark, strtod reads the same in every locale. */
    snprintf(number->digits + number->count, sizeof number->digits - (size_t)number->count, "e%lld",
             (long long)number->exponent);
    return strtod(number->digits, NULL);
}

bool hk_parse_double(const char *chars, size_t length, char point, double *value) {
    const char *at = chars, *end = chars + length;
    bool negative = at < end && *at == '-';
    if (at < end && (*at == '-' || *at == '+')) at++;

    decimal number = {.count = 0};
    const char *start = at;
    at = scan_digits(at, end, false, &number);
    bool has_point = at < end && *at == point;
    if (has_point) at = scan_digits(at + 1, end, true, &number);
    if (at - start == has_point) return false;
    if (at < end && !scan_exponent(at, end, &number)) return false;
    *value = negative ? -decimal_value(&number) : decimal_value(&number);
    return true;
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
