/* Dynamic loss scaling. The scale lies on the device, where the update's launch adapts it
 * (HK_UPDATE_LOSS_SCALE), so the host never waits to learn whether a gradient has overflowed. */
#ifndef HK_TRAIN_LOSS_SCALE_H
#define HK_TRAIN_LOSS_SCALE_H

#include "core/compiler/program.h"

/* A zeroed struct scales nothing. */
typedef struct hk_loss_scale {
    float first;
    hk_variable *state;  /* f32 [HK_SCALE_ELEMENTS] */
    husk_tensor *factor; /* the scale, as a scalar */
    hk_update update;
} hk_loss_scale;

/* Records its tensors in `graph`. A `first` scale of 0 is none. */
husk_status hk_loss_scale_init(hk_loss_scale *scale, husk_graph *graph, double first);
void hk_loss_scale_free(hk_loss_scale *scale);

/* Waits. No scale reads as one of 1. */
husk_status hk_loss_scale_read(const hk_loss_scale *scale, float state[HK_SCALE_ELEMENTS]);

/* In a checkpoint, no scale is all zeros. A scale that is restored from those starts afresh, or at 1 if the
 * file `has_sums` of gradients. */
husk_status hk_loss_scale_store(const hk_loss_scale *scale, double stored[HK_SCALE_ELEMENTS]);
bool hk_is_stored_loss_scale(const double stored[HK_SCALE_ELEMENTS]);
husk_status hk_loss_scale_restore(hk_loss_scale *scale, const double stored[HK_SCALE_ELEMENTS],
                                  bool has_sums);

#endif
