/* Between UTF-8 and errno on one side, and Windows' UTF-16 and error codes on the other. */
#ifndef HK_WINDOWS_WIDE_H
#define HK_WINDOWS_WIDE_H

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "core/base/files.h"

typedef struct hk_wide_path {
    wchar_t chars[HK_PATH_BYTES];
} hk_wide_path;

/* The absolute path, in the form that lifts the limit of 260 characters where it needs that. */
bool hk_widen_path(const char *path, hk_wide_path *wide);
/* False if the text does not fit into `size` bytes with its terminator. */
bool hk_narrow(const wchar_t *wide, char *text, size_t size);

/* Sets errno from GetLastError(), and returns false. */
bool hk_windows_failure(void);

/* CreateFileW(). Returns NULL on failure, and sets errno. */
HANDLE hk_open_handle(const char *path, DWORD access, DWORD sharing, DWORD creation, DWORD flags);
/* Takes the handle over, also on failure. It may be NULL. */
int hk_descriptor_of(HANDLE handle);
HANDLE hk_handle_of(int descriptor);
/* Takes the descriptor over, also on failure. It may be -1. */
FILE *hk_stream_of(int descriptor);

#endif
