/* The memory planner: blocks whose lives do not overlap share bytes. */
#ifndef HK_PLACEMENT_H
#define HK_PLACEMENT_H

#include "core/graph/device.h"

#define HK_MAX_ARENAS 16

/* Memory for temporaries, in pieces no larger than the device's largest buffer. */
typedef struct hk_arena_sizes {
    size_t bytes[HK_MAX_ARENAS];
} hk_arena_sizes;

typedef struct hk_location {
    int arena;
    size_t offset;
} hk_location;

/* Lives from the start of step `first` to the end of step `last`. */
typedef struct hk_block {
    size_t bytes;
    int first, last;
    hk_location location;
} hk_block;

/* Sets each block's location, in arenas of at most `max_arena_bytes`, and gives their sizes. */
husk_status hk_place_blocks(hk_block *const *blocks, int count, size_t max_arena_bytes,
                            hk_arena_sizes *sizes);

#endif
