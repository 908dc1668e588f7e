/* Some nodes and all that they are computed from, found in a time that does not depend on the rest of their
 * graph. A zeroed struct is empty. */
#ifndef HK_ANCESTRY_H
#define HK_ANCESTRY_H

#include "core/graph/graph.h"

typedef struct hk_ancestry {
    husk_tensor **nodes;
    int count, capacity;
    hk_index index; /* until it is sorted */
} hk_ancestry;

/* Adds a node without its inputs, and so ends later searches there. */
husk_status hk_ancestry_stop_at(hk_ancestry *ancestry, husk_tensor *node);
husk_status hk_ancestry_add(hk_ancestry *ancestry, husk_tensor *node);

/* Ends the adding, and puts the nodes into the order of their graph. */
void hk_ancestry_sort(hk_ancestry *ancestry);
/* A node's place in the sorted list, or -1. */
int hk_ancestry_place(const hk_ancestry *ancestry, const husk_tensor *node);

void hk_ancestry_free(hk_ancestry *ancestry);

#endif
