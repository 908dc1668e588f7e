/* The sum of a vector of WIDTH floats, by halves: one lane after another would take four times as long. */
#ifndef CODEGEN_SUM_OF_LANES_CL
#define CODEGEN_SUM_OF_LANES_CL

INLINE float sum_of_lanes(VECTOR(float, WIDTH) values) {
#if WIDTH == 1
    return values;
#else
#if WIDTH == 16
    const float8 eight = values.lo + values.hi;
    const float4 four = eight.lo + eight.hi;
#elif WIDTH == 8
    const float4 four = values.lo + values.hi;
#else
    const float4 four = values;
#endif
    return (four.x + four.z) + (four.y + four.w);
#endif
}

#endif
