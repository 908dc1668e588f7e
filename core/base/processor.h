/* What the host's processor can do. */
#ifndef HK_PROCESSOR_H
#define HK_PROCESSOR_H

/* Its best instruction for dot products of small integers. */
typedef enum hk_processor_dot {
    HK_PROCESSOR_NO_DOT,
    HK_PROCESSOR_PMADDWD,
    HK_PROCESSOR_AVX_VNNI,
    HK_PROCESSOR_AVX512_VNNI,
    HK_PROCESSOR_SDOT
} hk_processor_dot;

/* This does not say whether the system has enabled the registers of AVX or AVX-512. */
hk_processor_dot hk_processor_best_dot(void);

#endif
