/* The part of `husk inspect` that shows how raw samples become a model's input, and its output an answer. */
#include "tool/husk/internals.h"
#include "tool/husk/session.h"

enum { MOST_SHOWN = 40 };

static json_t *floats_json(const float *values, int count) {
    json_t *list = json_array();
    for (int i = 0; i < count; i++) json_array_append_new(list, real_json(values[i]));
    return list;
}

static void show_floats(const char *title, const float *values, int count) {
    for (int i = 0; i < count && i < MOST_SHOWN; i++)
        show("%s%s%g", i ? "" : title, i ? ", " : " ", values[i]);
    show("%s\n", count > MOST_SHOWN ? ", ..." : "");
}

static void show_scaling(json_t *all, const char *key, const hk_scaling *scaling, bool as_text) {
    if (scaling->count == 0) return;
    json_object_set_new(all, key,
                        json_pack("{so so}", "mean", floats_json(scaling->mean, scaling->count), "std",
                                  floats_json(scaling->std, scaling->count)));
    if (!as_text) return;
    show("  %s are standardized\n", key);
    show_floats("    mean", scaling->mean, scaling->count);
    show_floats("    std", scaling->std, scaling->count);
}

static void show_pictures(json_t *all, const husk_graph *model) {
    static const char *const fits[] = {"stretch", "crop", "letterbox"}, *const filters[] = {"bilinear",
                                                                                            "bicubic"};
    const hk_model_info *info = hk_info_of(model);
    husk_preprocess size, p = hk_preprocess_filled(info->preprocess);
    bool are_pictures =
        husk_get_preprocess(model, &size) == HUSK_OK && size.channels > 0 && info->features.count == 0;
    if (are_pictures) {
        if (size.height == 0)
            show("  pictures of any size, in %s", size.channels == 1 ? "grey" : "RGB");
        else
            show("  pictures of %d x %d x %d, fit %s, filter %s", size.channels, size.height, size.width,
                 fits[p.fit], filters[p.filter]);
        if (p.fit == HUSK_IMAGE_CROP) show(", crop fraction %g", p.crop_fraction);
        show(", alpha %s\n", p.alpha == HUSK_ALPHA_IGNORE ? "ignored" : "blended");
        json_object_update_new(all, json_pack("{si si si ss ss so sb}", "channels", size.channels, "height",
                                              size.height, "width", size.width, "fit", fits[p.fit], "filter",
                                              filters[p.filter], "crop_fraction", real_json(p.crop_fraction),
                                              "blends_alpha", p.alpha != HUSK_ALPHA_IGNORE));
    }
    if (are_pictures || info->sample_kind == HK_SAMPLES_BYTES) {
        show("  bytes are scaled by %g\n", p.scale);
        json_object_set_new(all, "scale", real_json(p.scale));
    }
    int channels = are_pictures ? size.channels : HUSK_MAX_CHANNELS;
    if (!are_pictures && !hk_preprocess_normalizes(&p)) return;
    json_object_update_new(all, json_pack("{so so}", "mean", floats_json(p.mean, channels), "std",
                                          floats_json(p.std, channels)));
    show_floats("  mean", p.mean, channels);
    show_floats("  std", p.std, channels);
}

static void show_sounds_and_masks(json_t *all, const hk_model_info *info) {
    if (info->sample_rate > 0) {
        show("  sounds of %d samples at %d Hz\n", info->sound_length, info->sample_rate);
        json_object_update_new(
            all, json_pack("{si si}", "sample_rate", info->sample_rate, "sound_length", info->sound_length));
    }
    const hk_legend *legend = &info->legend;
    if (legend->count == 0) return;
    json_t *values = json_array();
    for (int i = 0; i < legend->count; i++) {
        show("%s%s", i ? ", " : "  masks hold ", hk_mask_value_name(legend->values[i]).chars);
        json_array_append_new(values, text_json(hk_mask_value_name(legend->values[i]).chars));
    }
    hk_number_chars ignored = hk_mask_value_name(legend->values[legend->count]);
    show(legend->ignores ? "; %s is ignored\n" : "\n", ignored.chars);
    json_object_update_new(all, json_pack("{so so}", "mask_values", values, "ignored_value",
                                          text_json(legend->ignores ? ignored.chars : NULL)));
}

/* `feature` is the first of the column's. */
static json_t *show_column(const hk_column *column, const hk_scaling *scaling, int64_t feature,
                           bool as_text) {
    static const char *const kinds[] = {"number", "category", "date"};
    json_t *entry = json_pack("{so ss sI sb}", "name", text_json(column->name), "kind", kinds[column->kind],
                              "first_feature", (json_int_t)feature, "flags_missing", column->flags_missing);
    hk_text line = {0};
    json_t *categories = json_array();
    for (int i = 0, listed = 0; i < column->categories.count; i++) {
        hk_text_printf(&line, "%s", i ? "" : " ");
        hk_list_name(&line, &listed, column->categories.items[i].text);
        json_array_append_new(categories, text_json(column->categories.items[i].text));
    }
    json_object_set_new(entry, "categories", categories);
    if (column->kind != HK_COLUMN_CATEGORY) json_object_set_new(entry, "fill", real_json(column->fill));
    if (column->kind != HK_COLUMN_CATEGORY && feature < scaling->count)
        hk_text_printf(&line, ", mean %g, std %g", scaling->mean[feature], scaling->std[feature]);
    if (column->flags_missing) hk_text_printf(&line, "; missing cells are flagged");
    if (as_text && *column->name)
        show("  %s: %s%s\n", column->name, kinds[column->kind], hk_text_chars(&line));
    if (as_text && !*column->name)
        show("  value %d: %s%s\n", column->position + 1, kinds[column->kind], hk_text_chars(&line));
    hk_text_free(&line);
    return entry;
}

static void show_table(json_t *all, const hk_model_info *info) {
    const hk_table *table = info->table;
    bool as_text = info->sample_kind != HK_SAMPLES_BYTES;
    json_t *columns = json_array();
    int64_t feature = 0;
    for (int i = 0; i < table->column_count; feature += hk_column_feature_count(&table->columns[i++]))
        json_array_append_new(
            columns, show_column(&table->columns[i], &info->features, feature, as_text && i < MOST_SHOWN));
    if (as_text && table->column_count > MOST_SHOWN)
        show("  and %d more columns\n", table->column_count - MOST_SHOWN);
    if (info->label_column) show("  the labels are in column %s\n", info->label_column);
    json_object_set_new(all, "columns", columns);
    json_object_set_new(all, "label_column", text_json(info->label_column));
}

void show_schema(const husk_graph *model) {
    const hk_model_info *info = hk_info_of(model);
    const char *task = husk_task_name(info->task);
    if (task) show("task\n  %s\n", task);
    put("task", text_json(task));
    if (!info->is_learned && !info->scales_in_graph && !hk_model_needs_scaling(model)) {
        put("preprocessing", json_null());
        return;
    }
    show("preprocessing%s\n", info->scales_in_graph ? ", whose scaling is part of the graph" : "");
    json_t *all = json_pack("{sb}", "in_graph", info->scales_in_graph);
    show_pictures(all, model);
    show_sounds_and_masks(all, info);
    if (info->table) show_table(all, info);
    show_scaling(all, "features", &info->features, !info->table);
    show_scaling(all, "targets", &info->targets, true);
    put("preprocessing", all);
    put("held_out", json_integer(info->history.held_count));
    if (info->history.held_count > 0)
        show("held out\n  %lld samples, known by their hashes\n", (long long)info->history.held_count);
}
