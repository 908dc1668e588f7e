/* Fusion cuts a program into fusion groups, each of which becomes one launch. It has three steps:
 *
 * 1. sink.c walks backwards, and lets each map sink into its user: the user computes it, and it is never
 * stored. A cheap map sinks into all of its users. A node that does not sink is a *root*: a kernel, a
 * reduction, or a map that several others read.
 * 2. fuse.c walks forwards, and puts each root, with the maps that sank into it, into a fusion group.
 * 3. fusion_groups.c lists each group's nodes and operands in the schedule, in the order of running.
 *
 * Take y = relu(conv(x) + bias), where two later kernels read y. The sum sinks into the ReLU. The ReLU is a
 * root, and joins the convolution's group as its epilogue. So one launch reads x and the weights, and stores
 * only y.
 *
 * Sinking comes first because it keeps the maps of a backward pass beside their users. If they joined their
 * producers in the forward pass, their results would have to be stored until then. */
#ifndef HK_FUSION_H
#define HK_FUSION_H

#include "core/compiler/schedule_passes.h"

#define HK_NONE (-1)

/* This bounds the time that one program takes to build. */
#define HK_MAX_FUSED_NODES 256

typedef struct hk_fusion_node {
    bool sunk;
    /* For a root: upper bounds on the tensors that it and its sunk maps touch, and on their number. */
    int operands, size;
    bool after_reduction; /* a reduction, or a map that works on the results of its group's reductions */
    int next_root;        /* the id of the next root in the same group, or HK_NONE */
    int last_reducer;     /* the latest group whose reductions read this node, or HK_NONE */
    int last_group;       /* the latest group that reads or computes it, or HK_NONE */
    int visit;            /* equals hk_fuser.visit once the current collection has met it */
} hk_fusion_node;

/* A fusion group that is still taking roots. */
typedef struct hk_open_group {
    hk_fusion_group fusion;
    int position;   /* groups run in the order of this number, which is the id of one of their roots */
    int first_root; /* the start of the chain of next_root */
    int operands, size;
    bool has_users;               /* another group reads its results, so it can no longer move later */
    const husk_tensor *reduction; /* one of its reductions, which are all alike; or NULL */
    int reduction_count;
} hk_open_group;

typedef struct hk_fuser {
    hk_schedule *schedule;
    husk_graph *graph;
    int max_operands;
    bool repeats_activations;
    hk_fusion_node *nodes; /* by id */
    hk_open_group *groups;
    int group_count;

    /* The current collection: sunk maps, and the other nodes that those or their roots read. */
    hk_node_list members, operands;
    int source_count; /* constants and random numbers, which are in neither list */
    int visit;
} hk_fuser;

static inline hk_value *hk_fused_value(const hk_fuser *pass, const husk_tensor *node) {
    return &pass->schedule->values[node->id];
}

/* A tensor of the shape that a root loops over. */
static inline const husk_tensor *hk_domain_of(const husk_tensor *root) {
    return hk_is(root, HK_REDUCE) ? root->inputs[0] : root;
}

/* Step 1. Fills in pass->nodes. */
husk_status hk_sink_maps(hk_fuser *pass);

/* Starts an empty collection. */
void hk_begin_collecting(hk_fuser *pass);
/* Adds the maps that sank into `root` to pass->members, and all else that they read to pass->operands. */
void hk_collect(hk_fuser *pass, const husk_tensor *root);

/* Step 3. */
husk_status hk_write_fusion_groups(hk_fuser *pass);

#endif
