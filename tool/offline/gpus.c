/* What each driver is expected to report. Only the answers for sm_90 have been seen on a real device. */
#include "tool/offline/gpus.h"

#define NVIDIA(sm)                                                                                           \
    {                                                                                                        \
        .vendor_id = 0x10de, .extensions = "cl_nv_device_attribute_query", .nvidia_sm = (sm),                \
        .max_group_size = 1024, .max_argument_bytes = 4352, .local_bytes = 48 << 10, .exact_division = true  \
    }

#define OTHER(vendor, extensions_, language_, group_size, local_kib)                                         \
    {                                                                                                        \
        .vendor_id = (vendor), .extensions = (extensions_), .language = (language_),                         \
        .max_group_size = (group_size), .max_argument_bytes = 1024, .local_bytes = (local_kib) << 10         \
    }
#define KHRONOS "cl_khr_fp16 cl_khr_subgroups"
#define ROCM OTHER(0x1002, KHRONOS, 2, 256, 64)
#define MESA OTHER(0x1002, "", 1, 256, 64)
#define INTEL(group_size)                                                                                    \
    OTHER(0x8086, KHRONOS " cl_intel_subgroups cl_intel_required_subgroup_size", 3, group_size, 64)

const absent_gpu absent_gpus[] = {
    {"sm_75", "T4", "Tesla T4", 40, NVIDIA(75)},
    {"sm_80", "A100", "NVIDIA A100", 108, NVIDIA(80)},
    {"sm_86", "RTX 3060", "NVIDIA GeForce RTX 3060", 28, NVIDIA(86)},
    {"sm_89", "RTX 4090", "NVIDIA GeForce RTX 4090", 128, NVIDIA(89)},
    {"sm_90", "H100", "NVIDIA H100", 132, NVIDIA(90)},
    {"sm_100", "B200", "NVIDIA B200", 148, NVIDIA(100)},
    {"sm_120", "RTX 5090", "NVIDIA GeForce RTX 5090", 170, NVIDIA(120)},
    {"gfx803", "Radeon RX 580, under Mesa", "AMD Radeon RX 580 Series (polaris10)", 36, MESA},
    {"gfx906", "Radeon VII", "gfx906:sramecc+:xnack-", 60, ROCM},
    {"gfx1010", "Radeon RX 5700 XT, under Mesa", "AMD Radeon RX 5700 XT (navi10)", 40, MESA},
    {"gfx1030", "Radeon RX 6800 XT", "gfx1030", 36, ROCM},
    {"skl", "UHD Graphics 620", "Intel(R) UHD Graphics 620", 24, INTEL(256)},
    {"tgllp", "Iris Xe", "Intel(R) Iris(R) Xe Graphics", 96, INTEL(512)},
    {"dg2", "Arc A770", "Intel(R) Arc(TM) A770 Graphics", 512, INTEL(1024)},
    {"mali", "Mali-G78", "Mali-G78 r1p1", 20, OTHER(0x13b5, KHRONOS, 3, 512, 32)},
    {"adreno", "Adreno 730", "QUALCOMM Adreno(TM)", 4, OTHER(0x5143, KHRONOS, 3, 1024, 32)},
    {"apple", "M1", "Apple M1", 8, OTHER(0x1027f00, "", 1, 256, 32)},
    {"unknown", "any other GPU", "unknown", 8, OTHER(0, "", 1, 256, 32)},
    {0},
};
