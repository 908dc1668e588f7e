/* Which dimensions of a planned tensor follow the batch size or a sequence length.
 *
 * A plan has concrete shapes. But its kernels are chosen for a *nominal* size of each symbol, and take the
 * real size as an argument, so that one set of programs serves every smaller size. A dimension that follows a
 * symbol is *open*. Planning decides by its nominal size, and assumes nothing of its real one but its grain.
 *
 * No result depends on these marks being complete. A missing mark only makes another size build a program. */
#ifndef HK_OPEN_DIMS_H
#define HK_OPEN_DIMS_H

#include "core/base/shape.h"

/* With a batch of 45 that is nominally 64, the rows of [batch * 49, c] are {2205, 3136, 49, 1}. */
typedef struct hk_size {
    int64_t real, nominal;
    int64_t grain; /* every size that this one can take is a multiple of it */
    int64_t
        symbols; /* a bit for each open symbol that is a factor of it, or HK_IRREGULAR; 0 if it is fixed */
} hk_size;

#define HK_MAX_OPEN_SYMBOLS 4
/* Open, but not a product of symbols: a length plus one, say. */
#define HK_IRREGULAR (1 << HK_MAX_OPEN_SYMBOLS)

typedef struct hk_open_symbols {
    hk_size sizes[HK_MAX_OPEN_SYMBOLS];
    int count;
} hk_open_symbols;

static inline hk_size hk_fixed_size(int64_t size) {
    return (hk_size){size, size, size, 0};
}

static inline bool hk_is_open(hk_size size) {
    return size.symbols != 0;
}

/* A size that is 1 whatever the symbols are. */
static inline bool hk_is_unit(hk_size size) {
    return size.nominal == 1;
}

/* Of two marks for one size, the one that knows more. */
static inline hk_size hk_either_size(hk_size a, hk_size b) {
    return hk_is_open(a) ? a : b;
}

hk_size hk_irregular_size(int64_t real, int64_t nominal);
hk_size hk_size_times(hk_size a, hk_size b);
/* The pieces of `piece` that cover a size. */
hk_size hk_size_ceil_div(hk_size size, int64_t piece);

hk_size hk_dim(const husk_tensor *tensor, int axis);
/* The product of dimensions [first, end). */
hk_size hk_dims(const husk_tensor *tensor, int first, int end);
int64_t hk_nominal_count(const husk_tensor *tensor);

/* Whether two tensors have one shape at every size. In a batch of 1, a bias [1, c] only happens to have the
 * shape of the [batch, c] that it is added to. */
bool hk_shapes_always_equal(const husk_tensor *a, const husk_tensor *b);

/* Marks the open dimensions of a node that is being made, from its inputs' and from `given`, which is NULL or
 * has HUSK_MAX_RANK entries. */
husk_status hk_infer_open_dims(husk_tensor *node, const hk_size *given);

/* Gives `tensor` the marks that it lacks of `like`, which stands for the same values or for their gradient.
 */
husk_status hk_adopt_open_dims(husk_tensor *tensor, const husk_tensor *like);

#endif
