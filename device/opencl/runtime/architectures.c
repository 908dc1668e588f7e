/* Each row names the sources of its figures. Only NVIDIA's tiles have been timed. With AMD's and Intel's,
 * .ci/check_vendors finds no spill and no single wave. The others are assumptions, taken from the row with
 * the nearest budget of registers. */
#include "device/opencl/runtime/architectures.h"

#include <string.h>

const hk_cl_architecture hk_cl_architectures[HK_CL_ARCHITECTURES] = {
    /* cuda_occupancy.h of CUDA 13. From sm_80 on there is more local memory; see gpu/groups.c. */
    [HK_CL_NVIDIA] = {"nvidia", 32, 255, {1, 4, 65536, 2048, 64}, {96, 256, 144, 36, 64, 0, false}},

    /* LLVM's getTotalNumVGPRs() and occupancy-levels.ll: a SIMD unit has 256 registers for each of 64 lanes,
     * and holds 10 waves. ROCm's "AMD GPU specifications" has the local memory. CDNA counts as GCN. */
    [HK_CL_GCN] = {"gcn", 64, 128, {1, 4, 65536, 2560, 64}, {128, 256, 64, 8, 16, 2, false}},

    /* The same sources: 1024 registers for each of 32 lanes, and 16 waves. A work-group processor is two
     * compute units; that the driver counts it as one is an assumption. */
    [HK_CL_RDNA] = {"rdna", 32, 160, {1, 4, 131072, 2048, 128}, {128, 256, 64, 12, 16, 4, false}},

    /* "Intel Xe GPU Architecture" in the oneAPI GPU Optimization Guide: an execution unit has 7 threads of
     * 128 registers of 32 bytes, which is 64 floats for each of 16 lanes. 16 units share 128 KiB. That Gen9
     * and Gen11 have half of that in a sub-slice is an assumption. */
    [HK_CL_GEN9] = {"gen9", 16, 64, {8, 8, 57344, 896, 64}, {128, 256, 16, 6, 8, 3, true}},
    [HK_CL_XE] = {"xe", 16, 64, {16, 16, 114688, 1792, 128}, {128, 256, 16, 6, 8, 3, true}},

    /* Mesa's pan_subgroup_size() and panfrost_max_thread_count(), for Valhall: 1024 work-items of 32
     * registers, or half as many with more. The SIMD units and the local memory are assumptions. */
    [HK_CL_MALI] = {"mali", 16, 64, {1, 2, 32768, 1024, 32}, {64, 128, 16, 6, 8, 4, false}},

    /* Mesa's a6xx_gpu.py, for the Adreno 650 and 660: 64 vectors of 4 registers, in 2 units, and 32 KiB. The
     * wave and the budget are assumptions. */
    [HK_CL_ADRENO] = {"adreno", 64, 64, {1, 2, 32768, 2048, 32}, {64, 256, 16, 6, 8, 2, false}},

    /* Rosenzweig's measurements of the M1, as reported on realworldtech.com: up to 128 registers, at least
     * 208 KiB of them, and 1024 work-items. The wave and the local memory are assumptions. */
    [HK_CL_APPLE] = {"apple", 32, 128, {1, 4, 53248, 1024, 32}, {128, 256, 64, 8, 16, 2, false}},

    /* The least of each of the others, in groups that fill waves of any width. */
    [HK_CL_UNKNOWN] = {"unknown", 64, 64, {1, 2, 32768, 896, 32}, {64, 128, 16, 6, 8, 2, false}},
};

enum { NVIDIA = 0x10de, AMD = 0x1002, INTEL = 0x8086, ARM = 0x13b5, QUALCOMM = 0x5143 };

/* AMD's drivers give the compiler's target, such as gfx906 or gfx1030. Mesa and macOS give the product. */
static bool is_rdna(const char *name) {
    static const char *const marks[] = {"navi", "Navi", "RX 6", "RX 7", "RX 9"};
    const char *target = strstr(name, "gfx");
    if (target) return target[3] == '1';
    for (size_t i = 0; i < sizeof marks / sizeof *marks; i++) {
        if (strstr(name, marks[i])) return true;
    }
    return false;
}

/* macOS has vendor numbers of its own, so names count too. */
hk_cl_architecture_id hk_cl_identify_gpu(uint32_t vendor_id, const char *name, int max_group_size) {
    if (vendor_id == NVIDIA) return HK_CL_NVIDIA;
    if (vendor_id == AMD || strstr(name, "Radeon")) return is_rdna(name) ? HK_CL_RDNA : HK_CL_GCN;
    if (vendor_id == INTEL || strstr(name, "Intel")) return max_group_size > 256 ? HK_CL_XE : HK_CL_GEN9;
    if (vendor_id == ARM || strstr(name, "Mali")) return HK_CL_MALI;
    if (vendor_id == QUALCOMM || strstr(name, "Adreno")) return HK_CL_ADRENO;
    return strstr(name, "Apple") ? HK_CL_APPLE : HK_CL_UNKNOWN;
}
