/* Convolutions in which each channel has one filter of its own. There is no sum over channels for a GEMM to
 * speed up, and memory sets the pace. So a work-item takes RESULT_WIDTH channels of a small block of pixels,
 * and loads each pixel under that block once. All indices within a block are constants.
 *
 * DATA_GRAD, WEIGHT_GRAD   which of the three kernels this is
 * BLOCK_H, BLOCK_W         a block's size; in a data gradient they are multiples of the stride
 * LANES                    the work-items side by side, which take neighbouring channels
 * SPLITS                   the groups that share a channel's weight gradient
 *
 * window.cl has the macros of the convolution. Images have 32 or 16 bits. */
#include "gpu/narrow.cl"
#include "gpu/window.cl"

#include "codegen/tile_states.cl"

/* Blocks cover the RESULT images, and read a span of the SOURCE images. Along the axis H or W, the pixel
 * numbered `i` in a block takes `tap` from the pixel numbered SPAN_INDEX() in the span, or from none if that
 * is negative. */
#if DATA_GRAD
#define RESULT(axis) IN_##axis
#define SOURCE(axis) OUT_##axis
#define BACK(axis) (((TAPS_##axis - 1) * DILATION_##axis - PAD_##axis) / STRIDE_##axis)
#define SPAN(axis) ((BLOCK_##axis - 1 + PAD_##axis) / STRIDE_##axis + BACK(axis) + 1)
#define SPAN_START(axis, first) ((first) / STRIDE_##axis - BACK(axis))
#define DISTANCE(axis, i, tap) ((i) + PAD_##axis - (tap)*DILATION_##axis)
#define SPAN_INDEX(axis, i, tap)                                                                             \
    (DISTANCE(axis, i, tap) % STRIDE_##axis ? -1 : DISTANCE(axis, i, tap) / STRIDE_##axis + BACK(axis))
#else
#define RESULT(axis) OUT_##axis
#define SOURCE(axis) IN_##axis
#define SPAN(axis) ((BLOCK_##axis - 1) * STRIDE_##axis + (TAPS_##axis - 1) * DILATION_##axis + 1)
#define SPAN_START(axis, first) ((first)*STRIDE_##axis - PAD_##axis)
#define SPAN_INDEX(axis, i, tap) ((i)*STRIDE_##axis + (tap)*DILATION_##axis)
#endif
#define BLOCKS(axis) CEIL_DIV(RESULT(axis), BLOCK_##axis)

/* Zeros outside. A branch around a load would keep the next load from starting before this one has arrived.
 */
INLINE uint4 load_if(__global const uchar *from, int bytes, bool inside) {
    uint x = 0, y = 0, z = 0, w = 0;
#if NVIDIA_SM
#define LOAD_IF(form)                                                                                        \
    asm("{ .reg .pred p; setp.ne.u32 p, %5, 0; @p ld.global.nc." form ", [%4]; }"                            \
        : "+r"(x), "+r"(y), "+r"(z), "+r"(w)                                                                 \
        : "l"(from), "r"((uint)inside))
    if (bytes == 2) LOAD_IF("u16 %0");
    if (bytes == 4) LOAD_IF("u32 %0");
    if (bytes == 8) LOAD_IF("v2.u32 {%0, %1}");
    if (bytes == 16) LOAD_IF("v4.u32 {%0, %1, %2, %3}");
    return (uint4)(x, y, z, w);
#else
    if (!inside) return 0;
    if (bytes == 2) return (uint4)(*(__global const ushort *)from, y, z, w);
    if (bytes == 4) return (uint4)(*(__global const uint *)from, y, z, w);
    return bytes == 8 ? (uint4)(*(__global const uint2 *)from, z, w) : *(__global const uint4 *)from;
#endif
}

#define FIRST_1(v) (v).x
#define FIRST_2(v) (v).lo
#define FIRST_4(v) (v)

/* The pixel `down` and `right` of `corner`, which may lie in the padding. That distance is a constant, and so
 * costs no arithmetic. */
INLINE results load_pixel(__global const void *images, int bytes, uint height, uint width, pixel corner,
                          int down, int right, uint channel) {
    const int start = (int)(((corner.image * height + corner.y) * width + corner.x) * GROUPS + channel);
    __global const uchar *from = (__global const uchar *)images + (long)start * bytes;
    const uint4 raw = load_if(from + (long)(down * width + right) * GROUPS * bytes, RESULT_WIDTH * bytes,
                              (corner.y + down < height) & (corner.x + right < width));
    const float4 values = bytes == 4 ? as_float4(raw) : (float4)(widen_pair(raw.x), widen_pair(raw.y));
    return PASTE(FIRST_, RESULT_WIDTH)(values);
}

#define LOAD_PIXEL(images, ...) load_pixel(images, sizeof *(images), __VA_ARGS__)

INLINE void load_span_row(PARAMS, pixel first, int row, uint channel, results span[MAX(SPAN(W), 1)]) {
    const pixel corner = {first.image, SPAN_START(H, first.y), SPAN_START(W, first.x)};
    UNROLL for (int i = 0; i < SPAN(W); i++) {
#if WEIGHT_GRAD
        span[i] = LOAD_PIXEL(b, SOURCE(H), SOURCE(W), corner, row, i, channel);
#else
        span[i] = LOAD_PIXEL(a, SOURCE(H), SOURCE(W), corner, row, i, channel);
#endif
    }
}

INLINE pixel block_start(PARAMS, uint block) {
    pixel p = pixel_at(block, BLOCKS(H), BLOCKS(W));
    p.y *= BLOCK_H;
    p.x *= BLOCK_W;
    return p;
}

#define RESULT_PIXEL(first, y_, x_) ((first.image * RESULT(H) + first.y + (y_)) * RESULT(W) + first.x + (x_))
#define IS_RESULT(first, y_, x_)                                                                             \
    (WITHIN(first.y + (y_), RESULT(H), BLOCK_H) && WITHIN(first.x + (x_), RESULT(W), BLOCK_W))

/* A work-group takes LANES vectors of channels, and BLOCKS_AT_ONCE blocks at a time. Its blocks lie together,
 * so what they share comes from its cache. */
#define VECTORS (GROUPS / RESULT_WIDTH)
#define BLOCKS_AT_ONCE (GROUP_SIZE / LANES)
#define GROUP_CHANNELS (LANES * RESULT_WIDTH)

INLINE uint first_channel(void) {
    return GROUP_ID % CEIL_DIV(VECTORS, LANES) * GROUP_CHANNELS;
}

INLINE uint my_share(void) {
    return GROUP_ID / CEIL_DIV(VECTORS, LANES);
}

#if WEIGHT_GRAD

GPU_INLINE void add_blocks(PARAMS, uint block, uint end, uint channel, results sums[TAPS]) {
    NO_UNROLL for (; block < end; block += BLOCKS_AT_ONCE) {
        pixel first = block_start(ARGS, block);
        results dy[BLOCK_H][BLOCK_W], span[SPAN(W)];
        GPU_UNROLL for (int i = 0; i < BLOCK_H * BLOCK_W; i++) {
            dy[i / BLOCK_W][i % BLOCK_W] =
                LOAD_PIXEL(a, OUT_H, OUT_W, first, i / BLOCK_W, i % BLOCK_W, channel);
        }
        GPU_UNROLL for (int row = 0; row < SPAN(H); row++) {
            load_span_row(ARGS, first, row, channel, span);
            GPU_UNROLL for (int y = 0; y < BLOCK_H; y++) {
                int down = (row - y * STRIDE_H) / DILATION_H;
                if (down < 0 || down >= TAPS_H || SPAN_INDEX(H, y, down) != row) continue;
                GPU_UNROLL for (int i = 0; i < BLOCK_W * TAPS_W; i++) {
                    int x = i / TAPS_W, right = i % TAPS_W, tap = down * TAPS_W + right;
                    if (IS_RESULT(first, y, x))
                        sums[tap] = fma(dy[y][x], span[SPAN_INDEX(W, x, right)], sums[tap]);
                }
            }
        }
    }
}

GPU_INLINE void deliver_tap_row(PARAMS, __local const float *partial, uint item, uint split,
                                uint first_filter, int down) {
    for (uint i = item; i < GROUP_CHANNELS * TAPS_W; i += GROUP_SIZE) {
        uint filter = first_filter + i % GROUP_CHANNELS, right = i / GROUP_CHANNELS;
        float sum = 0.0f;
        for (uint turn = 0; turn < BLOCKS_AT_ONCE; turn++)
            sum += partial[(right * BLOCKS_AT_ONCE + turn) * GROUP_CHANNELS + i % GROUP_CHANNELS];
        if (filter < GROUPS) epilogue(ARGS, split, filter, down * TAPS_W + right, sum, 0);
    }
}

KERNEL {
    BIND_ARGS;
    __local results partial[GROUP_SIZE * TAPS_W];
    const uint blocks = IMAGES * BLOCKS(H) * BLOCKS(W),
               share = CEIL_DIV(CEIL_DIV(blocks, SPLITS), BLOCKS_AT_ONCE) * BLOCKS_AT_ONCE;
    uint item = get_local_id(0), split = my_share();
    uint channel = min(first_channel() + item % LANES * RESULT_WIDTH, (uint)GROUPS - RESULT_WIDTH);
    results sums[TAPS];
    UNROLL for (int tap = 0; tap < TAPS; tap++) sums[tap] = 0.0f;
    add_blocks(ARGS, split * share + item / LANES, min((split + 1) * share, blocks), channel, sums);

    GPU_UNROLL for (int down = 0; down < TAPS_H; down++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        UNROLL for (int j = 0; j < TAPS_W; j++) partial[j * GROUP_SIZE + item] = sums[down * TAPS_W + j];
        barrier(CLK_LOCAL_MEM_FENCE);
        deliver_tap_row(ARGS, (__local const float *)partial, item, split, first_channel(), down);
    }
}

#else

INLINE void add_span_row(const results *span, int row, __local const results *weights,
                         results sums[BLOCK_H][BLOCK_W]) {
    GPU_UNROLL for (int i = 0; i < BLOCK_H * TAPS_H; i++) {
        int y = i / TAPS_H, down = i % TAPS_H;
        if (SPAN_INDEX(H, y, down) != row) continue;
        GPU_UNROLL for (int j = 0; j < TAPS_W * BLOCK_W; j++) {
            int x = j % BLOCK_W, right = j / BLOCK_W, at = SPAN_INDEX(W, x, right);
            if (at >= 0) sums[y][x] = fma(span[at], weights[(down * TAPS_W + right) * LANES], sums[y][x]);
        }
    }
}

GPU_INLINE void convolve_block(PARAMS, __local const results *weights, uint block, uint channel,
                               tile_state *state) {
    pixel first = block_start(ARGS, block);
    if (first.image >= IMAGES || channel >= GROUPS) return;
    results sums[BLOCK_H][BLOCK_W], span[MAX(SPAN(W), 1)];
    UNROLL for (int i = 0; i < BLOCK_H * BLOCK_W; i++) sums[i / BLOCK_W][i % BLOCK_W] = 0.0f;
    GPU_UNROLL for (int row = 0; row < SPAN(H); row++) {
        load_span_row(ARGS, first, row, channel, span);
        add_span_row(span, row, weights, sums);
    }
    GPU_UNROLL for (int i = 0; i < BLOCK_H * BLOCK_W; i++) {
        uint y = i / BLOCK_W, x = i % BLOCK_W;
        if (IS_RESULT(first, y, x)) epilogue(ARGS, 0, RESULT_PIXEL(first, y, x), channel, sums[y][x], state);
    }
}

KERNEL {
    BIND_ARGS;
    /* In memory a channel's taps are neighbours; here a tap's channels are. */
    __local float4 memory[CEIL_DIV(MAX(TAPS * GROUP_CHANNELS * 4, STATE_BYTES), 16)];
    uint item = get_local_id(0);
    GPU_UNROLL for (uint turn = 0; turn < CEIL_DIV(TAPS * GROUP_CHANNELS, GROUP_SIZE); turn++) {
        uint i = min(item + turn * GROUP_SIZE, (uint)TAPS * GROUP_CHANNELS - 1);
        float weight = b[min(first_channel() * TAPS + i, (uint)GROUPS * TAPS - 1)];
        if (i == item + turn * GROUP_SIZE)
            ((__local float *)memory)[i % TAPS * GROUP_CHANNELS + i / TAPS] = weight;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    uint channel = first_channel() + item % LANES * RESULT_WIDTH;
    tile_state state = {0};
    convolve_block(ARGS, (__local const results *)memory + item % LANES,
                   my_share() * BLOCKS_AT_ONCE + item / LANES, channel, &state);
    end_reductions(ARGS, memory, state, my_share(), first_channel() / GROUP_CHANNELS, channel / RESULT_WIDTH);
}

#endif
