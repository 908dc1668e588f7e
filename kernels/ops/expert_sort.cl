/* A stable counting sort of COUNT choices into padded tiles, in three launches without atomics. The choices
 * are cut into CHUNKS, and an item has one expert's share of one chunk.
 *
 * EXPERTS, K    the experts, and the choices of each token
 * TILE, TILES   the slots of a tile, and the most tiles that there can be
 * CHUNK         the choices of a chunk */
#include "codegen/fault.cl"

#define TOKENS_AT COUNT
#define TILES_AT (COUNT + TILES * TILE)
#define FOR_CHOICES(i, chunk) for (idx i = (chunk)*CHUNK; i < min(((chunk) + 1) * CHUNK, (idx)COUNT); i++)

INLINE void count_choices(PARAMS, idx expert, idx chunk) {
    int count = 0;
    FOR_CHOICES(i, chunk) {
        long choice = load_choice(ARGS, i);
        count += choice == expert;
        if (expert == 0 && (choice < 0 || choice >= EXPERTS)) {
            RAISE_FAULT(FAULT_INDEX, choice, EXPERTS);
            order[i] = -1;
        }
    }
    counts[chunk * EXPERTS + expert] = count;
}

/* Each count becomes that of the earlier chunks, and a further row gets the total. */
INLINE void scan_counts(PARAMS, idx expert) {
    int total = 0;
    for (idx chunk = 0; chunk < CHUNKS; chunk++) {
        int count = counts[chunk * EXPERTS + expert];
        counts[chunk * EXPERTS + expert] = total;
        total += count;
    }
    counts[CHUNKS * EXPERTS + expert] = total;
}

INLINE void fill_slot(PARAMS, idx slot, idx token, idx expert) {
    order[TOKENS_AT + slot] = (int)token;
    if (slot % TILE == 0) order[TILES_AT + slot / TILE] = (int)expert;
}

INLINE void scatter(PARAMS, idx expert, idx chunk) {
    idx slot = counts[chunk * EXPERTS + expert], used = 0;
    for (idx other = 0; other < EXPERTS; other++) {
        idx padded = CEIL_DIV(counts[CHUNKS * EXPERTS + other], TILE) * TILE;
        slot += other < expert ? padded : 0;
        used += padded;
    }
    FOR_CHOICES(i, chunk) {
        if (load_choice(ARGS, i) != expert) continue;
        order[i] = (int)slot;
        fill_slot(ARGS, slot++, i / K, expert);
    }
    if (chunk != CHUNKS - 1) return;
    /* The sentinel goes into the rest of the expert's last tile, and into its share of the unused tiles. */
    for (; slot % TILE != 0; slot++) fill_slot(ARGS, slot, -1, expert);
    for (slot = used + expert; slot < TILES * TILE; slot += EXPERTS) fill_slot(ARGS, slot, -1, -1);
}

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        if (pass == 0)
            count_choices(ARGS, item % EXPERTS, item / EXPERTS);
        else if (pass == 1)
            scan_counts(ARGS, item);
        else
            scatter(ARGS, item % EXPERTS, item / EXPERTS);
    }
}
