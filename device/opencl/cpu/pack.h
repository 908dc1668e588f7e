/* Copies that put a convolution's operands into the form that its kernel reads. */
#ifndef HK_CPU_PACK_H
#define HK_CPU_PACK_H

#include "device/opencl/cpu/pass.h"

/* The weights as [group][panel][tap][input channel][panel floats]. */
husk_tensor *hk_cpu_pack_weights(const hk_cpu_conv *conv, husk_tensor *weights);

/* `x` with the padding of a forward pass made part of it, if there is any. The pass changes to match. */
husk_tensor *hk_cpu_pad_input(hk_cpu_pass *pass, husk_tensor *x);

#endif
