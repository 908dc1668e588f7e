/* Putting several generated sources into one program, although C has only one file scope. */
#ifndef HK_CL_SCOPE_H
#define HK_CL_SCOPE_H

#include "core/base/text.h"

/* Appends `source` with `number` after each function, type and variable that it declares at file scope and
 * after the name `also`, and then undefines its macros. What `head` defines too stays as it is. A macro that
 * declares something must be called DEFINE_..., and take that name first. */
husk_status hk_cl_append_in_scope(hk_text *program, const char *head, const char *source, const char *also,
                                  int number);

#endif
