#include "io/protobuf.h"

/* Two bytes can unpack to a struct of hundreds. Real files stay far below this: their weights are copied
 * once, or widened from varints at most eight times, and their nodes have names. */
#define BASE_BUDGET ((uint64_t)64 << 20)
#define BUDGET_PER_BYTE 24

typedef struct budgeted_pool {
    hk_pool *pool;
    uint64_t budget;
    bool over_budget, out_of_memory;
} budgeted_pool;

static void *take(void *context, size_t bytes) {
    budgeted_pool *memory = context;
    uint64_t cost = (uint64_t)bytes + sizeof(max_align_t);
    if (cost > memory->budget) {
        memory->over_budget = true;
        return NULL;
    }
    memory->budget -= cost;
    void *block = hk_pool_alloc(memory->pool, bytes, 1);
    if (!block) memory->out_of_memory = true;
    return block;
}

static void leave_to_pool(void *context, void *block) {
    (void)context;
    (void)block;
}

void *hk_protobuf_unpack(hk_pool *pool, const ProtobufCMessageDescriptor *type, const uint8_t *data,
                         size_t size, const char *what) {
    if (size > INT32_MAX) {
        hk_set_error(HUSK_ERR_FORMAT, "%s is larger than the 2 GiB that protobuf allows", what);
        return NULL;
    }
    budgeted_pool memory = {.pool = pool, .budget = BASE_BUDGET + BUDGET_PER_BYTE * (uint64_t)size};
    ProtobufCAllocator allocator = {.alloc = take, .free = leave_to_pool, .allocator_data = &memory};
    void *message = protobuf_c_message_unpack(type, &allocator, size, data);
    if (memory.out_of_memory) return NULL;
    if (memory.over_budget) {
        hk_set_error(HUSK_ERR_FORMAT, "%s would unpack to over %d times its size", what, BUDGET_PER_BYTE);
        return NULL;
    }
    if (!message) hk_set_error(HUSK_ERR_FORMAT, "%s is damaged or cut short", what);
    return message;
}

void *hk_protobuf_new(hk_pool *pool, const ProtobufCMessageDescriptor *type) {
    void *message = hk_pool_alloc(pool, 1, type->sizeof_message);
    if (message) protobuf_c_message_init(type, message);
    return message;
}

void *hk_protobuf_new_list(hk_pool *pool, const ProtobufCMessageDescriptor *type, size_t count) {
    void **list = hk_pool_alloc(pool, count, sizeof *list);
    for (size_t i = 0; list && i < count; i++) {
        list[i] = hk_protobuf_new(pool, type);
        if (!list[i]) return NULL;
    }
    return list;
}
