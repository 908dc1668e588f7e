/* The built-in vision transformer. */
#include <stdio.h>

#include "husk/attention.h"
#include "husk/math.h"
#include "husk/shape.h"
#include "layers/blocks.h"
#include "layers/common.h"

#define VIT_WIDTH 192
#define VIT_HEADS 3
#define VIT_INIT husk_init_of(HUSK_INIT_NORMAL, 0, 0.02f)

static husk_tensor *vit_dense(husk_tensor *x, const char *block, const char *name, int64_t units) {
    hk_layer_name layer = hk_member(block, name);
    return husk_dense(
        x, &(husk_dense_opts){
               .name = layer.chars, .units = units, .weight_init = VIT_INIT, .bias_init = HUSK_ZEROS});
}

static husk_tensor *vit_norm(husk_tensor *x, const char *name) {
    return husk_layer_norm(x, &(husk_norm_opts){.name = name, .epsilon = 1e-6f});
}

static husk_tensor *vit_block(husk_tensor *x, const char *block) {
    husk_shape by_head =
        HUSK_SHAPE(x->shape.dims[0], x->shape.dims[1], (int64_t)3 * VIT_HEADS, VIT_WIDTH / VIT_HEADS);
    husk_tensor *y = vit_dense(vit_norm(x, hk_member(block, "norm1").chars), block, "attn.qkv",
                               (int64_t)3 * VIT_WIDTH),
                *parts[3];
    husk_split(husk_reshape(y, by_head), 2, 3, NULL, parts);
    for (int i = 0; i < 3; i++) parts[i] = husk_transpose(parts[i], 1, 2);
    y = husk_flatten_axes(husk_transpose(husk_attend(parts[0], parts[1], parts[2], NULL), 1, 2), 2, 3);
    x = husk_add(x, vit_dense(y, block, "attn.proj", VIT_WIDTH));
    y = husk_gelu(
        vit_dense(vit_norm(x, hk_member(block, "norm2").chars), block, "mlp.fc1", (int64_t)4 * VIT_WIDTH));
    return husk_add(x, vit_dense(y, block, "mlp.fc2", VIT_WIDTH));
}

/* ViT-Tiny, under timm's names. Patches are 16 pixels wide, or a quarter of a smaller image. */
husk_tensor *hk_vit(husk_tensor *x) {
    if (!hk_accepts(x, hk_check_spatial(x, 4, "vit"))) return NULL;
    int64_t patch = hk_max(hk_min(hk_min(x->shape.dims[2], x->shape.dims[3]) / 4, 16), 1);
    x = husk_conv2d(x, &(husk_conv2d_opts){.name = "patch_embed.proj",
                                           .filters = VIT_WIDTH,
                                           .kernel = {patch, patch},
                                           .stride = {patch, patch}});
    if (!x) return NULL;
    husk_tensor *token = husk_parameter(x->graph, "cls_token", HUSK_SHAPE(1, 1, VIT_WIDTH), VIT_INIT);
    husk_tensor *tokens[] = {husk_expand(token, HUSK_SHAPE(x->shape.dims[0], 1, 1)), NULL};
    tokens[1] = husk_flatten_axes(husk_permute(x, HUSK_AXES(0, 2, 3, 1)), 1, 2);
    x = husk_concat(2, tokens, 1);
    if (x)
        x = husk_add(
            x, husk_parameter(x->graph, "pos_embed", HUSK_SHAPE(1, x->shape.dims[1], VIT_WIDTH), VIT_INIT));
    for (int block = 0; block < 12 && x; block++) {
        hk_layer_name layer;
        (void)snprintf(layer.chars, sizeof layer.chars, "blocks.%d", block);
        x = vit_block(x, layer.chars);
    }
    return vit_norm(husk_flatten(husk_slice(x, 1, 0, 1, 1)), "norm");
}
