#include "test/support/random_graph.h"

#include "test/support/support.h"

#include <stdio.h>

#include "core/graph/graph.h"
#include "husk/husk.h"

#define MAX_TENSORS 256
#define MAX_ELEMENTS 200000

typedef struct tangle {
    husk_graph *graph;
    hk_stream stream;
    uint64_t draws;
    husk_tensor *tensors[MAX_TENSORS];
    int count, leaves;
} tangle;

static int below(tangle *t, int limit) {
    return (int)hk_stream_below(t->stream, t->draws++, (uint64_t)limit);
}

static int some_size(tangle *t) {
    static const int sizes[] = {1, 2, 3, 4, 5, 8, 16, 17, 20, 33};
    return sizes[below(t, HK_COUNT(sizes))];
}

/* Mostly a recent one, so that chains form. */
static husk_tensor *some_tensor(tangle *t) {
    return t->tensors[t->count - 1 - below(t, below(t, 3) ? (int)hk_min(t->count, 3) : t->count)];
}

static husk_tensor *new_leaf(tangle *t, husk_shape shape) {
    char name[16];
    snprintf(name, sizeof name, "leaf%d", t->leaves++);
    if (below(t, 3) == 0)
        return husk_parameter(t->graph, name, shape, husk_init_of(HUSK_INIT_UNIFORM, -1, 1));
    if (below(t, 8) == 0) return husk_uniform(t->graph, shape, -1, 1);
    return seeded_input(t->graph, name, HUSK_F32, shape, t->stream.seed + (uint64_t)t->leaves);
}

static husk_tensor *partner_of(tangle *t, const husk_tensor *x) {
    for (int tries = 0; tries < 6; tries++) {
        husk_tensor *other = some_tensor(t);
        husk_shape both;
        if (hk_shape_broadcast(x->shape, other->shape, &both) == HUSK_OK &&
            husk_shape_count(both) <= MAX_ELEMENTS)
            return other;
    }
    husk_shape shape = x->shape;
    for (int i = 0; i < shape.rank; i++) shape.dims[i] = below(t, 3) ? shape.dims[i] : 1;
    return new_leaf(t, shape);
}

static husk_tensor *some_map(tangle *t, husk_tensor *x) {
    int kind = below(t, 6);
    if (kind == 0) return husk_tanh(x);
    if (kind == 1) return husk_neg(x);
    if (kind == 2) return husk_mul(x, husk_scalar(x, 0.75));
    husk_tensor *other = partner_of(t, x);
    return kind == 3 ? husk_mul(x, other)
                     : husk_mul(kind == 4 ? husk_add(x, other) : husk_sub(x, other), husk_scalar(x, 0.5));
}

static husk_tensor *some_view(tangle *t, husk_tensor *x) {
    int axis = below(t, x->shape.rank), other = below(t, x->shape.rank), kind = below(t, 5);
    int64_t size = x->shape.dims[axis];
    if (kind <= 1) return husk_transpose(x, axis, other);
    if (kind == 2) return husk_slice(x, axis, size / 3, size, 1 + other % 2);
    if (kind == 3) return husk_slice(x, axis, size - 1, -size - 1, -1);
    return husk_reshape(x, HUSK_SHAPE(HUSK_UNKNOWN, size));
}

static husk_tensor *some_reduction(tangle *t, husk_tensor *x) {
    husk_axes axes = {.count = 0};
    husk_shape kept = x->shape;
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (below(t, 2) && (axes.count > 0 || axis + 1 < x->shape.rank)) continue;
        axes.axes[axes.count++] = axis;
        kept.dims[axis] = 1;
    }
    husk_tensor *result = below(t, 3) ? husk_mean(x, axes) : husk_variance(x, axes, 0);
    return below(t, 2) ? husk_reshape(result, kept) : result;
}

static husk_tensor *some_product(tangle *t, husk_tensor *x) {
    int64_t depth = x->shape.dims[x->shape.rank - 1], width = some_size(t);
    if (hk_count(x) / depth * width > MAX_ELEMENTS) return x;
    husk_tensor *product = husk_matmul(x, new_leaf(t, HUSK_SHAPE(depth, width)));
    return husk_mul(product, husk_scalar(x, 1.0 / (double)depth));
}

void build_random_graph(husk_graph *graph, uint64_t seed, int op_count,
                        husk_tensor *results[RANDOM_GRAPH_RESULTS]) {
    tangle t = {.graph = graph, .stream = {.seed = seed}};
    husk_shape shape = {.rank = 1 + below(&t, 4)};
    for (int i = 0; i < shape.rank; i++) shape.dims[i] = some_size(&t);
    if (husk_shape_count(shape) > MAX_ELEMENTS) shape.dims[0] = 2;
    husk_tensor *first = new_leaf(&t, shape);
    t.tensors[t.count++] = first;
    while (t.count <= op_count && t.count < MAX_TENSORS) {
        husk_tensor *x = some_tensor(&t);
        int kind = x->shape.rank == 0 ? 0 : below(&t, 10);
        husk_tensor *made = kind < 5   ? some_map(&t, x)
                            : kind < 7 ? some_view(&t, x)
                            : kind < 9 ? some_reduction(&t, x)
                                       : some_product(&t, x);
        assert_ok(husk_graph_status(graph));
        t.tensors[t.count++] = made;
    }
    results[0] = t.tensors[t.count - 1];
    results[1] = t.tensors[below(&t, t.count)];
    husk_tensor *loss = husk_mean(husk_tanh(results[0]), HUSK_ALL_AXES);
    results[2] = husk_grad(loss, first, HUSK_MODE_EVAL);
    results[3] = husk_grad(loss, t.tensors[below(&t, t.count)], HUSK_MODE_EVAL);
    assert_ok(husk_graph_status(graph));
}
