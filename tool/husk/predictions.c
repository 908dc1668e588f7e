#include "tool/husk/predictions.h"

#include <stdlib.h>
#include <string.h>

enum { USUAL_TOP = 5, VALUE_DIGITS = 7 };

bool open_predictions(prediction_sink *sink, const arguments *args, bool has_files) {
    *sink = (prediction_sink){
        .args = args, .has_files = has_files, .list = args->json && !args->out ? json_array() : NULL};
    return !args->out || is_ok(hk_writer_open(&sink->file, args->out));
}

bool close_predictions(prediction_sink *sink, bool is_whole) {
    hk_text_free(&sink->line);
    if (sink->list) put(sink->has_files ? "pictures" : "predictions", sink->list);
    put("samples", json_integer(sink->count));
    if (!sink->file.stream) return is_whole;
    if (!is_whole || sink->count == 0) {
        hk_writer_abandon(&sink->file);
        return false;
    }
    if (!is_ok(hk_writer_commit(&sink->file))) return false;
    show("wrote %s, with %lld predictions\n", sink->args->out, (long long)sink->count);
    put("out", text_json(sink->args->out));
    return true;
}

/* --- CSV --------------------------------------------------------------------------------------------- */

/* A spreadsheet would take text that starts with one of these for a formula. After an apostrophe it does not.
 */
static bool looks_like_formula(const char *text) {
    double number;
    return *text && strchr("=+-@\t\r", text[strspn(text, " ")]) &&
           !hk_parse_double(text, strlen(text), '.', &number);
}

void put_cell(hk_text *line, const char *prefix, const char *text) {
    hk_text cell = {0};
    hk_text_printf(&cell, "%s%s", *prefix || !looks_like_formula(text) ? prefix : "'", text);
    const char *chars = hk_text_chars(&cell);
    size_t quotes = strpbrk(chars, ",;\"\t\r\n") != NULL;
    hk_text_append(line, "\"", quotes);
    for (; *chars; chars++) hk_text_append(line, *chars == '"' ? "\"\"" : chars, 1 + (*chars == '"'));
    hk_text_append(line, "\"", quotes);
    hk_text_append(line, ",", 1);
    line->failed |= cell.failed;
    hk_text_free(&cell);
}

static bool end_line(prediction_sink *sink) {
    hk_text *line = &sink->line;
    if (line->failed) return fail("out of memory");
    line->chars[line->length - 1] = '\n';
    if (sink->file.stream)
        hk_writer_put(&sink->file, line->chars, line->length);
    else
        show("%s", line->chars);
    line->length = 0;
    return true;
}

static bool write_header(prediction_sink *sink, const husk_predictions *answers) {
    hk_text_printf(&sink->line, "%s,prediction,%s", sink->has_files ? "file" : "row",
                   answers->names ? "probability," : "");
    for (int i = 0; i < answers->width; i++) {
        if (answers->names) put_cell(&sink->line, "probability_", answers->names[i]);
        if (!answers->names && i > 0) hk_text_printf(&sink->line, "prediction_%d,", i + 1);
    }
    return end_line(sink);
}

static bool write_row(prediction_sink *sink, const husk_predictions *answers, int64_t sample,
                      const char *file) {
    const float *values = answers->values + sample * answers->width;
    if (sink->count == 0 && !write_header(sink, answers)) return false;
    if (file) put_cell(&sink->line, "", file);
    if (!file) hk_text_printf(&sink->line, "%lld,", (long long)sink->count + 1);
    if (answers->names) {
        put_cell(&sink->line, "", answers->names[answers->labels[sample]]);
        hk_text_printf(&sink->line, "%s,",
                       hk_number_text(values[answers->labels[sample]], VALUE_DIGITS).chars);
    }
    for (int i = 0; i < answers->width; i++)
        hk_text_printf(&sink->line, "%s,", hk_number_text(values[i], VALUE_DIGITS).chars);
    return end_line(sink);
}

/* --- Lists ------------------------------------------------------------------------------------------- */

/* The likeliest class after `previous`, which may be -1; of equal ones, the first. */
static int next_likeliest(const float *values, int width, int previous) {
    int best = -1;
    for (int i = 0; i < width; i++) {
        bool is_after =
            previous < 0 || values[i] < values[previous] || (values[i] == values[previous] && i > previous);
        if (is_after && (best < 0 || values[i] > values[best])) best = i;
    }
    return best;
}

static void list_sample(prediction_sink *sink, const husk_predictions *answers, int64_t sample,
                        const char *file) {
    const float *values = answers->values + sample * answers->width;
    json_t *entry = json_object(), *items = json_array();
    if (file) show("%s\n", file);
    if (file) json_object_set_new(entry, "file", text_json(file));
    int count = answers->names ? (int)hk_min(sink->args->top ? sink->args->top : USUAL_TOP, answers->width)
                               : answers->width;
    for (int i = 0, index = -1; i < count && answers->names; i++) {
        index = next_likeliest(values, answers->width, index);
        show("  %6.2f%%  %s\n", 100 * values[index], answers->names[index]);
        json_array_append_new(items, json_pack("{si so so}", "index", index, "name",
                                               text_json(answers->names[index]), "probability",
                                               real_json(values[index])));
    }
    for (int i = 0; i < count && !answers->names; i++) {
        show("  %.*g\n", VALUE_DIGITS, values[i]);
        json_array_append_new(items, real_json(values[i]));
    }
    json_object_set_new(entry, "prediction",
                        answers->names ? text_json(answers->names[answers->labels[sample]])
                                       : real_json(values[0]));
    json_object_set_new(entry, answers->names ? "classes" : "values", items);
    if (sink->list)
        json_array_append_new(sink->list, entry);
    else
        json_decref(entry);
}

bool write_predictions(prediction_sink *sink, const husk_predictions *answers, const char *const *files) {
    bool as_table = sink->file.stream || (!sink->has_files && !sink->list);
    for (int64_t i = 0; i < answers->count; i++, sink->count++) {
        if (!as_table)
            list_sample(sink, answers, i, files ? files[i] : NULL);
        else if (!write_row(sink, answers, i, files ? files[i] : NULL))
            return false;
    }
    return true;
}
