#include "test/support/random_network.h"

#include "core/graph/graph.h"
#include "husk/husk.h"
#include "test/support/comparing.h"

#define MAX_PARAMETERS 64

typedef struct network {
    uint64_t seed;
    husk_tensor *margin; /* the least distance from a kink so far */
} network;

static int64_t some_channels(network *n) {
    static const int64_t widths[] = {1, 3, 4, 8, 9, 16, 24, 33};
    return widths[draw(&n->seed, 0, HK_COUNT(widths) - 1)];
}

static void note_distances(network *n, husk_tensor *distances) {
    husk_tensor *one = husk_scalar(distances, 1);
    /* An exact tie, as among the zeros of a ReLU, is the same tie on every device. */
    husk_tensor *nonzero = husk_where(husk_gt(distances, husk_scalar(distances, 0)), distances, one);
    n->margin = husk_minimum(n->margin, husk_min(nonzero, HUSK_ALL_AXES));
}

static husk_tensor *some_activation(network *n, husk_tensor *x) {
    int64_t kind = draw(&n->seed, 0, 4);
    if (kind > 1) return kind == 2 ? husk_silu(x) : kind == 3 ? husk_tanh(x) : x;
    note_distances(n, husk_abs(x));
    return husk_relu(x);
}

static husk_tensor *some_norm(network *n, husk_tensor *x) {
    husk_norm_opts opts = {.groups = 1,
                           .weight_init = husk_init_of(HUSK_INIT_UNIFORM, -2, 2),
                           .bias_init = husk_init_of(HUSK_INIT_UNIFORM, -1, 1)};
    int64_t kind = draw(&n->seed, 0, 5);
    opts.eval = kind == 0;
    return kind <= 2 ? husk_batch_norm(x, &opts) : kind == 3 ? husk_group_norm(x, &opts) : x;
}

/* A convolution with what usually follows it. */
static husk_tensor *some_unit(network *n, husk_tensor *x, int64_t filters, int64_t stride) {
    static const int64_t sides[] = {1, 1, 3, 3, 3, 5};
    int64_t side = sides[draw(&n->seed, 0, HK_COUNT(sides) - 1)];
    husk_conv2d_opts opts = {
        .filters = filters, .kernel = {side, side}, .stride = {stride, stride}, .pad = HUSK_PAD_SAME};
    opts.depthwise = filters == x->shape.dims[1] && draw(&n->seed, 0, 1);
    opts.no_bias = draw(&n->seed, 0, 1);
    return some_activation(n, some_norm(n, husk_conv2d(x, &opts)));
}

static husk_tensor *max_pooled(network *n, husk_tensor *x) {
    husk_tensor *maxima = husk_max_pool2d(x, &(husk_pool2d_opts){.kernel = {2, 2}});
    husk_tensor *spread = husk_resize(maxima, &(husk_resize_opts){.scale = {2, 2}});
    for (int axis = 2; axis < 4; axis++) x = husk_slice(x, axis, 0, spread->shape.dims[axis], 1);
    note_distances(n, husk_sub(spread, x));
    return maxima;
}

/* Squeeze and excitation. */
static husk_tensor *gated(husk_tensor *x) {
    husk_conv2d_opts opts = {.filters = x->shape.dims[1], .kernel = {1, 1}};
    return husk_mul(x, husk_sigmoid(husk_conv2d(husk_global_avg_pool(x), &opts)));
}

static husk_tensor *some_block(network *n, husk_tensor *x) {
    int64_t kind = draw(&n->seed, 0, 7), filters = some_channels(n);
    bool can_shrink = x->shape.dims[2] >= 4 && x->shape.dims[3] >= 4;
    if (kind <= 1) return some_activation(n, husk_add(x, some_unit(n, x, x->shape.dims[1], 1)));
    if (kind == 2) return husk_concat(2, (husk_tensor *[]){x, some_unit(n, x, filters, 1)}, 1);
    x = some_unit(n, x, filters, kind == 3 && can_shrink ? 2 : 1);
    if (kind == 4) return gated(x);
    if (kind == 3 || !can_shrink) return x;
    return kind == 5 ? husk_avg_pool2d(x, &(husk_pool2d_opts){.kernel = {2, 2}}) : max_pooled(n, x);
}

static husk_tensor *parameter_gradients(husk_graph *graph, husk_tensor *loss) {
    husk_tensor *gradients[MAX_PARAMETERS];
    int count = husk_graph_count(graph, HUSK_PARAMETERS);
    assert_in_range(count, 1, MAX_PARAMETERS);
    for (int i = 0; i < count; i++) {
        husk_tensor *gradient =
            husk_grad(loss, husk_graph_tensor(graph, HUSK_PARAMETERS, i), HUSK_MODE_TRAIN);
        gradients[i] = husk_reshape(gradient, HUSK_SHAPE(HUSK_UNKNOWN));
    }
    return husk_concat(count, gradients, 0);
}

husk_tensor *build_random_network(husk_graph *graph, uint64_t seed,
                                  husk_tensor *results[RANDOM_NETWORK_RESULTS]) {
    network n = {seed, husk_full(graph, HUSK_F32, HUSK_SCALAR, 1)};
    husk_shape shape = {.rank = 4, .dims = {draw(&n.seed, 2, 4)}};
    shape.dims[1] = some_channels(&n);
    for (int axis = 2; axis < 4; axis++) shape.dims[axis] = draw(&n.seed, 4, 12);
    husk_tensor *input = seeded_input(graph, "input", HUSK_F32, shape, seed), *x = input;
    for (int64_t blocks = draw(&n.seed, 1, 3); blocks > 0; blocks--) {
        x = some_block(&n, x);
        assert_ok(husk_graph_status(graph));
    }
    if (draw(&n.seed, 0, 1)) x = husk_dense(husk_flatten(x), &(husk_dense_opts){.units = some_channels(&n)});
    husk_tensor *weights = seeded_input(graph, "weights", HUSK_F32, x->shape, seed + 1);
    husk_tensor *loss = husk_sum(husk_mul(x, weights), HUSK_ALL_AXES);
    results[0] = husk_in_mode(x, HUSK_MODE_TRAIN);
    results[1] = husk_grad(loss, input, HUSK_MODE_TRAIN);
    results[2] = parameter_gradients(graph, loss);
    assert_ok(husk_graph_status(graph));
    return husk_in_mode(n.margin, HUSK_MODE_TRAIN);
}
