/* The list of tasks, and their metrics by name. */
#include "train/tasks/type.h"

#include "io/file.h"

#include <math.h>

static const hk_task_type *const types[] = {&hk_classify_task, &hk_regress_task, &hk_segment_task,
                                            &hk_detect_task};

static const hk_task_type *find_type(husk_task task) {
    for (int i = 0; i < HK_COUNT(types); i++) {
        if (types[i]->id == task) return types[i];
    }
    return NULL;
}

const hk_task_type *hk_task_type_of(husk_task task) {
    const hk_task_type *type = find_type(task);
    if (!type) hk_set_error(HUSK_ERR_UNSUPPORTED, "this version of Husk has no task %d", (int)task);
    return type;
}

const char *husk_task_name(husk_task task) {
    return find_type(task) ? find_type(task)->name : NULL;
}

const hk_metric_type *hk_metric_at(const hk_task_type *type, int index) {
    static const hk_metric_type loss = {"loss", "loss", false, false};
    return index == 0 ? &loss : &type->metrics[index - 1];
}

int hk_find_metric(const hk_task_type *type, const char *name) {
    for (int i = 0; i <= type->metric_count; i++) {
        if (hk_equal_ignoring_case(hk_metric_at(type, i)->name, name)) return i;
    }
    hk_text names = {0};
    for (int i = 0; i < type->metric_count; i++) hk_text_printf(&names, ", %s", type->metrics[i].name);
    hk_set_error(HUSK_ERR_ARGUMENT, "there is no %.60s to monitor: the task %s has loss%s", name, type->name,
                 hk_text_chars(&names));
    hk_text_free(&names);
    return -1;
}

int hk_find_loss(const hk_task_type *type, const char *name) {
    hk_text names = {0};
    int found = name ? -1 : 0;
    for (int i = 0; found < 0 && i < HK_COUNT(type->losses) && type->losses[i]; i++) {
        if (hk_equal_ignoring_case(type->losses[i], name)) found = i;
        hk_text_printf(&names, "%s%s", i ? ", " : "", type->losses[i]);
    }
    if (found < 0)
        hk_set_error(HUSK_ERR_ARGUMENT, "there is no loss %.60s: the task %s has %s", name, type->name,
                     hk_text_chars(&names));
    hk_text_free(&names);
    return found;
}

double husk_evaluation_metric(const husk_evaluation *evaluation, const char *name) {
    for (int i = 0; evaluation && name && i < evaluation->metric_count; i++) {
        if (hk_equal_ignoring_case(evaluation->metrics[i].name, name)) return evaluation->metrics[i].value;
    }
    return NAN;
}
