/* What the program has said about building kernels, for the devices that it opens next. */
#ifndef HK_BUILD_SETTINGS_H
#define HK_BUILD_SETTINGS_H

#include "husk/kernels.h"

husk_build_opts hk_build_opts(void);

/* Keeps a copy of a file of prepared kernels, in place of any earlier one. NULL `data` drops that. */
husk_status hk_offer_kernels(const char *name, const void *data, size_t size);
/* Calls `take` with that file, if there is one. */
typedef husk_status (*hk_kernels_taker)(void *context, const void *data, size_t size);
husk_status hk_take_offered_kernels(hk_kernels_taker take, void *context);

#endif
