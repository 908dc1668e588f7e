#include "train/optimizer.h"

#include <math.h>

#include "io/file.h"

#define USUAL_NEWTON_SCHULZ_STEPS 5
#define MOST_NEWTON_SCHULZ_STEPS 100

typedef struct optimizer_facts {
    const char *name;
    hk_optimizer_kind rule;
    double beta2, epsilon;
    const char *state[2];
    int momentum_slot; /* the state that exists only with momentum, or -1 */
} optimizer_facts;

static const optimizer_facts facts[] = {
    [HUSK_OPTIMIZER_SGD] = {"SGD", HK_SGD, 0, 0, {"momentum", NULL}, 0},
    [HUSK_OPTIMIZER_ADAGRAD] = {"AdaGrad", HK_ADAGRAD, 0, 1e-10, {"square_sum", NULL}, -1},
    [HUSK_OPTIMIZER_RMSPROP] = {"RMSProp", HK_RMSPROP, 0.99, 1e-8, {"square_mean", "momentum"}, 1},
    [HUSK_OPTIMIZER_ADAM] = {"Adam", HK_ADAM, 0.999, 1e-8, {"mean", "square_mean"}, -1},
    [HUSK_OPTIMIZER_ADAMW] = {"AdamW", HK_ADAMW, 0.999, 1e-8, {"mean", "square_mean"}, -1},
    [HUSK_OPTIMIZER_MUON] = {"Muon", HK_MUON, 0.999, 1e-8, {"momentum", NULL}, 0},
};

husk_status hk_check_amount(const char *what, double value) {
    if (isfinite(value) && value >= 0) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "%s must be finite and not negative, not %s", what,
                   hk_number_text(value, 6).chars);
}

husk_status hk_check_share(const char *what, double value) {
    if (value >= 0 && value < 1) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "%s must be at least 0 and below 1, not %s", what,
                   hk_number_text(value, 6).chars);
}

husk_status hk_check_reserved(const char *what, const uint64_t *reserved, int count) {
    uint64_t any = 0;
    for (int i = 0; i < count; i++) any |= reserved[i];
    if (!any) return HUSK_OK;
    return hk_fail(HUSK_ERR_UNSUPPORTED, "the %s sets a field that this version of Husk does not know", what);
}

static husk_status check_fields(const husk_optimizer *optimizer) {
    if ((unsigned)optimizer->kind > HUSK_OPTIMIZER_MUON)
        return hk_fail(HUSK_ERR_ARGUMENT, "there is no optimizer of kind %d", (int)optimizer->kind);
    HK_TRY(hk_check_amount("the learning rate", optimizer->rate));
    HK_TRY(hk_check_amount("the weight decay", optimizer->weight_decay));
    HK_TRY(hk_check_amount("epsilon", optimizer->epsilon));
    HK_TRY(hk_check_share("the momentum", optimizer->momentum));
    HK_TRY(hk_check_share("beta2", optimizer->beta2));
    bool is_muon = optimizer->kind == HUSK_OPTIMIZER_MUON;
    if (optimizer->nesterov &&
        ((optimizer->kind != HUSK_OPTIMIZER_SGD && !is_muon) || optimizer->momentum == 0))
        return hk_fail(HUSK_ERR_ARGUMENT, "Nesterov's method needs SGD with momentum, or Muon with it");
    if (!is_muon && (optimizer->newton_schulz_steps || optimizer->fixed_norm))
        return hk_fail(HUSK_ERR_ARGUMENT, "`newton_schulz_steps` and `fixed_norm` are for Muon");
    if (optimizer->newton_schulz_steps < 0 || optimizer->newton_schulz_steps > MOST_NEWTON_SCHULZ_STEPS)
        return hk_fail(HUSK_ERR_ARGUMENT, "Muon takes from 1 to %d Newton-Schulz steps, not %d",
                       MOST_NEWTON_SCHULZ_STEPS, optimizer->newton_schulz_steps);
    if (optimizer->kind == HUSK_OPTIMIZER_ADAGRAD && optimizer->momentum != 0)
        return hk_fail(HUSK_ERR_ARGUMENT, "AdaGrad has no momentum");
    return hk_check_reserved("optimizer", optimizer->reserved, HK_COUNT(optimizer->reserved));
}

husk_status hk_optimizer_complete(husk_optimizer *optimizer) {
    HK_TRY(check_fields(optimizer));
    if (optimizer->kind == HUSK_OPTIMIZER_DEFAULT) {
        if (optimizer->rate + optimizer->momentum + optimizer->beta2 + optimizer->epsilon > 0 ||
            optimizer->weight_decay > 0)
            return hk_fail(HUSK_ERR_ARGUMENT,
                           "the optimizer has no kind: start from husk_adamw() or the like");
        *optimizer = husk_adamw(3e-3);
    }
    if (optimizer->beta2 == 0) optimizer->beta2 = facts[optimizer->kind].beta2;
    if (optimizer->epsilon == 0) optimizer->epsilon = facts[optimizer->kind].epsilon;
    if (optimizer->kind == HUSK_OPTIMIZER_MUON && optimizer->newton_schulz_steps == 0)
        optimizer->newton_schulz_steps = USUAL_NEWTON_SCHULZ_STEPS;
    return HUSK_OK;
}

const char *hk_optimizer_name(husk_optimizer_kind kind) {
    return kind >= HUSK_OPTIMIZER_SGD && kind <= HUSK_OPTIMIZER_MUON ? facts[kind].name : "another optimizer";
}

const char *hk_optimizer_state_name(const husk_optimizer *optimizer, int slot) {
    const optimizer_facts *own = &facts[optimizer->kind];
    return slot == own->momentum_slot && optimizer->momentum == 0 ? NULL : own->state[slot];
}

hk_optimizer_step hk_optimizer_step_of(const husk_optimizer *optimizer, double rate, int64_t done) {
    return (hk_optimizer_step){.kind = facts[optimizer->kind].rule,
                               .nesterov = optimizer->nesterov,
                               .rate = rate,
                               .beta1 = optimizer->momentum,
                               .beta2 = optimizer->beta2,
                               .epsilon = optimizer->epsilon,
                               .t = done + 1};
}
