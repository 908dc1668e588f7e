/* What tests need of the system, and the few calls of POSIX that they use and Windows lacks. */
#ifndef TEST_SYSTEM_H
#define TEST_SYSTEM_H

#include "core/base/process.h"

/* A new, empty folder among the temporary files. */
bool make_scratch_folder(char *path, size_t size);
/* Fails if this process still has one of the files open. */
bool remove_tree(const char *path);

#ifdef _WIN32
int setenv(const char *name, const char *value, int overwrite);
int unsetenv(const char *name);
/* Only with '*' and '?'. */
int fnmatch(const char *pattern, const char *text, int flags);
#else
#include <fnmatch.h>
#endif

#endif
