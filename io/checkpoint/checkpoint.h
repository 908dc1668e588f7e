/* The .husk file: a graph, its variables and model info, and whatever a trainer adds to go on from there. */
#ifndef HK_CHECKPOINT_H
#define HK_CHECKPOINT_H

#include "core/graph/graph.h"
#include "io/file.h"

/* Bytes that only their writer understands. It gives them a byte order and a version of their own. */
typedef struct hk_record {
    const char *name;
    const void *data;
    size_t bytes;
} hk_record;

/* A variable that is not part of the graph, such as an optimizer's. Its name cannot clash with the graph's.
 */
typedef struct hk_state {
    const char *name;
    hk_variable *variable;
} hk_state;

typedef struct hk_checkpoint_extras {
    const hk_record *records;
    int record_count;
    const hk_state *state;
    int state_count;
} hk_checkpoint_extras;

/* Waits for the graph, failing on a fault, then atomically writes its outputs and all that they need, every
 * named parameter and variable, its seed, random counter and model info. `extras` may be NULL. */
husk_status hk_checkpoint_write(husk_graph *graph, hk_destination to, const hk_checkpoint_extras *extras);

static inline husk_status hk_checkpoint_save(husk_graph *graph, const char *path,
                                             const hk_checkpoint_extras *extras) {
    return hk_checkpoint_write(graph, (hk_destination){.path = path}, extras);
}

/* Whether a file starts like a checkpoint. */
bool hk_is_checkpoint(const uint8_t *data, size_t size);
/* Builds the graph of `file` in the empty `graph`, and frees `file`. */
husk_status hk_checkpoint_load(husk_graph *graph, const char *path, hk_bytes file);

typedef struct hk_checkpoint hk_checkpoint;

/* Checks the header. Each tensor's checksum is checked when it is used. */
hk_checkpoint *hk_checkpoint_open(const char *path);
void hk_checkpoint_close(hk_checkpoint *checkpoint);

/* The record of that name, valid until the checkpoint is closed. Its `data` is NULL if there is none. */
hk_record hk_checkpoint_record(const hk_checkpoint *checkpoint, const char *name);

/* Builds the stored graph, with its values and model info, in the empty `graph`. */
husk_status hk_checkpoint_build(const hk_checkpoint *checkpoint, husk_graph *graph);

/* Gives the graph the stored model info alone, if there is any. */
husk_status hk_checkpoint_read_info(const hk_checkpoint *checkpoint, husk_graph *graph);

/* For resuming: sets the parameters, variables, seed and random counter of a graph like the stored one, and
 * each of `state`. Anything missing, damaged or of another shape fails before a value changes. */
husk_status hk_checkpoint_restore(const hk_checkpoint *checkpoint, husk_graph *graph, const hk_state *state,
                                  int state_count);

#endif
