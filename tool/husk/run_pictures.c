/* `husk run` with a model that segments or detects: a mask or boxes for each picture, at its own size. */
#include <stdlib.h>
#include <string.h>

#include "io/names.h"
#include "tool/husk/internals.h"
#include "tool/husk/predictions.h"

typedef struct job {
    const arguments *args;
    husk_segmenter *segmenter; /* one of these two */
    husk_detector *detector;
    const char *folder; /* for the results as pictures; may be NULL */
    hk_text table;      /* for a CSV file */
    json_t *list;
    hk_pool pool;
} job;

/* "FOLDER/STEM.png" */
static const char *result_path(job *j, const char *picture) {
    const char *name = hk_file_name(picture), *dot = strrchr(name, '.');
    char file[512];
    snprintf(file, sizeof file, "%.*s.png", (int)(dot ? (size_t)(dot - name) : strlen(name)), name);
    return hk_path_join(&j->pool, j->folder, file);
}

/* No result may replace its picture, or another result. */
static bool check_results(job *j, const char *const *paths, int count) {
    hk_names taken = {0};
    bool ok = true;
    for (int i = 0, place; ok && i < count; i++) {
        const char *result = result_path(j, paths[i]);
        ok = is_made(result) && is_ok(hk_names_add(&taken, paths[i], result, &place));
        if (ok && taken.items[place].uses > 1)
            ok = fail("%s and %s would both be written to %s", taken.items[place].text, paths[i], result);
        if (ok && is_same_file(paths[i], result))
            ok = wrong_usage("--out would replace the input %s", paths[i]);
    }
    hk_names_free(&taken);
    return ok && is_ok(hk_make_folders(j->folder));
}

static void start_row(job *j, const char *path, const char *prediction) {
    put_cell(&j->table, "", path);
    put_cell(&j->table, "", prediction);
}

/* Every cell has a comma after it. */
static void end_row(job *j) {
    if (!j->table.failed) j->table.chars[j->table.length - 1] = '\n';
}

static void describe_mask(job *j, const char *path, const husk_segmentation *mask, json_t *entry) {
    if (j->table.length == 0) {
        hk_text_printf(&j->table, "file,prediction,");
        for (int c = 0; c < mask->class_count; c++) put_cell(&j->table, "share of ", mask->names[c]);
        end_row(j);
    }
    int largest = 0;
    for (int c = 0; c < mask->class_count; c++)
        largest = mask->pixel_counts[c] > mask->pixel_counts[largest] ? c : largest;
    start_row(j, path, mask->names[largest]);
    json_t *classes = json_array();
    for (int c = 0; c < mask->class_count; c++) {
        double share = (double)mask->pixel_counts[c] / ((double)mask->width * mask->height);
        if (share > 0) show("%7.2f%%  %s\n", 100 * share, mask->names[c]);
        hk_text_printf(&j->table, "%s,", hk_number_text(share, 6).chars);
        json_array_append_new(classes, json_pack("{so sI}", "name", text_json(mask->names[c]), "pixels",
                                                 (json_int_t)mask->pixel_counts[c]));
    }
    end_row(j);
    json_object_set_new(entry, "classes", classes);
}

static void describe_boxes(job *j, const char *path, const husk_detections *found, json_t *entry) {
    if (j->table.length == 0) hk_text_printf(&j->table, "file,prediction,score,x,y,width,height\n");
    if (found->count == 0) {
        show("  nothing found\n");
        start_row(j, path, "");
        hk_text_printf(&j->table, ",,,,\n");
    }
    json_t *boxes = json_array();
    for (const husk_box *box = found->boxes; box < found->boxes + found->count; box++) {
        static const char *const keys[] = {"score", "x", "y", "width", "height"};
        const float numbers[] = {box->score, box->x, box->y, box->width, box->height};
        show("%7.2f%%  %s at %.0f, %.0f, size %.0f x %.0f\n", 100 * box->score, box->name, box->x, box->y,
             box->width, box->height);
        start_row(j, path, box->name);
        json_t *fields = json_pack("{so}", "name", text_json(box->name));
        for (int i = 0; i < COUNT_OF(keys); i++) {
            hk_text_printf(&j->table, "%s,", hk_number_text(numbers[i], 7).chars);
            json_object_set_new(fields, keys[i], real_json(numbers[i]));
        }
        end_row(j);
        json_array_append_new(boxes, fields);
    }
    json_object_set_new(entry, "boxes", boxes);
}

static bool run_picture(job *j, const char *path, const husk_image *image) {
    const husk_segmentation *mask = j->segmenter ? husk_segment(j->segmenter, image) : NULL;
    const husk_detections *found = j->detector ? husk_detect(j->detector, image) : NULL;
    if (!mask && !found) return fail("%s: %s", path, husk_last_error());
    json_t *entry =
        json_pack("{so si si}", "file", text_json(path), "width", image->width, "height", image->height);
    show("%s\n", path);
    if (mask) describe_mask(j, path, mask, entry);
    if (found) describe_boxes(j, path, found, entry);
    const char *result = j->folder ? result_path(j, path) : NULL;
    bool ok = !j->folder || (is_made(result) && is_ok(mask ? husk_segmentation_save(mask, result)
                                                           : husk_detections_draw(found, image, result)));
    if (result) json_object_set_new(entry, "out", text_json(result));
    if (j->args->json) json_array_append(j->list, entry);
    json_decref(entry);
    return ok;
}

/* A broken picture fails the command, but not the pictures after it. */
static bool run_pictures(job *j, const char *const *paths, int count) {
    bool has_failed = false;
    for (int i = 0; i < count; i++) {
        husk_image *image = husk_image_load(paths[i]);
        has_failed |= !is_made(image);
        bool ok = !image || run_picture(j, paths[i], image);
        husk_image_free(image);
        if (!ok) return false;
    }
    const char *out = j->args->out;
    if (out && !j->folder &&
        !(is_made(j->table.failed ? NULL : j) && is_ok(hk_file_write(out, j->table.chars, j->table.length))))
        return false;
    if (out) say("wrote %s", out);
    return !has_failed;
}

bool has_places(const husk_graph *model) {
    return husk_model_task(model) == HUSK_TASK_SEGMENT || husk_model_task(model) == HUSK_TASK_DETECT;
}

bool segment_or_detect(const session *s) {
    const arguments *args = &s->args;
    job j = {.args = args, .folder = args->out && !has_extension(args->out, ".csv") ? args->out : NULL};
    float min_score = args->min_score == 0 ? -1 : (float)given_or(args->min_score, 0);
    if (husk_model_task(s->model) == HUSK_TASK_SEGMENT)
        j.segmenter = husk_segmenter_new(s->model, NULL);
    else
        j.detector = husk_detector_new(s->model, &(husk_detector_opts){.min_score = min_score});
    j.list = json_array();
    const char **paths = NULL;
    int count = 0;
    bool ok = (j.segmenter || is_made(j.detector)) && list_files(s, &j.pool, &paths, &count) &&
              (j.folder ? check_results(&j, paths, count) : can_write(args->out)) &&
              run_pictures(&j, paths, count);
    put("pictures", j.list);
    free(paths);
    husk_segmenter_free(j.segmenter);
    husk_detector_free(j.detector);
    hk_text_free(&j.table);
    hk_pool_free(&j.pool);
    return ok;
}
