/* From an optimizer's options to what the device's update needs, and checks on numeric options. */
#ifndef HK_TRAIN_OPTIMIZER_H
#define HK_TRAIN_OPTIMIZER_H

#include "core/graph/device.h"
#include "husk/train.h"

/* Checks an optimizer and fills in its defaults. */
husk_status hk_optimizer_complete(husk_optimizer *optimizer);

/* The rest take a completed optimizer. */
const char *hk_optimizer_name(husk_optimizer_kind kind);
/* What checkpoints call a parameter's state in `slot` (0 or 1), or NULL if it has none there. */
const char *hk_optimizer_state_name(const husk_optimizer *optimizer, int slot);
/* The arguments of the update that follows `done` others. */
hk_optimizer_step hk_optimizer_step_of(const husk_optimizer *optimizer, double rate, int64_t done);

/* An amount is finite and not negative; a share is also below 1. */
husk_status hk_check_amount(const char *what, double value);
husk_status hk_check_share(const char *what, double value);
/* Refuses a struct in which a newer program set a field that this library does not know. */
husk_status hk_check_reserved(const char *what, const uint64_t *reserved, int count);

#endif
