/* Muon's directions, as ordinary ops of the request that updates. */
#ifndef HK_TRAIN_MUON_H
#define HK_TRAIN_MUON_H

#include "core/compiler/program.h"
#include "train/selection.h"

#define HK_MUON_OUTPUTS 2 /* at most, for a parameter */

/* `updates` are those of the trained parameters, with their gradients, which `gradient_scale` multiplies
 * unless it is NULL. Each that is Muon's gets its direction and its factor, appended to `outputs`. */
husk_status hk_record_muon(const hk_selection *selection, hk_update *updates, husk_tensor *gradient_scale,
                           hk_output *outputs, int *output_count);

#endif
