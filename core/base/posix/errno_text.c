/* Apart from process.c, where _GNU_SOURCE would bring another strerror_r(). */
#include <string.h>

#include "core/base/process.h"

void hk_describe_errno(int error, char *text, size_t size) {
    if (strerror_r(error, text, size) != 0) snprintf(text, size, "error %d", error);
}
