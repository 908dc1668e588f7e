/* Finding a program's __kernel in its source, and what its parameters take. */
#ifndef HK_CL_CUSTOM_SIGNATURE_H
#define HK_CL_CUSTOM_SIGNATURE_H

#include "core/base/text.h"
#include "core/ops/custom_source.h"
#include "husk/kernel_op.h"

typedef enum hk_cl_parameter_kind {
    HK_CL_PARAMETER_NUMBER,
    HK_CL_PARAMETER_GLOBAL,
    HK_CL_PARAMETER_LOCAL,
    HK_CL_PARAMETER_RANDOM,
    HK_CL_PARAMETER_OTHER /* a pointer to constant or private memory */
} hk_cl_parameter_kind;

typedef struct hk_cl_parameter {
    hk_cl_parameter_kind kind;
    hk_token first, name; /* its first and last words */

    /* Of a number or of a pointer's elements. The size is 0 if a typedef or a macro hides the type. */
    size_t size;
    bool is_float, is_unsigned;
} hk_cl_parameter;

typedef struct hk_cl_own_kernel {
    hk_token keyword, body; /* "__kernel" and the "{" */
    hk_cl_parameter parameters[HUSK_LAUNCH_MAX_ARGS];
    int parameter_count;
} hk_cl_own_kernel;

/* The first definition of the kernel `name` in `source`. Without one, `kernel->body.length` is 0. */
husk_status hk_cl_find_own_kernel(const char *source, const char *name, hk_cl_own_kernel *kernel);

/* Appends the parameter's declaration, on one line. */
void hk_cl_append_parameter(hk_text *text, const hk_cl_parameter *parameter);

#endif
