/* Loading weights by name into a graph that exists. */
#include "husk/model.h"

#include "core/base/text.h"
#include "io/checkpoint/stored.h"
#include "io/model_info.h"
#include "io/weight_names.h"

#include <stdlib.h>

/* Leaves room in the cause for the path and the count. */
#define LISTED_BYTES (HK_MESSAGE_BYTES - 768)
#define LINE_BYTES 512

typedef struct matcher {
    husk_graph *model;
    const husk_graph *file;
    husk_weights_opts opts;
    hk_prefixes prefixes;
    const husk_tensor *stem; /* the filters that see the model's pictures, or NULL */
    bool *in_head;           /* by node of the model */
    bool head_differs, head_is_missing;
    hk_text listed;
    int refused, unlisted;
} matcher;

static const husk_tensor *in_file(const matcher *m, const char *name) {
    return hk_find_renamed(m->file, name, m->prefixes.model, m->prefixes.file);
}

/* The first parameter, if it holds the filters of a convolution over grey or RGB pictures. */
static const husk_tensor *stem_of(const husk_graph *graph) {
    if (husk_graph_count(graph, HUSK_PARAMETERS) == 0) return NULL;
    const husk_tensor *first = husk_graph_tensor(graph, HUSK_PARAMETERS, 0);
    husk_shape sample = hk_model_sample_shape(graph);
    bool sees_pictures = sample.rank == 3 && (sample.dims[0] == 1 || sample.dims[0] == 3);
    return sees_pictures && first->shape.rank == 4 && first->shape.dims[1] == sample.dims[0] ? first : NULL;
}

/* Whether the file's stem is for RGB where the model's is for grey, or the other way round. */
static bool has_other_channels(const matcher *m, const husk_tensor *stored, const husk_tensor *weight) {
    if (weight != m->stem) return false;
    husk_shape other = weight->shape;
    other.dims[1] = other.dims[1] == 1 ? 3 : 1;
    return hk_shape_equal(stored->shape, other);
}

static bool fits(const matcher *m, const husk_tensor *stored, const husk_tensor *weight) {
    return stored &&
           (hk_shape_equal(stored->shape, weight->shape) || has_other_channels(m, stored, weight)) &&
           (stored->dtype == weight->dtype || (hk_is_float(stored->dtype) && hk_is_float(weight->dtype)));
}

/* "fc.weight" and "fc.bias" are of one layer. */
static bool same_layer(const char *a, const char *b) {
    const char *a_end = strrchr(a, '.'), *b_end = strrchr(b, '.');
    if (!a_end || !b_end) return strcmp(a, b) == 0;
    return a_end - a == b_end - b && memcmp(a, b, (size_t)(a_end - a)) == 0;
}

/* Nodes are in the order of their making, so an output's head holds the last parameter that it needs. */
static husk_status mark_head(matcher *m, const husk_tensor *output) {
    const husk_graph *graph = m->model;
    bool *needed = hk_alloc((size_t)graph->node_count, sizeof *needed);
    if (!needed) return hk_failure();
    needed[output->id] = true;
    hk_mark_ancestors(graph, needed);
    int last = output->id;
    while (last >= 0 && !(needed[last] && graph->nodes[last]->op == &hk_op_parameter)) last--;
    free(needed);
    hk_named weight;
    for (int i = 0; last >= 0 && hk_next_weight(graph, &i, &weight);)
        if (same_layer(weight.name, husk_tensor_name(graph->nodes[last])))
            m->in_head[weight.tensor->id] = true;
    return HUSK_OK;
}

/* The file's own head, where the model's has another name, is whatever it has beside a new head: at most one
 * layer for each output. */
static bool is_old_head(const matcher *m, const char *name, const char **layers, int *layer_count) {
    if (!m->head_is_missing) return false;
    for (int i = 0; i < *layer_count; i++)
        if (same_layer(layers[i], name)) return true;
    if (*layer_count == m->model->roles[HUSK_OUTPUTS].count) return false;
    layers[(*layer_count)++] = name;
    return true;
}

static void report(matcher *m, bool allowed, const char *line) {
    if (m->opts.on_mismatch) m->opts.on_mismatch(line, m->opts.user);
    if (allowed) return;
    if (m->listed.length + strlen(line) > LISTED_BYTES)
        m->unlisted++;
    else
        hk_text_printf(&m->listed, "%s%s", m->refused ? "; " : "", line);
    m->refused++;
}

static void match_model(matcher *m) {
    hk_named weight;
    for (int i = 0; hk_next_weight(m->model, &i, &weight);) {
        const husk_tensor *stored = in_file(m, weight.name), *own = weight.tensor;
        if (fits(m, stored, own)) continue;
        char line[LINE_BYTES];
        if (stored)
            snprintf(line, sizeof line, "%.200s is %s %.100s in the file but %s %.100s in the model",
                     weight.name, husk_dtype_name(stored->dtype), hk_shape_text(stored->shape).chars,
                     husk_dtype_name(own->dtype), hk_shape_text(own->shape).chars);
        else
            snprintf(line, sizeof line, "%.200s is missing from the file", weight.name);
        m->head_differs |= m->in_head[own->id];
        m->head_is_missing |= m->in_head[own->id] && !stored;
        report(m, m->in_head[own->id] || (!stored && m->opts.allow_missing), line);
    }
}

static husk_status match_file(matcher *m) {
    const char **old_heads = hk_alloc((size_t)m->model->roles[HUSK_OUTPUTS].count, sizeof *old_heads);
    if (!old_heads) return hk_failure();
    int old_head_count = 0;
    hk_named weight;
    for (int i = 0; hk_next_weight(m->file, &i, &weight);) {
        if (hk_find_renamed(m->model, weight.name, m->prefixes.file, m->prefixes.model) ||
            hk_ends_with_ignoring_case(weight.name, "num_batches_tracked"))
            continue;
        char line[LINE_BYTES];
        snprintf(line, sizeof line, "%.200s is not in the model", weight.name);
        report(m, m->opts.allow_unused || is_old_head(m, weight.name, old_heads, &old_head_count), line);
    }
    free(old_heads);
    return HUSK_OK;
}

/* The filters answer a picture as the stored ones answer it after conversion: grey is the same in all three
 * channels, and RGB is weighted to its luma. */
static husk_status copy_stem(const husk_tensor *stored, const husk_tensor *weight) {
    static const float luma[] = {0.299f, 0.587f, 0.114f};
    const int64_t *dims = weight->shape.dims, taps = dims[2] * dims[3];
    float *from = hk_variable_export(stored->variable, HUSK_F32);
    float *to = from ? hk_alloc((size_t)hk_count(weight), sizeof *to) : NULL;
    for (int64_t i = 0; to && i < dims[0] * 3 * taps; i++) {
        int64_t grey = i / (3 * taps) * taps + i % taps;
        if (dims[1] == 1)
            to[grey] += from[i];
        else
            to[i] = from[grey] * luma[i / taps % 3];
    }
    husk_status status = to ? hk_variable_write(weight->variable, to) : hk_failure();
    free(from);
    free(to);
    return status;
}

static husk_status copy_values(const matcher *m, const char *path) {
    hk_named weight;
    for (int i = 0; hk_next_weight(m->model, &i, &weight);) {
        const husk_tensor *stored = in_file(m, weight.name);
        if (m->head_differs && m->in_head[weight.tensor->id]) {
            hk_notice("%s: the head does not fit, so %s %s starts afresh", path, weight.name,
                      hk_shape_text(weight.tensor->shape).chars);
        } else if (stored && has_other_channels(m, stored, weight.tensor)) {
            hk_notice("%s: %s is converted for %s pictures", path, weight.name,
                      weight.tensor->shape.dims[1] == 1 ? "grey" : "RGB");
            HK_TRY(copy_stem(stored, weight.tensor));
        } else if (stored) {
            void *value = hk_variable_export(stored->variable, weight.tensor->dtype);
            husk_status status = value ? hk_variable_write(weight.tensor->variable, value) : hk_failure();
            free(value);
            HK_TRY(status);
        }
    }
    return HUSK_OK;
}

static husk_status match_and_copy(matcher *m, const char *path) {
    m->in_head = hk_alloc((size_t)m->model->node_count, sizeof *m->in_head);
    if (!m->in_head) return hk_failure();
    const hk_named_list *outputs = &m->model->roles[HUSK_OUTPUTS];
    if (m->opts.replace_head && outputs->count == 0)
        return hk_fail(HUSK_ERR_ARGUMENT, "the model has no output, so it has no head to replace");
    for (int i = 0; i < outputs->count && m->opts.replace_head; i++)
        HK_TRY(mark_head(m, outputs->items[i].tensor));
    m->stem = stem_of(m->model);
    m->prefixes = hk_find_prefixes(m->model, m->file);
    if (m->prefixes.file[0])
        hk_notice("%s: its names are read without their prefix '%s'", path, m->prefixes.file);
    if (m->prefixes.model[0]) hk_notice("%s: its names get the model's prefix '%s'", path, m->prefixes.model);
    match_model(m);
    HK_TRY(match_file(m));
    if (m->refused == 0) return copy_values(m, path);
    if (m->unlisted > 0) hk_text_printf(&m->listed, "; and %d more", m->unlisted);
    return hk_fail(HUSK_ERR_SHAPE, "%s: %d %s not match: %s", path, m->refused,
                   m->refused == 1 ? "tensor does" : "tensors do", hk_text_chars(&m->listed));
}

husk_status husk_load_weights_sized(husk_graph *graph, const char *path, const husk_weights_opts *given,
                                    size_t size) {
    if (!graph) return hk_null_handle("graph");
    matcher m = {.model = graph};
    HK_TRY(hk_read_opts(&m.opts, sizeof m.opts, given, size));
    HK_TRY(husk_graph_status(graph));
    /* Values stay on the host until a graph runs, so this takes none of the device's memory. */
    husk_graph *file = husk_load(graph->device, path, NULL);
    if (!file) return hk_failure();
    m.file = file;
    husk_status status = match_and_copy(&m, path);
    if (status == HUSK_OK) status = hk_model_info_follow(graph, file, !m.opts.replace_head);
    free(m.in_head);
    hk_text_free(&m.listed);
    husk_graph_free(file);
    return status;
}
