/* A model's schema as a message. */
#include "io/checkpoint/stored.h"
#include "io/model_info.h"
#include "io/protobuf.h"

static const char hex_digits[] = "0123456789abcdef";

#define REVISION 1
/* Readers of format 1 refuse a text with this before it. */
#define FORMAT_2_PREFIX "2:"

uint32_t hk_format_for(const Hk__ModelInfo *message) {
    if (!message) return 1;
    bool blends = message->blends_alpha && message->channels > 0;
    bool needs_more = message->features || message->targets || message->table || message->n_held_out > 0 ||
                      message->scales_in_graph || message->sample_rate > 0 ||
                      message->task > HUSK_TASK_REGRESS || blends;
    return needs_more ? 2 : 1;
}

/* --- Writing ----------------------------------------------------------------------------------------- */

static husk_status encode_scaling(const hk_scaling *scaling, hk_pool *pool, Hk__Scaling **stored) {
    if (scaling->count == 0) return HUSK_OK;
    if (!(*stored = hk_protobuf_new(pool, &hk__scaling__descriptor))) return hk_failure();
    (*stored)->n_mean = (*stored)->n_std = (size_t)scaling->count;
    (*stored)->mean = scaling->mean;
    (*stored)->std = scaling->std;
    return HUSK_OK;
}

static husk_status encode_history(hk_history *history, hk_pool *pool, Hk__ModelInfo *stored) {
    stored->n_held_out = (size_t)history->held_count;
    stored->held_out = history->held_out;
    stored->stored_test = history->stored_test;
    stored->n_sketches = (size_t)history->sketch_count;
    stored->sketches = hk_protobuf_new_list(pool, &hk__sketch__descriptor, stored->n_sketches);
    if (!stored->sketches) return hk_failure();
    for (int i = 0; i < history->sketch_count; i++) {
        stored->sketches[i]->n_ids = (size_t)history->sketches[i].count;
        stored->sketches[i]->ids = history->sketches[i].ids;
        stored->sketches[i]->share_repeated = history->sketches[i].repeated;
    }
    return HUSK_OK;
}

static husk_status encode_legend(const hk_legend *legend, hk_pool *pool, Hk__ModelInfo *stored) {
    size_t count = stored->n_mask_values = stored->n_mask_indices = (size_t)legend->count + legend->ignores;
    stored->ignores_last_mask_value = legend->ignores;
    stored->thresholds_masks = legend->thresholds;
    if (!(stored->mask_values = hk_pool_alloc(pool, 2 * count, sizeof(int32_t)))) return hk_failure();
    stored->mask_indices = stored->mask_values + count;
    for (size_t i = 0; i < count; i++) {
        stored->mask_values[i] = legend->values[i].value;
        stored->mask_indices[i] = legend->values[i].index;
    }
    return HUSK_OK;
}

static husk_status encode_learned(hk_model_info *info, hk_pool *pool, Hk__ModelInfo *stored) {
    stored->revision = REVISION;
    stored->is_learned = info->is_learned;
    stored->task = info->task;
    stored->sample_kind = info->sample_kind;
    stored->scales_in_graph = info->scales_in_graph;
    stored->splits_by_position = info->splits_by_position;
    stored->trained_on = info->splits_by_position ? info->trained_on : 0;
    stored->sample_rate = info->sample_rate;
    stored->sound_length = info->sound_length;
    HK_TRY(encode_legend(&info->legend, pool, stored));
    if (info->label_column) stored->label_column = info->label_column;
    if (info->table) HK_TRY(hk_table_to_message(info->table, pool, stored));
    HK_TRY(encode_scaling(&info->features, pool, &stored->features));
    HK_TRY(encode_scaling(&info->targets, pool, &stored->targets));
    return encode_history(&info->history, pool, stored);
}

husk_status hk_model_info_encode(const husk_graph *graph, hk_pool *pool, Hk__ModelInfo **message) {
    hk_model_info *info = graph->model_info;
    *message = NULL;
    if (!info) return HUSK_OK;
    Hk__ModelInfo *stored = hk_protobuf_new(pool, &hk__model_info__descriptor);
    if (!stored) return hk_failure();
    stored->n_class_names = (size_t)info->class_count;
    stored->class_names = info->class_names;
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
    return encode_learned(info, pool, stored);
}

/* --- Reading ----------------------------------------------------------------------------------------- */

static husk_status out_of_range(void) {
    return hk_fail(HUSK_ERR_FORMAT, "the classes, the preprocessing or the split are out of range");
}

static husk_status decode_scaling(const Hk__Scaling *stored, hk_scaling *scaling) {
    if (!stored) return HUSK_OK;
    return stored->n_mean == stored->n_std
               ? hk_scaling_set(scaling, (int64_t)stored->n_mean, stored->mean, stored->std)
               : out_of_range();
}

static husk_status decode_history(const Hk__ModelInfo *message, hk_history *to) {
    if (message->n_sketches > HK_MOST_SKETCHES) return out_of_range();
    hk_history stored = {.sketch_count = (int)message->n_sketches,
                         .held_count = (int64_t)message->n_held_out,
                         .held_out = message->held_out,
                         .stored_test = message->stored_test};
    for (int i = 0; i < stored.sketch_count; i++) {
        const Hk__Sketch *sketch = message->sketches[i];
        if (sketch->n_ids > HK_SKETCH_SIZE) return out_of_range();
        stored.sketches[i].count = (int)sketch->n_ids;
        stored.sketches[i].repeated = sketch->share_repeated;
        for (size_t k = 0; k < sketch->n_ids; k++) stored.sketches[i].ids[k] = sketch->ids[k];
    }
    return hk_history_copy(to, &stored);
}

static husk_status decode_legend(const Hk__ModelInfo *message, hk_legend *legend) {
    size_t count = message->n_mask_values;
    if (count != message->n_mask_indices || count > (size_t)HK_COUNT(legend->values)) return out_of_range();
    *legend = (hk_legend){.count = (int)count - (message->ignores_last_mask_value != 0),
                          .ignores = message->ignores_last_mask_value,
                          .thresholds = message->thresholds_masks};
    for (size_t i = 0; i < count; i++)
        legend->values[i] = (hk_mask_value){message->mask_values[i], message->mask_indices[i]};
    return hk_legend_check(legend);
}

/* The first release stored neither whether nor for what a model was trained. It gave all values of a sample
 * that is no picture the first mean and deviation. */
static void complete_first_release(hk_model_info *info, husk_shape sample) {
    for (int c = 1; sample.rank < 3 && info->preprocess.channels == 0 && c < HUSK_MAX_CHANNELS; c++) {
        info->preprocess.mean[c] = info->preprocess.mean[0];
        info->preprocess.std[c] = info->preprocess.std[0];
    }
    info->is_learned = true;
    info->splits_by_position = info->val_split > 0;
    if (info->class_count > 0) info->task = HUSK_TASK_CLASSIFY;
}

static husk_status decode_learned(const Hk__ModelInfo *message, hk_model_info *info) {
    if (message->sample_kind > HK_SAMPLES_FLOATS || message->task > INT32_MAX) return out_of_range();
    info->is_learned = message->is_learned;
    info->task = (husk_task)message->task;
    info->sample_kind = (hk_sample_kind)message->sample_kind;
    info->scales_in_graph = message->scales_in_graph;
    info->splits_by_position = message->splits_by_position;
    info->trained_on = message->trained_on;
    HK_TRY(hk_table_from_message(message, info));
    HK_TRY(decode_scaling(message->features, &info->features));
    HK_TRY(decode_scaling(message->targets, &info->targets));
    return decode_history(message, &info->history);
}

husk_status hk_model_info_decode(const Hk__ModelInfo *message, husk_graph *graph) {
    if (!message) return HUSK_OK;
    if (message->n_mean > HUSK_MAX_CHANNELS || message->n_std > HUSK_MAX_CHANNELS ||
        message->n_class_names > HK_MAX_CLASSES || !(message->val_split < 1))
        return out_of_range();
    hk_model_info_replace(graph, NULL);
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
    hk_model_info *info = hk_model_info_of(graph);
    if (!info) return hk_failure();
    info->val_split = message->val_split;
    info->split_seed = message->split_seed;
    HK_TRY(decode_learned(message, info));
    if (message->sample_rate < 0 || message->sound_length < 0) return out_of_range();
    info->sample_rate = message->sample_rate;
    info->sound_length = message->sound_length;
    HK_TRY(decode_legend(message, &info->legend));
    if (message->revision == 0) complete_first_release(info, hk_model_sample_shape(graph));
    return HUSK_OK;
}

/* --- As text ----------------------------------------------------------------------------------------- */

husk_status hk_model_info_to_text(const husk_graph *graph, hk_pool *pool, char **text) {
    Hk__ModelInfo *message;
    *text = NULL;
    HK_TRY(hk_model_info_encode(graph, pool, &message));
    if (!message) return HUSK_OK;
    size_t size = hk__model_info__get_packed_size(message);
    uint8_t *bytes = hk_pool_alloc(pool, size, 1);
    *text = hk_pool_alloc(pool, size + sizeof FORMAT_2_PREFIX, 2);
    if (!bytes || !*text) return hk_failure();
    hk__model_info__pack(message, bytes);
    char *digits = *text + snprintf(*text, sizeof FORMAT_2_PREFIX, "%s",
                                    hk_format_for(message) > 1 ? FORMAT_2_PREFIX : "");
    for (size_t i = 0; i < 2 * size; i++) digits[i] = hex_digits[bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    return HUSK_OK;
}

static husk_status decode_text(const char *text, hk_pool *pool, husk_graph *graph) {
    if (strncmp(text, FORMAT_2_PREFIX, strlen(FORMAT_2_PREFIX)) == 0) text += strlen(FORMAT_2_PREFIX);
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
