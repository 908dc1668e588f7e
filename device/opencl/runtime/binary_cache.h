/* Built programs on disk, in the user's folder for caches. The cache is only ever a shortcut: an
 * entry that is missing, damaged or cannot be written is no error, and the folder may be deleted at any time.
 */
#ifndef HK_BINARY_CACHE_H
#define HK_BINARY_CACHE_H

#include "core/base/files.h"
#include "husk/base.h"

/* The name of the key's file, and `suffix`. False if there is no folder for caches. */
bool hk_binary_cache_path(const char *key, const char *suffix, char path[HK_PATH_BYTES]);

/* The bytes stored under exactly `key`, to be freed; or NULL. */
unsigned char *hk_binary_cache_load(const char *key, size_t *bytes);

/* Atomic, so that processes may share the folder. */
void hk_binary_cache_store(const char *key, const unsigned char *binary, size_t bytes);

/* Deletes the entries that were used least recently until the rest fit, but none whose key starts with
 * `spared_keys`. */
void hk_binary_cache_prune(uint64_t most_bytes, const char *spared_keys);
/* For an entry's open file, and a `start` of at most 64 bytes. */
bool hk_binary_cache_key_starts_with(int file, const char *start);

/* How the key of a table of tunings starts. Tunings took long to find, so pruning spares them. */
#define HK_CL_TUNING_KEYS "tunings of "

#endif
