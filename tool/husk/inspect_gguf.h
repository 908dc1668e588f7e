#ifndef HUSK_TOOL_INSPECT_GGUF_H
#define HUSK_TOOL_INSPECT_GGUF_H

#include "tool/husk/output.h"

/* Lists a GGUF file that holds no graph. Returns false, and shows nothing, for any other file. */
bool show_foreign_gguf(const char *path);

#endif
