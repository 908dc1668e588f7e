/* Generating the state of a fusion group's reductions, and the functions on it. kernels/codegen/reduce.cl has
 * the macros for each kind of reduction. */
#ifndef HK_CL_ACCUMULATOR_H
#define HK_CL_ACCUMULATOR_H

#include "device/opencl/codegen/function.h"

/* An upper bound for the size of a state, padding included. */
int64_t hk_cl_state_bytes(const hk_fusion_group *fusion, int width);

/* `state<width>`, with `close<width>`, which ends a block of terms, and `merge<width>`, which joins two
 * closed states. */
void hk_cl_emit_state(hk_cl_builder *builder, int width);
/* Within `function`: puts the terms at its place into the state `s`. `action` is "start", "add" or "take". */
void hk_cl_emit_terms(hk_cl_function *function, const char *action);
/* `lane_of(t, lane)`: one lane of a `state<width>`. */
void hk_cl_emit_lane_of(hk_cl_builder *builder, int width);
/* `finish(ARGS, outer, inner, s)` turns a state into results, and runs their maps. */
void hk_cl_emit_finish(hk_cl_builder *builder, const hk_cl_coordinates *results, int width);

#endif
