/* The members of zip archives, such as NumPy's .npz files. A member's path is "ARCHIVE.npz/NAME". */
#ifndef HK_ZIP_H
#define HK_ZIP_H

#include "io/file.h"

/* Whether the path ends in .npz and is no folder. */
bool hk_is_archive(const char *path);
/* Whether the path leads into such a file. */
bool hk_is_archive_member(const char *path);

/* The members' paths, in `pool`. */
husk_status hk_archive_list(const char *path, hk_pool *pool, const char ***members, int *count);

/* As hk_gunzip_to() and hk_gunzip_head(), for the member at `path`. */
husk_status hk_unzip_to(const char *path, uint64_t limit, hk_sink_fn take, void *sink);
husk_status hk_unzip_head(const char *path, uint8_t *head, size_t *size);

#endif
