/* Copies that put a convolution's operands into the form that its kernel reads. */
#ifndef HK_CPU_PACK_H
#define HK_CPU_PACK_H

#include "device/opencl/cpu/pass.h"

/* With fewer channels than this, a tap is too short a run for the kernels that treat each by itself. */
#define HK_CPU_FEW_CHANNELS 16

/* The weights as [group][panel][tap][input channel][panel floats]. Quantized ones are read from their blocks,
 * so that the result is kept. */
husk_tensor *hk_cpu_pack_weights(const hk_cpu_conv *conv, husk_tensor *weights);

/* The rows of blocks that filters are dequantized from, or NULL. */
husk_tensor *hk_cpu_blocks_behind(const husk_tensor *weights);
/* The same for a convolution whose kernel is to read them on each run, through kernels/cpu/block_panels.cl.
 */
husk_tensor *hk_cpu_streamed_blocks(const husk_tensor *node);
/* Declares QUANTIZED, which it returns, and for blocks Q4 and BLOCKS. */
bool hk_cpu_declare_blocks(hk_cl_builder *builder, const husk_tensor *weights);

/* `x` with the padding of a forward pass made split of it, if there is any. The pass changes to match. */
husk_tensor *hk_cpu_pad_input(hk_cpu_pass *pass, husk_tensor *x);

/* Whether a method with these kernels, which packs its weights, may take the node. A driver may have refused
 * one of the kernels, or the tuner may have found the portable ones faster. */
bool hk_cpu_may_rewrite(const hk_cl_target *target, const husk_tensor *node, const hk_cl_kernel *method);

#endif
