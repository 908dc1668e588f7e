#include "train/pattern.h"

#include <string.h>

typedef struct glob {
    const char *start, *end;
    bool excludes;
} glob;

/* Takes the next glob off `*rest`, which becomes NULL after the last. */
static glob next_glob(const char **rest) {
    const char *start = *rest + strspn(*rest, " "), *end = start + strcspn(start, ",");
    *rest = *end ? end + 1 : NULL;
    while (end > start && end[-1] == ' ') end--;
    bool excludes = *start == '!';
    return (glob){start + excludes, end, excludes};
}

/* On a mismatch only the latest star takes one more character, which is enough and needs no recursion. */
static bool glob_matches(glob own, const char *name) {
    const char *at = own.start, *after_star = NULL, *star_took = NULL;
    for (;;) {
        if (at == own.end && (*name == '\0' || *name == '.')) return true;
        if (at < own.end && *at == '*') {
            after_star = ++at;
            star_took = name;
        } else if (at < own.end && *name && (*at == '?' || *at == *name)) {
            at++;
            name++;
        } else if (after_star && *star_took) {
            at = after_star;
            name = ++star_took;
        } else {
            return false;
        }
    }
}

bool hk_pattern_matches(const char *pattern, const char *name) {
    bool matches = pattern[strspn(pattern, " ")] == '!';
    while (pattern) {
        glob own = next_glob(&pattern);
        if (glob_matches(own, name)) matches = !own.excludes;
    }
    return matches;
}

static bool matches_any(glob own, const hk_named_list *list) {
    for (int i = 0; i < list->count; i++)
        if (glob_matches(own, list->items[i].name)) return true;
    return false;
}

husk_status hk_pattern_check(const char *pattern, const husk_graph *graph, const char *what) {
    const hk_named_list *parameters = &graph->roles[HUSK_PARAMETERS];
    while (pattern) {
        glob own = next_glob(&pattern);
        if (!matches_any(own, parameters) && !matches_any(own, &graph->roles[HUSK_VARIABLES]))
            return hk_fail(HUSK_ERR_ARGUMENT, "%s: '%.*s' matches no parameter; their names are like '%s'",
                           what, (int)(own.end - own.start), own.start,
                           parameters->count ? parameters->items[0].name : "fc.weight");
    }
    return HUSK_OK;
}
