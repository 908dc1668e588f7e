#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier): for strtod_l and timegm */
#include "core/base/conversions.h"

#include <errno.h>
#include <iconv.h>
#include <locale.h>
#include <pthread.h>
#include <stdlib.h>
#ifdef __APPLE__
#include <xlocale.h>
#endif

#define SECONDS_A_DAY 86400.0

husk_status hk_append_decoded(hk_text *text, hk_encoding encoding, const char *bytes, size_t size) {
    static const struct {
        const char *name;
        size_t unit;
    } encodings[] = {[HK_WINDOWS_1252] = {"WINDOWS-1252", 1},
                     [HK_UTF16] = {"UTF-16", 2},
                     [HK_UTF32_LITTLE] = {"UTF-32LE", 4},
                     [HK_UTF32_BIG] = {"UTF-32BE", 4}};
    size_t unit = encodings[encoding].unit;
    iconv_t decoder = iconv_open("UTF-8", encodings[encoding].name);
    if ((intptr_t)decoder == -1)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "this system cannot decode %s; save the file as UTF-8",
                       encodings[encoding].name);
    for (char *from = (char *)bytes; size >= unit;) {
        char piece[4096], *to = piece;
        size_t room = sizeof piece;
        if (iconv(decoder, &from, &size, &to, &room) == (size_t)-1 && errno != E2BIG) {
            from += unit;
            size -= unit;
        }
        hk_text_append(text, piece, sizeof piece - room);
    }
    iconv_close(decoder);
    return text->failed ? HUSK_ERR_MEMORY : HUSK_OK;
}

static locale_t c_locale;

static void make_c_locale(void) {
    c_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
}

bool hk_read_double(const char *text, double *value) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_c_locale);
    if (!c_locale) return false;
    char *end;
    *value = strtod_l(text, &end, c_locale);
    return !*end;
}

const char *hk_read_time(const char *text, const char *format, struct tm *time) {
    return strptime(text, format, time);
}

double hk_days_since_1970(struct tm *date) {
    return (double)timegm(date) / SECONDS_A_DAY;
}
