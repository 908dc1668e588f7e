/* Editing PTX. The helper program shares this. */
#include <stdlib.h>
#include <string.h>

#include "core/base/memory.h"
#include "device/opencl/runtime/nvidia.h"

#define TARGET ".target sm_90"

bool hk_nvidia_is_ptx(const unsigned char *binary, size_t bytes) {
    return bytes > 2 && memcmp(binary, "//", 2) == 0 && strstr((const char *)binary, "\n.target sm_");
}

static void blank_out(char *text, const char *mark) {
    while ((text = strstr(text, mark)) != NULL) memset(text, ' ', strlen(mark));
}

bool hk_nvidia_unwrap(unsigned char **ptx, size_t *bytes) {
    const char *text = (const char *)*ptx;
    if (!text || !hk_nvidia_is_ptx(*ptx, *bytes) || !strstr(text, "/*@")) return false;
    const char *target = strstr(text, TARGET);
    char *edited = target ? hk_alloc(*bytes + 2, 1) : NULL;
    if (!edited) return false;
    size_t head = (size_t)(target - text) + strlen(TARGET);
    memcpy(edited, text, head);
    edited[head] = 'a';
    memcpy(edited + head + 1, text + head, *bytes - head);
    blank_out(edited, "/*@");
    blank_out(edited, "@*/");
    free(*ptx);
    *ptx = (unsigned char *)edited;
    ++*bytes;
    return true;
}
