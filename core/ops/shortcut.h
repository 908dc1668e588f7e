/* Fused gradient kernels that can be differentiated again. */
#ifndef HK_OPS_SHORTCUT_H
#define HK_OPS_SHORTCUT_H

#include "core/graph/graph.h"

/* One value, written twice. A run computes `fused`, which needs no gradient rule. Differentiation goes
 * through `plain`, which is dropped unless that happens. For gradient rules only. */
husk_tensor *hk_shortcut(husk_tensor *plain, husk_tensor *fused);

#endif
