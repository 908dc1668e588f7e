/* The instruction names each of its sums, which the preprocessor cannot spell out. */
#include "device/opencl/gpu/gemm.h"
#include "device/opencl/runtime/nvidia.h"

void hk_gpu_define_wgmma(const hk_cl_hardware *hardware, int64_t columns, hk_text *macros) {
    int sums = (int)columns / 2;
    if (hardware->nvidia_sm != 90) return;
    hk_text_printf(macros, HK_NVIDIA_WRAPPED "#define WGMMA_OPERANDS_%d \"{", (int)columns);
    for (int i = 0; i < sums; i++) hk_text_printf(macros, "%s%%%d", i > 0 ? ", " : "", i);
    hk_text_printf(macros, "}, {%%%d, %%%d, %%%d, %%%d}, %%%d\"\n#define WGMMA_SUMS_%d(d) ", sums, sums + 1,
                   sums + 2, sums + 3, sums + 4, (int)columns);
    for (int i = 0; i < sums; i++) hk_text_printf(macros, "%sSUM_OPERAND((d)[%d])", i > 0 ? ", " : "", i);
    hk_text_printf(macros, "\n");
}
