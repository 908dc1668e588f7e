/* The variables that a trainer keeps on the device: the optimizer's state, sums of gradients, and scalars. */
#include <stdio.h>
#include <string.h>

#include "train/optimizer.h"
#include "train/spans.h"
#include "train/trainer.h"

#define OPTIMIZER_SLOTS 2

/* Hands a new variable, or the failure to make one, to the trainer. */
static hk_variable *own(husk_trainer *trainer, hk_variable *variable) {
    if (!variable) return NULL;
    if (!hk_reserve(&trainer->owned, &trainer->owned_capacity, trainer->owned_count + 1, sizeof variable)) {
        hk_variable_release(variable);
        return NULL;
    }
    return trainer->owned[trainer->owned_count++] = variable;
}

hk_variable *hk_trainer_new_scalar(husk_trainer *trainer, husk_dtype dtype) {
    return own(trainer, hk_variable_new(trainer->graph->device, dtype, HUSK_SCALAR));
}

/* Zeros like a parameter, which checkpoints hold as "optimizer.PARAMETER.PURPOSE". */
static hk_variable *new_state(husk_trainer *trainer, const hk_trained *trained, const char *purpose) {
    size_t size = strlen(trained->name) + strlen(purpose) + sizeof "optimizer..";
    char *name = hk_pool_alloc(&trainer->pool, size, 1);
    hk_variable *variable = name ? own(trainer, hk_variable_new_like(trained->parameter->variable)) : NULL;
    if (!variable) return NULL;
    snprintf(name, size, "optimizer.%s.%s", trained->name, purpose);
    trainer->state[trainer->state_count++] = (hk_state){name, variable};
    return variable;
}

husk_status hk_trainer_make_optimizer_state(husk_trainer *trainer) {
    int count = trainer->selection.trained_count;
    trainer->optimizer_updates = hk_pool_alloc(&trainer->pool, count, sizeof *trainer->optimizer_updates);
    /* Each parameter may get a sum of gradients too. */
    trainer->state = hk_pool_alloc(&trainer->pool, count, (OPTIMIZER_SLOTS + 1) * sizeof *trainer->state);
    trainer->optimizer_steps =
        hk_pool_alloc(&trainer->pool, trainer->selection.methods.count, sizeof *trainer->optimizer_steps);
    if (!trainer->optimizer_updates || !trainer->state || !trainer->optimizer_steps) return hk_failure();

    for (int i = 0; i < count; i++) {
        const hk_trained *trained = &trainer->selection.trained[i];
        hk_update *update = &trainer->optimizer_updates[i];
        *update = (hk_update){.rule = HK_UPDATE_OPTIMIZE,
                              .target = trained->parameter->variable,
                              .rate_scale = trained->rate_scale,
                              .weight_decay = trained->weight_decay,
                              .optimizer = trained->method};
        for (int slot = 0; slot < OPTIMIZER_SLOTS; slot++) {
            const char *purpose =
                hk_optimizer_state_name(&hk_method_of(&trainer->selection.methods, trained)->optimizer, slot);
            if (!purpose) continue;
            update->state[slot] = new_state(trainer, trained, purpose);
            if (!update->state[slot]) return hk_failure();
        }
    }
    trainer->optimizer_state_count = trainer->state_count;
    return HUSK_OK;
}

/* Views the gradients' sums as a few long vectors, so that their norm takes few launches. The padding between
 * them is part of those vectors, and so must hold zeros. */
static husk_status make_flat_sums(husk_trainer *trainer) {
    int count = trainer->selection.trained_count;
    hk_variable_span *spans = hk_pool_alloc(&trainer->pool, count, sizeof *spans);
    trainer->flat_sums = hk_pool_alloc(&trainer->pool, count, sizeof *trainer->flat_sums);
    if (!spans || !trainer->flat_sums) return hk_failure();

    const float zero = 0;
    int span_count = hk_spans_of(trainer->sums, count, SIZE_MAX, spans);
    for (const hk_variable_span *span = spans; span < spans + span_count; span++) {
        if (span->bytes == 0) continue;
        HK_TRY(trainer->graph->device->backend->fill(span->buffer, span->offset, span->bytes, &zero,
                                                     sizeof zero));
        hk_variable *flat = own(trainer, hk_span_variable(span));
        if (!flat) return hk_failure();
        trainer->flat_sums[trainer->flat_sum_count++] = flat;
    }
    return HUSK_OK;
}

husk_status hk_trainer_make_sums(husk_trainer *trainer, bool with_weight) {
    int count = trainer->selection.trained_count;
    trainer->sum_count = count + with_weight;
    trainer->sums = hk_pool_alloc(&trainer->pool, trainer->sum_count, sizeof *trainer->sums);
    if (!trainer->sums) return hk_failure();
    for (int i = 0; i < trainer->sum_count; i++) {
        trainer->sums[i] = i < count ? new_state(trainer, &trainer->selection.trained[i], "gradient")
                                     : hk_trainer_new_scalar(trainer, HUSK_F32);
        if (!trainer->sums[i]) return hk_failure();
    }
    if (with_weight) trainer->weight_sum = trainer->sums[count];
    /* Placed together, they lie side by side. */
    HK_TRY(hk_variables_place(trainer->sums, trainer->sum_count));
    return make_flat_sums(trainer);
}
