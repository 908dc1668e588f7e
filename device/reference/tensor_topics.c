#include "device/reference/reference.h"

const hk_reference_kernel *const hk_reference_tensor_topics[] = {NULL};
