#include "device/reference/reference.h"

const hk_reference_kernel *const hk_reference_layer_topics[] = {NULL};
