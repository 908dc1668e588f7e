/* The command line: one table of options serves the parser, --help and the manual page. */
#ifndef HUSK_TOOL_ARGUMENTS_H
#define HUSK_TOOL_ARGUMENTS_H

#include <husk/husk.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

enum { MOST_LISTED = 256 };

typedef struct number_list {
    int count;
    float values[MOST_LISTED];
} number_list;

typedef struct text_list {
    int count;
    const char *values[MOST_LISTED];
} text_list;

/* An option that was not given is zero, or NaN if it is a double. A choice is its word's position. */
typedef struct arguments {
    const char *model;
    char **operands; /* those after the model */
    int operand_count;

    bool help, json, check;
    const char *device, *kernels;
    int precision;

    const char *weights, *class_names;
    int size[2], channels, classes, fit, filter;
    double crop_fraction;
    number_list mean, std, hidden;
    uint64_t seed;
    bool no_fusion;

    const char *data, *label_column, *ignore_columns;
    double val_split;
    uint64_t split_seed;
    int task, decimal_mark, date_order;
    bool skip_broken, no_bytes, regression, coarse_labels, no_standardize, nested_classes;
    int memory_limit, sample_rate;
    double duration;
    const char *ignore_value;

    int epochs, batch, optimizer, schedule, accumulate, crop, patience, checkpoint_steps;
    double rate, momentum, weight_decay, clip_norm, label_smoothing, ema;
    bool nesterov, no_shuffle, flip, keep_best, resume, resume_anyway;
    const char *freeze, *out, *report, *log_dir, *class_weights, *monitor, *augment, *loss, *tta;
    text_list group_rates;

    int top, store, quantize, samples, candidates;
    bool dot, infer, train, profile, bare, keep_held_out, simulate;
    const char *trace;
    double seconds, tolerance, min_score;
} arguments;

typedef enum command_id {
    DEVICES = 1 << 0,
    TRAIN = 1 << 1,
    EVAL = 1 << 2,
    RUN = 1 << 3,
    CONVERT = 1 << 4,
    INSPECT = 1 << 5,
    BENCH = 1 << 6,
    TUNE = 1 << 7,
    PREPARE = 1 << 8
} command_id;

#define ANY_COUNT INT32_MAX

struct session;

typedef struct command {
    command_id id;
    const char *name, *operands, *summary;
    int least_operands, most_operands; /* counting the model */
    bool (*run)(struct session *s);
} command;

typedef enum value_kind {
    VALUE_NONE,         /* bool */
    VALUE_TEXT,         /* const char * */
    VALUE_COUNT,        /* int, at least 1 */
    VALUE_SEED,         /* uint64_t */
    VALUE_POSITIVE,     /* double */
    VALUE_NOT_NEGATIVE, /* double */
    VALUE_FRACTION,     /* double, from 0 and below 1 */
    VALUE_CHOICE,       /* int; `value_name` lists the words, with bars between them */
    VALUE_SIZE,         /* int[2] */
    VALUE_LIST,         /* number_list */
    VALUE_TEXTS         /* text_list; the option may be repeated */
} value_kind;

typedef struct option {
    const char *name, *value_name;
    value_kind kind;
    int commands; /* a set of command_id */
    size_t offset;
    const char *help;
} option;

/* Both end with an entry that has no name. */
extern const command commands[];
extern const option options[];

/* Parses the words after the command's name, which it reorders. Reports wrong usage and returns false. */
bool parse_arguments(const command *cmd, int count, char **words, arguments *args);

void print_overview(FILE *stream);
void print_help(const command *cmd);
void print_manual(void);

#endif
