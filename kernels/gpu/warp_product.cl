/* Products of a warp's 16 rows with a TILE of rows of floats in local memory.
 *
 * TILE           rows of the right operand, a multiple of 8
 * TENSOR_CORES   whether to multiply in TF32. Other devices than NVIDIA's then imitate the instruction. */
#ifndef GPU_WARP_PRODUCT_CL
#define GPU_WARP_PRODUCT_CL
#include "gpu/warp_rows.cl"

/* Rows in local memory lie so far apart, which spreads them over the banks. */
#define PITCH(width) (BLOCKS(width) * 8 + 4)
#define LOCAL_FLOATS(name, count) __local float name[count] __attribute__((aligned(16)))

#if TENSOR_CORES

/* What the group needs of local memory to pass operands between lanes. */
#define EXCHANGE_FLOATS (NVIDIA_SM >= 80 ? 4 : 6 * GROUP_SIZE)

/* Tensor cores ignore the low 13 bits, so adding half of the last place rounds. */
INLINE float operand(float x) {
    return isnan(x) ? x : as_float((as_uint(x) + 0x1000u) & ~0x1fffu);
}

/* sum += a b, where the lane has rows c and c + 1 of b's column r. */
INLINE float4 multiply_block(volatile __local float *exchange, float4 a, float2 b, float4 sum) {
#if NVIDIA_SM >= 80
    float x = sum.x, y = sum.y, z = sum.z, w = sum.w;
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
                 "{%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(x), "+f"(y), "+f"(z), "+f"(w)
                 : "r"(as_uint(a.x)), "r"(as_uint(a.z)), "r"(as_uint(a.y)), "r"(as_uint(a.w)),
                   "r"(as_uint(b.x)), "r"(as_uint(b.y)));
    return (float4)(x, y, z, w);
#else
    volatile __local float *own = exchange + 6 * get_local_id(0), *warp = own - 6 * LANE;
    own[0] = a.x, own[1] = a.y, own[2] = a.z, own[3] = a.w, own[4] = b.x, own[5] = b.y;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < 8; k++) {
        volatile __local float *left = warp + 6 * (LANE_ROW * 4 + k / 2) + k % 2,
                               *right = warp + 6 * (LANE_COLUMN * 4 + k / 2) + 4 + k % 2;
        sum +=
            (float4)(left[0], left[0], left[2], left[2]) * (float4)(right[0], right[24], right[0], right[24]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    return sum;
#endif
}

/* The warp's own rows stay in registers. In each block a lane has columns l and l + 4, with l = lane % 4, so
 * that the lanes read the tile from different banks. */
typedef const float4 *own_rows;

/* products = the own rows times the transpose of the tile. */
INLINE void dot_rows(__local float *exchange, float4 *products, own_rows own, __local const float *tile,
                     int width) {
    EACH_BLOCK(j, TILE) products[j] = 0;
    EACH_BLOCK(k, width) {
        EACH_BLOCK(j, TILE) {
            __local const float *right = tile + (8 * j + LANE_ROW) * PITCH(width) + 8 * k + LANE % 4;
            products[j] = multiply_block(exchange, own[k], (float2)(right[0], right[4]), products[j]);
        }
    }
}

/* sums += the factors times the tile. */
INLINE void mix_rows(__local float *exchange, float4 *sums, const float4 *factors, __local const float *tile,
                     int width) {
    EACH_BLOCK(k, TILE) {
        const float4 left = (float4)(operand(factors[k].x), operand(factors[k].y), operand(factors[k].z),
                                     operand(factors[k].w));
        EACH_BLOCK(j, width) {
            __local const float *right = tile + (8 * k + LANE_COLUMN) * PITCH(width) + 8 * j + LANE_ROW;
            sums[j] = multiply_block(exchange, left, (float2)(right[0], right[PITCH(width)]), sums[j]);
        }
    }
}

#else

#define EXCHANGE_FLOATS (GROUP_ROWS * PITCH(TILE))
#define operand(x) (x)
#define LOCAL_VECTOR(count, pointer) (*(__local float##count *)(pointer))

/* The own rows of the whole group lie in local memory. */
typedef __local const float *own_rows;

INLINE float add_products(float4 a, float4 b, float sum) {
    return fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, fma(a.x, b.x, sum))));
}

INLINE void dot_rows(__local float *exchange, float4 *products, own_rows own, __local const float *tile,
                     int width) {
    own += (WARP_ROW + LANE_ROW) * PITCH(width);
    tile += LANE_COLUMN * PITCH(width);
    EACH_BLOCK(j, TILE) products[j] = 0;
    for (int k = 0; k < width; k += 4) {
        const float4 upper = LOCAL_VECTOR(4, own + k), lower = LOCAL_VECTOR(4, own + 8 * PITCH(width) + k);
        EACH_BLOCK(j, TILE) {
            const float4 even = LOCAL_VECTOR(4, tile + 8 * j * PITCH(width) + k),
                         odd = LOCAL_VECTOR(4, tile + (8 * j + 1) * PITCH(width) + k), p = products[j];
            products[j] = (float4)(add_products(upper, even, p.x), add_products(upper, odd, p.y),
                                   add_products(lower, even, p.z), add_products(lower, odd, p.w));
        }
    }
}

INLINE void mix_rows(__local float *exchange, float4 *sums, const float4 *factors, __local const float *tile,
                     int width) {
    __local float *upper = exchange + (WARP_ROW + LANE_ROW) * PITCH(TILE), *lower = upper + 8 * PITCH(TILE);
    barrier(CLK_LOCAL_MEM_FENCE);
    EACH_BLOCK(k, TILE) {
        LOCAL_VECTOR(2, upper + 8 * k + LANE_COLUMN) = factors[k].lo;
        LOCAL_VECTOR(2, lower + 8 * k + LANE_COLUMN) = factors[k].hi;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int k = 0; k < TILE; k++) {
        const float4 left = (float4)(upper[k], upper[k], lower[k], lower[k]);
        EACH_BLOCK(j, width)
        sums[j] = fma(left, LOCAL_VECTOR(2, tile + k * PITCH(width) + 8 * j + LANE_COLUMN).xyxy, sums[j]);
    }
}

#endif

#endif
