/* The weight gradient of a depthwise convolution. A task sums one split of the output rows; the result is
 * [split][channel][tap][member]. A tile's rows are neighbouring taps of one filter row, and its vectors are
 * channels.
 *
 * SPLIT_SIZE                the output rows of a split
 * LEAST_SHIFT, MOST_SHIFT   how far the first and the last input row of a window lie from its start
 * REQUESTS                  whether to prefetch the next rows
 * and all that cpu/line_ring.cl, cpu/members.cl, cpu/pass.cl and cpu/tile.cl take */
#include "codegen/worker.cl"
#include "cpu/line_ring.cl"
#include "cpu/members.cl"
#include "cpu/tile.cl"

/* The totals are [panel][filter row][TAPS_W][member][PANEL]; the spare taps of a row's last tile repeat its
 * last. */
#define TAPS_W (CEIL_DIV(KERNEL_W, TILE_ROWS) * TILE_ROWS)
#define PANEL_TOTALS (KERNEL_H * TAPS_W * MEMBERS * PANEL)

DEFINE_STAGE(stage_dy, load_dy, WIDTH)

INLINE void add_taps(PARAMS, source inputs, source gradients, idx first_tap, int member, idx panel,
                     target totals) {
    source rows[TILE_ROWS];
    EACH_ROW(i) rows[i] = inputs + (ORIGIN_W + min(first_tap + i, KERNEL_W - 1) * DILATION_W) * OUTPUTS;
    tile t;
    tile_clear(&t);
    ROLLED for (idx q = 0; q < OUT_W; q++) {
        EACH_VECTOR(j) {
            idx channel = slot_start(panel * TILE_VECTORS + j, OUTPUTS);
            vec gradient = load(gradients + q * OUTPUTS + channel);
            EACH_ROW(i)
            t.sums[i][j] =
                madd(load_member(rows[i] + q * STEP_W * OUTPUTS + channel, member), gradient, t.sums[i][j]);
        }
    }
    tile_merge(&t, totals + member * PANEL, MEMBERS * PANEL, false);
}

/* Asks for one of `shares` shares of what the next output row stages. */
INLINE void request_next(PARAMS, const line_ring *ring, idx line, idx share, idx shares) {
    const idx gradients = CEIL_DIV(OUT_W * OUTPUTS, LINE_FLOATS * shares);
    const idx inputs = CEIL_DIV(STEP_H * IN_W * OUTPUTS, LINE_FLOATS * shares);
    ROLLED for (idx i = share * gradients; i < (share + 1) * gradients; i++)
        request_dy(ARGS, (line + 1) * OUT_W, i * LINE_FLOATS);
    ROLLED for (idx i = share * inputs; i < (share + 1) * inputs; i++)
        request_x(ARGS, ring->end * IN_W, i * LINE_FLOATS);
}

INLINE void add_line(PARAMS, line_ring *ring, idx line, target gradients, target totals) {
    const idx panels = CEIL_DIV(slot_count(OUTPUTS), TILE_VECTORS);
    const idx image = line / OUT_H, top = line % OUT_H * STEP_H;
    advance_ring(ARGS, ring, image, top + LEAST_SHIFT, top + MOST_SHIFT);
    stage_dy(ARGS, line * OUT_W, OUT_W, 0, OUTPUTS, gradients, OUTPUTS);
    ROLLED for (idx panel = 0; panel < panels; panel++) {
        ROLLED for (idx r = 0; r < KERNEL_H; r++) {
            if (REQUESTS) request_next(ARGS, ring, line, panel * KERNEL_H + r, panels * KERNEL_H);
            idx in_y = top + ORIGIN_H + r * DILATION_H;
            if (!within(in_y, IN_H)) continue;
            ROLLED for (idx s = 0; s < KERNEL_W; s += TILE_ROWS) {
                EACH_MEMBER(member)
                add_taps(ARGS, ring_row(ARGS, ring, image * IN_H + in_y), gradients, s, member, panel,
                         totals + panel * PANEL_TOTALS + (r * TAPS_W + s) * MEMBERS * PANEL);
            }
        }
    }
}

INLINE void finish_split(PARAMS, idx split, source totals) {
    ROLLED for (idx i = 0; i < slot_count(OUTPUTS) * WIDTH; i++) {
        idx channel = slot_start(i / WIDTH, OUTPUTS) + i % WIDTH;
        ROLLED for (idx term = 0; term < KERNEL_H * KERNEL_W * MEMBERS; term++) {
            idx place = term / (KERNEL_W * MEMBERS) * TAPS_W * MEMBERS + term % (KERNEL_W * MEMBERS);
            epilogue(ARGS, split, channel, term,
                     totals[i / PANEL * PANEL_TOTALS + place * PANEL + i % PANEL]);
        }
    }
}

KERNEL {
    BIND_ARGS;
    line_ring ring = new_ring(ARGS, OWN_SCRATCH);
    target gradients = ring.memory + RING_FLOATS, totals = gradients + OUT_W * OUTPUTS;
    FOR_EACH_TASK(split) {
        ring.end = 0;
        clear_floats(totals, CEIL_DIV(slot_count(OUTPUTS), TILE_VECTORS) * PANEL_TOTALS);
        idx end_line = min((split + 1) * SPLIT_SIZE, (idx)(BATCH * OUT_H));
        for (idx line = split * SPLIT_SIZE; line < end_line; line++)
            add_line(ARGS, &ring, line, gradients, totals);
        finish_split(ARGS, split, totals);
    }
}
