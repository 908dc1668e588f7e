/* Runs an op that a program defined. The host appends its shapes, its attributes and then its source.
 *
 * INPUT_PARAMETERS, INPUT_ARGUMENTS   its inputs, as `compute` declares them and as they are passed */
#ifndef CUSTOM_ITEMS_CL
#define CUSTOM_ITEMS_CL

void compute(long item, __global float *y, INPUT_PARAMETERS);

KERNEL {
    BIND_ARGS;
    FOR_EACH_ITEM(item) compute(item, husk_result, INPUT_ARGUMENTS);
}

#define RANK(operand) ((int)husk_shapes[operand][0])
#define COUNT(operand) husk_shapes[operand][1]
#define DIM(operand, axis) husk_shapes[operand][2 + (axis)]
#define ATTRS(type) ((__constant type *)husk_attrs)

/* Names that a program may well want for itself. Every new macro of the prelude or the builder belongs here.
 */
#undef idx
#undef END_STREAMS
#undef GROUP_ID
#undef LINE_FLOATS
#undef STREAM

#endif
