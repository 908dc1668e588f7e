/* Fitting pictures to a size with an antialiasing filter. The arithmetic is Pillow's, and the geometry of a
 * centre crop that of torchvision, so models trained with those see the same bytes. */
#ifndef HK_FIT_H
#define HK_FIT_H

#include "io/image/pixels.h"

/* Output i of an axis is the weighted sum of `counts[i]` inputs from `starts[i]` on. */
typedef struct hk_taps {
    int32_t *starts, *counts, *weights;
    int stride;         /* between the weights of two outputs */
    int offset, length; /* the outputs that the picture covers */
} hk_taps;

/* All the memory that fitting needs. A zeroed struct can be freed. */
typedef struct hk_fitter {
    husk_preprocess preprocess;
    int source_height, source_width; /* that the taps were made for */
    hk_taps rows, columns;
    int32_t *sums;
    uint8_t *blended_row, *grey_row, *narrow_row;
    uint8_t *result; /* [channels, height, width] */
    void *memory;
} hk_fitter;

/* Prepares for pictures up to the given size. `preprocess` is valid and has its sizes set. */
husk_status hk_fitter_init(hk_fitter *fitter, const husk_preprocess *preprocess, int max_height,
                           int max_width);
void hk_fitter_free(hk_fitter *fitter);

/* Fills fitter->result. Allocates nothing. */
void hk_fitter_run(hk_fitter *fitter, const hk_pixels *pixels);
/* Scales and normalizes fitter->result. */
void hk_fitter_values(const hk_fitter *fitter, bool channels_last, float *values);

/* All of the above for one picture. */
husk_status hk_fit_pixels(const hk_pixels *pixels, const husk_preprocess *preprocess, uint8_t *result);

#endif
