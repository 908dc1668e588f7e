/* A warp, which is 32 consecutive work-items, owns 16 rows of a matrix. They lie in blocks of 8 columns. With
 * r = lane / 4 and c = lane % 4 * 2, a lane holds columns c and c + 1 of row r in the `lo` of a block, and
 * those of row r + 8 in its `hi`. That is how tensor cores leave their sums. Since the order of a sum's terms
 * is free, they can take a left operand in that form too. */
#ifndef GPU_WARP_ROWS_CL
#define GPU_WARP_ROWS_CL

#define LANE ((int)get_local_id(0) % 32)
#define LANE_ROW (LANE / 4)
#define LANE_COLUMN (LANE % 4 * 2)
#define WARP_ROW ((int)get_local_id(0) / 32 * 16)
#define GROUP_ROWS (GROUP_SIZE / 2)

#define BLOCKS(width) CEIL_DIV(width, 8)

#if TENSOR_CORES && NVIDIA_SM < 80
#define EACH_BLOCK(i, width) _Pragma("nounroll") for (int i = 0; i < BLOCKS(width); i++)
#else
#define EACH_BLOCK(i, width) UNROLL for (int i = 0; i < BLOCKS(width); i++)
#endif

#endif
