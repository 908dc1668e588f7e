#include "core/compiler/nominal.h"

/* Kernels for a size serve one that is this many times smaller, but no less. */
#define WIDEST_RANGE 4096

/* Whether the symbol counts samples: it is HUSK_ANY, or an input starts with it, or a fit has given it
 * HUSK_ANY's size. */
static bool is_batch(const husk_graph *source, const hk_request *request, int index, int64_t size) {
    if (index == 0 || (request->nominal_batch > 0 && source->symbols[0].size == size)) return true;
    const hk_named_list *inputs = &source->roles[HUSK_INPUTS];
    for (int i = 0; i < inputs->count; i++) {
        const husk_shape *shape = &inputs->items[i].tensor->shape;
        if (shape->rank > 0 && hk_symbol_index(source, shape->dims[0]) == index) return true;
    }
    return false;
}

static bool serves(int64_t nominal, int64_t size) {
    return nominal >= size && nominal / WIDEST_RANGE <= size;
}

static int64_t next_power_of_two(int64_t size) {
    int64_t power = 1;
    while (power < size) power *= 2;
    return power;
}

static int64_t nominal_size(husk_graph *source, const hk_request *request, int index, int64_t size) {
    bool batch = is_batch(source, request, index, size);
    bool is_announced = batch && serves(request->nominal_batch, size);
    int64_t needed = is_announced ? request->nominal_batch : size;
    /* One sample at a time is how models are deployed, and it gains most from kernels of its own. */
    if (needed == 1 && (is_announced || !request->is_step)) return 1;
    if (batch && serves(source->device->prepared_batch, needed)) return source->device->prepared_batch;
    if (is_announced) return next_power_of_two(needed);
    int64_t *largest = &source->symbols[index].nominal[request->is_step];
    *largest = hk_max(*largest, next_power_of_two(size));
    return serves(*largest, size) ? *largest : next_power_of_two(size);
}

hk_size hk_open_symbol(husk_graph *planned, husk_graph *source, const hk_request *request, int index,
                       int64_t size) {
    if (size == 0 || size > HK_MAX_ELEMENTS || source->device->info.kind == HUSK_DEVICE_REFERENCE)
        return hk_fixed_size(size);
    int64_t nominal = nominal_size(source, request, index, size);
    hk_open_symbols *open = &planned->open_symbols;
    /* A model that was copied into another graph may call the batch by a second name. */
    for (int i = 0; i < open->count && request->nominal_batch > 0; i++) {
        if (open->sizes[i].real == size && open->sizes[i].nominal == nominal) return open->sizes[i];
    }
    if (nominal == 1 || open->count == HK_MAX_OPEN_SYMBOLS) return hk_fixed_size(size);
    open->sizes[open->count] = (hk_size){size, nominal, 1, 1 << open->count};
    return open->sizes[open->count++];
}
