#include "device/reference/tensor_topics.h"

const hk_reference_kernel *const hk_reference_tensor_topics[] = {hk_reference_elementwise,
                                                                 hk_reference_movement,
                                                                 hk_reference_reduce,
                                                                 hk_reference_products,
                                                                 hk_reference_random,
                                                                 hk_reference_gather,
                                                                 hk_reference_scan,
                                                                 hk_reference_batch,
                                                                 hk_reference_quantize,
                                                                 hk_reference_experts,
                                                                 NULL};
