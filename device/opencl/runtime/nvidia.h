/* What Husk does differently on NVIDIA's driver, whose binaries are PTX: text that it assembles on loading.
 */
#ifndef HK_CL_NVIDIA_H
#define HK_CL_NVIDIA_H

#include "husk/base.h"

/* These calls take a binary with a zero after its end. */
bool hk_nvidia_is_ptx(const unsigned char *binary, size_t bytes);

/* The driver's OpenCL compiler targets sm_90, whose assembler refuses wgmma. So a kernel wraps each such
 * instruction in a comment that has an @ at both ends, and its source says so with this line. */
#define HK_NVIDIA_WRAPPED "#define WRAPS_PTX 1\n"
/* Replaces such a kernel's PTX by one for sm_90a, without the comments' marks. A comment that starts with a
 * dot is a directive, which moves to the kernel's head. False if it is no such PTX, or if memory ran out. */
bool hk_nvidia_unwrap(unsigned char **ptx, size_t *bytes);

/* Replaces PTX by machine code for compute capability `sm`, which loads at once even if the driver has no
 * cache. */
husk_status hk_nvidia_assemble(int sm, unsigned char **binary, size_t *bytes);

#endif
