/* A convolution in groups of a few channels runs like a depthwise one, once for each member of a group.
 *
 * MEMBERS   the channels of a group: 1, or a power of two up to WIDTH */
#ifndef CPU_MEMBERS_CL
#define CPU_MEMBERS_CL

#include "cpu/vector.cl"

#define EACH_MEMBER(member) UNROLL for (int member = 0; member < MEMBERS; member++)

/* Each lane gets that member of its own group. */
INLINE vec load_member(source from, int member) {
#if MEMBERS == 1
    return load(from);
#else
    union {
        vec whole;
        float lanes[WIDTH];
    } all = {load(from)}, chosen;
    UNROLL for (int i = 0; i < WIDTH; i++) chosen.lanes[i] = all.lanes[i / MEMBERS * MEMBERS + member];
    return chosen.whole;
#endif
}

#endif
