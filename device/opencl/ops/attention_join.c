/* Where one projection gives the queries, the keys and the values, its gradient joins dq, dk and dv. This has
 * the attention's kernel write them side by side, which spares a pass over each. */
#include "core/ops/join.h"
#include "device/opencl/ops/attention.h"
#include "husk/shape.h"

enum { PARTS = 3, HEADS = 2 };

static double flops(const husk_tensor *node) {
    return hk_op_attention_grad.flops(node);
}

const hk_op hk_cl_op_joined_attention_grad = {.name = "joined_attention_grad",
                                              .op_class = HK_KERNEL,
                                              .input_count = 7,
                                              .attr_bytes = sizeof(hk_attention_attrs),
                                              .given_type = true,
                                              .flops = flops};

/* The layout of a view, given that of the memory beneath it. False if it would need a copy. */
static bool lay_out(const husk_tensor *view, const hk_layout *beneath, hk_layout *layout) {
    hk_layout input;
    *layout = *beneath;
    return view->op->op_class != HK_VIEW ||
           (lay_out(view->inputs[0], beneath, &input) && view->op->view(view, &input, layout));
}

/* Whether a view of the parts side by side can stand for their concatenation, and with which layout. */
static bool find_layout(const husk_tensor *concat, husk_shape joined, hk_layout *layout) {
    int64_t axis = ((const hk_concat_attrs *)concat->attrs)->axis,
            part_size = concat->inputs[0]->shape.dims[axis];
    hk_layout beneath = hk_layout_dense(joined, hk_order_row_major());
    int64_t distance = joined.dims[HEADS] / PARTS * beneath.strides[HEADS];
    for (int i = PARTS - 1; i >= 0; i--) {
        hk_layout own;
        const husk_tensor *part = concat->inputs[i];
        if (!lay_out(part, &beneath, &own) || own.offset != 0 || part->shape.dims[axis] != part_size)
            return false;
        if (part_size == 1) own.strides[axis] = distance;
        if (i == PARTS - 1) *layout = own;
        for (int j = 0; j < part->shape.rank; j++) {
            if (concat->shape.dims[j] > 1 && own.strides[j] != layout->strides[j]) return false;
        }
    }
    return layout->strides[axis] * part_size == distance && husk_shape_count(joined) == hk_count(concat) &&
           hk_layout_is_dense(layout, concat->shape, hk_layout_order(layout, concat->shape));
}

/* The kernel whose three results are joined in their order, and have no other use; or NULL. */
static const husk_tensor *kernel_beneath(const hk_rewriter *rewriter, const husk_tensor *concat) {
    const hk_op *const ops[PARTS] = {&hk_op_attention_grad, &hk_op_attention_key_grad,
                                     &hk_op_attention_value_grad};
    const husk_tensor *kernel = NULL;
    for (int i = 0; i < PARTS; i++) {
        const husk_tensor *part = concat->inputs[i];
        while (part->op->op_class == HK_VIEW && hk_rewriter_uses(rewriter, part) == 1) part = part->inputs[0];
        if (i == 0) kernel = part;
        if (part->op != ops[i] || hk_rewriter_uses(rewriter, part) != 1 ||
            !hk_shapes_always_equal(part, kernel) || (i > 0 && hk_kernel_of(part) != kernel))
            return NULL;
    }
    return kernel;
}

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    const hk_cl_target *target = hk_rewriter_context(rewriter);
    if (!target->fuse || node->op != &hk_op_concat || node->input_count != PARTS ||
        !kernel_beneath(rewriter, original))
        return node;
    const husk_tensor *kernel = node->inputs[0];
    while (kernel->op->op_class == HK_VIEW) kernel = kernel->inputs[0];
    hk_node_spec spec = hk_spec_of(kernel);
    spec.op = &hk_cl_op_joined_attention_grad;
    spec.dtype = kernel->dtype;
    spec.shape = kernel->shape;
    spec.shape.dims[HEADS] *= PARTS;
    hk_layout layout;
    if (hk_is_open(hk_dim(kernel, HEADS)) || !find_layout(node, spec.shape, &layout)) return node;

    hk_order order = hk_layout_order(&layout, node->shape);
    husk_shape in_memory = node->shape;
    husk_axes back = {.count = node->shape.rank};
    for (int i = 0; i < node->shape.rank; i++) {
        in_memory.dims[i] = node->shape.dims[order.axes[i]];
        back.axes[order.axes[i]] = i;
    }
    return husk_permute(husk_reshape(hk_node_new(&spec), in_memory), back);
}

const hk_cl_kernel_group hk_cl_attention_join_group = {.rewrite = rewrite,
                                                       .rewrites_only_with = &hk_op_attention_grad};
