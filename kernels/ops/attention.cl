/* What the attention kernels of both families share. A `head` counts through all samples.
 *
 * GRADIENT                           whether `result` is dq, and not the attention itself
 * HEADS, QUERIES, KEYS               the sizes, with KEY_WIDTH and VALUE_WIDTH
 * scale, CAUSAL, ZERO_MASKED_ROWS    as in hk_attention_attrs
 * HAS_MASK, mask                     with the steps MASK_SAMPLE, MASK_HEAD, MASK_QUERY and MASK_KEY
 * q, k, v, dy                        each with steps such as q_sample, q_position, q_head and q_column
 * LOAD_WIDTH                         elements that are loaded from those at once; they are aligned
 * statistics                         written if KEEPS_STATISTICS, and read by the gradient
 * y                                  the attention's result, for the gradient
 * JOINED                             whether `result` holds dq, dk and dv side by side
 * dk, dv                             written if KEEPS_DK and KEEPS_DV
 *
 * With weights p = softmax(scores), the gradient of the scores is p (dy v' - offset), where a query's offset
 * is its dy times its y. */
#ifndef ATTENTION_CL
#define ATTENTION_CL

#define ROWS_OF(x, head) (x + (head) / HEADS * x##_sample + (head) % HEADS * x##_head)
#define PIECE_OF_(x, rows, position, column)                                                                 \
    (*(const __global VECTOR(float, LOAD_WIDTH) *)((rows) + (position)*x##_position +                        \
                                                   (column) * (LOAD_WIDTH > 1 ? 1 : x##_column)))
#define PIECE_OF(x, head, position, column) PIECE_OF_(x, ROWS_OF(x, head), position, column)

/* Among the rows of a tensor [n, length, heads, ...]. */
#define ROW_INDEX(head, position, length) (((head) / HEADS * (length) + (position)) * HEADS + (head) % HEADS)
/* The same for a result. */
#define RESULT_ROW(head, position, length)                                                                   \
    (((head) / HEADS * (length) + (position)) * (JOINED ? 3 : 1) * HEADS + (head) % HEADS)
#if JOINED
#define KEEPS_DK 1
#define KEEPS_DV 1
#define DK (result + HEADS * KEY_WIDTH)
#define DV (result + 2 * HEADS * KEY_WIDTH)
#else
#define DK dk
#define DV dv
#endif
#define MASK_OF(head) (mask + (head) / HEADS * MASK_SAMPLE + (head) % HEADS * MASK_HEAD)

/* What is taken off the scores before exp(), given the largest so far. */
#define SHIFT(largest) ((largest) == -INFINITY ? 0.0f : (largest))
#define INVERSE(total) (ZERO_MASKED_ROWS ? ((total) == 0.0f ? 0.0f : 1.0f / (total)) : 1.0f / (total))

#endif
