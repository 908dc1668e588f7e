#include "core/ops/custom_source.h"

#include <string.h>

#define NAME_CHARS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static const char *skip_blanks_and_comments(const char *at) {
    for (;;) {
        at += strspn(at, " \t\r\n\f\v\\");
        if (strncmp(at, "//", 2) == 0) {
            at += strcspn(at, "\n");
        } else if (strncmp(at, "/*", 2) == 0) {
            const char *end = strstr(at + 2, "*/");
            at = end ? end + 2 : at + strlen(at);
        } else {
            return at;
        }
    }
}

static size_t quoted_length(const char *at) {
    size_t length = 1;
    while (at[length] && at[length] != at[0] && at[length] != '\n')
        length += at[length] == '\\' && at[length + 1] ? 2 : 1;
    return length + (at[length] == at[0]);
}

hk_token hk_first_token(const char *source) {
    const char *at = skip_blanks_and_comments(source);
    if (*at == '"' || *at == '\'') return (hk_token){at, quoted_length(at)};
    size_t name_length = strspn(at, NAME_CHARS);
    return (hk_token){at, name_length > 0 ? name_length : *at != '\0'};
}

bool hk_token_is(hk_token token, const char *text) {
    return token.length == strlen(text) && memcmp(token.start, text, token.length) == 0;
}

bool hk_token_is_keyword(hk_token token, const char *keyword) {
    if (token.length > 2 && strncmp(token.start, "__", 2) == 0)
        token = (hk_token){token.start + 2, token.length - 2};
    return hk_token_is(token, keyword);
}

hk_token hk_closing_token(hk_token opening) {
    const char open = *opening.start, close = open == '(' ? ')' : '}';
    hk_token token = opening;
    for (int depth = 1; depth > 0 && token.length > 0;) {
        token = hk_next_token(token);
        depth += (*token.start == open) - (*token.start == close);
    }
    return token;
}

bool hk_is_identifier(const char *text) {
    return text && *text && !strchr("0123456789", *text) && text[strspn(text, NAME_CHARS)] == '\0';
}
