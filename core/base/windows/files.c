#include "core/base/files.h"

#include <errno.h>
#include <io.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/process.h"
#include "core/base/windows/wide.h"

/* As on other systems, a file that Husk has open may be replaced or removed. */
#define SHARE_ALL (FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE)
#define MOST_AT_ONCE ((size_t)16 << 20)
#define TICKS_A_SECOND 10000000
#define UNIQUE_DIGITS 6
#define UNIQUE_ATTEMPTS 100

/* --- Paths ------------------------------------------------------------------------------------------- */

bool hk_is_separator(char c) {
    return c == '/' || c == '\\';
}

size_t hk_root_length(const char *path) {
    if (!hk_is_separator(path[0])) return path[0] && path[1] == ':' && hk_is_separator(path[2]) ? 3 : 0;
    if (!hk_is_separator(path[1])) return 1;
    size_t length = 2;
    for (int separators = 0; path[length] && separators < 2; length++)
        separators += hk_is_separator(path[length]);
    return length;
}

/* A handle that can only be asked about the file or folder. */
static HANDLE open_to_ask(const char *path) {
    return hk_open_handle(path, 0, SHARE_ALL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
}

/* Without the prefix "\\?\", which allows no other separator. */
static char *in_plain_form(const wchar_t *wide) {
    char path[HK_PATH_BYTES], *start = path;
    if (!hk_narrow(wide, path, sizeof path)) return NULL;
    for (char *at = path; (at = strchr(at, '\\')) != NULL;) *at = '/';
    if (strncmp(path, "//?/UNC/", 8) == 0)
        *(start += 6) = '/';
    else if (strncmp(path, "//?/", 4) == 0)
        start += 4;
    return _strdup(start);
}

char *hk_real_path(const char *path) {
    HANDLE handle = open_to_ask(path);
    if (!handle) return NULL;
    hk_wide_path wide;
    DWORD length = GetFinalPathNameByHandleW(handle, wide.chars, HK_PATH_BYTES, 0);
    CloseHandle(handle);
    /* Some RAM disks cannot tell, and have no links either. */
    return (length > 0 && length < HK_PATH_BYTES) || hk_widen_path(path, &wide) ? in_plain_form(wide.chars)
                                                                                : NULL;
}

bool hk_cache_folder(char path[HK_PATH_BYTES]) {
    return (hk_path_variable("XDG_CACHE_HOME", path) && hk_root_length(path) > 0) ||
           hk_path_variable("LOCALAPPDATA", path);
}

static bool temporary_path(const char *name, char path[HK_PATH_BYTES]) {
    wchar_t folder[MAX_PATH + 2];
    *path = '\0';
    if (!GetTempPathW(ARRAYSIZE(folder), folder) || !hk_narrow(folder, path, HK_PATH_BYTES))
        return hk_windows_failure();
    snprintf(path + strlen(path), HK_PATH_BYTES - strlen(path), "%s", name);
    return true;
}

/* Each user has a folder of temporary files. */
bool hk_private_folder(const char *name, char path[HK_PATH_BYTES]) {
    return temporary_path(name, path) && (hk_make_folder(path, true) || hk_is_folder(path));
}

/* --- What is there ----------------------------------------------------------------------------------- */

static uint64_t joined(DWORD high, DWORD low) {
    return (uint64_t)high << 32 | low;
}

static bool facts_from(HANDLE handle, hk_file_facts *facts) {
    BY_HANDLE_FILE_INFORMATION about;
    *facts = (hk_file_facts){.kind = HK_OTHER_FILE};
    if (GetFileType(handle) != FILE_TYPE_DISK) return true;
    if (!GetFileInformationByHandle(handle, &about)) return hk_windows_failure();
    FILETIME changed = about.ftLastWriteTime;
    *facts = (hk_file_facts){
        .kind = about.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? HK_FOLDER : HK_REGULAR_FILE,
        .bytes = joined(about.nFileSizeHigh, about.nFileSizeLow),
        .changed = (int64_t)(joined(changed.dwHighDateTime, changed.dwLowDateTime) / TICKS_A_SECOND),
        .volume = about.dwVolumeSerialNumber,
        .number = joined(about.nFileIndexHigh, about.nFileIndexLow)};
    return true;
}

bool hk_facts_of(const char *path, hk_file_facts *facts) {
    HANDLE handle = open_to_ask(path);
    bool known = handle && facts_from(handle, facts);
    if (handle) CloseHandle(handle);
    return known;
}

bool hk_facts_of_open(int descriptor, hk_file_facts *facts) {
    return facts_from(hk_handle_of(descriptor), facts);
}

bool hk_is_link(const char *path) {
    hk_wide_path wide;
    DWORD attributes = hk_widen_path(path, &wide) ? GetFileAttributesW(wide.chars) : INVALID_FILE_ATTRIBUTES;
    return attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_REPARSE_POINT);
}

static HANDLE open_unique(char *path, DWORD flags) {
    static atomic_uint count;
    for (int attempt = 0; attempt < UNIQUE_ATTEMPTS; attempt++) {
        unsigned number = (unsigned)GetCurrentProcessId() * 2654435761u + atomic_fetch_add(&count, 1);
        snprintf(path + strlen(path) - UNIQUE_DIGITS, UNIQUE_DIGITS + 1, "%06x", number & 0xffffff);
        HANDLE handle = hk_open_handle(path, GENERIC_READ | GENERIC_WRITE, SHARE_ALL, CREATE_NEW, flags);
        if (handle || errno != EEXIST) return handle;
    }
    return NULL;
}

/* Only trying takes all of the access lists, shares and guards into account. */
bool hk_can_write_in(const char *folder) {
    char path[HK_PATH_BYTES];
    errno = ENAMETOOLONG;
    if (snprintf(path, sizeof path, "%s/husk-XXXXXX", folder) >= HK_PATH_BYTES) return false;
    HANDLE trial = open_unique(path, FILE_FLAG_DELETE_ON_CLOSE);
    return trial && CloseHandle(trial);
}

struct hk_folder {
    HANDLE search; /* not valid for a drive that is empty, which has no "." either */
    WIN32_FIND_DATAW found;
    bool is_first;
    char name[3 * MAX_PATH];
};

hk_folder *hk_folder_open(const char *path) {
    hk_wide_path pattern;
    hk_folder *folder = hk_widen_path(path, &pattern) ? malloc(sizeof *folder) : NULL;
    if (!folder) return NULL;
    wcscat(pattern.chars, pattern.chars[wcslen(pattern.chars) - 1] == L'\\' ? L"*" : L"\\*");
    folder->search = FindFirstFileExW(pattern.chars, FindExInfoBasic, &folder->found, FindExSearchNameMatch,
                                      NULL, FIND_FIRST_EX_LARGE_FETCH);
    folder->is_first = true;
    if (folder->search != INVALID_HANDLE_VALUE || GetLastError() == ERROR_FILE_NOT_FOUND) return folder;
    hk_windows_failure();
    free(folder);
    return NULL;
}

const char *hk_folder_next(hk_folder *folder) {
    errno = 0;
    if (folder->search == INVALID_HANDLE_VALUE) return NULL;
    if (!folder->is_first && !FindNextFileW(folder->search, &folder->found)) {
        if (GetLastError() != ERROR_NO_MORE_FILES) hk_windows_failure();
        return NULL;
    }
    folder->is_first = false;
    return hk_narrow(folder->found.cFileName, folder->name, sizeof folder->name) ? folder->name : NULL;
}

void hk_folder_close(hk_folder *folder) {
    if (folder->search != INVALID_HANDLE_VALUE) FindClose(folder->search);
    free(folder);
}

/* --- Reading and writing ----------------------------------------------------------------------------- */

int hk_open_to_read(const char *path) {
    return hk_descriptor_of(
        hk_open_handle(path, GENERIC_READ, SHARE_ALL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS));
}

static FILE *open_stream(const char *path, DWORD creation) {
    FILE *stream =
        hk_stream_of(hk_descriptor_of(hk_open_handle(path, GENERIC_WRITE, SHARE_ALL, creation, 0)));
    int error = errno;
    if (!stream) errno = hk_is_folder(path) ? EISDIR : error;
    return stream;
}

FILE *hk_open_to_write(const char *path) {
    return open_stream(path, CREATE_ALWAYS);
}

FILE *hk_open_new(const char *path) {
    return open_stream(path, CREATE_NEW);
}

int hk_open_unique(char *path) {
    return hk_descriptor_of(open_unique(path, 0));
}

int hk_open_scratch(char path[HK_PATH_BYTES]) {
    if (!temporary_path("husk-XXXXXX", path)) return -1;
    return hk_descriptor_of(open_unique(path, FILE_FLAG_DELETE_ON_CLOSE));
}

bool hk_close(int descriptor) {
    return _close(descriptor) == 0;
}

static DWORD at_once(size_t bytes) {
    return (DWORD)(bytes < MOST_AT_ONCE ? bytes : MOST_AT_ONCE);
}

int64_t hk_read_at(int descriptor, uint64_t offset, void *data, size_t bytes) {
    size_t done = 0;
    for (DWORD got = 1; done < bytes && got > 0; done += got) {
        OVERLAPPED place = {.Offset = (DWORD)(offset + done), .OffsetHigh = (DWORD)((offset + done) >> 32)};
        if (ReadFile(hk_handle_of(descriptor), (char *)data + done, at_once(bytes - done), &got, &place))
            continue;
        if (GetLastError() == ERROR_HANDLE_EOF) break;
        hk_windows_failure();
        return -1;
    }
    return (int64_t)done;
}

bool hk_write_all(int descriptor, const void *data, size_t bytes) {
    DWORD written;
    for (size_t done = 0; done < bytes; done += written) {
        if (!WriteFile(hk_handle_of(descriptor), (const char *)data + done, at_once(bytes - done), &written,
                       NULL))
            return hk_windows_failure();
    }
    return true;
}

const void *hk_map(int descriptor, size_t bytes) {
    HANDLE mapping = CreateFileMappingW(hk_handle_of(descriptor), NULL, PAGE_READONLY, 0, 0, NULL);
    const void *view = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, bytes) : NULL;
    if (!view) hk_windows_failure();
    if (mapping) CloseHandle(mapping);
    return view;
}

void hk_unmap(const void *mapping, size_t bytes) {
    (void)bytes;
    UnmapViewOfFile(mapping);
}

/* A folder inherits its access list, and the private ones lie in the user's profile. */
bool hk_make_folder(const char *path, bool is_private) {
    (void)is_private;
    hk_wide_path wide;
    return hk_widen_path(path, &wide) && (CreateDirectoryW(wide.chars, NULL) || hk_windows_failure());
}

bool hk_remove_file(const char *path) {
    hk_wide_path wide;
    return hk_widen_path(path, &wide) && (DeleteFileW(wide.chars) || hk_windows_failure());
}

bool hk_rename(const char *from, const char *to) {
    hk_wide_path old, new;
    return hk_widen_path(from, &old) && hk_widen_path(to, &new) &&
           (MoveFileExW(old.chars, new.chars, MOVEFILE_REPLACE_EXISTING) || hk_windows_failure());
}

void hk_touch(const char *path) {
    HANDLE handle = hk_open_handle(path, FILE_WRITE_ATTRIBUTES, SHARE_ALL, OPEN_EXISTING, 0);
    if (!handle) return;
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    SetFileTime(handle, NULL, NULL, &now);
    CloseHandle(handle);
}
