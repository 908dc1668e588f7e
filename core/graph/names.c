/* Names, and the roles that come with them. */
#include <string.h>

#include "core/base/text.h"
#include "core/graph/graph.h"

static uint64_t hash_of(const char *name) {
    return hk_hash(HK_HASH_START, name, strlen(name));
}

husk_tensor *hk_lookup(const husk_graph *graph, const char *name) {
    uint64_t hash = hash_of(name);
    size_t cursor = 0;
    for (int at; (at = hk_index_next(&graph->name_index, hash, &cursor)) >= 0;) {
        const hk_named *named = &graph->roles[HUSK_NAMED].items[at];
        if (strcmp(named->name, name) == 0) return named->tensor;
    }
    return NULL;
}

husk_tensor *husk_find(const husk_graph *graph, const char *name) {
    husk_tensor *tensor = graph && name ? hk_lookup(graph, name) : NULL;
    if (!graph)
        hk_null_handle("graph");
    else if (!tensor)
        hk_set_error(HUSK_ERR_ARGUMENT, "the graph has no tensor called '%s'", name ? name : "");
    return tensor;
}

static bool make_room(hk_named_list *list) {
    return hk_reserve(&list->items, &list->capacity, list->count + 1, sizeof *list->items);
}

husk_tensor *hk_add_name(husk_tensor *tensor, const char *name, husk_role role) {
    if (!tensor) return NULL;
    husk_graph *graph = tensor->graph;
    if (!name || !*name) return hk_graph_fail(graph, HUSK_ERR_ARGUMENT, "a tensor's name cannot be empty");
    husk_tensor *holder = hk_lookup(graph, name);
    if (holder && holder != tensor)
        return hk_graph_fail(graph, HUSK_ERR_ARGUMENT, "the graph has another tensor called '%s'", name);

    hk_named_list *all = &graph->roles[HUSK_NAMED], *list = &graph->roles[role];
    hk_named named = {hk_pool_strdup(&graph->pool, name), tensor};
    if (!named.name || !make_room(all) || !make_room(list)) return hk_graph_failed(graph);
    if (!holder) {
        if (!hk_index_add(&graph->name_index, hash_of(name), all->count)) return hk_graph_failed(graph);
        all->items[all->count++] = named;
    }
    if (list != all) list->items[list->count++] = named;
    if (!tensor->name) tensor->name = named.name;
    return tensor;
}

void hk_drop_names(husk_graph *graph, const int counts[HK_ROLE_COUNT]) {
    for (hk_named_list *all = &graph->roles[HUSK_NAMED]; all->count > counts[HUSK_NAMED];) {
        hk_named named = all->items[--all->count];
        hk_index_remove(&graph->name_index, hash_of(named.name), all->count);
        if (named.tensor->name == named.name) named.tensor->name = NULL;
    }
    for (int role = 0; role < HK_ROLE_COUNT; role++) graph->roles[role].count = counts[role];
}

husk_tensor *husk_name(husk_tensor *tensor, const char *name) {
    return hk_add_name(tensor, name, HUSK_NAMED);
}

husk_tensor *husk_output(husk_tensor *tensor, const char *name) {
    return hk_add_name(tensor, name, HUSK_OUTPUTS);
}

int husk_graph_count(const husk_graph *graph, husk_role role) {
    return graph && (unsigned)role < HK_ROLE_COUNT ? graph->roles[role].count : 0;
}

static hk_named named_at(const husk_graph *graph, husk_role role, int index) {
    int count = husk_graph_count(graph, role);
    if (index >= 0 && index < count) return graph->roles[role].items[index];
    if (husk_graph_status(graph) == HUSK_OK)
        hk_set_error(HUSK_ERR_ARGUMENT, "the graph has %d tensors of that role, so none with index %d", count,
                     index);
    return (hk_named){NULL, NULL};
}

husk_tensor *husk_graph_tensor(const husk_graph *graph, husk_role role, int index) {
    return named_at(graph, role, index).tensor;
}

const char *husk_graph_tensor_name(const husk_graph *graph, husk_role role, int index) {
    return named_at(graph, role, index).name;
}
