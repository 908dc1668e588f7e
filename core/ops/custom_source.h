/* Reading a program's OpenCL source word by word. Macros are not expanded. */
#ifndef HK_OPS_CUSTOM_SOURCE_H
#define HK_OPS_CUSTOM_SOURCE_H

#include "husk/base.h"

/* A name, a number, a quoted text or any one other character; never a blank or a comment. Its length is 0 at
 * the end of the source. */
typedef struct hk_token {
    const char *start;
    size_t length;
} hk_token;

hk_token hk_first_token(const char *source);

static inline hk_token hk_next_token(hk_token token) {
    return hk_first_token(token.start + token.length);
}

bool hk_token_is(hk_token token, const char *text);
/* Whether it is `keyword`, with or without two underscores before it. */
bool hk_token_is_keyword(hk_token token, const char *keyword);

/* What closes a "(" or a "{", or the end of the source. */
hk_token hk_closing_token(hk_token opening);

/* Whether all of `text` is one name. */
bool hk_is_identifier(const char *text);

#endif
