/* The launches of one step, as a table and as a trace. */
#ifndef HUSK_TOOL_PROFILE_H
#define HUSK_TOOL_PROFILE_H

#include "tool/husk/internals.h"

void show_profile(const hk_launch_profile *launches, int count);

/* In the Trace Event format, which Perfetto and chrome://tracing open. */
bool write_trace(const char *path, const char *device, const hk_launch_profile *launches, int count);

#endif
