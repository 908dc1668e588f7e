/* Running a trainer's plans: gradients, exchange, update. */
#include <stdlib.h>

#include "train/optimizer.h"
#include "train/profile.h"
#include "train/schedule.h"
#include "train/trainer.h"

/* The device's totals move to the host this often. That keeps fp32 sums accurate and counts exact, and bounds
 * the work that waits in the device's queue. */
#define MOST_RECENT_STEPS 1024
#define MOST_RECENT_ROWS (1 << 23)

/* What ranks add up besides gradients, after the totals. */
enum { TALLY_ROWS = HK_TOTAL_COUNT, TALLY_FAILED, TALLY_STOP, TALLY_FINISH, TALLY_COUNT };

static hk_run_args args_of(husk_trainer *trainer, int64_t step_number, int64_t rows) {
    int64_t done = trainer->counters.updates;
    for (int i = 0; i < trainer->selection.methods.count; i++) {
        const hk_method *method = &trainer->selection.methods.items[i];
        double rate = hk_trainer_peak_rate(trainer) * hk_rate_factor(&method->schedule, done);
        trainer->optimizer_steps[i] = hk_optimizer_step_of(&method->optimizer, rate, done);
    }
    bool may_not_be_finite = trainer->selection.has_risky_gradients || trainer->loss_scale.state;
    return (hk_run_args){.step = (int32_t)hk_min(step_number, INT32_MAX),
                         .scalars[HK_ROWS_SLOT] = (int32_t)rows,
                         .optimizers = trainer->optimizer_steps,
                         .average_share = hk_ema_share(&trainer->ema, done),
                         /* Clipping has looked at every gradient already. */
                         .checks_gradients = may_not_be_finite && trainer->clip_norm == 0};
}

/* --- Steps that a fault has lost ---------------------------------------------------------------------- */

husk_status hk_trainer_restart_log(husk_trainer *trainer) {
    const hk_trainer_counters *counters = &trainer->counters;
    trainer->known_faults = trainer->graph->reported_faults;
    return hk_update_log_restart(
        &trainer->log, (hk_milestone){counters->steps - counters->pending_steps, counters->updates});
}

static husk_status go_back_to_last_update(husk_trainer *trainer) {
    hk_milestone last;
    HK_TRY(hk_update_log_last_made(&trainer->log, &last));
    hk_trainer_counters *counters = &trainer->counters;
    counters->steps = last.steps;
    counters->updates = last.updates;
    counters->pending_steps = counters->pending_rows = 0;
    trainer->sums_are_spoilt = false;
    return hk_trainer_restart_log(trainer);
}

husk_status hk_trainer_take_back_lost_steps(husk_trainer *trainer) {
    if (trainer->known_faults == trainer->graph->reported_faults) return HUSK_OK;
    if (!trainer->exchange || trainer->counters.pending_steps == 0) return go_back_to_last_update(trainer);
    /* Ranks must reach each update together, so this one goes on until it can tell the others. */
    trainer->known_faults = trainer->graph->reported_faults;
    trainer->sums_are_spoilt = true;
    return HUSK_OK;
}

/* Makes the counters right, and room in the log for one more update. */
static husk_status prepare_counters(husk_trainer *trainer) {
    HK_TRY(hk_trainer_take_back_lost_steps(trainer));
    if (!hk_update_log_is_full(&trainer->log)) return HUSK_OK;
    HK_TRY(husk_graph_wait(trainer->graph));
    return hk_trainer_restart_log(trainer);
}

/* --- Stepping ----------------------------------------------------------------------------------------- */

husk_status hk_trainer_plan(husk_trainer *trainer, hk_plan **plan) {
    if (!trainer) return hk_null_handle("trainer");
    return hk_plan_get(trainer->graph, trainer->counters.pending_rows ? &trainer->add_step : &trainer->step,
                       plan);
}

void hk_trainer_order_profile(husk_trainer *trainer, hk_profile_order order) {
    trainer->profile_order = order;
}

static husk_status run_as_ordered(const husk_trainer *trainer, hk_plan *plan, const hk_run_args *args) {
    if (trainer->profile_order.step != trainer->counters.steps + 1) return hk_plan_run(plan, args);
    int count = hk_plan_launch_count(plan);
    hk_launch_profile *launches = hk_alloc((size_t)count, sizeof *launches);
    husk_status status = launches ? hk_plan_profile(plan, args, launches) : HUSK_ERR_MEMORY;
    if (status == HUSK_OK) trainer->profile_order.show(launches, count);
    free(launches);
    return status;
}

static husk_status run_gradients(husk_trainer *trainer, const hk_step *step, hk_launch_profile *profile) {
    hk_trainer_counters *counters = &trainer->counters;
    if (step->rows == 0) return HUSK_OK;
    if (step->first_row + step->rows + counters->pending_rows > INT32_MAX)
        return hk_fail(HUSK_ERR_UNSUPPORTED, "an update cannot cover 2^31 samples or more");
    hk_plan *plan = NULL;
    HK_TRY(hk_trainer_plan(trainer, &plan));

    hk_run_args args = args_of(trainer, counters->steps + 1, step->rows);
    args.first_row = (int32_t)step->first_row;
    args.scalars[HK_BATCH_POSITION_SLOT] = (int32_t)step->position;
    if (trainer->exchange && step->ends_update && counters->pending_rows == 0) {
        args.output_ready = hk_exchange_output_ready;
        args.context = trainer->exchange;
    }
    HK_TRY(profile ? hk_plan_profile(plan, &args, profile) : run_as_ordered(trainer, plan, &args));
    trainer->has_stepped = true;
    counters->pending_rows += step->rows;
    counters->recent_rows += step->rows;
    counters->recent_steps++;
    return HUSK_OK;
}

static husk_status take_device_totals(husk_trainer *trainer, float totals[HK_TOTAL_COUNT]) {
    HK_TRY(hk_trainer_device_totals(trainer, totals));
    trainer->counters.recent_steps = trainer->counters.recent_rows = 0;
    return hk_trainer_set_device_totals(trainer, (const float[HK_TOTAL_COUNT]){0});
}

static void add_totals(husk_trainer *trainer, const float totals[HK_TOTAL_COUNT]) {
    for (int i = 0; i < HK_TOTAL_COUNT; i++) trainer->counters.totals[i] += totals[i];
}

/* Replaces the sums, `*rows` and the stop_reasons by those of all ranks. If one has failed, all fail. */
static husk_status exchange(husk_trainer *trainer, husk_status own, int64_t *rows,
                            hk_stop_reasons *stop_reasons) {
    if (own == HUSK_OK && trainer->sums_are_spoilt)
        own = hk_fail(HUSK_ERR_FAULT, "a step since the last update had a fault");
    HK_TRY(hk_exchange_start(trainer->exchange, *rows > 0, &own));
    float tally[TALLY_COUNT] = {[TALLY_ROWS] = (float)*rows,
                                [TALLY_STOP] = stop_reasons->stop,
                                [TALLY_FINISH] = stop_reasons->finish};
    if (own == HUSK_OK) own = take_device_totals(trainer, tally);
    tally[TALLY_FAILED] = own != HUSK_OK;
    HK_TRY(hk_ranks_sum(&trainer->ranks, tally, TALLY_COUNT, HUSK_F32));
    if (tally[TALLY_FAILED] > 0) {
        husk_status taken_back = go_back_to_last_update(trainer);
        return hk_ranks_agree(&trainer->ranks, own != HUSK_OK ? own : taken_back);
    }

    add_totals(trainer, tally);
    *rows = hk_min((int64_t)tally[TALLY_ROWS], INT32_MAX);
    *stop_reasons = (hk_stop_reasons){tally[TALLY_STOP] > 0, tally[TALLY_FINISH] > 0};
    return hk_exchange_store(trainer->exchange);
}

static husk_status apply_sums(husk_trainer *trainer, int64_t rows) {
    /* They have changed under their other names. */
    for (int i = 0; i < trainer->flat_sum_count; i++) hk_variable_changed(trainer->flat_sums[i]);
    hk_plan *plan = NULL;
    HK_TRY(hk_plan_get(trainer->graph, &trainer->apply, &plan));
    trainer->applied_rows = rows;
    hk_run_args args = args_of(trainer, trainer->counters.steps, rows);
    return hk_plan_run(plan, &args);
}

static husk_status end_update(husk_trainer *trainer, husk_status own, hk_stop_reasons *stop_reasons) {
    hk_trainer_counters *counters = &trainer->counters;
    int64_t rows = counters->pending_rows;
    counters->pending_steps = counters->pending_rows = 0;
    if (trainer->exchange) HK_TRY(exchange(trainer, own, &rows, stop_reasons));
    if (rows == 0) return HUSK_OK;
    if (trainer->sums) HK_TRY(apply_sums(trainer, rows));
    counters->updates++;
    hk_update_log_add(&trainer->log, counters->steps);
    return HUSK_OK;
}

static husk_status advance(husk_trainer *trainer, hk_step *step, hk_launch_profile *profile) {
    hk_trainer_counters *counters = &trainer->counters;
    husk_status own = step->failure != HUSK_OK ? step->failure : prepare_counters(trainer);
    if (own == HUSK_OK) own = hk_ema_prepare_step(&trainer->ema);
    if (counters->pending_steps + 1 >= trainer->accumulate) step->ends_update = true;
    if (own == HUSK_OK) own = run_gradients(trainer, step, profile);
    if (own != HUSK_OK) return trainer->exchange ? end_update(trainer, own, &step->stop_reasons) : own;

    husk_graph_advance_random(trainer->graph);
    counters->steps++;
    counters->pending_steps++;
    if (step->ends_update) HK_TRY(end_update(trainer, HUSK_OK, &step->stop_reasons));

    bool due = counters->recent_steps >= MOST_RECENT_STEPS || counters->recent_rows >= MOST_RECENT_ROWS;
    if (!due || trainer->exchange) return HUSK_OK;
    float totals[HK_TOTAL_COUNT];
    HK_TRY(take_device_totals(trainer, totals));
    add_totals(trainer, totals);
    return HUSK_OK;
}

husk_status hk_trainer_advance(husk_trainer *trainer, hk_step *step) {
    return advance(trainer, step, NULL);
}

/* The step on the inputs as written. Before they are, it has one row, and planning says what is missing. */
static hk_step written_step(const husk_trainer *trainer) {
    const hk_selection *selection = &trainer->selection;
    int64_t rows = 1;
    if (selection->has_batch_symbol)
        rows = trainer->graph->symbols[0].size;
    else if (selection->first_input && selection->first_input->variable->shape.rank > 0)
        rows = selection->first_input->variable->shape.dims[0];
    if (rows < 0) rows = 1;
    return (hk_step){.rows = rows, .first_row = hk_min(rows, INT32_MAX) * trainer->ranks.rank};
}

husk_status hk_trainer_profile(husk_trainer *trainer, hk_launch_profile *profile) {
    if (!trainer) return hk_null_handle("trainer");
    hk_step step = written_step(trainer);
    return advance(trainer, &step, profile);
}

husk_status husk_trainer_step(husk_trainer *trainer) {
    return hk_trainer_profile(trainer, NULL);
}

husk_status husk_trainer_flush(husk_trainer *trainer) {
    if (!trainer) return hk_null_handle("trainer");
    HK_TRY(hk_trainer_take_back_lost_steps(trainer));
    if (trainer->counters.pending_steps == 0) return HUSK_OK;
    husk_status own = hk_ema_prepare_step(&trainer->ema);
    return own == HUSK_OK || trainer->exchange ? end_update(trainer, own, &(hk_stop_reasons){0}) : own;
}
