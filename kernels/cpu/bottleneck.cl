/* The block of a mobile network in one launch: expand (1 x 1), depthwise, squeeze-and-excite and project
 * (1 x 1). The first and the third are optional.
 *
 * The expanded tensor never exists: see cpu/bottleneck_depthwise.cl. The depthwise result, the *middle*, lies
 * as [slot][pixel][WIDTH]. With ONE_PASS a task computes a band of its rows into the worker's scratch, and
 * projects it at once. Otherwise each stage is a phase, and the middle of all images lies in `shared`.
 *
 * BATCH, BAND_ROWS     the images, and the output rows of a depthwise task
 * TASK_PANELS          the panels of channels of such a task
 * PROJECTED_PIXELS     the pixels that are projected at a time, for one panel of outputs
 * EXCITES              whether there is a squeeze-and-excite
 * and all that the three stages take */
#include "codegen/phases.cl"
#include "cpu/finish.cl"

#define SLOTS CEIL_DIV(CHANNELS, WIDTH)
#define PIXELS (OUT_H * OUT_W)
#define BANDS CEIL_DIV(OUT_H, BAND_ROWS)
/* The floats between the slots of the middle. */
#define SLOT_FLOATS (((ONE_PASS ? BAND_ROWS * OUT_W : PIXELS) | 1) * WIDTH)

#include "cpu/bottleneck_depthwise.cl"
#include "cpu/bottleneck_excite.cl"
#include "cpu/bottleneck_project.cl"

#define CHANNEL_BLOCKS CEIL_DIV(EXPAND_PANELS, TASK_PANELS)
#define PIXEL_BLOCKS CEIL_DIV(PIXELS, PROJECTED_PIXELS)

enum { DEPTHWISE, SQUEEZE, EXCITE, PROJECT };

#if ONE_PASS

INLINE void run_tasks(PARAMS, target ring, target own) {
    target middle = own + PROJECT_FLOATS;
    early_weights early = {0};
    FOR_EACH_TASK_OF(DEPTHWISE, BATCH * BANDS, task) {
        const idx image = task / BANDS, first_row = task % BANDS * BAND_ROWS;
        const idx end_row = min(first_row + BAND_ROWS, (idx)OUT_H), pixels = (end_row - first_row) * OUT_W;
        ROLLED for (idx panel = 0; panel < EXPAND_PANELS; panel++)
            convolve_band(ARGS, image, first_row, end_row, panel, panel + 1, &early, ring, middle, middle);
        ROLLED for (idx first = 0; first < pixels; first += PROJECTED_PIXELS) {
            ROLLED for (idx panel = 0; panel < PROJECT_PANELS; panel++)
                project(ARGS, middle + first * WIDTH, middle, image * PIXELS + first_row * OUT_W + first,
                        min((idx)PROJECTED_PIXELS, pixels - first), panel, panel + 1, own);
        }
    }
}

#else

INLINE void run_tasks(PARAMS, target ring, target own) {
    const idx depthwise_tasks = BATCH * BANDS * CHANNEL_BLOCKS;
    target middle = shared, sums = middle + (BATCH * SLOTS * SLOT_FLOATS + TILE_ROWS * WIDTH);
    target gates = sums + BATCH * BANDS * SLOTS * WIDTH;

#if EARLY_STEP
    early_weights early = weights_of_part(ARGS, OWN_WALK.owner % PARTS);
#else
    early_weights early = {0};
#endif
    FOR_EACH_TASK_OF(DEPTHWISE, depthwise_tasks, task) {
        idx image = task;
        const idx first = take(&image, CHANNEL_BLOCKS) * TASK_PANELS, band = take(&image, BANDS);
        const idx end = min(first + TASK_PANELS, (idx)EXPAND_PANELS), first_row = band * BAND_ROWS;
        ROLLED for (idx panel = first; panel < end; panel++)
            convolve_band(ARGS, image, first_row, min(first_row + BAND_ROWS, (idx)OUT_H), panel,
                          panel + 1 < end ? panel + 1 : LIKELY_AFTER(task) % CHANNEL_BLOCKS * TASK_PANELS,
                          &early, ring, middle + image * SLOTS * SLOT_FLOATS + first_row * OUT_W * WIDTH,
                          sums + (image * BANDS + band) * SLOTS * WIDTH);
    }
    if (!await_phase(ARGS, DEPTHWISE, depthwise_tasks)) return;

#if EXCITES
    target hidden = gates + BATCH * SLOTS * WIDTH;
    FOR_EACH_TASK_OF(SQUEEZE, BATCH * PARTS, task) {
        const idx image = task / PARTS;
        squeeze(ARGS, sums + image * BANDS * SLOTS * WIDTH, task % PARTS, own, hidden + image * HIDDEN);
    }
    if (!await_phase(ARGS, SQUEEZE, BATCH * PARTS)) return;
    FOR_EACH_TASK_OF(EXCITE, BATCH * PARTS, task) {
        const idx image = task / PARTS;
        excite(ARGS, hidden + image * HIDDEN, task % PARTS, gates + image * SLOTS * WIDTH);
    }
    if (!await_phase(ARGS, EXCITE, BATCH * PARTS)) return;
#endif

    FOR_EACH_TASK_OF(PROJECT, BATCH * PIXEL_BLOCKS * PROJECT_PANELS, task) {
        idx image = task;
        const idx panel = take(&image, PROJECT_PANELS), first = take(&image, PIXEL_BLOCKS) * PROJECTED_PIXELS;
        project(ARGS, middle + image * SLOTS * SLOT_FLOATS + first * WIDTH, gates + image * SLOTS * WIDTH,
                image * PIXELS + first, min((idx)PROJECTED_PIXELS, PIXELS - first), panel,
                LIKELY_AFTER(task) % PROJECT_PANELS, own);
    }
}

#endif

KERNEL {
    BIND_ARGS;
    target ring = OWN_SCRATCH;
    ROLLED for (idx i = 0; i < RING_FLOATS; i += WIDTH) store((vec)0.0f, ring + i);
    run_tasks(ARGS, ring, ring + RING_FLOATS);
    leave_phases(ARGS);
}
