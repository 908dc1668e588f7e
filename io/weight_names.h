/* Finding a weight by its name, where a wrapper has put a prefix before the names of one side. PyTorch's
 * DataParallel adds "module.", torch.compile "_orig_mod.", and a training harness "model." or the like. */
#ifndef HK_WEIGHT_NAMES_H
#define HK_WEIGHT_NAMES_H

#include "husk/graph.h"

#define HK_PREFIX_BYTES 128

/* Both are empty if the names agree as they are, or if no one pair makes most of them agree. */
typedef struct hk_prefixes {
    char model[HK_PREFIX_BYTES], file[HK_PREFIX_BYTES];
} hk_prefixes;

hk_prefixes hk_find_prefixes(const husk_graph *model, const husk_graph *file);

/* The parameter or variable called `name` once its prefix `from` is replaced by `to`, or NULL. */
husk_tensor *hk_find_renamed(const husk_graph *graph, const char *name, const char *from, const char *to);

#endif
