#include "core/ops/promote.h"

typedef enum type_kind { KIND_BOOL, KIND_INTEGER, KIND_FLOAT } type_kind;

static type_kind kind_of(husk_dtype dtype) {
    return hk_is_float(dtype) ? KIND_FLOAT : dtype == HUSK_BOOL ? KIND_BOOL : KIND_INTEGER;
}

husk_dtype hk_promote_types(husk_dtype a, husk_dtype b) {
    if (a == b) return a;
    if (kind_of(a) != kind_of(b)) return kind_of(a) > kind_of(b) ? a : b;
    if (husk_dtype_size(a) != husk_dtype_size(b)) return husk_dtype_size(a) > husk_dtype_size(b) ? a : b;
    return hk_is_float(a) ? HUSK_F32 : HUSK_I32; /* f16 with bf16, or u8 with i8 */
}

husk_dtype hk_promote(const husk_tensor *a, const husk_tensor *b) {
    if (!a || !b) return HUSK_F32;
    if (kind_of(a->dtype) == kind_of(b->dtype) && (a->shape.rank == 0) != (b->shape.rank == 0))
        return a->shape.rank ? a->dtype : b->dtype;
    return hk_promote_types(a->dtype, b->dtype);
}
