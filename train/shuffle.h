/* The order in which an epoch visits its samples. */
#ifndef HK_TRAIN_SHUFFLE_H
#define HK_TRAIN_SHUFFLE_H

#include "core/base/threefry.h"

/* Puts `order` in a uniformly random order that only the stream decides. */
void hk_shuffle(int32_t *order, int32_t count, hk_stream stream);

#endif
