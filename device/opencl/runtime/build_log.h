/* A compiler's messages, made fit for husk_last_error(). */
#ifndef HK_BUILD_LOG_H
#define HK_BUILD_LOG_H

#include "core/base/text.h"

/* Appends the log's lines with blanks between them. Where the compiler ignored the #line directives of
 * `source`, as NVIDIA's does, its positions are replaced by those that the directives give. */
void hk_build_log_in_one_line(const char *log, const char *source, hk_text *result);

#endif
