/* The rules by which a run changes variables; core/graph/evaluation.h gives the optimizers' maths. */
#include <float.h>
#include <math.h>

#include "device/reference/reference.h"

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

bool hk_reference_gradient_is_finite(const hk_update *update, const hk_scalar *value, double gradient_scale) {
    if (update->rule != HK_UPDATE_OPTIMIZE) return true;
    for (int64_t i = 0, count = hk_count(update->value); i < count; i++)
        if (!isfinite(value[i].f * gradient_scale)) return false;
    return true;
}

husk_status hk_reference_update(const hk_update *update, const hk_scalar *value, double gradient_scale,
                                const hk_run_args *args, hk_scalar *scratch, hk_fault *fault) {
    int64_t count = hk_count(update->value);
    hk_variable *variables[] = {update->target, update->state[0], update->state[1]};
    hk_scalar *scalars[] = {scratch, scratch + count, scratch + 2 * count};
    void *bytes = scratch + 3 * count;
    for (int v = 0; v < 3; v++) {
        if (variables[v]) HK_TRY(hk_variable_read_scalars(variables[v], scalars[v], bytes));
    }
    for (int64_t i = 0; i < count; i++) {
        double *w = &scalars[0][i].f;
        double state[] = {variables[1] ? scalars[1][i].f : 0, variables[2] ? scalars[2][i].f : 0};
        if (update->rule != HK_UPDATE_OPTIMIZE) {
            *w = update->rule == HK_UPDATE_ADD ? *w + value[i].f : value[i].f;
            continue;
        }
        double next = optimize(&args->optimizer, update, *w, value[i].f * gradient_scale, state);
        if (!(fabs(next) <= FLT_MAX)) {
            *fault = (hk_fault){.kind = HK_FAULT_WEIGHT, .step = args->step};
            continue;
        }
        *w = next;
        scalars[1][i].f = state[0];
        scalars[2][i].f = state[1];
    }
    for (int v = 0; v < 3; v++) {
        if (variables[v]) HK_TRY(hk_variable_write_scalars(variables[v], scalars[v], bytes));
    }
    return HUSK_OK;
}
