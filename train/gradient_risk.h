/* Which ops can give a finite loss a gradient that is not finite, as the square root of a zero distance does.
 * Steps of such a loss look at all gradients before the update, which costs a launch. Other steps skip that:
 * their gradients stay finite unless a number overflows or an input is not finite, and the update itself
 * catches those cases, weight by weight. */
#ifndef HK_TRAIN_GRADIENT_RISK_H
#define HK_TRAIN_GRADIENT_RISK_H

#include "core/graph/graph.h"

/* True for every op that is not known to be safe, a program's own included. */
bool hk_is_risky(const husk_tensor *node);

#endif
