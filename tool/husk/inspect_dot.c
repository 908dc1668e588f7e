#include "tool/husk/inspect_dot.h"

#include <stdlib.h>
#include <string.h>

#include "io/file.h"
#include "tool/husk/internals.h"
#include "tool/husk/output.h"

/* A run of nodes that one layer made, a single op outside any layer, or an input. */
typedef struct box {
    const husk_tensor *last;
    const char *op;
    int64_t parameters;
    int drawn_to; /* the box after the latest one that has an arrow from this one */
} box;

typedef struct drawing {
    const husk_graph *graph;
    box *boxes;
    int count;
    int *box_of; /* by node id; -1 for weights and constants, which count within the boxes that use them */
} drawing;

/* Names come from files, so they must not be able to end the string or start an escape. */
static void show_quoted(const char *text) {
    for (size_t left = strlen(text), length; left > 0; text += length, left -= length) {
        length = hk_utf8_length(text, left);
        if (length == 0 || (unsigned char)*text < ' ') {
            length = 1;
            show("?");
        } else if (*text == '&') {
            show("&amp;");
        } else {
            show("%s%.*s", *text == '"' || *text == '\\' ? "\\" : "", (int)length, text);
        }
    }
}

static bool joins_last_box(const drawing *d, const husk_tensor *node) {
    const husk_tensor *last = d->count > 0 ? d->boxes[d->count - 1].last : NULL;
    return last && last->input_count > 0 && node->input_count > 0 && last->layer && node->layer &&
           strcmp(last->layer, node->layer) == 0;
}

static void list_boxes(drawing *d) {
    for (int id = 0; id < d->graph->node_count; id++) {
        const husk_tensor *node = d->graph->nodes[id];
        d->box_of[id] = -1;
        if (node->input_count == 0 && node->op != &hk_op_input && !node->op->random) continue;
        if (!joins_last_box(d, node)) d->count++;
        box *b = &d->boxes[d->box_of[id] = d->count - 1];
        b->last = node;
        if (!b->op || node->op->op_class == HK_KERNEL) b->op = node->op->name;
        for (int i = 0; i < node->input_count; i++)
            if (node->inputs[i]->op == &hk_op_parameter) b->parameters += hk_count(node->inputs[i]);
    }
}

static void show_box(const box *b, int index) {
    bool is_input = b->last->op == &hk_op_input;
    const char *title = is_input ? b->last->name : b->last->layer;
    show("    n%d [label=\"", index);
    if (title) show_quoted(title);
    if (!is_input) show("%s%s", title ? "\\n" : "", b->op);
    if (b->parameters > 0) show("\\n%lld parameters", (long long)b->parameters);
    show("\"%s];\n", is_input ? ", shape=ellipse" : b->parameters > 0 ? ", style=filled" : "");
}

static void show_arrow(const drawing *d, const husk_tensor *value, const char *kind, int to) {
    show("    n%d -> %s%d [label=\" %s\"];\n", d->box_of[value->id], kind, to,
         hk_shape_text(value->shape).chars);
}

static void show_arrows(const drawing *d) {
    for (int id = 0; id < d->graph->node_count; id++) {
        const husk_tensor *node = d->graph->nodes[id];
        for (int i = 0; i < node->input_count; i++) {
            int from = d->box_of[node->inputs[i]->id], to = d->box_of[id];
            if (from < 0 || from == to || d->boxes[from].drawn_to == to + 1) continue;
            d->boxes[from].drawn_to = to + 1;
            show_arrow(d, node->inputs[i], "n", to);
        }
    }
}

static void show_outputs(const drawing *d) {
    const hk_named_list *outputs = &d->graph->roles[HUSK_OUTPUTS];
    for (int i = 0; i < outputs->count; i++) {
        show("    output%d [label=\"", i);
        show_quoted(outputs->items[i].name);
        show("\", shape=ellipse];\n");
        if (d->box_of[outputs->items[i].tensor->id] >= 0)
            show_arrow(d, outputs->items[i].tensor, "output", i);
    }
}

bool show_as_dot(const husk_graph *graph) {
    drawing d = {.graph = graph,
                 .boxes = hk_alloc((size_t)graph->node_count, sizeof(box)),
                 .box_of = hk_alloc((size_t)graph->node_count, sizeof(int))};
    bool ok = is_made(d.boxes) && is_made(d.box_of);
    if (ok) list_boxes(&d);
    ok = ok && (d.count > 0 || fail("the file holds weights, but no graph to draw"));
    if (ok) {
        show("digraph model {\n    node [shape=box, fontname=\"sans-serif\", fillcolor=\"#dbe8f9\"];\n"
             "    edge [fontname=\"sans-serif\", fontsize=10];\n");
        for (int i = 0; i < d.count; i++) show_box(&d.boxes[i], i);
        show_arrows(&d);
        show_outputs(&d);
        show("}\n");
    }
    free(d.boxes);
    free(d.box_of);
    return ok;
}
