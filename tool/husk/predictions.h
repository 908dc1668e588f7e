/* Where the predictions of `husk run` go: a CSV file, the JSON result, or standard output. */
#ifndef HUSK_TOOL_PREDICTIONS_H
#define HUSK_TOOL_PREDICTIONS_H

#include "core/base/text.h"
#include "io/file.h"
#include "tool/husk/session.h"

/* A zeroed struct can be closed. */
typedef struct prediction_sink {
    const arguments *args;
    bool has_files;
    int64_t count;
    json_t *list;
    hk_writer file; /* has a stream with --out */
    hk_text line;
} prediction_sink;

bool open_predictions(prediction_sink *sink, const arguments *args, bool has_files);
/* `files` has a name for each sample, if the sink was opened for those. */
bool write_predictions(prediction_sink *sink, const husk_predictions *answers, const char *const *files);
/* Only a run that `is_whole` replaces the file. Passes that on. */
bool close_predictions(prediction_sink *sink, bool is_whole);

/* Appends a cell that stays text in a spreadsheet, and a comma. */
void put_cell(hk_text *line, const char *prefix, const char *text);

#endif
