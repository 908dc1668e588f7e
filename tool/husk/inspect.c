/* husk inspect */
#include <stdlib.h>
#include <string.h>

#include "tool/husk/inspect_dot.h"
#include "tool/husk/inspect_gguf.h"
#include "tool/husk/internals.h"
#include "tool/husk/session.h"

/* A run of nodes that one layer made, or a single op outside any layer. */
typedef struct row {
    const husk_tensor *last;
    const char *op;
    int64_t parameters;
    double flops;
} row;

typedef struct summary {
    row *rows;
    int count;
    double flops; /* NaN if the shapes are not known */
} summary;

static bool holds_codes(const husk_tensor *tensor) {
    bool is_weight = tensor->op == &hk_op_variable && tensor->dtype == HUSK_I8;
    return is_weight || (tensor->variable && hk_is_quantized(tensor->dtype));
}

static bool same_layer(const husk_tensor *a, const husk_tensor *b) {
    return a->layer && b->layer && strcmp(a->layer, b->layer) == 0;
}

static bool list_rows(const husk_graph *graph, summary *sum) {
    bool *counted = hk_alloc((size_t)graph->node_count, sizeof *counted);
    sum->rows = hk_alloc((size_t)graph->node_count, sizeof *sum->rows);
    bool ok = is_made(counted) && is_made(sum->rows);
    for (int i = 0; ok && i < graph->node_count; i++) {
        const husk_tensor *node = graph->nodes[i];
        if (node->input_count == 0) continue;
        if (sum->count == 0 || !same_layer(sum->rows[sum->count - 1].last, node)) sum->count++;
        row *r = &sum->rows[sum->count - 1];
        r->last = node;
        /* A layer is known by its main op, not by the views and the bias around it. */
        if (!r->op || node->op->op_class == HK_KERNEL) r->op = node->op->name;
        for (int j = 0; j < node->input_count; j++) {
            const husk_tensor *input = node->inputs[j];
            if (input->op == &hk_op_parameter && !counted[input->id]) r->parameters += hk_count(input);
            if (holds_codes(input) && !counted[input->id]) r->parameters += hk_count(node);
            counted[input->id] = true;
        }
    }
    free(counted);
    return ok;
}

static bool write_one_sample(const session *s) {
    for (int i = 0; i < husk_graph_count(s->model, HUSK_INPUTS); i++) {
        husk_tensor *input = husk_graph_tensor(s->model, HUSK_INPUTS, i);
        husk_shape shape = input_shape(s, input, 1);
        int64_t count = husk_shape_count(shape);
        size_t bytes = husk_bytes_of(husk_tensor_dtype(input), shape);
        void *zeros = count < 0 ? NULL : hk_alloc(bytes, 1);
        bool written = zeros && husk_write_shaped(input, shape, zeros, bytes) == HUSK_OK;
        free(zeros);
        if (!written) return false;
    }
    return true;
}

/* Lowering gives the ops their concrete shapes, and keeps their layers' names and their order. */
static void count_flops(const session *s, summary *sum) {
    hk_request request = inference_request(s->model);
    hk_program program;
    sum->flops = NAN;
    if (request.outputs && request.output_count > 0 && write_one_sample(s) &&
        hk_program_lower(s->model, &request, &program) == HUSK_OK) {
        sum->flops = 0;
        for (int i = 0, at = 0; i < program.graph->node_count; i++) {
            const husk_tensor *node = program.graph->nodes[i];
            if (node->op->op_class != HK_KERNEL || !node->op->flops) continue;
            double flops = node->op->flops(node);
            sum->flops += flops;
            for (int tried = 0; node->layer && tried < sum->count; tried++, at = (at + 1) % sum->count) {
                if (!same_layer(sum->rows[at].last, node)) continue;
                sum->rows[at].flops += flops;
                break;
            }
        }
        hk_program_free(&program);
    }
    free((void *)request.outputs);
}

static int wider(int width, const char *text) {
    return text && (int)strlen(text) > width ? (int)strlen(text) : width;
}

static void show_layers(const summary *sum) {
    int width = wider(0, "layer");
    for (int i = 0; i < sum->count; i++) width = wider(width, sum->rows[i].last->layer);
    if (sum->count)
        show("%-*s  %-16s %-24s %10s %10s\n", width, "layer", "op", "output", "parameters", "MFLOP");
    json_t *list = json_array();
    for (const row *r = sum->rows; r < sum->rows + sum->count; r++) {
        show("%-*s  %-16s %-24s", width, r->last->layer ? r->last->layer : "", r->op,
             hk_shape_text(r->last->shape).chars);
        if (r->parameters || r->flops > 0) show(" %10lld", (long long)r->parameters);
        if (r->flops > 0) show(" %10.3f", r->flops * 1e-6);
        show("\n");
        json_array_append_new(list,
                              json_pack("{so so so sI so}", "name", text_json(r->last->layer), "op",
                                        text_json(r->op), "shape", shape_json(r->last->shape), "parameters",
                                        (json_int_t)r->parameters, "flops", whole_json(r->flops)));
    }
    if (sum->count) show("\n");
    put("layers", list);
}

/* Of all names, only those of computed values are not listed under another role. */
static bool is_listed(const husk_graph *graph, husk_role role, int index) {
    const husk_tensor *tensor = husk_graph_tensor(graph, role, index);
    if (role != HUSK_NAMED) return true;
    for (int i = 0; i < husk_graph_count(graph, HUSK_OUTPUTS); i++) {
        if (husk_graph_tensor(graph, HUSK_OUTPUTS, i) == tensor) return false;
    }
    return tensor->input_count > 0;
}

/* Returns the number of elements in all, for roles without open dimensions. */
static int64_t show_tensors(const husk_graph *graph, husk_role role, const char *title, const char *key) {
    int count = husk_graph_count(graph, role), width = 0;
    for (int i = 0; i < count; i++) {
        if (is_listed(graph, role, i)) width = wider(width, husk_graph_tensor_name(graph, role, i));
    }
    if (width > 0) show("%s\n", title);
    json_t *list = json_array();
    int64_t elements = 0;
    for (int i = 0; i < count; i++) {
        if (!is_listed(graph, role, i)) continue;
        const husk_tensor *tensor = husk_graph_tensor(graph, role, i);
        const char *name = husk_graph_tensor_name(graph, role, i), *dtype = husk_dtype_name(tensor->dtype);
        show("  %-*s  %s %s\n", width, name, dtype, hk_shape_text(tensor->shape).chars);
        json_array_append_new(list, json_pack("{so ss so}", "name", text_json(name), "dtype", dtype, "shape",
                                              shape_json(tensor->shape)));
        elements += hk_count(tensor);
    }
    put(key, list);
    return elements;
}

static void show_quantized(const husk_graph *graph) {
    int64_t weights = 0;
    size_t bytes = 0;
    for (int i = 0; i < husk_graph_count(graph, HUSK_VARIABLES); i++) {
        const husk_tensor *variable = husk_graph_tensor(graph, HUSK_VARIABLES, i);
        if (!holds_codes(variable)) continue;
        weights += hk_count(variable);
        bytes += hk_tensor_bytes(variable);
    }
    if (weights) show(", %lld quantized weights (%s)", (long long)weights, bytes_label((double)bytes).text);
    put("quantized_weights", json_integer(weights));
}

static void show_class_names(const husk_graph *graph) {
    enum { MOST_SHOWN = 20 };
    int count = husk_class_count(graph);
    json_t *list = json_array();
    for (int i = 0; i < count; i++) {
        if (i < MOST_SHOWN) show("%s%s", i ? ", " : "classes\n  ", husk_class_name(graph, i));
        json_array_append_new(list, text_json(husk_class_name(graph, i)));
    }
    if (count > MOST_SHOWN) show(" and %d more", count - MOST_SHOWN);
    if (count) show("\n");
    put("classes", list);
}

bool run_inspect(session *s) {
    if (s->args.dot && s->args.json) return wrong_usage("give --dot or --json, not both");
    if (s->args.dot) return open_any_device(s) && open_model(s) && show_as_dot(s->model);
    if (!is_network(s->args.model) && show_foreign_gguf(s->args.model)) return true;
    summary sum = {0};
    bool ok = open_any_device(s) && open_model(s) && list_rows(s->model, &sum);
    if (ok) {
        count_flops(s, &sum);
        show_layers(&sum);
        show_tensors(s->model, HUSK_INPUTS, "inputs", "inputs");
        show_tensors(s->model, HUSK_OUTPUTS, "outputs", "outputs");
        int64_t parameters = show_tensors(s->model, HUSK_PARAMETERS, "parameters", "tensors");
        show_tensors(s->model, HUSK_VARIABLES, "other variables", "variables");
        show_tensors(s->model, HUSK_NAMED, "named values", "values");
        show_class_names(s->model);
        show_schema(s->model);
        show("\n%lld parameters (%s)", (long long)parameters, bytes_label(4.0 * (double)parameters).text);
        show_quantized(s->model);
        if (!isnan(sum.flops)) show(", %.3f MFLOP a sample", sum.flops * 1e-6);
        show("\n");
        put("parameters", json_integer(parameters));
        put("flops", whole_json(sum.flops));
    }
    free(sum.rows);
    return ok;
}
