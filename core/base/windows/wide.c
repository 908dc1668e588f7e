#include "core/base/windows/wide.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <wchar.h>

/* A folder's path must leave room for a short file name. */
enum { LONGEST_PLAIN_PATH = MAX_PATH - 13 };

static int errno_of(DWORD error) {
    switch (error) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_BAD_NETPATH:
    case ERROR_BAD_NET_NAME:
    case ERROR_BAD_PATHNAME: return ENOENT;
    case ERROR_ACCESS_DENIED:
    case ERROR_DELETE_PENDING: return EACCES;
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION:
    case ERROR_USER_MAPPED_FILE: return EBUSY;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS: return EEXIST;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL: return ENOSPC;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
    case ERROR_COMMITMENT_LIMIT: return ENOMEM;
    case ERROR_INVALID_NAME:
    case ERROR_INVALID_PARAMETER: return EINVAL;
    case ERROR_FILENAME_EXCED_RANGE:
    case ERROR_INSUFFICIENT_BUFFER: return ENAMETOOLONG;
    case ERROR_NO_UNICODE_TRANSLATION: return EILSEQ;
    case ERROR_TOO_MANY_OPEN_FILES: return EMFILE;
    case ERROR_WRITE_PROTECT: return EROFS;
    case ERROR_FILE_TOO_LARGE: return EFBIG;
    case ERROR_DIRECTORY: return ENOTDIR;
    case ERROR_BAD_EXE_FORMAT: return ENOEXEC;
    default: return EIO;
    }
}

bool hk_windows_failure(void) {
    errno = errno_of(GetLastError());
    return false;
}

bool hk_widen_path(const char *path, hk_wide_path *wide) {
    static const wchar_t local[] = L"\\\\?\\", remote[] = L"\\\\?\\UNC";
    hk_wide_path given;
    errno = ENOENT;
    if (!*path) return false;
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, given.chars, HK_PATH_BYTES))
        return hk_windows_failure();
    DWORD room = HK_PATH_BYTES - ARRAYSIZE(remote) - ARRAYSIZE(L"\\*");
    DWORD length = GetFullPathNameW(given.chars, room, wide->chars, NULL);
    if (length >= room) SetLastError(ERROR_FILENAME_EXCED_RANGE);
    if (length == 0 || length >= room) return hk_windows_failure();

    bool is_remote = wide->chars[0] == L'\\';
    if (length <= LONGEST_PLAIN_PATH || (is_remote && wcschr(L"?.", wide->chars[2]))) return true;
    const wchar_t *prefix = is_remote ? remote : local;
    wmemmove(wide->chars + wcslen(prefix), wide->chars + is_remote, length + 1 - is_remote);
    wmemcpy(wide->chars, prefix, wcslen(prefix));
    return true;
}

bool hk_narrow(const wchar_t *wide, char *text, size_t size) {
    return WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, (int)size, NULL, NULL) > 0 || hk_windows_failure();
}

HANDLE hk_open_handle(const char *path, DWORD access, DWORD sharing, DWORD creation, DWORD flags) {
    hk_wide_path wide;
    if (!hk_widen_path(path, &wide)) return NULL;
    HANDLE handle = CreateFileW(wide.chars, access, sharing, NULL, creation, flags, NULL);
    if (handle != INVALID_HANDLE_VALUE) return handle;
    hk_windows_failure();
    return NULL;
}

int hk_descriptor_of(HANDLE handle) {
    int descriptor = handle ? _open_osfhandle((intptr_t)handle, _O_BINARY | _O_NOINHERIT) : -1;
    if (handle && descriptor < 0) CloseHandle(handle);
    return descriptor;
}

HANDLE hk_handle_of(int descriptor) {
    return (HANDLE)_get_osfhandle(descriptor);
}

FILE *hk_stream_of(int descriptor) {
    FILE *stream = descriptor < 0 ? NULL : _fdopen(descriptor, "wb");
    if (descriptor >= 0 && !stream) _close(descriptor);
    return stream;
}
