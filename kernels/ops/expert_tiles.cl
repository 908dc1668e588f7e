/* Finding an expert's tiles among the TILES sorted `tiles`. */
#ifndef OPS_EXPERT_TILES_CL
#define OPS_EXPERT_TILES_CL

/* As unsigned numbers, the unused tiles at the end are the largest. */
INLINE idx first_tile(PARAMS, idx expert) {
    idx low = 0, high = TILES;
    while (low < high) {
        idx middle = low + (high - low) / 2;
        if ((uint)tiles[middle] < (uint)expert)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

#endif
