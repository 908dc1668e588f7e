/* husk eval */
#include "tool/husk/internals.h"
#include "tool/husk/session.h"

static json_t *confusion_json(const husk_evaluation *e) {
    json_t *rows = json_array();
    for (int i = 0; i < e->classes; i++) {
        json_t *row = json_array();
        for (int j = 0; j < e->classes; j++)
            json_array_append_new(row, json_integer(e->confusion[i * e->classes + j]));
        json_array_append_new(rows, row);
    }
    return rows;
}

static const char *class_name(const session *s, int index) {
    const char *name = husk_class_name(s->model, index);
    return name ? name : husk_dataset_class_name(s->data[HUSK_TEST], index);
}

static void show_class_scores(const session *s) {
    const husk_evaluation *e = s->evaluation;
    bool are_boxes = e->task == HUSK_TASK_DETECT;
    json_t *list = json_array();
    show("%9s  %s\n", are_boxes ? "AP at 0.5" : "IoU", "class");
    for (int i = 0; i < e->classes; i++) {
        json_array_append_new(list, json_pack("{so so}", "name", text_json(class_name(s, i)),
                                              are_boxes ? "ap50" : "iou", real_json(e->class_scores[i])));
        if (!isnan(e->class_scores[i])) show("%8.2f%%  %s\n", 100 * e->class_scores[i], class_name(s, i));
    }
    put("classes", list);
}

static void show_figures(const session *s) {
    const husk_evaluation *e = s->evaluation;
    const hk_task_type *type = hk_task_type_of(e->task);
    put("task", text_json(type->name));
    put("accuracy", real_json(e->accuracy));
    for (int i = 0; i < e->metric_count; i++) {
        const hk_metric_type *metric = hk_metric_at(type, i);
        double value = e->metrics[i].value;
        put(metric->name, real_json(value));
        if (i > 0 && metric->is_share) show("%s %.2f%%, ", metric->title, 100 * value);
        if (i > 0 && !metric->is_share && !isnan(value)) show("%s %.5g, ", metric->title, value);
    }
    show("loss %.4g on %lld %s\n", e->loss, (long long)e->samples,
         e->on_training_data ? "samples of training data" : "test samples");
    if (e->on_training_data)
        say("note: the figures are on training data; training with --val-split holds some out");
    put("samples", json_integer(e->samples));
    put("on_training_data", json_boolean(e->on_training_data));
    put("no_better_than_guessing", json_boolean(e->no_better_than_guessing));
    if (e->class_scores) show_class_scores(s);
    if (e->confusion && s->args.json) put("confusion", confusion_json(e));
}

bool evaluate(session *s, const husk_logger *logger) {
    husk_evaluate_opts opts = {.batch = s->args.batch,
                               .collective = husk_mpi_collective(s->job),
                               .per_sample = s->args.report != NULL};
    s->evaluation = husk_evaluate(s->model, s->data[HUSK_TEST], &opts);
    const husk_evaluation *e = s->evaluation;
    if (!is_made(e)) return false;

    show_figures(s);

    if (!s->args.report || husk_mpi_rank(s->job) > 0) return true;
    husk_report_opts report = {.title = s->args.model,
                               .logger = logger,
                               .evaluation = e,
                               .data = s->data[HUSK_TEST],
                               .model = s->model};
    if (!is_ok(husk_write_report(s->args.report, &report))) return false;
    say("wrote %s", s->args.report);
    return true;
}

static void show_classes(const session *s) {
    const husk_evaluation *e = s->evaluation;
    json_t *list = json_array();
    show("\n%5s %9s %8s %10s  %s\n", "class", "samples", "recall", "precision", "name");
    for (int i = 0; i < e->classes; i++) {
        int64_t samples = 0, predicted = 0;
        for (int j = 0; j < e->classes; j++) {
            samples += e->confusion[i * e->classes + j];
            predicted += e->confusion[j * e->classes + i];
        }
        double right = (double)e->confusion[i * e->classes + i];
        double recall = samples ? right / (double)samples : NAN;
        double precision = predicted ? right / (double)predicted : NAN;
        const char *name = class_name(s, i);
        json_array_append_new(list, json_pack("{so sI so so so}", "name", text_json(name), "samples",
                                              (json_int_t)samples, "recall", real_json(recall), "precision",
                                              real_json(precision), "f1",
                                              real_json(2 * right / (double)(samples + predicted))));
        if (samples == 0) continue;
        show("%5d %9lld %7.2f%% ", i, (long long)samples, 100 * recall);
        if (predicted)
            show("%9.2f%%", 100 * precision);
        else
            show("%10s", "-");
        show("  %s\n", name ? name : "");
    }
    put("classes", list);
}

bool run_eval(session *s) {
    if (!open_device(s) || !open_model_and_data(s, HUSK_TEST) || !apply_views(s)) return false;
    warn_if_untrained(s);
    if (!evaluate(s, NULL)) return false;
    const husk_evaluation *e = s->evaluation;
    put("seconds", real_json(e->seconds));
    if (e->class_scores) return true;
    if (e->classes > e->top_k) {
        show("top-%d accuracy %.2f%%\n", e->top_k, 100 * e->top_k_accuracy);
        put("top_k", json_integer(e->top_k));
        put("top_k_accuracy", real_json(e->top_k_accuracy));
    }
    if (e->confusion) show_classes(s);
    return true;
}
