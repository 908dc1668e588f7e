/* Reading text in ways for which standard C has no call. */
#ifndef HK_CONVERSIONS_H
#define HK_CONVERSIONS_H

#include <time.h>

#include "core/base/text.h"

/* HK_UTF16 starts with its byte order mark. */
typedef enum hk_encoding { HK_WINDOWS_1252, HK_UTF16, HK_UTF32_LITTLE, HK_UTF32_BIG } hk_encoding;

/* Appends `size` bytes as UTF-8. A code unit that means nothing in the encoding is left out. */
husk_status hk_append_decoded(hk_text *text, hk_encoding encoding, const char *bytes, size_t size);

/* strtod() on all of `text`, whose decimal mark is a point in every locale. */
bool hk_read_double(const char *text, double *value);

/* strptime(), for the conversions %Y %y %m %b %d %a %H %I %M %S and %p. */
const char *hk_read_time(const char *text, const char *format, struct tm *time);
/* timegm(), for midnight of a year from 1000 on. A day beyond its month moves `date` into the next. */
double hk_days_since_1970(struct tm *date);

#endif
