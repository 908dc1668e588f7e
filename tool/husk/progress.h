/* Training as it goes: a bar on a terminal, and plain lines anywhere else. */
#ifndef HUSK_TOOL_PROGRESS_H
#define HUSK_TOOL_PROGRESS_H

#include <husk/husk.h>

typedef struct progress_display {
    const char *unit;         /* what a sample is called */
    double last_line_seconds; /* starts at 0 */
} progress_display;

void display_progress(progress_display *display, const husk_progress *progress);
/* A husk_build_progress_fn. */
void display_builds(int built, int total, void *user);

#endif
