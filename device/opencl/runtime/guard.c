/* Finding kernels that read what nothing wrote, or write past their result. Memory checkers cannot see
 * either, since all temporaries lie in one buffer. */
#include "device/opencl/runtime/executable.h"

/* All ones: NaN as any float. */
static const uint32_t poison = 0xffffffff;

husk_status hk_cl_guard_poison(hk_cl_executable *executable, bool kept) {
    const hk_arena_sizes *sizes = kept ? &executable->schedule.kept_arenas : &executable->schedule.arenas;
    hk_buffer *const *arenas = kept ? executable->kept_arenas : executable->bindings.arenas;
    for (int i = 0; i < HK_MAX_ARENAS; i++) {
        if (sizes->bytes[i] > 0) HK_TRY(hk_cl_fill(arenas[i], 0, sizes->bytes[i], &poison, sizeof poison));
    }
    return HUSK_OK;
}

static const char *writer_of(const hk_cl_executable *executable, int storage) {
    const hk_schedule *schedule = &executable->schedule;
    for (int id = 0; id < schedule->program->graph->node_count; id++) {
        if (schedule->values[id].storage == storage) return schedule->program->graph->nodes[id]->op->name;
    }
    return "a kernel's scratch";
}

husk_status hk_cl_guard_check(hk_cl_executable *executable) {
    const hk_schedule *schedule = &executable->schedule;
    for (int i = 0; i < schedule->storage_count; i++) {
        const hk_storage *storage = &schedule->storages[i];
        if (storage->variable || (storage->kept && executable->cached_version == 0)) continue;
        hk_cl_memory memory = hk_cl_memory_of(executable, i);
        unsigned char gap[HK_CL_GUARD_BYTES];
        HK_TRY(hk_cl_read(memory.buffer, memory.offset + storage->block.bytes, gap, HK_CL_GUARD_BYTES));
        for (int at = 0; at < HK_CL_GUARD_BYTES; at++) {
            if (gap[at] != 0xff)
                return hk_fail(HUSK_ERR_FAULT, "a kernel wrote %d bytes past the result of %s", at + 1,
                               writer_of(executable, i));
        }
    }
    return HUSK_OK;
}
