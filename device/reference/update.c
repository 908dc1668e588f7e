/* The rules by which a run changes variables; core/graph/evaluation.h gives the optimizers' maths. */
#include <float.h>
#include <math.h>

#include "device/reference/reference.h"

enum { TARGET, FIRST_STATE, SECOND_STATE, AVERAGE, VARIABLES };

typedef struct run_of_updates {
    const hk_program *program;
    hk_interpreter *values;
    const hk_run_args *args;
    double gradient_scale;
    hk_fault *fault;
} run_of_updates;

static const hk_scalar *output_values(const run_of_updates *run, int number) {
    return hk_interpreter_scalars(run->values, run->program->outputs[number - 1].tensor);
}

static double muon(const run_of_updates *run, const hk_update *update, int64_t i, double w, double g,
                   double s[2]) {
    const hk_optimizer_step *step = &run->args->optimizers[update->optimizer];
    double rate = step->rate * update->rate_scale;
    s[0] = step->beta1 * s[0] + g;
    if (update->factor) w *= output_values(run, update->factor)->f;
    return w * (1 - rate * update->weight_decay) -
           rate * output_values(run, update->direction)[hk_variable_stored_index(update->target, i)].f;
}

static double optimize(const hk_optimizer_step *step, const hk_update *update, double w, double g,
                       double s[2]) {
    double rate = step->rate * update->rate_scale;
    if (step->kind == HK_ADAMW)
        w *= 1 - rate * update->weight_decay;
    else
        g += update->weight_decay * w;

    switch (step->kind) {
    case HK_SGD:
        if (!update->state[0]) return w - rate * g;
        s[0] = step->beta1 * s[0] + g;
        return w - rate * (step->nesterov ? g + step->beta1 * s[0] : s[0]);
    case HK_ADAGRAD: s[0] += g * g; return w - rate * g / (sqrt(s[0]) + step->epsilon);
    case HK_RMSPROP:
        s[0] = step->beta2 * s[0] + (1 - step->beta2) * g * g;
        s[1] = step->beta1 * s[1] + g / (sqrt(s[0]) + step->epsilon);
        return w - rate * s[1];
    default:
        s[0] = step->beta1 * s[0] + (1 - step->beta1) * g;
        s[1] = step->beta2 * s[1] + (1 - step->beta2) * g * g;
        double mean = s[0] / (1 - pow(step->beta1, (double)step->t));
        double mean_square = s[1] / (1 - pow(step->beta2, (double)step->t));
        return w - rate * mean / (sqrt(mean_square) + step->epsilon);
    }
}

static bool gradients_are_finite(const run_of_updates *run) {
    for (int u = 0; u < run->program->update_count; u++) {
        const hk_update *update = &run->program->updates[u];
        const hk_scalar *value = hk_interpreter_scalars(run->values, update->value);
        for (int64_t i = 0; update->rule == HK_UPDATE_OPTIMIZE && i < hk_count(update->value); i++)
            if (!isfinite(value[i].f * run->gradient_scale)) return false;
    }
    return true;
}

/* `held` has the element of each of the update's variables. A weight that would not be finite changes none.
 */
static void update_element(const run_of_updates *run, const hk_update *update, int64_t i, double value,
                           double held[VARIABLES]) {
    double next = update->rule == HK_UPDATE_ADD ? held[TARGET] + value : value;
    double state[] = {held[FIRST_STATE], held[SECOND_STATE]};
    if (update->rule == HK_UPDATE_OPTIMIZE) {
        const hk_optimizer_step *step = &run->args->optimizers[update->optimizer];
        double g = value * run->gradient_scale;
        next = step->kind == HK_MUON ? muon(run, update, i, held[TARGET], g, state)
                                     : optimize(step, update, held[TARGET], g, state);
        if (!(fabs(next) <= FLT_MAX)) {
            *run->fault = (hk_fault){.kind = HK_FAULT_WEIGHT, .step = run->args->step};
            return;
        }
    }
    held[TARGET] = next;
    held[FIRST_STATE] = state[0];
    held[SECOND_STATE] = state[1];
    held[AVERAGE] += run->args->average_share * (next - held[AVERAGE]);
}

static void adapt_loss_scale(const run_of_updates *run, hk_scalar *scale, const hk_scalar *limits,
                             bool skips) {
    double before = scale[HK_SCALE_BEFORE].f = scale[HK_SCALE_NOW].f;
    if (skips && before <= limits[HK_SCALE_LEAST].f)
        *run->fault = (hk_fault){.kind = HK_FAULT_OVERFLOW, .step = run->args->step};
    bool grows = !skips && ++scale[HK_SCALE_GOOD_RUNS].f >= limits[HK_SCALE_RUNS_TO_GROW].f;
    if (grows) scale[HK_SCALE_NOW].f = fmin(2 * before, limits[HK_SCALE_MOST].f);
    if (skips) scale[HK_SCALE_NOW].f = fmax(before / 2, limits[HK_SCALE_LEAST].f);
    if (grows || skips) scale[HK_SCALE_GOOD_RUNS].f = 0;
    scale[HK_SCALE_SKIPPED_RUNS].f += skips;
}

static husk_status make_update(const run_of_updates *run, const hk_update *update, bool skips,
                               hk_scalar *scratch) {
    if (skips && update->rule == HK_UPDATE_OPTIMIZE) return HUSK_OK;
    const hk_scalar *value = hk_interpreter_scalars(run->values, update->value);
    int64_t count = hk_count(update->value);
    hk_variable *variables[VARIABLES] = {update->target, update->state[0], update->state[1], update->average};
    void *bytes = scratch + VARIABLES * count;
    for (int v = 0; v < VARIABLES; v++) {
        if (variables[v]) HK_TRY(hk_variable_read_scalars(variables[v], scratch + v * count, bytes));
    }
    if (update->rule == HK_UPDATE_LOSS_SCALE) adapt_loss_scale(run, scratch, value, skips);
    for (int64_t i = 0; update->rule != HK_UPDATE_LOSS_SCALE && i < count; i++) {
        double held[VARIABLES];
        for (int v = 0; v < VARIABLES; v++) held[v] = variables[v] ? scratch[v * count + i].f : 0;
        update_element(run, update, i, value[i].f, held);
        for (int v = 0; v < VARIABLES; v++) scratch[v * count + i].f = held[v];
    }
    for (int v = 0; v < VARIABLES; v++) {
        if (variables[v]) HK_TRY(hk_variable_write_scalars(variables[v], scratch + v * count, bytes));
    }
    return HUSK_OK;
}

husk_status hk_reference_update(const hk_program *program, hk_interpreter *values, const hk_run_args *args,
                                hk_scalar *scratch, hk_fault *fault) {
    double scale = program->gradient_scale ? hk_interpreter_scalars(values, program->gradient_scale)->f : 1;
    const run_of_updates run = {program, values, args, scale, fault};
    bool skips = !gradients_are_finite(&run), may_skip = false;
    for (int i = 0; i < program->update_count; i++)
        may_skip |= program->updates[i].rule == HK_UPDATE_LOSS_SCALE;
    if (skips && !may_skip) {
        *fault = (hk_fault){.kind = HK_FAULT_GRADIENT, .step = args->step};
        return HUSK_OK;
    }
    for (int i = 0; i < program->update_count; i++)
        HK_TRY(make_update(&run, &program->updates[i], skips, scratch));
    return HUSK_OK;
}
