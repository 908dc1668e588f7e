/* Cuts the sorted `tiles` into runs that each have one expert and lie within one block of BLOCK_TILES. The
 * run of block b and expert e has the number b + e, and `starts` gets its first slot. Many runs are empty.
 * The unused tiles count as those of one more expert.
 *
 * EXPERTS, TILES, TILE   the experts, the tiles, and the slots of each */
#include "codegen/fault.cl"

/* As unsigned numbers, the unused tiles are the largest. */
INLINE idx expert_of(PARAMS, idx tile) {
    return (idx)min((uint)tiles[tile], (uint)EXPERTS);
}

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        if (item < TILES &&
            (tiles[item] >= EXPERTS || (item > 0 && expert_of(ARGS, item) < expert_of(ARGS, item - 1))))
            RAISE_FAULT(FAULT_INDEX, tiles[item], EXPERTS);
        if (item >= STARTS) continue;
        idx low = 0, high = TILES;
        while (low < high) {
            const idx middle = low + (high - low) / 2;
            if (middle / BLOCK_TILES + expert_of(ARGS, middle) < item)
                low = middle + 1;
            else
                high = middle;
        }
        starts[item] = (int)(low * TILE);
    }
}
