/* Walks through time with a list of holes. A block takes the smallest hole that fits it, which tends to be
 * memory that was just read and is still in the cache. */
#include "core/compiler/placement.h"

#include <stdlib.h>
#include <string.h>

#include "core/base/memory.h"

typedef struct hole {
    int arena;
    size_t start, end;
} hole;

typedef struct planner {
    hole *holes; /* sorted, never touching */
    int hole_count;
    size_t max_arena_bytes;
    hk_arena_sizes *sizes;
} planner;

typedef struct event {
    int64_t time; /* twice the step, plus one for an end */
    int position;
    size_t bytes;
} event;

static int compare_events(const void *left, const void *right) {
    const event *a = left, *b = right;
    if (a->time != b->time) return a->time < b->time ? -1 : 1;
    if (a->bytes != b->bytes) return a->bytes > b->bytes ? -1 : 1;
    return a->position - b->position;
}

static void remove_hole(planner *state, int index) {
    state->hole_count--;
    memmove(&state->holes[index], &state->holes[index + 1],
            (size_t)(state->hole_count - index) * sizeof(hole));
}

static void join_with_next(planner *state, int index) {
    hole *holes = state->holes;
    if (index < 0 || index + 1 >= state->hole_count) return;
    if (holes[index].arena != holes[index + 1].arena || holes[index].end != holes[index + 1].start) return;
    holes[index].end = holes[index + 1].end;
    remove_hole(state, index + 1);
}

static void give_back(planner *state, hk_location location, size_t bytes) {
    int at = state->hole_count++;
    for (; at > 0; at--) {
        const hole *before = &state->holes[at - 1];
        if (before->arena < location.arena ||
            (before->arena == location.arena && before->start < location.offset))
            break;
        state->holes[at] = *before;
    }
    state->holes[at] = (hole){location.arena, location.offset, location.offset + bytes};
    join_with_next(state, at);
    join_with_next(state, at - 1);
}

static bool take_hole(planner *state, size_t bytes, hk_location *location) {
    hole *best = NULL;
    for (hole *next = state->holes; next < state->holes + state->hole_count; next++) {
        size_t room = next->end - next->start;
        if (room >= bytes && (!best || room < best->end - best->start)) best = next;
    }
    if (!best) return false;
    *location = (hk_location){best->arena, best->start};
    best->start += bytes;
    if (best->start == best->end) remove_hole(state, (int)(best - state->holes));
    return true;
}

/* A block too large for any arena gets one to itself, and fails with the sizes when that is allocated. */
static bool grow_arena(planner *state, size_t bytes, hk_location *location) {
    for (int arena = 0; arena < HK_MAX_ARENAS; arena++) {
        size_t *size = &state->sizes->bytes[arena];
        int top = state->hole_count - 1;
        while (top >= 0 && (state->holes[top].arena != arena || state->holes[top].end != *size)) top--;
        size_t start = top >= 0 ? state->holes[top].start : *size;
        if (start > 0 && start + bytes > state->max_arena_bytes) continue;
        if (top >= 0) remove_hole(state, top);
        *location = (hk_location){arena, start};
        *size = start + bytes;
        return true;
    }
    return false;
}

static husk_status run_events(planner *state, hk_block *const *blocks, const event *events, int count) {
    for (const event *next = events; next < events + count; next++) {
        hk_location *location = &blocks[next->position]->location;
        if (next->bytes == 0)
            *location = (hk_location){0, 0};
        else if (next->time % 2)
            give_back(state, *location, next->bytes);
        else if (!take_hole(state, next->bytes, location) && !grow_arena(state, next->bytes, location))
            return hk_fail(HUSK_ERR_MEMORY,
                           "out of device memory: more than %zu MiB are needed; try a smaller batch",
                           (state->max_arena_bytes >> 20) * HK_MAX_ARENAS);
    }
    return HUSK_OK;
}

husk_status hk_place_blocks(hk_block *const *blocks, int count, size_t max_arena_bytes,
                            hk_arena_sizes *sizes) {
    *sizes = (hk_arena_sizes){{0}};
    planner state = {hk_alloc((size_t)count + 1, sizeof(hole)), 0, max_arena_bytes, sizes};
    event *events = hk_alloc(2 * (size_t)count, sizeof *events);
    husk_status status = HUSK_ERR_MEMORY;
    if (state.holes && events) {
        for (int i = 0; i < count; i++) {
            size_t bytes = (size_t)hk_round_up((int64_t)blocks[i]->bytes, HK_ALIGNMENT);
            events[2 * i] = (event){2 * (int64_t)blocks[i]->first, i, bytes};
            events[2 * i + 1] = (event){2 * (int64_t)blocks[i]->last + 1, i, bytes};
        }
        qsort(events, 2 * (size_t)count, sizeof *events, compare_events);
        status = run_events(&state, blocks, events, 2 * count);
    }
    free(state.holes);
    free(events);
    return status;
}
