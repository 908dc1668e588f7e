/* A model as other programs get it: with its scaling as ops of the graph, and its names in plain text. */
#ifndef HK_EXPORT_H
#define HK_EXPORT_H

#include "core/graph/graph.h"

/* A graph that shares the model's variables, takes unscaled samples and gives targets in their own units.
 * NULL on failure. */
husk_graph *hk_graph_with_scaling(const husk_graph *model);

#define HK_MOST_NOTES 5

typedef struct hk_note {
    const char *key;
    char *value;
} hk_note;

/* What another program must know to use the model: its input, its label column, and JSON lists of the
 * names of its classes and features. The values lie in `pool`. */
husk_status hk_model_notes(const husk_graph *model, hk_pool *pool, hk_note notes[HK_MOST_NOTES], int *count);

#endif
