#include "core/graph/open_dims.h"

#include "core/graph/graph.h"

/* Shapes are probed with these in place of the symbols, the last for irregular sizes. Which of them divide a
 * resulting dimension then tells which symbols it follows. */
static const int64_t primes[HK_MAX_OPEN_SYMBOLS + 1] = {101, 103, 107, 109, 113};

/* Ops with more inputs than this, and those that a program defined, keep the marks of their first. */
#define MAX_PROBED_INPUTS 16

static int64_t capped_product(int64_t a, int64_t b) {
    return b > 0 && a > HK_MAX_ELEMENTS / b ? HK_MAX_ELEMENTS : a * b;
}

hk_size hk_irregular_size(int64_t real, int64_t nominal) {
    return real == 1 && nominal <= 1 ? hk_fixed_size(1)
                                     : (hk_size){real, hk_max(real, nominal), 1, HK_IRREGULAR};
}

hk_size hk_size_times(hk_size a, hk_size b) {
    int64_t squared = a.symbols & b.symbols ? HK_IRREGULAR : 0;
    return (hk_size){a.real * b.real, capped_product(a.nominal, b.nominal), a.grain * b.grain,
                     a.symbols | b.symbols | squared};
}

hk_size hk_size_ceil_div(hk_size size, int64_t piece) {
    int64_t real = hk_ceil_div(size.real, piece);
    return hk_is_open(size) ? hk_irregular_size(real, hk_ceil_div(size.nominal, piece)) : hk_fixed_size(real);
}

hk_size hk_dim(const husk_tensor *tensor, int axis) {
    return tensor->open_dims ? tensor->open_dims[axis] : hk_fixed_size(tensor->shape.dims[axis]);
}

hk_size hk_dims(const husk_tensor *tensor, int first, int end) {
    hk_size product = hk_fixed_size(1);
    for (int axis = first; axis < end; axis++) product = hk_size_times(product, hk_dim(tensor, axis));
    return product;
}

int64_t hk_nominal_count(const husk_tensor *tensor) {
    return hk_dims(tensor, 0, tensor->shape.rank).nominal;
}

bool hk_shapes_always_equal(const husk_tensor *a, const husk_tensor *b) {
    if (!hk_shape_equal(a->shape, b->shape)) return false;
    for (int axis = 0; axis < a->shape.rank; axis++) {
        if (hk_is_unit(hk_dim(a, axis)) != hk_is_unit(hk_dim(b, axis))) return false;
    }
    return true;
}

/* --- Finding the marks of a new node -------------------------------------------------------------------- */

/* A mark counts only on a dimension of its own size that has none yet. */
static void mark(hk_size *dim, hk_size size) {
    if (hk_is_open(size) && !hk_is_open(*dim) && size.real == dim->real) *dim = size;
}

/* As broadcasting aligns them: from the last dimension on. */
static void mark_like(hk_size *dims, int rank, const husk_tensor *other) {
    for (int back = 1; back <= rank && back <= other->shape.rank; back++)
        mark(&dims[rank - back], hk_dim(other, other->shape.rank - back));
}

/* Makes `symbol` a factor of the dimension, if that has a fixed factor of the symbol's real size. */
static bool take_symbol(hk_size *dim, hk_size symbol) {
    if (dim->grain % symbol.real != 0) return false;
    *dim = (hk_size){dim->real, hk_max(capped_product(dim->nominal / symbol.real, symbol.nominal), dim->real),
                     dim->grain / symbol.real, dim->symbols | symbol.symbols};
    return true;
}

/* A reshape leaves every factor at its place among the others. A symbol with `before` elements of factors in
 * front of it goes to the first new dimension that reaches to its end. */
static void place_symbol(hk_size *dims, int rank, int64_t before, hk_size symbol) {
    int64_t end = 1;
    for (int axis = 0; axis < rank; axis++) {
        end *= dims[axis].real;
        /* A symbol of size 1 that lies between two dimensions starts the second. */
        bool reaches = end > before || (symbol.real == 1 && end == before && dims[axis].real == 1);
        if (reaches && end % (before * symbol.real) == 0 && take_symbol(&dims[axis], symbol)) return;
    }
}

static void mark_reshaped(hk_size *dims, int rank, const husk_tensor *x) {
    const hk_open_symbols *open = &x->graph->open_symbols;
    int64_t before = 1;
    for (int axis = 0; axis < x->shape.rank; before *= x->shape.dims[axis++]) {
        hk_size dim = hk_dim(x, axis);
        if (dim.symbols & HK_IRREGULAR) {
            place_symbol(dims, rank, before, hk_irregular_size(dim.real, dim.nominal));
            continue;
        }
        int64_t outer = before;
        for (int i = 0; i < open->count; i++) {
            if (!(dim.symbols >> i & 1)) continue;
            place_symbol(dims, rank, outer, open->sizes[i]);
            outer *= open->sizes[i].real;
        }
    }
}

static int64_t probe_size(hk_size size) {
    int64_t probe = size.symbols & HK_IRREGULAR ? size.real : size.grain;
    for (int i = 0; i <= HK_MAX_OPEN_SYMBOLS; i++)
        probe = capped_product(probe, size.symbols >> i & 1 ? primes[i] : 1);
    return probe;
}

static int64_t nominal_size(hk_size size) {
    return size.nominal;
}

/* The shape that the op's own rule gives the node for inputs of other sizes; false if it refuses them. */
static bool shape_at(const husk_tensor *node, int64_t (*size_of)(hk_size), husk_shape *shape) {
    husk_tensor twin = *node, inputs[MAX_PROBED_INPUTS], *list[MAX_PROBED_INPUTS];
    twin.inputs = list;
    for (int i = 0; i < node->input_count; i++) {
        inputs[i] = *node->inputs[i];
        list[i] = &inputs[i];
        for (int axis = 0; axis < inputs[i].shape.rank; axis++)
            inputs[i].shape.dims[axis] = size_of(hk_dim(node->inputs[i], axis));
        if (husk_shape_count(inputs[i].shape) < 0 || husk_shape_count(inputs[i].shape) > HK_MAX_ELEMENTS)
            return false;
    }
    twin.dtype = node->inputs[0]->dtype;
    twin.shape = list[0]->shape;
    if (node->op->infer && node->op->infer(&twin) != HUSK_OK) return false;
    *shape = twin.shape;
    return twin.shape.rank == node->shape.rank;
}

static hk_size size_from_probe(const hk_open_symbols *open, int64_t real, int64_t nominal, int64_t probe) {
    hk_size size = hk_fixed_size(real);
    if (probe == real && nominal == real) return size;
    for (int i = 0; i < open->count; i++) {
        if (probe % primes[i] == 0) take_symbol(&size, open->sizes[i]);
    }
    return probe_size(size) == probe && size.nominal == nominal ? size : hk_irregular_size(real, nominal);
}

static void mark_by_probing(hk_size *dims, const husk_tensor *node) {
    husk_shape nominal, probe;
    hk_saved_error earlier;
    hk_save_error(&earlier);
    bool known = shape_at(node, nominal_size, &nominal) && shape_at(node, probe_size, &probe);
    hk_restore_error(&earlier);
    for (int axis = 0; known && axis < node->shape.rank; axis++)
        mark(&dims[axis], size_from_probe(&node->graph->open_symbols, dims[axis].real, nominal.dims[axis],
                                          probe.dims[axis]));
}

static void mark_from_inputs(hk_size *dims, const husk_tensor *node) {
    const husk_tensor *first = node->inputs[0];
    int rank = node->shape.rank;
    bool is_given_view = node->op->op_class == HK_VIEW && node->op->given_type;
    if (is_given_view && hk_count(first) == hk_count(node)) {
        /* The dimensions may have been given their marks, which must then not be placed a second time. */
        hk_size placed[HUSK_MAX_RANK];
        for (int axis = 0; axis < rank; axis++) placed[axis] = hk_fixed_size(dims[axis].real);
        mark_reshaped(placed, rank, first);
        for (int axis = 0; axis < rank; axis++) mark(&dims[axis], placed[axis]);
    } else if (is_given_view || node->op->op_class == HK_MAP) {
        for (int i = 0; i < node->input_count; i++) mark_like(dims, rank, node->inputs[i]);
    } else if (node->op->custom || node->input_count > MAX_PROBED_INPUTS) {
        if (first->shape.rank == rank) mark_like(dims, rank, first);
    } else if (!node->op->given_type) {
        mark_by_probing(dims, node);
    }
}

static husk_status keep_marks(husk_tensor *node, const hk_size *dims) {
    bool any = false;
    for (int axis = 0; axis < node->shape.rank; axis++) any |= hk_is_open(dims[axis]);
    if (any) node->open_dims = hk_pool_copy(&node->graph->pool, dims, HUSK_MAX_RANK, sizeof *dims);
    return !any || node->open_dims ? HUSK_OK : HUSK_ERR_MEMORY;
}

husk_status hk_infer_open_dims(husk_tensor *node, const hk_size *given) {
    if (node->graph->open_symbols.count == 0 || hk_count(node) <= 0) return HUSK_OK;
    hk_size dims[HUSK_MAX_RANK] = {{0}};
    for (int axis = 0; axis < node->shape.rank; axis++) {
        dims[axis] = hk_fixed_size(node->shape.dims[axis]);
        if (given) mark(&dims[axis], given[axis]);
    }
    bool any_open = false;
    for (int i = 0; i < node->input_count; i++) any_open |= node->inputs[i]->open_dims != NULL;
    if (any_open) mark_from_inputs(dims, node);
    return keep_marks(node, dims);
}

husk_status hk_adopt_open_dims(husk_tensor *tensor, const husk_tensor *like) {
    /* A fill may also stand for a tensor whose size is the same only by chance. */
    if (!like->open_dims || tensor->input_count == 0) return HUSK_OK;
    hk_size dims[HUSK_MAX_RANK] = {{0}};
    for (int axis = 0; axis < tensor->shape.rank; axis++) dims[axis] = hk_dim(tensor, axis);
    mark_like(dims, tensor->shape.rank, like);
    return keep_marks(tensor, dims);
}
