/* What Husk does differently on PoCL, to build each kernel once and cheaply. docs/start-up.md gives the
 * reasons. */
#ifndef HK_CL_POCL_H
#define HK_CL_POCL_H

#include "core/base/text.h"
#include "husk/device.h"

/* Whether this is PoCL's CPU device, in one of the versions for which the rest of this header is known to
 * hold. Any other is treated like every driver. */
bool hk_pocl_is_known(const husk_device_info *info);

/* PoCL parses the declarations of all built-in functions, a megabyte, twice for each program. This option
 * makes it skip them. */
#define HK_POCL_NO_BUILTINS_OPTION "-D_OPENCL_H_"
/* Appends, in their place, the declarations of those that `source` mentions. */
void hk_pocl_declare_builtins(const char *source, hk_text *declarations);

/* A binary holds machine code for work-groups of any size, and bitcode from which PoCL compiles each kernel
 * again at its first launch, for that launch's size. This hides the bitcode, so PoCL runs the machine code.
 * POCL_WORK_GROUP_SPECIALIZATION=0 would do the same, but to every kernel of the process, also the host's. */
void hk_pocl_hide_bitcode(unsigned char *binary, size_t bytes);

/* PoCL offers no device unless it can write its cache. If it cannot, as under a read-only home, this points
 * POCL_CACHE_DIR at a private temporary folder. Call it before the first call of OpenCL. */
void hk_pocl_provide_cache(void);

#endif
