/* One batch out of a dataset that lies on the device: shuffled, shifted and mirrored in a single launch.
 * Files cannot name these ops. */
#ifndef HK_OPS_BATCH_H
#define HK_OPS_BATCH_H

#include "core/graph/graph.h"

/* The run scalar that holds the first pick of the batch. */
#define HK_BATCH_POSITION_SLOT 0

/* A pick is a row of samples, either alone or with how that picture is moved. */
enum { HK_PICK_ROW, HK_PICK_DOWN, HK_PICK_RIGHT, HK_PICK_MIRROR, HK_PICK_COLUMNS };

typedef struct hk_batch_attrs {
    int64_t reflects; /* what lies outside a picture is its reflection, not 0; shifts are smaller than it */
    int64_t channels_last; /* a picture is [h, w, c], not [..., h, w] */
} hk_batch_attrs;

/* The height and width of the pictures in a batch or a sample, and the elements between two pixels of a line.
 */
typedef struct hk_batch_pictures {
    int64_t height, width, pixel_size;
} hk_batch_pictures;
hk_batch_pictures hk_pictures_of(husk_shape shape, hk_batch_attrs attrs);

/* (samples [n, ...], i32 picks [m, 1 or HK_PICK_COLUMNS], targets [n, ...]) to f32 [batch, ...]. Row i is the
 * sample of pick position + i. A moved picture has at (y, x) what lay at (y + down, x' + right), or 0, where
 * x' is x counted from the right if it is mirrored. The maker vouches for the position and the rows. */
extern const hk_op hk_op_batch;
/* Its extra output: the targets of the same picks. */
extern const hk_op hk_op_batch_targets;

husk_tensor *hk_batch_samples(husk_tensor *samples, husk_tensor *picks, husk_tensor *targets,
                              hk_batch_attrs attrs);
husk_tensor *hk_batch_targets(husk_tensor *batch);

#endif
