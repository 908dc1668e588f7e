#include "train/whitening.h"

#include <math.h>
#include <stdlib.h>

#include "core/compiler/interpreter.h"
#include "core/compiler/program.h"
#include "core/ops/autodiff.h"
#include "core/ops/conv.h"
#include "core/ops/leaf.h"
#include "husk/npy.h"
#include "io/data/dataset.h"

#define USUAL_FLOOR 5e-4 /* added to each eigenvalue, as a share of their mean */
#define EMPTY_SHARE 1e-7 /* an eigenvalue below this share of the mean is only rounding */
#define MOST_PATCH_SIZE 512
#define MOST_OPERATIONS (1 << 29) /* for the moments; beyond that, patches are left out evenly */
#define MOST_SWEEPS 50
/* What husk_fit() looks at. */
#define SAMPLED_PIXELS (1 << 17)
#define LEAST_PICTURES 32

/* --- The moments of patches, and their eigenvectors --------------------------------------------------- */

/* moments [size, size] is the mean of patch * patch^T. `patch` is room for one. */
static void find_moments(const float *images, husk_shape shape, husk_shape filters, double *patch,
                         double *moments) {
    const int64_t *dims = shape.dims, r = filters.dims[2], s = filters.dims[3], size = dims[1] * r * s;
    int64_t down = dims[2] - r + 1, across = dims[3] - s + 1, count = dims[0] * down * across;
    int64_t used = hk_min(count, MOST_OPERATIONS / (size * size));
    for (int64_t i = 0; i < used; i++) {
        int64_t place = i * count / used, image = place / (down * across);
        const float *corner =
            images + (image * dims[1] * dims[2] + place / across % down) * dims[3] + place % across;
        for (int64_t c = 0, k = 0; c < dims[1]; c++)
            for (int64_t y = 0; y < r; y++)
                for (int64_t x = 0; x < s; x++) patch[k++] = corner[(c * dims[2] + y) * dims[3] + x];
        for (int64_t a = 0; a < size; a++)
            for (int64_t b = 0; b < size; b++) moments[a * size + b] += patch[a] * patch[b];
    }
    for (int64_t k = 0; k < size * size; k++) moments[k] /= (double)used;
}

static void rotate(double *p, double *q, int64_t count, int64_t stride, double cosine, double sine) {
    for (int64_t i = 0; i < count * stride; i += stride) {
        double first = p[i];
        p[i] = cosine * first - sine * q[i];
        q[i] = sine * first + cosine * q[i];
    }
}

/* Jacobi's method: rotations make the symmetric `a` diagonal. The rows of `vectors`, zeros at first, become
 * its eigenvectors. */
static void diagonalize(double *a, double *vectors, int64_t n, double negligible) {
    for (int64_t i = 0; i < n; i++) vectors[i * n + i] = 1;
    bool has_rotated = true;
    for (int sweep = 0; sweep < MOST_SWEEPS && has_rotated; sweep++) {
        has_rotated = false;
        for (int64_t p = 0; p < n; p++) {
            for (int64_t q = p + 1; q < n; q++) {
                if (fabs(a[p * n + q]) <= negligible) continue;
                double ratio = (a[q * n + q] - a[p * n + p]) / (2 * a[p * n + q]);
                double tangent = copysign(1, ratio) / (fabs(ratio) + sqrt(ratio * ratio + 1));
                double cosine = 1 / sqrt(tangent * tangent + 1), sine = tangent * cosine;
                rotate(a + p * n, a + q * n, n, 1, cosine, sine);
                rotate(a + p, a + q, n, n, cosine, sine);
                rotate(vectors + p * n, vectors + q * n, n, 1, cosine, sine);
                has_rotated = true;
            }
        }
    }
}

/* --- The filters -------------------------------------------------------------------------------------- */

static husk_status check_shapes(husk_shape filters, husk_shape images) {
    bool fits = filters.rank == 4 && images.rank == 4 && filters.dims[1] == images.dims[1] &&
                husk_shape_count(images) > 0 && husk_shape_count(filters) > 0 &&
                filters.dims[2] <= images.dims[2] && filters.dims[3] <= images.dims[3];
    if (!fits)
        return hk_fail(HUSK_ERR_SHAPE, "filters of %s cannot whiten images of %s",
                       hk_shape_text(filters).chars, hk_shape_text(images).chars);
    if (hk_shape_product(filters, 1, 4) <= MOST_PATCH_SIZE) return HUSK_OK;
    return hk_fail(HUSK_ERR_UNSUPPORTED,
                   "only patches of up to %d values can be whitened, and the filters are %s", MOST_PATCH_SIZE,
                   hk_shape_text(filters).chars);
}

/* A filter for an empty direction, such as colour in grey pictures, would give a constant, and a batch norm
 * after it would magnify its rounding errors. */
static husk_status whiten(hk_variable *filters, const float *images, husk_shape shape, hk_pool *pool) {
    HK_TRY(check_shapes(filters->shape, shape));
    int64_t size = hk_shape_product(filters->shape, 1, 4), count = filters->shape.dims[0];
    double *moments = hk_pool_alloc(pool, (size_t)((2 * size + 1) * size), sizeof *moments);
    float *weights = hk_pool_alloc(pool, hk_variable_bytes(filters), 1);
    if (!moments || !weights) return hk_failure();
    double *vectors = moments + size * size, mean = 0;
    find_moments(images, shape, filters->shape, vectors + size * size, moments);
    for (int64_t i = 0; i < size; i++) mean += moments[i * (size + 1)] / (double)size;
    if (!isfinite(mean))
        return hk_fail(HUSK_ERR_ARGUMENT, "the images to whiten hold values that are not finite");
    diagonalize(moments, vectors, size, mean * 1e-13);

    HK_TRY(hk_variable_read(filters, weights));
    bool has_floor = filters->init.kind == HUSK_INIT_WHITENING && filters->init.a > 0;
    double added = mean * (has_floor ? filters->init.a : USUAL_FLOOR);
    for (int64_t filter = 0; filter < hk_min(count, size); filter++) {
        int64_t largest = 0;
        for (int64_t i = 1; i < size; i++)
            if (moments[i * (size + 1)] > moments[largest * (size + 1)]) largest = i;
        double *value = &moments[largest * (size + 1)];
        if (*value <= mean * EMPTY_SHARE) break;
        for (int64_t k = 0; k < size; k++) {
            weights[filter * size + k] = (float)(vectors[largest * size + k] / sqrt(*value + added));
            if (filter + size < count) weights[(filter + size) * size + k] = -weights[filter * size + k];
        }
        *value = -1; /* taken */
    }
    return hk_variable_write(filters, weights);
}

husk_status husk_whiten(husk_tensor *filters, husk_tensor *images) {
    if (!filters || !images) return hk_null_handle("tensor");
    if ((filters->op != &hk_op_parameter && filters->op != &hk_op_variable) || filters->dtype != HUSK_F32 ||
        images->dtype != HUSK_F32)
        return hk_fail(HUSK_ERR_ARGUMENT,
                       "whitening needs filters that are a parameter or a variable, and all in f32");
    husk_array *values = husk_array_read(images);
    hk_pool pool = {0};
    husk_status status =
        values ? whiten(filters->variable, values->data, values->shape, &pool) : hk_failure();
    hk_pool_free(&pool);
    husk_array_free(values);
    return status;
}

/* --- In husk_fit() ------------------------------------------------------------------------------------ */

static hk_variable *new_filters_of(const husk_tensor *node) {
    if (node->op != &hk_op_conv) return NULL;
    const husk_tensor *weight = node->inputs[1];
    while (weight->op == &hk_op_stop_gradient) weight = weight->inputs[0];
    hk_variable *variable = weight->variable;
    return variable && variable->init.kind == HUSK_INIT_WHITENING && variable->version == 0 ? variable : NULL;
}

/* The host computes the images, so no kernel is built for this, and every device starts from the same bits.
 */
static husk_status whiten_on_host(hk_variable *filters, hk_program *program, hk_pool *pool) {
    husk_tensor *images = program->outputs[0].tensor;
    size_t bytes = 0;
    hk_interpreter *interpreter = hk_interpreter_plan(program->graph, &images, 1, &bytes);
    void *memory = interpreter ? hk_pool_alloc(pool, bytes, 1) : NULL;
    float *values = memory ? hk_pool_alloc(pool, (size_t)hk_count(images), sizeof *values) : NULL;
    if (values) hk_interpreter_bind(interpreter, memory);
    hk_fault fault = {0};
    husk_status status = values ? hk_interpreter_load(interpreter) : hk_failure();
    if (status == HUSK_OK) status = hk_interpreter_run(interpreter, &(hk_run_args){0}, &fault);
    if (status == HUSK_OK) status = hk_fault_report(&fault);
    if (status == HUSK_OK)
        hk_scalars_store(values, hk_interpreter_scalars(interpreter, images), HUSK_F32, hk_count(images));
    hk_interpreter_free(interpreter);
    return status == HUSK_OK ? whiten(filters, values, images->shape, pool) : status;
}

static husk_status whiten_convolution(const husk_tensor *conv) {
    const hk_window *window = &((const hk_conv_attrs *)conv->attrs)->window;
    if (window->dilation[0] > 1 || window->dilation[1] > 1)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "a convolution with dilation cannot whiten its input");
    hk_program program;
    hk_request request = {
        .mode = HUSK_MODE_EVAL, .outputs = &(hk_output){.tensor = conv->inputs[0]}, .output_count = 1};
    HK_TRY(hk_program_lower(conv->graph, &request, &program));
    hk_pool pool = {0};
    husk_status status = whiten_on_host(new_filters_of(conv), &program, &pool);
    hk_pool_free(&pool);
    hk_program_free(&program);
    return status;
}

/* One batch of plain samples, drawn from all of the data, and the same for any number of ranks. */
static husk_status sample(hk_task *task, husk_graph *model, const hk_task *training,
                          const hk_task_opts *given) {
    int64_t pixels = husk_shape_count(training->data->info.shape) /
                     hk_max(hk_picture_shape(training->data->info.shape).dims[0], 1);
    hk_task_opts opts = {.feed = {.batch = hk_max(SAMPLED_PIXELS / hk_max(pixels, 1), LEAST_PICTURES),
                                  .shuffle = true,
                                  .resident_bytes = 1},
                         .output = given->output,
                         .tile = {given->tile[0], given->tile[1]},
                         .without_loss = true};
    hk_batch batch;
    HK_TRY(hk_ranks_adopt(&opts.feed.ranks, NULL));
    HK_TRY(hk_task_init(task, model, training->data, &opts));
    HK_TRY(hk_feed_start(task->feed, training->graph->opts.seed, 0, 0));
    return hk_task_next(task, &batch);
}

husk_status hk_whiten_new_filters(husk_graph *model, const hk_task *training, const hk_task_opts *opts) {
    bool has_any = false;
    for (int id = 0; id < training->graph->node_count; id++)
        has_any |= new_filters_of(training->graph->nodes[id]) != NULL;
    if (!has_any) return HUSK_OK;
    hk_task task = {0};
    husk_status status = sample(&task, model, training, opts);
    for (int id = 0; status == HUSK_OK && id < task.graph->node_count; id++)
        if (new_filters_of(task.graph->nodes[id])) status = whiten_convolution(task.graph->nodes[id]);
    hk_task_free(&task);
    return status;
}
