/* Ends the reductions to channels in a kernel's epilogue. The group's work-items stand in rows of
 * STATE_LANES, and those of one lane have added terms of the same channels to their states. Here the rows are
 * merged, and the tile's states go to tile_memory, as [tile][vector of channels].
 *
 * REDUCES         whether there are any reductions
 * STATE_WIDTH     the channels in a vector
 * STATE_VECTORS   the vectors of all channels
 * STATE_LANES     the vectors of one tile
 * MERGES_STATES   the last of the STATE_TILES groups that share some channels also merges their states, and
 *                 finishes the reductions. Otherwise a launch of reduce_gpu.cl does. */
#ifndef TILE_STATES_CL
#define TILE_STATES_CL

#define STATE_BYTES (REDUCES ? GROUP_SIZE * sizeof(tile_state) : 0)

#if REDUCES
#define MERGED(name) PASTE(name, STATE_WIDTH)
/* More would cost the whole kernel registers, and so resident groups. */
#define STATES_AT_ONCE (!NVIDIA_SM ? 1 : GROUP_SIZE * sizeof(tile_state) <= 12288 ? 4 : 2)
#include "codegen/merge_states.cl"

#define STATE_ROWS (GROUP_SIZE / STATE_LANES)

/* The first row ends up with the totals. */
INLINE void merge_rows(__local tile_state *shared, tile_state *own) {
    const uint item = get_local_id(0);
    for (uint rows = STATE_ROWS; rows > 1; rows = CEIL_DIV(rows, 2)) {
        const uint kept = CEIL_DIV(rows, 2) * STATE_LANES;
        if (item >= kept && item < rows * STATE_LANES) shared[item] = *own;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item + kept < rows * STATE_LANES) MERGED(merge)(own, shared[item + kept]);
    }
}

/* PoCL 3 miscompiles a loop that only some work-items enter, unless it is in a function that stays one. */
#if MERGES_STATES && defined(POCL_DEVICE_ADDRESS_BITS)
__attribute__((noinline))
#else
INLINE
#endif
void merge_tiles(__global const tile_state *states, uint row, uint tiles, tile_state *total) {
    *total = merge_states(states, STATE_VECTORS, row, tiles, STATE_ROWS);
}

/* `vector` is this work-item's, or STATE_VECTORS or more if it has none. `channel_tile` counts the tiles that
 * lie side by side. `memory` has STATE_BYTES, and must no longer be in use after a barrier. */
INLINE void end_reductions(PARAMS, __local void *memory, tile_state own, uint tile, uint channel_tile,
                           uint vector) {
    const uint row = get_local_id(0) / STATE_LANES;
    const bool has_channels = vector < STATE_VECTORS, leads = has_channels && row == 0;
    __global tile_state *states = (__global tile_state *)tile_memory + min(vector, (uint)STATE_VECTORS - 1);
    if (own.count > 0.0f) MERGED(close)(&own, own.count);
    barrier(CLK_LOCAL_MEM_FENCE);
    merge_rows(memory, &own);
    if (leads) states[tile * STATE_VECTORS] = own;
#if MERGES_STATES
    /* The first row never stores its states in local memory, which leaves room for the count. */
    const bool is_last = is_last_to_arrive(&arrivals[channel_tile], STATE_TILES, memory);
#if NVIDIA_SM
    if (!is_last) return;
#endif
    merge_tiles(states, row, is_last ? STATE_TILES : 0, &own);
    merge_rows(memory, &own);
    if (leads && is_last) finish(ARGS, 0, vector * STATE_WIDTH, own);
#endif
}
#else
#define end_reductions(...)
#endif

#endif
