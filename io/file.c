#include "io/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "core/base/process.h"

#define MAP_THRESHOLD ((uint64_t)16 << 20)
#define TEMPORARY_SUFFIX_BYTES 48
#define SWEPT_TEMPORARIES 8
#define MAX_TEMPORARIES 1024

void hk_set_errno_error(const char *path, const char *action) {
    char cause[128];
    int error = errno;
    hk_describe_errno(error, cause, sizeof cause);
    cause[0] = hk_lower(cause[0]);
    hk_set_error(HUSK_ERR_IO, "%s: cannot %s: %s%s", path, action, cause,
                 error == EFBIG ? " for the file system, or for 'ulimit -f'" : "");
}

static husk_status regular_file_size(int descriptor, const char *path, uint64_t *size) {
    hk_file_facts facts;
    if (!hk_facts_of_open(descriptor, &facts)) return hk_fail_errno(path, "read");
    if (facts.kind == HK_FOLDER) return hk_fail(HUSK_ERR_IO, "%s: is a folder, not a file", path);
    if (facts.kind != HK_REGULAR_FILE) return hk_fail(HUSK_ERR_IO, "%s: is not a regular file", path);
    *size = facts.bytes;
    return HUSK_OK;
}

husk_status hk_file_open(const char *path, int *descriptor, uint64_t *size) {
    if (!path) return hk_fail(HUSK_ERR_ARGUMENT, "the path is NULL");
    int opened = hk_open_to_read(path);
    if (opened < 0) return hk_fail_errno(path, "open");
    husk_status status = regular_file_size(opened, path, size);
    if (status == HUSK_OK)
        *descriptor = opened;
    else
        hk_close(opened);
    return status;
}

husk_status hk_file_read_at(int descriptor, const char *path, uint64_t offset, void *data, size_t size) {
    int64_t got = hk_read_at(descriptor, offset, data, size);
    if (got < 0) return hk_fail_errno(path, "read");
    if ((size_t)got < size) return hk_fail(HUSK_ERR_IO, "%s: became shorter while it was being read", path);
    return HUSK_OK;
}

static husk_status map_open_file(int descriptor, const char *path, uint64_t size, hk_bytes *bytes) {
    if (size > PTRDIFF_MAX) return hk_fail(HUSK_ERR_MEMORY, "%s: is too large for this platform", path);
    if (size >= MAP_THRESHOLD) {
        const void *mapping = hk_map(descriptor, (size_t)size);
        if (!mapping) return hk_fail_errno(path, "map");
        *bytes = (hk_bytes){.data = mapping, .size = (size_t)size, .mapped = true};
        return HUSK_OK;
    }
    uint8_t *data = hk_resize(NULL, (size_t)size, 1);
    if (!data) return HUSK_ERR_MEMORY;
    husk_status status = hk_file_read_at(descriptor, path, 0, data, (size_t)size);
    if (status == HUSK_OK)
        *bytes = (hk_bytes){.data = data, .size = (size_t)size};
    else
        free(data);
    return status;
}

husk_status hk_file_map(const char *path, hk_bytes *bytes) {
    *bytes = (hk_bytes){0};
    int descriptor;
    uint64_t size;
    HK_TRY(hk_file_open(path, &descriptor, &size));
    husk_status status = map_open_file(descriptor, path, size, bytes);
    hk_close(descriptor);
    return status;
}

void hk_bytes_free(hk_bytes *bytes) {
    if (bytes->mapped)
        hk_unmap(bytes->data, bytes->size);
    else if (!bytes->borrowed)
        free((void *)bytes->data);
    *bytes = (hk_bytes){0};
}

/* --- Writing ----------------------------------------------------------------------------------------- */

static void release_writer(hk_writer *writer) {
    if (writer->temporary && writer->draft >= 0) hk_close(writer->draft);
    free(writer->path);
    free(writer->temporary);
    *writer = (hk_writer){0};
}

/* Writers at the same time take the first free of numbered names, so no folder has to be listed. */
static void name_temporary(hk_writer *writer, int number) {
    snprintf(writer->temporary, strlen(writer->path) + TEMPORARY_SUFFIX_BYTES, "%s.husk-%d.tmp", writer->path,
             number);
}

static husk_status create_temporary(hk_writer *writer, const char *replaced) {
    writer->temporary = hk_alloc(strlen(writer->path) + TEMPORARY_SUFFIX_BYTES, 1);
    if (!writer->temporary) return HUSK_ERR_MEMORY;
    for (int number = 1; number < SWEPT_TEMPORARIES; number++) {
        name_temporary(writer, number);
        hk_draft_remove_if_abandoned(writer->temporary);
    }
    for (int number = 0; writer->draft < 0 && number < MAX_TEMPORARIES; number++) {
        name_temporary(writer, number);
        writer->draft = hk_draft_open(writer->temporary, replaced);
        if (writer->draft < 0 && errno != EEXIST) break;
    }
    if (writer->draft < 0) return hk_fail_errno(writer->path, "write");
    writer->limit = hk_largest_file_bytes();
    writer->stream = hk_draft_stream(writer->draft);
    if (writer->stream) return HUSK_OK;
    hk_set_errno_error(writer->path, "write");
    hk_draft_discard(writer->draft, writer->temporary);
    return HUSK_ERR_IO;
}

static husk_status open_stream(hk_writer *writer) {
    hk_file_facts existing;
    if (!hk_facts_of(writer->path, &existing)) return create_temporary(writer, NULL);
    if (existing.kind == HK_REGULAR_FILE) return create_temporary(writer, writer->path);
    /* Renaming would replace a device or a pipe, so these are written to directly. */
    writer->stream = hk_open_to_write(writer->path);
    return writer->stream ? HUSK_OK : hk_fail_errno(writer->path, "write");
}

/* A link stays a link: the file that it points to is replaced. */
static char *link_target(const char *path) {
    char *target = hk_is_link(path) ? hk_real_path(path) : NULL;
    return target ? target : hk_strdup(path);
}

husk_status hk_writer_open(hk_writer *writer, const char *path) {
    *writer = (hk_writer){.draft = -1, .limit = UINT64_MAX};
    if (!path || !*path) return hk_fail(HUSK_ERR_ARGUMENT, "the path to write to is empty");
    writer->path = link_target(path);
    husk_status status = writer->path ? open_stream(writer) : HUSK_ERR_MEMORY;
    if (status != HUSK_OK) release_writer(writer);
    return status;
}

husk_status hk_writer_open_at(hk_writer *writer, hk_destination to) {
    if (!to.memory) return hk_writer_open(writer, to.path);
    *writer = (hk_writer){.memory = to.memory, .draft = -1, .limit = UINT64_MAX};
    return HUSK_OK;
}

static void note_error(hk_writer *writer) {
    if (!writer->error) writer->error = errno ? errno : EIO;
}

void hk_writer_put(hk_writer *writer, const void *data, size_t size) {
    if (!writer->error && writer->offset + size > writer->limit) writer->error = EFBIG;
    if (writer->memory && size > 0) hk_text_append(writer->memory, data, size);
    if (writer->stream && !writer->error && size > 0 && fwrite(data, 1, size, writer->stream) != size)
        note_error(writer);
    writer->offset += size;
}

void hk_writer_align(hk_writer *writer, size_t alignment) {
    while (writer->offset % alignment != 0) hk_writer_put(writer, "", 1);
}

husk_status hk_writer_commit(hk_writer *writer) {
    if (writer->memory) return writer->memory->failed ? HUSK_ERR_MEMORY : HUSK_OK;
    if (fclose(writer->stream) != 0) note_error(writer);
    writer->stream = NULL;
    if (writer->temporary && !writer->error &&
        !hk_draft_publish(writer->draft, writer->temporary, writer->path))
        note_error(writer);

    if (writer->error) {
        errno = writer->error;
        hk_set_errno_error(writer->path, "write");
        hk_writer_abandon(writer);
        return HUSK_ERR_IO;
    }
    release_writer(writer);
    return HUSK_OK;
}

void hk_writer_abandon(hk_writer *writer) {
    if (writer->stream) fclose(writer->stream);
    if (writer->temporary) hk_draft_discard(writer->draft, writer->temporary);
    release_writer(writer);
}

husk_status hk_file_write(const char *path, const void *data, size_t size) {
    hk_writer writer;
    HK_TRY(hk_writer_open(&writer, path));
    hk_writer_put(&writer, data, size);
    return hk_writer_commit(&writer);
}

static husk_status make_folder(const char *path) {
    if (hk_make_folder(path, false)) return HUSK_OK;
    int error = errno;
    if (hk_is_folder(path)) return HUSK_OK;
    errno = error == EEXIST ? ENOTDIR : error;
    return hk_fail_errno(path, "make the folder");
}

husk_status hk_make_folders(const char *path) {
    if (!path || !*path) return hk_fail(HUSK_ERR_ARGUMENT, "the name of the folder is empty");
    char *partial = hk_strdup(path);
    if (!partial) return HUSK_ERR_MEMORY;
    husk_status status = HUSK_OK;
    for (size_t end = hk_root_length(path); path[end] && status == HUSK_OK; end++) {
        if (!hk_is_separator(path[end])) continue;
        partial[end] = '\0';
        status = make_folder(partial);
        partial[end] = path[end];
    }
    free(partial);
    return status == HUSK_OK ? make_folder(path) : status;
}

/* --- Paths ------------------------------------------------------------------------------------------- */

char *hk_path_join(hk_pool *pool, const char *folder, const char *name) {
    size_t length = strlen(folder), capacity = length + strlen(name) + 2;
    char *path = hk_pool_alloc(pool, capacity, 1);
    if (path)
        snprintf(path, capacity, length && !hk_is_separator(folder[length - 1]) ? "%s/%s" : "%s%s", folder,
                 name);
    return path;
}

char *hk_folder_of(hk_pool *pool, const char *path) {
    size_t length = (size_t)(hk_file_name(path) - path);
    char *folder = hk_pool_strdup(pool, length ? path : ".");
    if (folder && length) folder[length > hk_root_length(path) ? length - 1 : length] = '\0';
    return folder;
}

int hk_compare_ignoring_case(const char *a, const char *b) {
    for (; *a && hk_lower(*a) == hk_lower(*b); a++) b++;
    return (unsigned char)hk_lower(*a) - (unsigned char)hk_lower(*b);
}

bool hk_equal_ignoring_case(const char *a, const char *b) {
    return hk_compare_ignoring_case(a, b) == 0;
}

bool hk_ends_with_ignoring_case(const char *text, const char *suffix) {
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && hk_equal_ignoring_case(text + length - suffix_length, suffix);
}

size_t hk_utf8_length(const char *chars, size_t size) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    uint8_t lead = (uint8_t)chars[0];
    if (lead < 0x80) return 1;
    size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc0 || lead >= 0xf8 || length > size) return 0;
    uint32_t code = lead & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) {
        if ((chars[i] & 0xc0) != 0x80) return 0;
        code = code << 6 | (chars[i] & 0x3f);
    }
    bool is_surrogate = code >> 11 == 0x1b;
    return code >= smallest[length] && code <= 0x10ffff && !is_surrogate ? length : 0;
}
