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

/* Copies `text` up to `end` and then `added`, and returns where it has got to. */
static char *copy_and_add(char *to, const char *text, const char *end, const char *added,
                          size_t added_bytes) {
    memcpy(to, text, (size_t)(end - text));
    memcpy(to + (end - text), added, added_bytes);
    return to + (end - text) + added_bytes;
}

bool hk_nvidia_unwrap(unsigned char **ptx, size_t *bytes) {
    const char *text = (const char *)*ptx;
    if (!text || !hk_nvidia_is_ptx(*ptx, *bytes) || !strstr(text, "/*@")) return false;
    const char *target = strstr(text, TARGET), *head = target ? strstr(target, "\n.reqntid") : NULL;
    const char *directive = strstr(text, "/*.");
    size_t length = directive ? strcspn(directive + 2, "*") : 0;
    char *edited = head ? hk_alloc(*bytes + length + 3, 1) : NULL;
    if (!edited) return false;
    char *to = copy_and_add(edited, text, target + strlen(TARGET), "a", 1);
    to = copy_and_add(to, target + strlen(TARGET), head, "\n", 1);
    to = copy_and_add(to, head, head, directive ? directive + 2 : "", length);
    copy_and_add(to, head, text + *bytes, "", 0);
    blank_out(edited, "/*@");
    blank_out(edited, "@*/");
    free(*ptx);
    *ptx = (unsigned char *)edited;
    *bytes += length + 2;
    return true;
}
