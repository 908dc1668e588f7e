/* Depthwise convolution, and its data gradient. A task is a run of output rows. A tile's rows are
 * neighbouring pixels of one phase, and its vectors are channels. The weights come as
 * [panel][tap][member][PANEL].
 *
 * BLOCK_ROWS                the output rows of a task
 * LEAST_SHIFT, MOST_SHIFT   how far the first and the last input row of a window lie from its start
 * REQUESTS                  whether to prefetch the next rows
 * and all that cpu/line_ring.cl, cpu/members.cl, cpu/pass.cl and cpu/tile.cl take */
#include "codegen/worker.cl"
#include "cpu/line_ring.cl"
#include "cpu/members.cl"
#include "cpu/pass.cl"
#include "cpu/tile.cl"

#define GRID_W CEIL_DIV(OUT_W, PHASES_W)

/* Where sizes are constants, unrolling decides each tap's phase and offset while building. */
#ifdef KERNEL_W
#define OVER_TAPS _Pragma("unroll 7")
#define OVER_PHASES _Pragma("unroll 2")
#else
#define OVER_TAPS ROLLED
#define OVER_PHASES ROLLED
#endif

typedef struct {
    idx image, y, phase_y; /* `y` is in the input, before a tap's shift */
    idx first_pixel;       /* of the output row */
} line;

INLINE void convolve(PARAMS, const line_ring *ring, line at, idx column, idx phase_x, idx panel, tile *t) {
    ROLLED for (idx r = 0; r < KERNEL_H; r++) {
        idx dy, dx;
        if (!TAP_SHIFT_Y(at.phase_y, r, &dy) || !within(at.y + dy, IN_H)) continue;
        source row = ring_row(ARGS, ring, at.image * IN_H + at.y + dy) + column * STEP_W * OUTPUTS;
        EACH_MEMBER(member) {
            OVER_TAPS for (idx s = 0; s < KERNEL_W; s++) {
                if (!TAP_SHIFT_X(phase_x, s, &dx)) continue;
                source tap = weights + (((panel * KERNEL_H + r) * KERNEL_W + s) * MEMBERS + member) * PANEL;
                EACH_VECTOR(j) {
                    vec weight = load(tap + j * WIDTH);
                    source input = row + dx * OUTPUTS + slot_start(panel * TILE_VECTORS + j, OUTPUTS);
                    EACH_ROW(i)
                    t->sums[i][j] =
                        madd(load_member(input + i * STEP_W * OUTPUTS, member), weight, t->sums[i][j]);
                }
            }
        }
    }
}

INLINE void finish_tile(PARAMS, line at, idx column, idx phase_x, idx panel, const tile *t) {
    EACH_ROW(i) {
        idx out_x = (column + i) * PHASES_W + phase_x;
        if (OUT_W % (TILE_ROWS * PHASES_W) != 0 && out_x >= OUT_W) continue;
        EACH_VECTOR(j) {
            idx slot = panel * TILE_VECTORS + j;
            if (slot_count(OUTPUTS) % TILE_VECTORS == 0 || slot < slot_count(OUTPUTS))
                epilogue(ARGS, at.first_pixel + out_x, slot_start(slot, OUTPUTS), t->sums[i][j]);
        }
    }
}

/* The next output row, and the input rows that are staged for it, arrive in order while this one is computed.
 */
INLINE void request_next(PARAMS, const line_ring *ring, line at, idx share) {
    const idx shares = CEIL_DIV(GRID_W, TILE_ROWS) * CEIL_DIV(slot_count(OUTPUTS), TILE_VECTORS);
    const idx results = CEIL_DIV(OUT_W * OUTPUTS, LINE_FLOATS * shares);
    const idx inputs = CEIL_DIV(STEP_H * IN_W * OUTPUTS, LINE_FLOATS * shares);
    for (idx i = 0; i < results; i++)
        request_result(ARGS, at.first_pixel + OUT_W, (share * results + i) * LINE_FLOATS);
    for (idx i = 0; i < inputs; i++) request_x(ARGS, ring->end * IN_W, (share * inputs + i) * LINE_FLOATS);
}

INLINE void convolve_line(PARAMS, line_ring *ring, idx index) {
    const idx out_y = index % OUT_H;
    const line at = {index / OUT_H, out_y / PHASES_H * STEP_H, out_y % PHASES_H, index * OUT_W};
    advance_ring(ARGS, ring, at.image, at.y + LEAST_SHIFT, at.y + MOST_SHIFT);
    idx share = 0;
    ROLLED for (idx column = 0; column < GRID_W; column += TILE_ROWS) {
        ROLLED for (idx panel = 0; panel < CEIL_DIV(slot_count(OUTPUTS), TILE_VECTORS); panel++) {
            if (REQUESTS) request_next(ARGS, ring, at, share++);
            OVER_PHASES for (idx phase_x = 0; phase_x < PHASES_W; phase_x++) {
                tile t;
                tile_clear(&t);
                convolve(ARGS, ring, at, column, phase_x, panel, &t);
                finish_tile(ARGS, at, column, phase_x, panel, &t);
            }
        }
    }
}

KERNEL {
    BIND_ARGS;
    line_ring ring = new_ring(ARGS, OWN_SCRATCH);
    FOR_EACH_TASK(task) {
        ring.end = 0;
        idx end_line = min((task + 1) * BLOCK_ROWS, (idx)(BATCH * OUT_H));
        for (idx index = task * BLOCK_ROWS; index < end_line; index++) convolve_line(ARGS, &ring, index);
    }
}
