#include "io/weight_names.h"

#include "io/checkpoint/stored.h"

#define NAME_BYTES 1024
#define MAX_CANDIDATES 64

husk_tensor *hk_find_renamed(const husk_graph *graph, const char *name, const char *from, const char *to) {
    char renamed[NAME_BYTES];
    if (strncmp(name, from, strlen(from)) != 0) return NULL;
    name += strlen(from);
    if (*to && snprintf(renamed, sizeof renamed, "%s%s", to, name) >= NAME_BYTES) return NULL;
    if (*to) name = renamed;
    husk_tensor *tensor = hk_lookup(graph, name);
    return tensor && tensor->op != &hk_op_input && hk_is_own_name(tensor, name) ? tensor : NULL;
}

typedef struct search {
    const husk_graph *model, *file;
    int weight_count, candidates, most_matches;
    bool is_tied;
    hk_prefixes best;
} search;

static int count_matches(search *s, const hk_prefixes *prefixes) {
    hk_named weight;
    int matches = 0;
    s->weight_count = 0;
    for (int i = 0; hk_next_weight(s->model, &i, &weight); s->weight_count++)
        matches += hk_find_renamed(s->file, weight.name, prefixes->model, prefixes->file) != NULL;
    return matches;
}

/* Tries the prefix of each name in the file that ends like `name` after its first `skipped` chars. */
static void try_prefixes(search *s, const char *name, size_t skipped) {
    size_t tail = strlen(name) - skipped;
    hk_named stored;
    for (int i = 0; s->candidates < MAX_CANDIDATES && hk_next_weight(s->file, &i, &stored);) {
        size_t length = strlen(stored.name);
        if (length < tail || length - tail >= HK_PREFIX_BYTES ||
            strcmp(stored.name + length - tail, name + skipped) != 0 ||
            (length > tail && stored.name[length - tail - 1] != '.'))
            continue;
        hk_prefixes prefixes = {0};
        memcpy(prefixes.model, name, skipped);
        memcpy(prefixes.file, stored.name, length - tail);
        int matches = count_matches(s, &prefixes);
        s->candidates++;
        if (matches < s->most_matches) continue;
        s->is_tied = matches == s->most_matches;
        s->most_matches = matches;
        s->best = prefixes;
    }
}

static size_t wrapper_length(const char *name) {
    static const char *const wrappers[] = {"module.", "_orig_mod.", "model.", "net."};
    for (int i = 0; i < HK_COUNT(wrappers); i++) {
        if (strncmp(name, wrappers[i], strlen(wrappers[i])) == 0) return strlen(wrappers[i]);
    }
    return 0;
}

/* The file may have any prefix. The model may lose only a wrapper's, or any layer would pass for any other.
 */
hk_prefixes hk_find_prefixes(const husk_graph *model, const husk_graph *file) {
    search s = {.model = model, .file = file};
    const hk_prefixes none = {0};
    hk_named first;
    if (count_matches(&s, &none) > 0 || !hk_next_weight(model, &(int){0}, &first)) return none;
    for (size_t skipped = 0; skipped < HK_PREFIX_BYTES; skipped += wrapper_length(first.name + skipped)) {
        try_prefixes(&s, first.name, skipped);
        if (2 * s.most_matches >= s.weight_count) return s.is_tied ? none : s.best;
        if (wrapper_length(first.name + skipped) == 0) break;
    }
    return none;
}
