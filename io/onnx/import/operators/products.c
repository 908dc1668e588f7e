/* Matrix products. */
#include "io/onnx/import/operators/operators.h"

#include "husk/blas.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"

#include <ctype.h>

static husk_tensor *product(hk_onnx_node *node, husk_tensor *a, husk_tensor *b) {
    if (!a || !b) return NULL;
    hk_onnx_works_along(node, a, -1);
    hk_onnx_works_along(node, b, b->shape.rank > 1 ? -2 : -1);
    return husk_matmul(a, b);
}

static husk_tensor *build_matmul(hk_onnx_node *node) {
    return product(node, node->inputs[0], node->inputs[1]);
}

/* Recorded as a dense layer is, so that it gets the same kernels. */
static husk_tensor *build_gemm(hk_onnx_node *node) {
    husk_tensor *a = node->inputs[0], *b = node->inputs[1], *c = node->inputs[2];
    husk_dtype dtype = a->dtype;
    if (a->shape.rank != 2 || b->shape.rank != 2) return hk_onnx_fail(node, "takes two matrices");
    if (hk_onnx_int(node, "transA", 0)) a = husk_transpose(a, 0, 1);
    if (hk_onnx_int(node, "transB", 0)) b = husk_transpose(b, 0, 1);
    husk_tensor *y = hk_onnx_scaled(product(node, a, b), hk_onnx_float(node, "alpha", 1));
    float beta = hk_onnx_float(node, "beta", 1);
    return husk_cast(c && beta != 0 ? husk_add(y, hk_onnx_scaled(c, beta)) : y, dtype);
}

/* --- Einsum -------------------------------------------------------------------------------------------- */

/* A tensor with a label for each axis. The axes of an ellipsis get digits, counted from its end. */
typedef struct term {
    husk_tensor *tensor;
    char labels[HUSK_MAX_RANK + 1];
} term;

#define LABELS 128

static int axis_of(const term *t, char label) {
    const char *at = strchr(t->labels, label);
    return at ? (int)(at - t->labels) : -1;
}

static bool add_label(term *t, char label) {
    size_t length = strlen(t->labels);
    if (length < HUSK_MAX_RANK) t->labels[length] = label;
    return length < HUSK_MAX_RANK;
}

/* Reads one operand's part of the equation, or the result's, and moves `text` to its end. */
static bool read_labels(const char **text, int ellipsis_rank, term *t) {
    for (; **text && !strchr(",-", **text); ++*text) {
        if (strncmp(*text, "...", 3) == 0) {
            for (; ellipsis_rank > 0; ellipsis_rank--)
                if (!add_label(t, (char)('9' - ellipsis_rank))) return false;
            *text += 2;
        } else if (**text != ' ' && ((unsigned char)**text >= LABELS || !isalpha((unsigned char)**text) ||
                                     !add_label(t, **text))) {
            return false;
        }
    }
    return true;
}

static int count_letters(const char *text) {
    int count = 0;
    for (; *text && !strchr(",-", *text); text++) count += !strchr(". ", *text);
    return count;
}

/* Takes the diagonal of each repeated label, and sums over the labels that nothing else uses. */
static void simplify(hk_onnx_node *node, term *t, const int *uses) {
    for (int axis = (int)strlen(t->labels) - 1; axis >= 0 && t->tensor; axis--) {
        int first = axis_of(t, t->labels[axis]), rank = t->tensor->shape.rank;
        if (first == axis && uses[(int)t->labels[axis]] > 0) continue;
        hk_onnx_works_along(node, t->tensor, axis);
        if (first != axis) {
            husk_tensor *row = hk_onnx_along(hk_onnx_positions(node, t->tensor, first), first, rank);
            husk_tensor *on_diagonal =
                husk_eq(row, hk_onnx_along(hk_onnx_positions(node, t->tensor, axis), axis, rank));
            t->tensor = husk_where(on_diagonal, t->tensor, husk_scalar(t->tensor, 0));
        }
        t->tensor = husk_sum(t->tensor, HUSK_AXES(axis));
        memmove(t->labels + axis, t->labels + axis + 1, strlen(t->labels + axis));
    }
}

static husk_tensor *in_order(const term *t, const char *labels) {
    husk_axes order = {0};
    for (; *labels; labels++) order.axes[order.count++] = axis_of(t, *labels);
    return husk_permute(t->tensor, order);
}

/* [the batch labels..., all of `rows`, all of `columns`] */
static husk_tensor *as_matrices(const term *t, const char *batch, const char *rows, const char *columns) {
    char labels[3 * HUSK_MAX_RANK + 1];
    snprintf(labels, sizeof labels, "%s%s%s", batch, rows, columns);
    husk_tensor *x = in_order(t, labels);
    const char *groups[] = {rows, columns};
    for (int i = 0, axis = (int)strlen(batch); i < 2; i++, axis++)
        x = groups[i][0] ? husk_flatten_axes(x, axis, axis + (int)strlen(groups[i]) - 1)
                         : husk_unsqueeze(x, HUSK_AXES(axis));
    return x;
}

/* One batched product, over the shared labels that nothing later uses. */
static term contract(hk_onnx_node *node, const term *a, const term *b, const int *later_uses) {
    term batch = {0}, left = {0}, right = {0}, summed = {0}, result = {0};
    for (const char *l = a->labels; *l; l++)
        add_label(axis_of(b, *l) < 0 ? &left : later_uses[(int)*l] ? &batch : &summed, *l);
    for (const char *l = b->labels; *l; l++)
        if (axis_of(a, *l) < 0) add_label(&right, *l);
    husk_tensor *first = as_matrices(a, batch.labels, left.labels, summed.labels);
    husk_tensor *y = product(node, first, as_matrices(b, batch.labels, summed.labels, right.labels));
    hk_onnx_dims dims = {0};
    hk_onnx_add_dims_of(&dims, y, 0, (int)strlen(batch.labels));
    memcpy(result.labels, batch.labels, sizeof result.labels);
    for (int side = 0; side < 2; side++) {
        const term *own = side ? b : a;
        for (const char *l = side ? right.labels : left.labels; *l; l++) {
            hk_onnx_add_dims_of(&dims, own->tensor, axis_of(own, *l), axis_of(own, *l) + 1);
            add_label(&result, *l);
        }
    }
    result.tensor = hk_onnx_reshaped(y, &dims);
    return result;
}

static void count_uses(const term *t, int *uses, int step) {
    for (const char *l = t->labels; *l; l++) uses[(int)*l] += step;
}

/* Fills in the labels of the operands and of the result, and counts how often each occurs in those. */
static bool read_equation(const hk_onnx_node *node, const char *text, term *operands, term *result,
                          int *uses) {
    int ellipsis_rank = 0;
    for (int i = 0; i < node->input_count; i++) {
        int rank = node->inputs[i]->shape.rank, unnamed = rank - count_letters(text);
        operands[i].tensor = node->inputs[i];
        if (!read_labels(&text, unnamed, &operands[i]) || (int)strlen(operands[i].labels) != rank ||
            (i + 1 < node->input_count && *text++ != ','))
            return false;
        ellipsis_rank = (int)hk_max(ellipsis_rank, unnamed);
        count_uses(&operands[i], uses, 1);
    }
    if (strncmp(text, "->", 2) == 0) {
        text += 2;
        if (!read_labels(&text, ellipsis_rank, result)) return false;
    } else {
        for (int label = 1; label < LABELS; label++)
            if ((isdigit(label) ? uses[label] > 0 : uses[label] == 1) && !add_label(result, (char)label))
                return false;
    }
    for (int axis = 0; result->labels[axis]; axis++)
        if (uses[(int)result->labels[axis]] == 0 || axis_of(result, result->labels[axis]) != axis)
            return false;
    count_uses(result, uses, 1);
    return *text == '\0';
}

static husk_tensor *build_einsum(hk_onnx_node *node) {
    const Hk__Onnx__Attribute *equation = hk_onnx_typed(node, "equation", HK_ONNX_STRING);
    term *operands = hk_pool_alloc(&node->importer->pool, (size_t)node->input_count, sizeof *operands),
         result = {0};
    int uses[LABELS] = {0};
    if (!operands) return NULL;
    if (!equation || !read_equation(node, equation->s, operands, &result, uses))
        return hk_onnx_fail(node, "its equation does not fit its inputs");
    term so_far = {0};
    for (int i = 0; i < node->input_count; i++) {
        count_uses(&operands[i], uses, -1);
        count_uses(&so_far, uses, 1);
        simplify(node, &operands[i], uses);
        count_uses(&so_far, uses, -1);
        if (!operands[i].tensor) return NULL;
        so_far = i == 0 ? operands[i] : contract(node, &so_far, &operands[i], uses);
        if (!so_far.tensor) return NULL;
    }
    return husk_cast(in_order(&so_far, result.labels), node->inputs[0]->dtype);
}

const hk_onnx_operator hk_onnx_product_operators[] = {
    {"Einsum", 1, HK_ONNX_VARIADIC, HK_ONNX_ALL_WEIGHTS, "equation", .build = build_einsum},
    {"Gemm", 2, 3, HK_ONNX_ALL_WEIGHTS, "alpha beta transA transB", .build = build_gemm},
    {"MatMul", 2, 2, HK_ONNX_ALL_WEIGHTS, .build = build_matmul},
    {0},
};
