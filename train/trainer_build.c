/* The variables and requests of a trainer. */
#include <stdio.h>
#include <string.h>

#include "core/ops/elementwise.h"
#include "core/ops/leaf.h"
#include "core/ops/loss.h"
#include "core/ops/norm.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"
#include "train/optimizer.h"
#include "train/spans.h"
#include "train/trainer.h"

#define CLIP_EPSILON 1e-6 /* added to the norm, as in PyTorch */

typedef struct building {
    husk_trainer *trainer;
    /* The program's tensors, or their twins with frozen batch norms. */
    husk_tensor *loss, *scores, *labels, **keep;
    husk_tensor *rows;         /* f32 */
    husk_tensor *checked_loss; /* keeping this one takes no launch of its own */
    hk_update totals[HK_TOTAL_COUNT];
    int total_count;
    hk_update *optimizing; /* for each trained parameter; the gradient is still to be filled in */
} building;

/* Hands a new variable, or the failure to make one, to the trainer. */
static hk_variable *own(husk_trainer *trainer, hk_variable *variable) {
    if (!variable) return NULL;
    if (!hk_reserve(&trainer->owned, &trainer->owned_capacity, trainer->owned_count + 1, sizeof variable)) {
        hk_variable_release(variable);
        return NULL;
    }
    return trainer->owned[trainer->owned_count++] = variable;
}

static hk_variable *new_scalar(husk_trainer *trainer, husk_dtype dtype) {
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

static husk_status make_optimizer_state(building *build) {
    husk_trainer *trainer = build->trainer;
    int count = trainer->selection.trained_count;
    build->optimizing = hk_pool_alloc(&trainer->pool, count, sizeof *build->optimizing);
    trainer->state = hk_pool_alloc(&trainer->pool, count, 3 * sizeof *trainer->state);
    if (!build->optimizing || !trainer->state) return hk_failure();

    for (int i = 0; i < count; i++) {
        const hk_trained *trained = &trainer->selection.trained[i];
        hk_update *update = &build->optimizing[i];
        *update = (hk_update){.rule = HK_UPDATE_OPTIMIZE,
                              .target = trained->parameter->variable,
                              .rate_scale = trained->rate_scale,
                              .weight_decay = trained->weight_decay};
        for (int slot = 0; slot < 2; slot++) {
            const char *purpose = hk_optimizer_state_name(&trainer->optimizer, slot);
            if (!purpose) continue;
            update->state[slot] = new_state(trainer, trained, purpose);
            if (!update->state[slot]) return hk_failure();
        }
    }
    trainer->optimizer_state_count = trainer->state_count;
    return HUSK_OK;
}

static husk_status add_total(building *build, int which, husk_tensor *value) {
    hk_variable *total = value ? new_scalar(build->trainer, HUSK_F32) : NULL;
    if (!total) return hk_failure();
    build->trainer->totals[which] = total;
    build->totals[build->total_count++] = (hk_update){.rule = HK_UPDATE_ADD, .target = total, .value = value};
    return HUSK_OK;
}

static husk_tensor *count_correct(const building *build) {
    const void *like_loss = build->loss->op == &hk_op_cross_entropy ? build->loss->attrs : NULL;
    if (build->labels->shape.rank == 1) return hk_count_correct(build->scores, build->labels, like_loss);
    /* A sample with several labels counts by the share of them that is right. */
    husk_tensor *right = husk_eq(husk_argmax(build->scores, 1), build->labels);
    return husk_mul(husk_mean(right, HUSK_ALL_AXES), build->rows);
}

static husk_status make_totals(building *build) {
    build->checked_loss = hk_node(&hk_op_check_finite, NULL, build->loss);
    HK_TRY(add_total(build, HK_TOTAL_LOSS, husk_mul(build->checked_loss, build->rows)));
    HK_TRY(add_total(build, HK_TOTAL_ROWS, build->rows));
    return build->scores ? add_total(build, HK_TOTAL_CORRECT, count_correct(build)) : HUSK_OK;
}

static husk_status make_kept(building *build, husk_tensor *loss, const husk_trainer_opts *opts) {
    husk_trainer *trainer = build->trainer;
    int count = opts->keep_count + trainer->keeps_loss;
    trainer->kept = hk_pool_alloc(&trainer->pool, count, sizeof *trainer->kept);
    trainer->kept_as_given = hk_pool_alloc(&trainer->pool, count, sizeof *trainer->kept_as_given);
    if (!trainer->kept || !trainer->kept_as_given) return hk_failure();
    for (int i = 0; i < count; i++) {
        husk_tensor *tensor = i < opts->keep_count ? build->keep[i] : build->checked_loss;
        trainer->kept_as_given[i] = i < opts->keep_count ? opts->keep[i] : loss;
        trainer->kept[i] = (hk_output){tensor, new_scalar(trainer, tensor->dtype)};
        if (!trainer->kept[i].destination) return hk_failure();
    }
    trainer->kept_count = count;
    return HUSK_OK;
}

/* An array from the pool with `first`, and then `second`. */
static void *join(hk_pool *pool, size_t item_size, const void *first, int first_count, const void *second,
                  int second_count) {
    char *items = hk_pool_alloc(pool, (size_t)first_count + second_count, item_size);
    if (items && first_count) memcpy(items, first, first_count * item_size);
    if (items && second_count) memcpy(items + first_count * item_size, second, second_count * item_size);
    return items;
}

/* A forward and backward pass with these outputs and updates, and then those that every step has. */
static husk_status make_step(building *build, hk_request *request, const hk_output *outputs, int output_count,
                             const hk_update *updates, int update_count) {
    husk_trainer *trainer = build->trainer;
    hk_pool *pool = &trainer->pool;
    *request = (hk_request){
        .mode = HUSK_MODE_TRAIN,
        .outputs = join(pool, sizeof *outputs, outputs, output_count, trainer->kept, trainer->kept_count),
        .output_count = output_count + trainer->kept_count,
        .updates = join(pool, sizeof *updates, updates, update_count, build->totals, build->total_count),
        .update_count = update_count + build->total_count,
        .updates_state = true,
        .is_step = true};
    return request->outputs && request->updates ? HUSK_OK : hk_failure();
}

static husk_status make_whole_step(building *build) {
    const hk_selection *selection = &build->trainer->selection;
    for (int i = 0; i < selection->trained_count; i++) {
        build->optimizing[i].value = husk_grad(build->loss, selection->trained[i].parameter, HUSK_MODE_TRAIN);
        if (!build->optimizing[i].value) return hk_failure();
    }
    return make_step(build, &build->trainer->step, NULL, 0, build->optimizing, selection->trained_count);
}

/* The sums lie side by side, with zeros in the padding, so that norms and exchanges take them in one piece.
 */
static husk_status make_sums(husk_trainer *trainer) {
    int count = trainer->selection.trained_count;
    hk_variable_span *spans = hk_pool_alloc(&trainer->pool, count, sizeof *spans);
    trainer->sums = hk_pool_alloc(&trainer->pool, count, sizeof *trainer->sums);
    trainer->flat_sums = hk_pool_alloc(&trainer->pool, count, sizeof *trainer->flat_sums);
    if (!spans || !trainer->sums || !trainer->flat_sums) return hk_failure();
    for (int i = 0; i < count; i++) {
        trainer->sums[i] = new_state(trainer, &trainer->selection.trained[i], "gradient");
        if (!trainer->sums[i]) return hk_failure();
    }
    HK_TRY(hk_variables_place(trainer->sums, count));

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

static husk_tensor *leaf_of(const husk_trainer *trainer, hk_variable *variable) {
    return hk_leaf(trainer->graph, &hk_op_variable, NULL, variable);
}

/* What turns the sums into the clipped mean gradient. */
static husk_tensor *gradient_scale(const building *build) {
    const husk_trainer *trainer = build->trainer;
    husk_tensor *scale = husk_reciprocal(build->rows);
    if (trainer->clip_norm == 0) return scale;

    husk_tensor *squares = husk_scalar(scale, 0);
    for (int i = 0; i < trainer->flat_sum_count; i++) {
        husk_tensor *mean = husk_mul(leaf_of(trainer, trainer->flat_sums[i]), scale);
        squares = husk_add(squares, husk_sum(husk_square(mean), HUSK_ALL_AXES));
    }
    husk_tensor *norm = hk_node(&hk_op_check_finite, NULL, husk_sqrt(squares));
    husk_tensor *room =
        husk_div(husk_scalar(norm, trainer->clip_norm), husk_add(norm, husk_scalar(norm, CLIP_EPSILON)));
    return husk_mul(scale, husk_minimum(room, husk_scalar(room, 1)));
}

/* A fault does not stop the step that overwrites the sums. If it is reported before the update is due, the
 * update must still not use them: `first_loss` makes it fault again. */
static husk_status make_apply(building *build, hk_variable *first_loss) {
    husk_trainer *trainer = build->trainer;
    husk_tensor *scale = gradient_scale(build);
    if (first_loss) {
        husk_tensor *checked = hk_node(&hk_op_check_finite, NULL, leaf_of(trainer, first_loss));
        scale = husk_add(scale, husk_sub(checked, checked));
    }
    if (!scale) return hk_failure();
    for (int i = 0; i < trainer->selection.trained_count; i++) {
        build->optimizing[i].value = leaf_of(trainer, trainer->sums[i]);
        if (!build->optimizing[i].value) return hk_failure();
    }
    trainer->apply = (hk_request){.mode = HUSK_MODE_TRAIN,
                                  .updates = build->optimizing,
                                  .update_count = trainer->selection.trained_count,
                                  .gradient_scale = scale};
    return HUSK_OK;
}

static husk_status make_summing_steps(building *build) {
    husk_trainer *trainer = build->trainer;
    int count = trainer->selection.trained_count;
    HK_TRY(make_sums(trainer));
    hk_output *overwrites = hk_pool_alloc(&trainer->pool, (size_t)count + 1, sizeof *overwrites);
    hk_update *additions = hk_pool_alloc(&trainer->pool, count, sizeof *additions);
    if (!overwrites || !additions) return hk_failure();

    husk_tensor *weighted = husk_mul(build->loss, build->rows);
    for (int i = 0; i < count; i++) {
        husk_tensor *gradient = husk_grad(weighted, trainer->selection.trained[i].parameter, HUSK_MODE_TRAIN);
        if (!gradient) return hk_failure();
        overwrites[i] = (hk_output){gradient, trainer->sums[i]};
        additions[i] = (hk_update){.rule = HK_UPDATE_ADD, .target = trainer->sums[i], .value = gradient};
    }
    bool guarded = trainer->accumulate > 1 && trainer->ranks.size == 1;
    if (guarded) {
        overwrites[count] = (hk_output){weighted, new_scalar(trainer, HUSK_F32)};
        if (!overwrites[count].destination) return hk_failure();
    }
    HK_TRY(make_step(build, &trainer->step, overwrites, count + guarded, NULL, 0));
    HK_TRY(make_step(build, &trainer->add_step, NULL, 0, additions, count));
    return make_apply(build, overwrites[count].destination);
}

static husk_status take_tensors(building *build, husk_tensor *loss, const husk_trainer_opts *opts) {
    const hk_selection *selection = &build->trainer->selection;
    husk_tensor *own_tensors[] = {loss, opts->scores, opts->labels};
    int own_count = opts->scores ? 3 : 1;
    husk_tensor **all =
        join(&build->trainer->pool, sizeof *all, own_tensors, own_count, opts->keep, opts->keep_count);
    if (!all) return hk_failure();
    if (opts->freeze)
        HK_TRY(hk_pin_frozen_norms(all, own_count + opts->keep_count, selection->unfrozen,
                                   selection->unfrozen_count));
    build->loss = loss->shape.rank == 0 ? all[0] : husk_reshape(all[0], HUSK_SCALAR);
    build->scores = opts->scores ? all[1] : NULL;
    build->labels = opts->scores ? all[2] : NULL;
    build->keep = all + own_count;
    build->rows = husk_cast(hk_run_scalar(loss->graph, HK_ROWS_SLOT), HUSK_F32);
    return build->loss && build->rows ? HUSK_OK : hk_failure();
}

husk_status hk_trainer_build(husk_trainer *trainer, husk_tensor *loss, const husk_trainer_opts *opts) {
    building build = {.trainer = trainer};
    HK_TRY(take_tensors(&build, loss, opts));
    HK_TRY(make_optimizer_state(&build));
    HK_TRY(make_totals(&build));
    HK_TRY(make_kept(&build, loss, opts));
    if (trainer->accumulate == 1 && trainer->clip_norm == 0 && trainer->ranks.size == 1)
        return make_whole_step(&build);

    HK_TRY(make_summing_steps(&build));
    if (trainer->ranks.size == 1) return HUSK_OK;
    trainer->exchange = hk_exchange_new(&trainer->ranks, trainer->sums, trainer->selection.trained_count);
    return trainer->exchange ? HUSK_OK : hk_failure();
}
