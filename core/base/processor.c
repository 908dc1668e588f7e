#include "core/base/processor.h"

#if defined(__x86_64__) && defined(__GNUC__)
#include <cpuid.h>
#include <stdbool.h>

hk_processor_dot hk_processor_best_dot(void) {
    const unsigned features = 7, avx512_vnni = 1u << 11, avx_vnni = 1u << 4;
    unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
    if (!__get_cpuid_count(features, 0, &eax, &ebx, &ecx, &edx)) return HK_PROCESSOR_PMADDWD;
    if (ecx & avx512_vnni) return HK_PROCESSOR_AVX512_VNNI;
    bool has_more = eax >= 1 && __get_cpuid_count(features, 1, &eax, &ebx, &ecx, &edx);
    return has_more && (eax & avx_vnni) ? HK_PROCESSOR_AVX_VNNI : HK_PROCESSOR_PMADDWD;
}
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

hk_processor_dot hk_processor_best_dot(void) {
    const unsigned long dot_product = 1ul << 20;
    return getauxval(AT_HWCAP) & dot_product ? HK_PROCESSOR_SDOT : HK_PROCESSOR_NO_DOT;
}
#else
hk_processor_dot hk_processor_best_dot(void) {
#ifdef __ARM_FEATURE_DOTPROD
    return HK_PROCESSOR_SDOT;
#else
    return HK_PROCESSOR_NO_DOT;
#endif
}
#endif
