/* A matrix product with one item for each result. It needs nothing of a device, and is slow. A_MATRIX, A_ROW
 * and A_STEP are the strides of `a` along the batch, the rows and the sum; those of `b` are alike. */

/* A long sum loses fewer digits in runs. */
#define RUN 256

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) {
        idx matrix = item / COLUMNS / ROWS;
        const __global float *left = a + matrix * A_MATRIX + item / COLUMNS % ROWS * A_ROW;
        const __global float *right = b + matrix * B_MATRIX + item % COLUMNS * B_COLUMN;
        float total = 0;
        for (idx k = 0; k < DEPTH;) {
            float sum = 0;
            for (idx end = k + min(DEPTH - k, (idx)RUN); k < end; k++)
                sum += left[k * A_STEP] * right[k * B_STEP];
            total += sum;
        }
        y[item] = total;
    }
}
