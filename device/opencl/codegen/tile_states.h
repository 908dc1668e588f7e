/* Reductions to channels in the epilogue of a kernel of the gpu family, which spares a pass over its result.
 * Each work-group leaves one state for each channel of its tile, and those are merged afterwards.
 * kernels/codegen/tile_states.cl is the kernel's side. */
#ifndef HK_CL_TILE_STATES_H
#define HK_CL_TILE_STATES_H

#include "device/opencl/codegen/kernel.h"

typedef struct hk_cl_tile_states {
    /* The kernel's emitter fills these in. */
    hk_size count; /* the tiles that share a channel */
    int width;     /* the channels in one state */
    int lanes;     /* the work-items side by side, which take different channels */
    int group_size;
    int64_t channel_tiles; /* the tiles side by side */

    hk_cl_scratch memory;
    bool are_merged_by_kernel; /* by its last group to end, which saves a launch */
} hk_cl_tile_states;

/* How many reductions a kernel with such groups has local memory for: its traits' `channel_reductions`. */
int hk_cl_room_for_reductions(const husk_tensor *node, int64_t local_bytes, int64_t group_size);

/* Like hk_cl_epilogue(), but the function ends with one more parameter, a `tile_state *` to which it adds its
 * terms. It may be called for a fusion group without reductions too. */
void hk_cl_reducing_epilogue(hk_cl_builder *builder, const hk_cl_coordinates *coordinates,
                             hk_cl_tile_states *tiles);
/* After the kernel's own launch: adds what is left to launch. */
husk_status hk_cl_merge_tile_states(const hk_cl_job *job, const hk_cl_tile_states *tiles);

/* (nothing, channel) over the results of the job's reductions. */
hk_cl_coordinates hk_cl_channel_coordinates(const hk_cl_job *job);

#endif
