/* What a classifier's output holds, judged by the op that it ends in. */
#ifndef HK_SCORES_H
#define HK_SCORES_H

#include "core/graph/graph.h"

typedef enum hk_score_kind {
    HK_SCORES_LOGITS,
    HK_SCORES_SOFTMAX, /* probabilities that add up to 1 */
    HK_SCORES_SIGMOID  /* a probability for each class on its own; a lone one is that of the second of two */
} hk_score_kind;

/* `logits`, which may be NULL, gets the tensor under that last op, in whatever shape it has there. */
hk_score_kind hk_score_kind_of(husk_tensor *output, husk_tensor **logits);

#endif
