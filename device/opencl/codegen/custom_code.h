/* Putting a program's own source into Husk's programs. */
#ifndef HK_CL_CUSTOM_CODE_H
#define HK_CL_CUSTOM_CODE_H

#include "core/ops/custom.h"
#include "device/opencl/codegen/builder.h"

/* A #line directive, so that the compiler's messages point into the program's own text. */
void hk_cl_start_custom_source(hk_text *source, const hk_custom *custom);

/* The name of the function that computes a program's map at this width, which is defined on first use. */
hk_cl_word hk_cl_custom_map(hk_cl_builder *builder, const hk_custom *custom, int width);

#endif
