/* The file that `husk prepare` writes: binaries, and all that decided which sources they were built from.
 *
 *     "HUSKKRNL", the version       8 bytes each, as is every number; in the host's byte order
 *     the device                    a size and that many bytes, as is each part below
 *     the choices                   a hk_cl_prepared_choices
 *     the tunings
 *     for each program              the XXH128 of its source, and then its binary
 *     the XXH3 of all the above */
#ifndef HK_CL_PREPARED_H
#define HK_CL_PREPARED_H

#include "core/base/text.h"

typedef struct hk_cl_bytes {
    const unsigned char *data;
    size_t size;
} hk_cl_bytes;

typedef struct hk_cl_prepared_choices {
    int64_t batch; /* the nominal one */
    int64_t compute_units, cache_bytes, local_bytes;
    int64_t group_limit;
    int64_t verdict; /* of the self-test, which would otherwise need a program */
} hk_cl_prepared_choices;

typedef struct hk_cl_prepared {
    hk_cl_bytes device; /* a text, without a zero at its end */
    hk_cl_prepared_choices choices;
    hk_cl_bytes tunings;
    hk_cl_bytes programs;
} hk_cl_prepared;

/* Checks a file and copies it. NULL, with HUSK_ERR_FORMAT, if it is damaged. Release the result with free().
 */
hk_cl_prepared *hk_cl_prepared_read(const void *file, size_t size);
/* Empty if `prepared` is NULL or lacks the program. */
hk_cl_bytes hk_cl_prepared_binary(const hk_cl_prepared *prepared, const char *source);

/* Writing takes these calls, in this order. `head->programs` is not used. */
void hk_cl_prepared_begin(hk_text *file, const hk_cl_prepared *head);
void hk_cl_prepared_add(hk_text *file, const char *source, hk_cl_bytes binary);
void hk_cl_prepared_end(hk_text *file);

#endif
