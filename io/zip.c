#include "io/zip.h"

#include <stdlib.h>
#include <string.h>

#define ENDING ".npz"
#define MAX_MEMBERS 4096
#define PIECE_BYTES ((size_t)1 << 20)

bool hk_is_archive(const char *path) {
    return hk_ends_with_ignoring_case(path, ENDING) && !hk_is_folder(path);
}

/* The path up to its last separator, or NULL if that is no archive. free() it. */
static char *archive_of(const char *path) {
    size_t length = (size_t)(hk_file_name(path) - path);
    char *archive = length > 0 ? strdup(path) : NULL;
    if (archive) archive[length - 1] = '\0';
    if (archive && hk_is_archive(archive)) return archive;
    free(archive);
    return NULL;
}

bool hk_is_archive_member(const char *path) {
    char *archive = path ? archive_of(path) : NULL;
    bool is_member = archive != NULL;
    free(archive);
    return is_member;
}

#ifdef HUSK_HAVE_ZIP

#include <zip.h>

static husk_status refuse(const char *path, zip_error_t *error) {
    husk_status status = zip_error_code_zip(error) == ZIP_ER_MEMORY ? HUSK_ERR_MEMORY : HUSK_ERR_FORMAT;
    return hk_fail(status, "%s: cannot be unpacked: %s", path, zip_error_strerror(error));
}

static husk_status open_archive(const char *path, zip_t **archive) {
    int descriptor, code;
    uint64_t size;
    HK_TRY(hk_file_open(path, &descriptor, &size));
    *archive = zip_fdopen(descriptor, 0, &code);
    if (*archive) return HUSK_OK;
    hk_close(descriptor);
    zip_error_t error;
    zip_error_init_with_code(&error, code);
    husk_status status = refuse(path, &error);
    zip_error_fini(&error);
    return status;
}

static husk_status list_members(zip_t *archive, const char *path, hk_pool *pool, const char ***members,
                                int *count) {
    zip_int64_t entries = zip_get_num_entries(archive, 0);
    if (entries > MAX_MEMBERS)
        return hk_fail(HUSK_ERR_FORMAT, "%s: has more than %d arrays", path, MAX_MEMBERS);
    *members = hk_pool_alloc(pool, (size_t)entries, sizeof **members);
    if (!*members) return HUSK_ERR_MEMORY;
    for (zip_int64_t i = 0; i < entries; i++) {
        const char *name = zip_get_name(archive, (zip_uint64_t)i, 0);
        if (!name) return refuse(path, zip_get_error(archive));
        if (strchr(name, '/')) continue;
        (*members)[*count] = hk_path_join(pool, path, name);
        if (!(*members)[(*count)++]) return HUSK_ERR_MEMORY;
    }
    return HUSK_OK;
}

husk_status hk_archive_list(const char *path, hk_pool *pool, const char ***members, int *count) {
    zip_t *archive;
    *count = 0;
    HK_TRY(open_archive(path, &archive));
    husk_status status = list_members(archive, path, pool, members, count);
    zip_discard(archive);
    return status;
}

typedef struct member {
    const char *path;
    zip_t *archive;
    zip_file_t *file;
    uint64_t packed_bytes;
} member;

/* Close it after a failure too. */
static husk_status open_member(member *self, const char *path) {
    *self = (member){.path = path};
    char *archive = archive_of(path);
    husk_status status = archive ? open_archive(archive, &self->archive)
                                 : hk_fail(HUSK_ERR_MEMORY, "out of host memory for unpacking");
    free(archive);
    HK_TRY(status);
    const char *name = hk_file_name(path);
    zip_stat_t about;
    if (zip_stat(self->archive, name, 0, &about) == 0) self->file = zip_fopen(self->archive, name, 0);
    if (!self->file) return refuse(path, zip_get_error(self->archive));
    self->packed_bytes = about.comp_size;
    return HUSK_OK;
}

static void close_member(member *self) {
    if (self->file) zip_fclose(self->file);
    if (self->archive) zip_discard(self->archive);
}

/* `*size` is what is wanted on entry, and what there was on return. */
static husk_status read_piece(const member *self, uint8_t *piece, size_t *size) {
    zip_int64_t count = zip_fread(self->file, piece, *size);
    if (count < 0) return refuse(self->path, zip_file_get_error(self->file));
    *size = (size_t)count;
    return HUSK_OK;
}

static husk_status read_pieces(const member *self, uint64_t limit, uint8_t *piece, hk_sink_fn take,
                               void *sink) {
    for (uint64_t total = 0;;) {
        size_t size = PIECE_BYTES;
        HK_TRY(read_piece(self, piece, &size));
        if (size == 0) return HUSK_OK;
        total += size;
        if (hk_check_unpacked("zip", self->packed_bytes, total, limit) != HUSK_OK) {
            hk_add_context("%s", self->path);
            return HUSK_ERR_FORMAT;
        }
        HK_TRY(take(sink, piece, size));
    }
}

husk_status hk_unzip_to(const char *path, uint64_t limit, hk_sink_fn take, void *sink) {
    uint8_t *piece = hk_resize(NULL, PIECE_BYTES, 1);
    if (!piece) return HUSK_ERR_MEMORY;
    member self;
    husk_status status = open_member(&self, path);
    if (status == HUSK_OK) status = read_pieces(&self, limit, piece, take, sink);
    close_member(&self);
    free(piece);
    return status;
}

husk_status hk_unzip_head(const char *path, uint8_t *head, size_t *size) {
    member self;
    husk_status status = open_member(&self, path);
    if (status == HUSK_OK) status = read_piece(&self, head, size);
    close_member(&self);
    return status;
}

#else

static husk_status refuse(const char *path) {
    return hk_fail(HUSK_ERR_UNSUPPORTED, "%s: this build reads no .npz files; install libzip and build again",
                   path);
}

husk_status hk_archive_list(const char *path, hk_pool *pool, const char ***members, int *count) {
    (void)pool;
    *members = NULL;
    *count = 0;
    return refuse(path);
}

husk_status hk_unzip_to(const char *path, uint64_t limit, hk_sink_fn take, void *sink) {
    (void)limit, (void)take, (void)sink;
    return refuse(path);
}

husk_status hk_unzip_head(const char *path, uint8_t *head, size_t *size) {
    memset(head, 0, *size);
    *size = 0;
    return refuse(path);
}

#endif
