/* Class names and preprocessing as a message. */
#include "io/checkpoint/stored.h"
#include "io/model_info.h"
#include "io/protobuf.h"

static const char hex_digits[] = "0123456789abcdef";

husk_status hk_model_info_encode(const husk_graph *graph, hk_pool *pool, Hk__ModelInfo **message) {
    hk_model_info *info = graph->model_info;
    *message = NULL;
    if (!info) return HUSK_OK;
    Hk__ModelInfo *stored = hk_protobuf_new(pool, &hk__model_info__descriptor);
    if (!stored) return hk_failure();
    stored->n_class_names = (size_t)info->class_count;
    stored->class_names = info->class_names;
    stored->n_column_names = (size_t)info->column_count;
    stored->column_names = info->column_names;
    stored->channels = info->preprocess.channels;
    stored->height = info->preprocess.height;
    stored->width = info->preprocess.width;
    stored->fit = info->preprocess.fit;
    stored->filter = info->preprocess.filter;
    stored->blends_alpha = info->preprocess.alpha != HUSK_ALPHA_IGNORE;
    stored->crop_fraction = info->preprocess.crop_fraction;
    stored->scale = info->preprocess.scale;
    stored->n_mean = stored->n_std = HUSK_MAX_CHANNELS;
    stored->mean = info->preprocess.mean;
    stored->std = info->preprocess.std;
    stored->val_split = info->val_split;
    stored->split_seed = info->split_seed;
    *message = stored;
    return HUSK_OK;
}

husk_status hk_model_info_decode(const Hk__ModelInfo *message, husk_graph *graph) {
    if (!message) return HUSK_OK;
    if (message->n_mean > HUSK_MAX_CHANNELS || message->n_std > HUSK_MAX_CHANNELS ||
        message->n_class_names > HK_MAX_CLASSES || message->n_column_names > HK_MAX_NAMED_COLUMNS ||
        !(message->val_split < 1))
        return hk_fail(HUSK_ERR_FORMAT,
                       "the classes, the columns, the preprocessing or the split are out of range");
    husk_preprocess preprocess = {.channels = message->channels,
                                  .height = message->height,
                                  .width = message->width,
                                  .fit = (husk_image_fit)message->fit,
                                  .filter = (husk_image_filter)message->filter,
                                  .alpha = message->blends_alpha ? HUSK_ALPHA_BLEND : HUSK_ALPHA_IGNORE,
                                  .crop_fraction = message->crop_fraction,
                                  .scale = message->scale};
    for (size_t i = 0; i < message->n_mean; i++) preprocess.mean[i] = message->mean[i];
    for (size_t i = 0; i < message->n_std; i++) preprocess.std[i] = message->std[i];
    HK_TRY(husk_set_preprocess(graph, &preprocess));
    HK_TRY(
        husk_set_class_names(graph, (int)message->n_class_names, (const char *const *)message->class_names));
    HK_TRY(
        hk_set_column_names(graph, (int)message->n_column_names, (const char *const *)message->column_names));
    hk_model_info *info = hk_model_info_of(graph);
    if (!info) return hk_failure();
    info->val_split = message->val_split;
    info->split_seed = message->split_seed;
    return HUSK_OK;
}

husk_status hk_model_info_to_text(const husk_graph *graph, hk_pool *pool, char **text) {
    Hk__ModelInfo *message;
    *text = NULL;
    HK_TRY(hk_model_info_encode(graph, pool, &message));
    if (!message) return HUSK_OK;
    size_t size = hk__model_info__get_packed_size(message);
    uint8_t *bytes = hk_pool_alloc(pool, size, 1);
    *text = hk_pool_alloc(pool, size + 1, 2);
    if (!bytes || !*text) return hk_failure();
    hk__model_info__pack(message, bytes);
    for (size_t i = 0; i < 2 * size; i++) (*text)[i] = hex_digits[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return HUSK_OK;
}

static husk_status decode_text(const char *text, hk_pool *pool, husk_graph *graph) {
    size_t length = strspn(text, hex_digits);
    if (text[length] || length % 2) return hk_fail(HUSK_ERR_FORMAT, "the model info is not hexadecimal");
    uint8_t *bytes = hk_pool_alloc(pool, length / 2, 1);
    if (!bytes) return hk_failure();
    for (size_t i = 0; i < length; i++)
        bytes[i / 2] = bytes[i / 2] << 4 | (strchr(hex_digits, text[i]) - hex_digits);
    const Hk__ModelInfo *message =
        hk_protobuf_unpack(pool, &hk__model_info__descriptor, bytes, length / 2, "the model info");
    return message ? hk_model_info_decode(message, graph) : hk_failure();
}

husk_status hk_model_info_from_text(const char *text, husk_graph *graph) {
    hk_pool pool = {0};
    husk_status status = decode_text(text, &pool, graph);
    hk_pool_free(&pool);
    return status;
}
