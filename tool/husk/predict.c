/* `husk run` on pictures, sounds, folders, tables and arrays: an answer for each sample, in batches. */
#include <stdlib.h>
#include <string.h>

#include "core/base/console.h"
#include "tool/husk/internals.h"
#include "tool/husk/predictions.h"

enum { PICTURES_AT_ONCE = 256, ROWS_AT_ONCE = 4096, SECONDS_BETWEEN_LINES = 10 };

typedef struct job {
    const session *session;
    husk_predictor *predictor;
    prediction_sink sink;
    double start, last_progress;
    bool has_failed; /* a broken picture fails the command, but not the pictures after it */
} job;

bool has_schema(const husk_graph *model) {
    const hk_model_info *info = hk_info_of(model);
    return info->is_learned || info->scales_in_graph || hk_model_needs_scaling(model);
}

bool is_table(const char *path) {
    static const char *const endings[] = {".csv", ".tsv", ".txt", ".dat", ".data", ".gz"};
    for (int i = 0; i < COUNT_OF(endings); i++) {
        if (has_extension(path, endings[i])) return true;
    }
    return false;
}

static void show_progress(job *j, int64_t done, int64_t count) {
    bool is_terminal = hk_is_terminal();
    double now = hk_seconds();
    if (done == count || now - j->last_progress < (is_terminal ? 0.2 : SECONDS_BETWEEN_LINES)) return;
    j->last_progress = now;
    char line[384];
    snprintf(line, sizeof line, "%lld of %lld samples, %s left", (long long)done, (long long)count,
             duration_label((now - j->start) * (double)(count - done) / (double)done).text);
    if (is_terminal)
        say_for_now(line);
    else
        say("%s", line);
}

/* --- Tables and arrays ------------------------------------------------------------------------------- */

static husk_dataset *open_rows(const session *s, const char *path) {
    if (has_extension(path, ".npy")) {
        husk_array *array = husk_array_load(path);
        husk_dataset *data = is_made(array) ? open_array(s, array, path) : NULL;
        husk_array_free(array);
        return data;
    }
    husk_dataset_opts opts = data_options(s, HUSK_TRAIN);
    opts.val_split = -1;
    opts.unlabelled = true;
    opts.no_bytes = !has_schema(s->model);
    husk_dataset *data = husk_dataset_open(path, &opts);
    return is_made(data) ? data : NULL;
}

static bool predict_rows(job *j, const char *path) {
    husk_dataset *data = open_rows(j->session, path);
    bool ok = data != NULL;
    j->start = hk_seconds();
    for (int64_t first = 0, count; ok && first < data->info.count; first += count) {
        count = hk_min(data->info.count - first, hk_max(ROWS_AT_ONCE, j->session->args.batch));
        const husk_predictions *answers = husk_predict(j->predictor, data, first, count);
        ok = answers ? write_predictions(&j->sink, answers, NULL) : fail("%s: %s", path, husk_last_error());
        show_progress(j, first + count, data->info.count);
    }
    husk_dataset_free(data);
    return ok;
}

/* --- Pictures and sounds ----------------------------------------------------------------------------- */

/* Gives the failure of decoding, which concerns only these pictures, in `status`. */
static bool predict_some(job *j, const char **paths, int count, husk_status *status) {
    husk_dataset *data = hk_dataset_of_files(paths, count, j->session->model);
    if (!data) return fail("%s; --out DIR writes the outputs of any model", husk_last_error());
    uint8_t *samples = hk_alloc((size_t)count, data->sample_bytes);
    *status = samples ? husk_dataset_read(data, 0, count, samples, NULL) : HUSK_ERR_MEMORY;
    husk_dataset_source source = {
        .count = count, .shape = data->info.shape, .dtype = data->info.dtype, .samples = samples};
    husk_dataset *decoded = *status == HUSK_OK ? husk_dataset_new(&source, NULL) : NULL;
    const husk_predictions *answers = decoded ? husk_predict(j->predictor, decoded, 0, count) : NULL;
    bool ok = *status != HUSK_OK ||
              (answers ? write_predictions(&j->sink, answers, paths)
                       : fail("%s; --out DIR writes the outputs of any model", husk_last_error()));
    husk_dataset_free(decoded);
    husk_dataset_free(data);
    free(samples);
    return ok;
}

static bool predict_listed(job *j, const char **paths, int total) {
    for (int first = 0, count; first < total; first += count) {
        count = (int)hk_min(total - first, PICTURES_AT_ONCE);
        husk_status all = HUSK_OK, one = HUSK_OK;
        if (!predict_some(j, paths + first, count, &all)) return false;
        for (int i = first; all != HUSK_OK && i < first + count; i++) {
            if (!predict_some(j, paths + i, 1, &one)) return false;
            if (!is_ok(one)) j->has_failed = true;
        }
        show_progress(j, first + count, total);
    }
    return true;
}

bool list_files(const session *s, hk_pool *pool, const char ***paths, int *count) {
    int capacity = 0;
    if (s->args.operand_count == 0)
        return wrong_usage("there is nothing to predict from; see 'husk run --help'");
    for (int i = 0; i < s->args.operand_count; i++) {
        const char *path = s->args.operands[i];
        if (hk_is_folder(path)) {
            if (!is_ok(hk_find_samples(path, s->model, pool, paths, count, &capacity))) return false;
            continue;
        }
        if (!hk_reserve(paths, &capacity, *count + 1LL, sizeof **paths)) return is_made(NULL);
        (*paths)[(*count)++] = path;
    }
    return true;
}

static bool predict_pictures(job *j) {
    hk_pool pool = {0};
    const char **paths = NULL;
    int count = 0;
    bool ok = list_files(j->session, &pool, &paths, &count) && predict_listed(j, paths, count);
    free(paths);
    hk_pool_free(&pool);
    return ok;
}

/* --- The job ----------------------------------------------------------------------------------------- */

bool is_same_file(const char *a, const char *b) {
    hk_file_facts first, second;
    return hk_facts_of(a, &first) && hk_facts_of(b, &second) && hk_are_one_file(&first, &second);
}

static bool check_inputs(const session *s, bool *are_rows) {
    const arguments *args = &s->args;
    const hk_model_info *info = hk_info_of(s->model);
    if (args->operand_count == 0)
        return wrong_usage("there is nothing to predict from; see 'husk run --help'");
    for (int i = 0; i < args->operand_count; i++) {
        const char *path = args->operands[i];
        bool is_picture = hk_is_folder(path) || hk_is_picture_name(path);
        bool has_rows = is_table(path) || has_extension(path, ".npy") ||
                        (!is_picture && info->table && info->features.count > 0);
        if (i > 0 && has_rows != *are_rows)
            return wrong_usage("give pictures, or tables and arrays, but not both");
        *are_rows = has_rows;
        if (args->out && is_same_file(path, args->out))
            return wrong_usage("--out would replace the input %s", path);
    }
    return can_write(args->out);
}

bool predict(session *s) {
    bool are_rows = false;
    if (!check_inputs(s, &are_rows)) return false;
    job j = {.session = s, .start = hk_seconds(), .last_progress = hk_seconds()};
    j.predictor = husk_predictor_new(s->model, &(husk_predictor_opts){.batch = s->args.batch});
    if (!j.predictor) return fail("%s; --out DIR writes the outputs of any model", husk_last_error());
    bool ok = open_predictions(&j.sink, &s->args, !are_rows);
    for (int i = 0; ok && are_rows && i < s->args.operand_count; i++)
        ok = predict_rows(&j, s->args.operands[i]);
    if (ok && !are_rows) ok = predict_pictures(&j);
    ok = close_predictions(&j.sink, ok);
    husk_predictor_free(j.predictor);
    return ok && !j.has_failed;
}
