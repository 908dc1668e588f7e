/* A graph's life, its first failure, and its symbols. */
#include "core/graph/graph.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

husk_graph *husk_graph_new_sized(husk_device *device, const husk_graph_opts *given, size_t size) {
    husk_graph_opts opts;
    if (!device) {
        hk_null_handle("device");
        return NULL;
    }
    if (hk_read_opts(&opts, sizeof opts, given, size) != HUSK_OK) return NULL;
    if ((unsigned)opts.precision > HUSK_PRECISION_FP16) {
        hk_set_error(HUSK_ERR_ARGUMENT, "there is no precision %d", (int)opts.precision);
        return NULL;
    }
    husk_graph *graph = hk_alloc(1, sizeof *graph);
    if (!graph) return NULL;
    graph->references = 1;
    graph->device = hk_device_retain(device);
    graph->opts = opts;
    if (husk_symbol(graph, "batch") == HUSK_ANY) return graph;
    husk_graph_free(graph);
    return NULL;
}

husk_graph *hk_graph_retain(husk_graph *graph) {
    graph->references++;
    return graph;
}

void husk_graph_free(husk_graph *graph) {
    if (!graph || --graph->references > 0) return;
    if (graph->free_runtime) graph->free_runtime(graph->runtime);
    if (graph->free_model_info) graph->free_model_info(graph->model_info);
    for (int i = 0; i < graph->node_count; i++) hk_variable_release(graph->nodes[i]->variable);
    for (int role = 0; role < HK_ROLE_COUNT; role++) free(graph->roles[role].items);
    hk_index_free(&graph->name_index);
    free(graph->marks);
    free(graph->symbols);
    free(graph->nodes);
    hk_pool_free(&graph->pool);
    husk_device_free(graph->device);
    free(graph);
}

husk_device *husk_graph_device(const husk_graph *graph) {
    return graph ? graph->device : NULL;
}

husk_status husk_graph_status(const husk_graph *graph) {
    if (!graph) return hk_null_handle("graph");
    return graph->status == HUSK_OK ? HUSK_OK : hk_fail(graph->status, "%s", graph->message);
}

void husk_graph_clear_error(husk_graph *graph) {
    if (graph) graph->status = HUSK_OK;
}

husk_tensor *hk_graph_failed(husk_graph *graph) {
    if (!graph) return NULL;
    if (graph->layer) hk_add_context("layer '%s'", graph->layer);
    if (graph->status == HUSK_OK) {
        graph->status = hk_failure();
        snprintf(graph->message, sizeof graph->message, "%s", husk_last_error());
    }
    return NULL;
}

const char *hk_enter_layer(husk_graph *graph, const char *name) {
    const char *outer = graph->layer;
    const char *copy = name ? hk_pool_strdup(&graph->pool, name) : NULL;
    if (name && !copy) hk_graph_failed(graph);
    graph->layer = copy;
    return outer;
}

void husk_label_ops(husk_graph *graph, const char *name) {
    if (graph) hk_enter_layer(graph, name && *name ? name : NULL);
}

void husk_graph_advance_random(husk_graph *graph) {
    if (graph) graph->random_counter++;
}

uint32_t hk_new_stream(husk_graph *graph) {
    return graph->next_stream++;
}

int64_t husk_symbol(husk_graph *graph, const char *name) {
    if (!graph) {
        hk_null_handle("graph");
        return HUSK_UNKNOWN;
    }
    if (!name || !*name) {
        hk_graph_fail(graph, HUSK_ERR_ARGUMENT, "a symbol needs a name");
        return HUSK_UNKNOWN;
    }
    for (int i = 0; i < graph->symbol_count; i++) {
        if (strcmp(graph->symbols[i].name, name) == 0) return HUSK_ANY - i;
    }
    const char *copy = hk_pool_strdup(&graph->pool, name);
    if (!copy ||
        !hk_reserve(&graph->symbols, &graph->symbol_capacity, graph->symbol_count + 1, sizeof(hk_symbol))) {
        hk_graph_failed(graph);
        return HUSK_UNKNOWN;
    }
    graph->symbols[graph->symbol_count] = (hk_symbol){.name = copy, .size = HUSK_UNKNOWN};
    return HUSK_ANY - graph->symbol_count++;
}

int hk_symbol_index(const husk_graph *graph, int64_t dim) {
    return dim <= HUSK_ANY && dim > HUSK_ANY - (int64_t)graph->symbol_count ? (int)(HUSK_ANY - dim) : -1;
}

husk_status husk_set_symbol(husk_graph *graph, int64_t symbol, int64_t size) {
    if (!graph) return hk_null_handle("graph");
    int index = hk_symbol_index(graph, symbol);
    if (index < 0) return hk_fail(HUSK_ERR_ARGUMENT, "%" PRId64 " is not a symbol of this graph", symbol);
    if (size < 0)
        return hk_fail(HUSK_ERR_SHAPE, "'%s' cannot have the size %" PRId64, graph->symbols[index].name,
                       size);
    graph->symbols[index].size = size;
    return HUSK_OK;
}

void hk_mark_ancestors(const husk_graph *graph, bool *needed) {
    for (int id = graph->node_count - 1; id >= 0; id--) {
        const husk_tensor *node = graph->nodes[id];
        for (int i = 0; needed[id] && i < node->input_count; i++) needed[node->inputs[i]->id] = true;
    }
}
