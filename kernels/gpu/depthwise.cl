/* Convolutions in which each channel has one filter of its own. There is no sum over channels for a GEMM to
 * speed up, and memory sets the pace. So a work-item takes RESULT_WIDTH channels of RUN neighbours in a row,
 * and loads each pixel that they share once. All indices along a run are constants.
 *
 * DATA_GRAD, WEIGHT_GRAD   which of the three kernels this is
 * LANES                    the work-items side by side, which take neighbouring channels
 * TURNS                    the runs that a work-item takes, one after another
 * SPLITS                   the groups that share a channel's weight gradient
 *
 * window.cl has the macros of the convolution. Images are f32 or bf16. */
#include "gpu/window.cl"

#include "codegen/tile_states.cl"

#define SPAN ((RUN - 1) * STRIDE_W + (TAPS_W - 1) * DILATION_W + 1)

INLINE results load_pixel(__global const void *images, bool is_bf16, uint height, uint width, pixel p,
                          uint channel) {
    if (p.y >= height || p.x >= width) return 0.0f;
    uint at = ((p.image * height + p.y) * width + p.x) * GROUPS + channel;
    if (!is_bf16) return *(__global const results *)((__global const float *)images + at);
    return DECODE_bf16(
        RESULT_WIDTH, *(__global const VECTOR(ushort, RESULT_WIDTH) *)((__global const ushort *)images + at));
}

#define LOAD_PIXEL(images, ...) load_pixel(images, sizeof *(images) == 2, __VA_ARGS__)
#if WEIGHT_GRAD
#define X b
#else
#define X a
#endif

/* The pixels of one row of x under a run of windows. */
INLINE void load_span(PARAMS, pixel out, int row, uint channel, results span[SPAN]) {
    UNROLL for (int i = 0; i < SPAN; i++) {
        pixel in = {out.image, out.y * STRIDE_H + row * DILATION_H - PAD_H, out.x * STRIDE_W + i - PAD_W};
        span[i] = LOAD_PIXEL(X, IN_H, IN_W, in, channel);
    }
}

INLINE pixel run_start(uint run, uint height, uint width) {
    pixel p = pixel_at(run, height, CEIL_DIV(width, RUN));
    p.x *= RUN;
    return p;
}

/* A work-group takes LANES vectors of channels, and RUNS_AT_ONCE runs at a time. */
#define VECTORS (GROUPS / RESULT_WIDTH)
#define RUNS_AT_ONCE (GROUP_SIZE / LANES)
#define GROUP_CHANNELS (LANES * RESULT_WIDTH)

INLINE uint first_channel(void) {
    return GROUP_ID % CEIL_DIV(VECTORS, LANES) * GROUP_CHANNELS;
}

INLINE uint my_share(void) {
    return GROUP_ID / CEIL_DIV(VECTORS, LANES);
}

#if WEIGHT_GRAD

KERNEL {
    BIND_ARGS;
    __local results partial[GROUP_SIZE * TAPS_W];
    const uint runs = IMAGES * OUT_H * CEIL_DIV(OUT_W, RUN);
    uint item = get_local_id(0), split = my_share();
    uint channel = min(first_channel() + item % LANES * RESULT_WIDTH, (uint)GROUPS - RESULT_WIDTH);

    results sums[TAPS];
    UNROLL for (int tap = 0; tap < TAPS; tap++) sums[tap] = 0.0f;
    /* A group's runs lie together, so the rows that they share come from its cache. */
    const uint share = CEIL_DIV(runs, SPLITS), end = min((split + 1) * share, runs);
    NO_UNROLL for (uint run = split * share + item / LANES; run < end; run += RUNS_AT_ONCE) {
        pixel out = run_start(run, OUT_H, OUT_W);
        results dy[RUN], span[SPAN];
        UNROLL for (int i = 0; i < RUN; i++) {
            pixel p = {out.image, out.y, out.x + i};
            dy[i] = LOAD_PIXEL(a, OUT_H, OUT_W, p, channel);
        }
        GPU_UNROLL for (int row = 0; row < TAPS_H; row++) {
            load_span(ARGS, out, row, channel, span);
            UNROLL for (int j = 0; j < TAPS_W * RUN; j++) {
                int i = j / TAPS_W, tap = row * TAPS_W + j % TAPS_W;
                if (WITHIN(out.x + i, OUT_W, RUN))
                    sums[tap] = fma(dy[i], span[i * STRIDE_W + j % TAPS_W * DILATION_W], sums[tap]);
            }
        }
    }

    __local const float *values = (__local const float *)partial;
    GPU_UNROLL for (int row = 0; row < TAPS_H; row++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (int j = 0; j < TAPS_W; j++) partial[j * GROUP_SIZE + item] = sums[row * TAPS_W + j];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint i = item; i < GROUP_CHANNELS * TAPS_W; i += GROUP_SIZE) {
            uint filter = first_channel() + i % GROUP_CHANNELS, j = i / GROUP_CHANNELS;
            float sum = 0.0f;
            for (uint turn = 0; turn < RUNS_AT_ONCE; turn++)
                sum += values[(j * RUNS_AT_ONCE + turn) * GROUP_CHANNELS + i % GROUP_CHANNELS];
            if (filter < GROUPS) epilogue(ARGS, split, filter, row * TAPS_W + j, sum, 0);
        }
    }
}

#else

#if DATA_GRAD
#define RESULT_H IN_H
#define RESULT_W IN_W

/* RUN is a multiple of the stride, so the taps that reach each pixel of a run are the same for all runs. They
 * come from at most SOURCES outputs, of which the last lies LAST_SOURCE after the run's first pixel. */
#define LAST_SOURCE ((RUN - 1 + PAD_W) / STRIDE_W)
#define SOURCES ((RUN - 1 + (TAPS_W - 1) * DILATION_W) / STRIDE_W + 1)

INLINE void add_row(PARAMS, __local const results *weights, pixel in, int row, uint channel,
                    results sums[RUN]) {
    int reach = (int)in.y + PAD_H - row * DILATION_H;
    if (reach % STRIDE_H != 0) return;
    results sources[SOURCES];
    UNROLL for (int i = 0; i < SOURCES; i++) {
        pixel out = {in.image, reach / STRIDE_H, in.x / STRIDE_W + LAST_SOURCE - i};
        sources[i] = LOAD_PIXEL(a, OUT_H, OUT_W, out, channel);
    }
    UNROLL for (int j = 0; j < TAPS_W; j++) {
        UNROLL for (int i = 0; i < RUN; i++) {
            int distance = i + PAD_W - j * DILATION_W;
            if (distance % STRIDE_W == 0)
                sums[i] = fma(sources[LAST_SOURCE - distance / STRIDE_W], weights[j * LANES], sums[i]);
        }
    }
}
#else
#define RESULT_H OUT_H
#define RESULT_W OUT_W

INLINE void add_row(PARAMS, __local const results *weights, pixel out, int row, uint channel,
                    results sums[RUN]) {
    results span[SPAN];
    load_span(ARGS, out, row, channel, span);
    UNROLL for (int j = 0; j < TAPS_W; j++) {
        UNROLL for (int i = 0; i < RUN; i++) sums[i] =
            fma(span[i * STRIDE_W + j * DILATION_W], weights[j * LANES], sums[i]);
    }
}
#endif

GPU_INLINE void convolve_runs(PARAMS, __local const results *weights, uint first_run, uint channel,
                              tile_state *state) {
    NO_UNROLL for (uint turn = 0; turn < TURNS; turn++) {
        pixel first = run_start(first_run + turn * RUNS_AT_ONCE, RESULT_H, RESULT_W);
        if (first.image >= IMAGES || channel >= GROUPS) return;
        results sums[RUN];
        UNROLL for (int i = 0; i < RUN; i++) sums[i] = 0.0f;
        GPU_UNROLL for (int row = 0; row < TAPS_H; row++)
            add_row(ARGS, weights + row * TAPS_W * LANES, first, row, channel, sums);
        UNROLL for (int i = 0; i < RUN; i++) {
            if (WITHIN(first.x + i, RESULT_W, RUN))
                epilogue(ARGS, 0, (first.image * RESULT_H + first.y) * RESULT_W + first.x + i, channel,
                         sums[i], state);
        }
    }
}

KERNEL {
    BIND_ARGS;
    /* In memory a channel's taps are neighbours; here a tap's channels are. */
    __local float4 memory[CEIL_DIV(MAX(TAPS * GROUP_CHANNELS * 4, STATE_BYTES), 16)];
    uint item = get_local_id(0);
    for (uint i = item; i < TAPS * GROUP_CHANNELS; i += GROUP_SIZE) {
        uint at = first_channel() * TAPS + i;
        ((__local float *)memory)[i % TAPS * GROUP_CHANNELS + i / TAPS] = at < GROUPS * TAPS ? b[at] : 0.0f;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    uint channel = first_channel() + item % LANES * RESULT_WIDTH;
    tile_state state = {0};
    convolve_runs(ARGS, (__local const results *)memory + item % LANES,
                  my_share() * TURNS * RUNS_AT_ONCE + item / LANES, channel, &state);
    end_reductions(ARGS, memory, state, my_share(), first_channel() / GROUP_CHANNELS, channel / RESULT_WIDTH);
}

#endif
