/* A Newton-Schulz step takes three products, however many matrices it works on. So the matrices are stacked
 * into few batches. One that is smaller than its batch is filled up with zeros, which stay zeros and change
 * nothing else. */
#include "train/muon.h"

#include <math.h>
#include <stdlib.h>

#include "core/ops/leaf.h"
#include "husk/blas.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"

/* A step maps each singular value s to A s + B s^3 + C s^5. Keller Jordan chose these to lift small values
 * quickly; they all end near 1, not at it. */
#define LINEAR_TERM 3.4445
#define CUBIC_TERM (-4.775)
#define QUINTIC_TERM 2.0315
#define LEAST_NORM 1e-7

/* The operations that a step may waste on a matrix's zeros: about what three launches of its own would cost.
 */
#define WASTE_ON_TENSOR_CORES 1e9
#define WASTE_ELSEWHERE 1e7

/* A weight as a matrix, transposed if it has more rows than columns. */
typedef struct matrix {
    hk_update *update;
    husk_tensor *weight;
    const husk_optimizer *optimizer;
    int64_t rows, columns;
    bool is_transposed;
    const struct matrix *batch; /* the first and largest of its batch */
} matrix;

static double step_operations(const matrix *m) {
    return (double)m->rows * (double)m->rows * (4 * (double)m->columns + 2 * (double)m->rows);
}

static int costliest_first(const void *left, const void *right) {
    const matrix *a = left, *b = right;
    if (step_operations(a) != step_operations(b)) return step_operations(a) > step_operations(b) ? -1 : 1;
    return (a->update > b->update) - (a->update < b->update);
}

/* Each matrix joins the smallest batch that holds it, unless that wastes too much. */
static void form_batches(matrix *matrices, int count, double most_waste) {
    qsort(matrices, (size_t)count, sizeof *matrices, costliest_first);
    for (matrix *own = matrices; own < matrices + count; own++) {
        own->batch = own;
        for (const matrix *first = matrices; first < own; first++) {
            if (first->batch == first && first->rows >= own->rows && first->columns >= own->columns &&
                first->optimizer->newton_schulz_steps == own->optimizer->newton_schulz_steps &&
                step_operations(first) - step_operations(own) <= most_waste)
                own->batch = first;
        }
    }
}

/* [1, rows, columns] of a tensor like the weight. The columns lie as the weight is stored, so this moves no
 * data, and their order has no effect on the result. */
static husk_tensor *as_matrix(const matrix *m, husk_tensor *x) {
    if (m->update->target->channels_last) x = husk_permute(x, HUSK_AXES(0, 2, 3, 1));
    x = husk_reshape(x, HUSK_SHAPE(1, m->weight->shape.dims[0], HUSK_UNKNOWN));
    return m->is_transposed ? husk_transpose(x, 1, 2) : x;
}

static husk_tensor *times(husk_tensor *x, double factor) {
    return husk_mul(x, husk_scalar(x, factor));
}

/* The step that SGD would take. The update's launch moves the momentum itself. */
static husk_tensor *momentum_step(const matrix *m, husk_tensor *gradient_scale) {
    husk_tensor *gradient = as_matrix(m, m->update->value);
    if (gradient_scale) gradient = husk_mul(gradient, gradient_scale);
    if (!m->update->state[0]) return gradient;
    husk_tensor *before = as_matrix(m, hk_leaf(m->weight->graph, &hk_op_variable, NULL, m->update->state[0]));
    husk_tensor *momentum = husk_add(times(before, m->optimizer->momentum), gradient);
    return m->optimizer->nesterov ? husk_add(times(momentum, m->optimizer->momentum), gradient) : momentum;
}

static husk_tensor *filled_up(const matrix *m, husk_tensor *x) {
    int64_t rows = m->batch->rows - m->rows, columns = m->batch->columns - m->columns;
    return rows || columns ? husk_pad(x, &(husk_pad_opts){.after = {0, rows, columns}}) : x;
}

static husk_tensor *norms_of(husk_tensor *x) {
    husk_tensor *norms = husk_reduce(x, HUSK_L2_NORM, HUSK_AXES(1, 2), true);
    return husk_maximum(norms, husk_scalar(norms, LEAST_NORM));
}

/* The Frobenius norm is at least the largest singular value, so all start at 1 or below. */
static husk_tensor *orthogonalized(husk_tensor *x, int steps) {
    x = husk_div(x, norms_of(x));
    for (int i = 0; i < steps; i++) {
        husk_tensor *gram = husk_matmul(x, husk_transpose(x, 1, 2));
        husk_tensor *higher = husk_add(times(husk_matmul(gram, gram), QUINTIC_TERM), times(gram, CUBIC_TERM));
        x = husk_add(husk_matmul(higher, x), times(x, LINEAR_TERM));
    }
    return x;
}

static int add_output(hk_output *outputs, int *count, husk_tensor *tensor) {
    outputs[*count] = (hk_output){.tensor = tensor};
    return ++*count;
}

static void hand_over(const matrix *m, husk_tensor *direction, hk_output *outputs, int *output_count) {
    direction = husk_slice(husk_slice(direction, 1, 0, m->rows, 1), 2, 0, m->columns, 1);
    m->update->direction =
        add_output(outputs, output_count, m->is_transposed ? husk_transpose(direction, 1, 2) : direction);
    if (!m->optimizer->fixed_norm) return;
    husk_tensor *wanted = husk_scalar(m->weight, sqrt((double)m->weight->shape.dims[0]));
    m->update->factor =
        add_output(outputs, output_count, husk_div(wanted, norms_of(as_matrix(m, m->weight))));
}

static int list_matrices(const hk_selection *selection, hk_update *updates, matrix *matrices) {
    int count = 0;
    for (int i = 0; i < selection->trained_count; i++) {
        const husk_optimizer *optimizer =
            &hk_method_of(&selection->methods, &selection->trained[i])->optimizer;
        if (optimizer->kind != HUSK_OPTIMIZER_MUON) continue;
        husk_tensor *weight = selection->trained[i].parameter;
        int64_t rows = weight->shape.dims[0], columns = hk_count(weight) / rows;
        matrices[count++] = (matrix){.update = &updates[i],
                                     .weight = weight,
                                     .optimizer = optimizer,
                                     .rows = hk_min(rows, columns),
                                     .columns = hk_max(rows, columns),
                                     .is_transposed = rows > columns};
    }
    return count;
}

husk_status hk_record_muon(const hk_selection *selection, hk_update *updates, husk_tensor *gradient_scale,
                           hk_output *outputs, int *output_count) {
    const husk_graph *graph = selection->trained[0].parameter->graph;
    hk_pool pool = {0};
    matrix *matrices = hk_pool_alloc(&pool, (size_t)selection->trained_count, sizeof *matrices);
    husk_tensor **parts = hk_pool_alloc(&pool, (size_t)selection->trained_count, sizeof *parts);
    bool has_room = matrices && parts;
    int count = has_room ? list_matrices(selection, updates, matrices) : 0;
    if (count > 0)
        form_batches(matrices, count,
                     graph->device->info.tensor_cores ? WASTE_ON_TENSOR_CORES : WASTE_ELSEWHERE);
    for (int first = 0; first < count; first++) {
        const matrix *batch = &matrices[first];
        if (batch->batch != batch) continue;
        int size = 0;
        for (const matrix *m = batch; m < matrices + count; m++)
            if (m->batch == batch) parts[size++] = filled_up(m, momentum_step(m, gradient_scale));
        husk_tensor *all = orthogonalized(husk_concat(size, parts, 0), batch->optimizer->newton_schulz_steps);
        int place = 0;
        for (const matrix *m = batch; m < matrices + count; m++) {
            if (m->batch != batch) continue;
            hand_over(m, husk_slice(all, 0, place, place + 1, 1), outputs, output_count);
            place++;
        }
    }
    hk_pool_free(&pool);
    return has_room ? husk_graph_status(graph) : HUSK_ERR_MEMORY;
}
