/* The graphs of a model. Nested ones stay bytes in the file's message, and are unpacked one level at a time.
 */
#include "io/onnx/import/import.h"

#include "io/protobuf.h"

#define MAX_DEPTH 16

static hk_onnx_body *add_body(hk_pool *pool, const Hk__Onnx__Graph *message, hk_onnx_body *parent) {
    hk_onnx_body *body = message ? hk_pool_alloc(pool, 1, sizeof *body) : NULL;
    if (!body) return NULL;
    *body = (hk_onnx_body){.message = message, .parent = parent, .next = parent ? parent->next : NULL};
    if (parent) parent->next = body;
    return body;
}

static husk_status unpack_attribute(hk_pool *pool, hk_onnx_body *parent, const Hk__Onnx__Attribute *attribute,
                                    hk_onnx_body **body) {
    if (!attribute || !attribute->has_g) return HUSK_OK;
    int depth = 0;
    for (const hk_onnx_body *outer = parent; outer; outer = outer->parent) depth++;
    if (depth > MAX_DEPTH)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "unsupported: graphs nested more than %d deep", MAX_DEPTH);
    *body = add_body(pool,
                     hk_protobuf_unpack(pool, &hk__onnx__graph__descriptor, attribute->g.data,
                                        attribute->g.len, "a nested graph"),
                     parent);
    return *body ? HUSK_OK : hk_failure();
}

static husk_status list_steps(hk_pool *pool, hk_onnx_body *body) {
    body->steps = hk_pool_alloc(pool, body->message->n_node, sizeof *body->steps);
    if (!body->steps) return hk_failure();
    for (size_t i = 0; i < body->message->n_node; i++) {
        const Hk__Onnx__Node *node = body->message->node[i];
        hk_onnx_step *step = &body->steps[i];
        *step = (hk_onnx_step){.message = node, .entry = hk_onnx_find_operator(node)};
        const Hk__Onnx__Attribute *then_branch = hk_onnx_attribute(node, "then_branch");
        HK_TRY(unpack_attribute(pool, body, then_branch ? then_branch : hk_onnx_attribute(node, "body"),
                                &step->body));
        HK_TRY(unpack_attribute(pool, body, hk_onnx_attribute(node, "else_branch"), &step->else_body));
    }
    return HUSK_OK;
}

static husk_status read_initializers(hk_onnx_source *source, hk_onnx_body *body) {
    const Hk__Onnx__Graph *graph = body->message;
    body->initializers = hk_pool_alloc(source->pool, graph->n_initializer, sizeof *body->initializers);
    if (!body->initializers) return hk_failure();
    for (size_t i = 0; i < graph->n_initializer; i++) {
        if (hk_onnx_tensor_read(source, graph->initializer[i], &body->initializers[i]) == HUSK_OK) continue;
        hk_add_context("initializer '%s'", graph->initializer[i]->name);
        return hk_failure();
    }
    return HUSK_OK;
}

husk_status hk_onnx_read_bodies(hk_onnx_source *source, const Hk__Onnx__Graph *graph, int64_t opset,
                                hk_onnx_body **bodies) {
    *bodies = add_body(source->pool, graph, NULL);
    if (!*bodies) return hk_failure();
    for (hk_onnx_body *body = *bodies; body; body = body->next) HK_TRY(list_steps(source->pool, body));
    HK_TRY(hk_onnx_check_support(*bodies, opset));
    for (hk_onnx_body *body = *bodies; body; body = body->next) HK_TRY(read_initializers(source, body));
    return HUSK_OK;
}
