/* A draft's lock is its handle, which shares no right to delete. So it is renamed through that handle. */
#include "core/base/files.h"

#include <errno.h>
#include <stddef.h>

#include "core/base/windows/wide.h"

/* From Windows 10 on, a file can be replaced while others read it. Older headers lack these names. */
#define RENAME_WITH_FLAGS ((FILE_INFO_BY_HANDLE_CLASS)22)
enum { REPLACE_IF_IT_EXISTS = 1, AS_ON_POSIX = 2 };

/* A virus scanner or an indexer may hold the old file for a moment. */
enum { FIRST_PAUSE_MILLISECONDS = 1, LAST_PAUSE_MILLISECONDS = 1024 };

/* FILE_RENAME_INFO, with room for the name. */
typedef struct renaming {
    DWORD flags;
    HANDLE root;
    DWORD name_bytes;
    hk_wide_path name;
} renaming;
_Static_assert(offsetof(renaming, name) == offsetof(FILE_RENAME_INFO, FileName), "the system's layout");

void hk_draft_remove_if_abandoned(const char *path) {
    hk_remove_file(path);
}

/* A new file inherits the folder's access list. */
int hk_draft_open(const char *path, const char *replaced) {
    (void)replaced;
    hk_draft_remove_if_abandoned(path);
    return hk_descriptor_of(hk_open_handle(path, GENERIC_WRITE | DELETE, FILE_SHARE_READ, CREATE_NEW, 0));
}

FILE *hk_draft_stream(int draft) {
    HANDLE self = GetCurrentProcess(), copy;
    if (DuplicateHandle(self, hk_handle_of(draft), self, &copy, 0, FALSE, DUPLICATE_SAME_ACCESS))
        return hk_stream_of(hk_descriptor_of(copy));
    hk_windows_failure();
    return NULL;
}

static bool try_renaming(HANDLE handle, renaming *request) {
    request->flags = REPLACE_IF_IT_EXISTS | AS_ON_POSIX;
    if (SetFileInformationByHandle(handle, RENAME_WITH_FLAGS, request, sizeof *request)) return true;
    request->flags = REPLACE_IF_IT_EXISTS;
    return SetFileInformationByHandle(handle, FileRenameInfo, request, sizeof *request) ||
           hk_windows_failure();
}

bool hk_draft_publish(int draft, const char *path, const char *to) {
    (void)path;
    HANDLE handle = hk_handle_of(draft);
    renaming request = {0};
    if (!hk_widen_path(to, &request.name)) return false;
    request.name_bytes = (DWORD)(wcslen(request.name.chars) * sizeof(wchar_t));
    if (!FlushFileBuffers(handle)) return hk_windows_failure();
    for (DWORD pause = FIRST_PAUSE_MILLISECONDS; !try_renaming(handle, &request); pause *= 2) {
        if ((errno != EACCES && errno != EBUSY) || pause > LAST_PAUSE_MILLISECONDS) return false;
        Sleep(pause);
    }
    FlushFileBuffers(handle); /* the new name too; the file is whole either way */
    return true;
}

void hk_draft_discard(int draft, const char *path) {
    (void)path;
    FILE_DISPOSITION_INFO removal = {TRUE};
    SetFileInformationByHandle(hk_handle_of(draft), FileDispositionInfo, &removal, sizeof removal);
}
