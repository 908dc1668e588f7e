/* Recording a trainer's requests. There are two ways to train.
 *
 * A lone trainer that neither clips nor accumulates needs one request:
 *
 *   step       forward pass, backward pass, and the optimizer's update
 *
 * Any other must have all its gradients before it updates. It keeps them in sums, and needs three:
 *
 *   step       forward and backward pass; sum = gradient       the first step after an update
 *   add_step   forward and backward pass; sum += gradient      each further step
 *   apply      the optimizer's update from sum / weight        after the ranks have added up their sums
 *
 * Those gradients are of the loss's sum, not of its mean, so that the update does not depend on how the
 * samples were cut into steps and ranks. Every step also adds to the metrics' totals, and stores the kept
 * tensors. Under a loss scale, all gradients are that much larger until the update divides them. */
#include "core/ops/elementwise.h"
#include "core/ops/leaf.h"
#include "core/ops/loss.h"
#include "husk/math.h"
#include "husk/reduce.h"
#include "husk/shape.h"
#include "train/muon.h"
#include "train/trainer.h"

#define USUAL_LOSS_SCALE 65536.0
#define USUAL_ROWS 128    /* by which the gradients of a sum are larger than those of a mean */
#define CLIP_EPSILON 1e-6 /* added to the norm, as in PyTorch */

/* The tensors that steps compute. */
typedef struct step_tensors {
    husk_tensor *loss;            /* a scalar */
    husk_tensor *scores, *labels; /* NULL without an accuracy */
    husk_tensor **keep;
    husk_tensor *rows;     /* of the step, as f32; in `apply`, of all steps and ranks behind it */
    husk_tensor *loss_sum; /* the loss times its weight */
    husk_tensor *weight;   /* of a loss with class weights; NULL for one that weighs as much as it has rows */
} step_tensors;

/* A request while it is being filled in. Its arrays have room for whatever a trainer asks for. */
typedef struct draft {
    hk_output *outputs;
    hk_update *updates;
    int output_count, update_count;
    husk_tensor *gradient_scale;
} draft;

static husk_status start_draft(husk_trainer *trainer, draft *request) {
    size_t for_parameters = (size_t)trainer->selection.trained_count + 1; /* and the weight, or the count */
    *request = (draft){
        .outputs = hk_pool_alloc(&trainer->pool, HK_MUON_OUTPUTS * for_parameters + trainer->kept_count,
                                 sizeof(hk_output)),
        .updates = hk_pool_alloc(&trainer->pool, for_parameters + HK_TOTAL_COUNT + 1 /* the loss scale */,
                                 sizeof(hk_update))};
    return request->outputs && request->updates ? HUSK_OK : hk_failure();
}

static void add_to(draft *request, hk_variable *target, husk_tensor *value) {
    request->updates[request->update_count++] =
        (hk_update){.rule = HK_UPDATE_ADD, .target = target, .value = value};
}

static hk_request request_of(const husk_trainer *trainer, const draft *request) {
    return (hk_request){.mode = HUSK_MODE_TRAIN,
                        .outputs = request->outputs,
                        .output_count = request->output_count,
                        .updates = request->updates,
                        .update_count = request->update_count,
                        .gradient_scale = request->gradient_scale,
                        .averages = trainer->ema.pairs,
                        .average_count = trainer->ema.count,
                        .is_step = true};
}

static husk_tensor *leaf_of(const husk_trainer *trainer, hk_variable *variable) {
    return hk_leaf(trainer->graph, &hk_op_variable, NULL, variable);
}

/* --- What every step has ----------------------------------------------------------------------------- */

/* The program's tensors, or their twins where a batch norm must not learn. */
static husk_status take_tensors(husk_trainer *trainer, husk_tensor *loss, const husk_trainer_opts *opts,
                                step_tensors *tensors) {
    enum { LOSS, SCORES, LABELS, FIRST_KEPT };
    husk_tensor **all = hk_pool_alloc(&trainer->pool, (size_t)FIRST_KEPT + opts->keep_count, sizeof *all);
    if (!all) return hk_failure();
    all[LOSS] = loss;
    all[SCORES] = opts->scores ? opts->scores : loss;
    all[LABELS] = opts->scores ? opts->labels : loss;
    for (int i = 0; i < opts->keep_count; i++) all[FIRST_KEPT + i] = opts->keep[i];
    HK_TRY(hk_assign_norm_roles(all, FIRST_KEPT + opts->keep_count, trainer->selection.norm_roles));

    *tensors =
        (step_tensors){.loss = loss->shape.rank == 0 ? all[LOSS] : husk_reshape(all[LOSS], HUSK_SCALAR),
                       .scores = opts->scores ? all[SCORES] : NULL,
                       .labels = opts->scores ? all[LABELS] : NULL,
                       .keep = all + FIRST_KEPT,
                       .rows = husk_cast(hk_run_scalar(loss->graph, HK_ROWS_SLOT), HUSK_F32)};
    if (!tensors->loss || !tensors->rows) return hk_failure();
    hk_loss_parts parts;
    HK_TRY(hk_loss_parts_of(tensors->loss, &parts));
    tensors->weight = parts.weight;
    tensors->loss_sum = parts.weight ? parts.sum : husk_mul(tensors->loss, tensors->rows);
    return tensors->loss_sum ? HUSK_OK : hk_failure();
}

static husk_tensor *checked(husk_tensor *loss) {
    return hk_node(&hk_op_check_finite, NULL, loss);
}

/* Not so where the samples come from no input, as with random ones: a step then counts as one row. */
static bool is_one_for_each_row(const hk_selection *selection, husk_shape shape) {
    const husk_tensor *input = selection->first_input;
    if (shape.rank != 1 || shape.dims[0] == HUSK_UNKNOWN) return false;
    if (selection->has_batch_symbol) return shape.dims[0] == HUSK_ANY;
    return input && input->shape.rank > 0 && shape.dims[0] == input->shape.dims[0];
}

static husk_tensor *count_correct(const husk_trainer *trainer, const step_tensors *tensors) {
    const void *like_loss = tensors->loss->op == &hk_op_cross_entropy ? tensors->loss->attrs : NULL;
    if (is_one_for_each_row(&trainer->selection, tensors->labels->shape))
        return hk_count_correct(tensors->scores, tensors->labels, like_loss);
    /* A row with several labels counts by the share of them that is right. */
    husk_tensor *right = husk_eq(husk_argmax(tensors->scores, 1), tensors->labels);
    return husk_mul(husk_mean(right, HUSK_ALL_AXES), tensors->rows);
}

/* Makes the totals, and gives what a step adds to each. The loss is checked on its way there. */
static husk_status make_totals(husk_trainer *trainer, const step_tensors *tensors,
                               husk_tensor *terms[HK_TOTAL_COUNT]) {
    terms[HK_TOTAL_LOSS] =
        tensors->weight ? checked(tensors->loss_sum) : husk_mul(checked(tensors->loss), tensors->rows);
    terms[HK_TOTAL_CORRECT] = tensors->scores ? count_correct(trainer, tensors) : NULL;
    terms[HK_TOTAL_ROWS] = tensors->rows;
    terms[HK_TOTAL_WEIGHT] = tensors->weight;
    HK_TRY(husk_graph_status(trainer->graph));
    for (int i = 0; i < HK_TOTAL_COUNT; i++) {
        if (!terms[i]) continue;
        trainer->totals[i] = hk_trainer_new_scalar(trainer, HUSK_F32);
        if (!trainer->totals[i]) return hk_failure();
    }
    return HUSK_OK;
}

/* Gives each kept tensor a variable, which a step resizes to fit. */
static husk_status make_kept(husk_trainer *trainer, const step_tensors *tensors, husk_tensor *given_loss,
                             const husk_trainer_opts *opts) {
    int count = opts->keep_count + trainer->keeps_loss;
    trainer->kept = hk_pool_alloc(&trainer->pool, count, sizeof *trainer->kept);
    trainer->kept_as_given = hk_pool_alloc(&trainer->pool, count, sizeof *trainer->kept_as_given);
    if (!trainer->kept || !trainer->kept_as_given) return hk_failure();
    for (int i = 0; i < count; i++) {
        bool is_loss = i == opts->keep_count;
        /* The launch that checks the loss can store it too. */
        husk_tensor *tensor = is_loss ? checked(tensors->loss) : tensors->keep[i];
        trainer->kept_as_given[i] = is_loss ? given_loss : opts->keep[i];
        trainer->kept[i] = (hk_output){tensor, tensor ? hk_trainer_new_scalar(trainer, tensor->dtype) : NULL};
        if (!trainer->kept[i].destination) return hk_failure();
    }
    trainer->kept_count = count;
    return HUSK_OK;
}

/* Completes a forward and backward pass with the totals and the kept tensors. */
static hk_request finish_step(const husk_trainer *trainer, draft *step,
                              husk_tensor *const terms[HK_TOTAL_COUNT]) {
    for (int i = 0; i < trainer->kept_count; i++) step->outputs[step->output_count++] = trainer->kept[i];
    for (int i = 0; i < HK_TOTAL_COUNT; i++)
        if (terms[i]) add_to(step, trainer->totals[i], terms[i]);
    hk_request request = request_of(trainer, step);
    request.updates_state = true;
    return request;
}

/* --- The optimizer's update -------------------------------------------------------------------------- */

static void add_optimizer_update(const husk_trainer *trainer, draft *request, int parameter,
                                 husk_tensor *gradient) {
    hk_update *update = &request->updates[request->update_count++];
    *update = trainer->optimizer_updates[parameter];
    update->value = gradient;
}

/* Has the request count itself in the log of updates. A variable gives the 1, which so needs no launch. */
static husk_status count_update(husk_trainer *trainer, draft *request) {
    hk_variable *one = hk_trainer_new_scalar(trainer, HUSK_F32);
    trainer->log.made = one ? hk_trainer_new_scalar(trainer, HUSK_F32) : NULL;
    if (!trainer->log.made) return hk_failure();
    add_to(request, trainer->log.made, leaf_of(trainer, one));
    return hk_variable_write(one, &(float){1});
}

/* Completes a request whose first updates are the optimizer's, with their gradients. */
static husk_status finish_update(husk_trainer *trainer, draft *request) {
    HK_TRY(husk_graph_status(trainer->graph));
    HK_TRY(hk_record_muon(&trainer->selection, request->updates, request->gradient_scale, request->outputs,
                          &request->output_count));
    if (trainer->loss_scale.state) request->updates[request->update_count++] = trainer->loss_scale.update;
    return count_update(trainer, request);
}

static husk_tensor *scaled(const husk_trainer *trainer, husk_tensor *loss) {
    return trainer->loss_scale.state ? husk_mul(loss, trainer->loss_scale.factor) : loss;
}

static husk_tensor *gradient_of(const husk_trainer *trainer, husk_tensor *loss, int parameter) {
    return husk_grad(loss, trainer->selection.trained[parameter].parameter, HUSK_MODE_TRAIN);
}

static husk_status record_whole_step(husk_trainer *trainer, const step_tensors *tensors,
                                     husk_tensor *const terms[HK_TOTAL_COUNT]) {
    draft step;
    HK_TRY(start_draft(trainer, &step));
    husk_tensor *loss = scaled(trainer, tensors->loss);
    for (int i = 0; i < trainer->selection.trained_count; i++)
        add_optimizer_update(trainer, &step, i, gradient_of(trainer, loss, i));
    if (trainer->loss_scale.state) step.gradient_scale = husk_reciprocal(trainer->loss_scale.factor);
    HK_TRY(finish_update(trainer, &step));
    trainer->step = finish_step(trainer, &step, terms);
    return husk_graph_status(trainer->graph);
}

/* --- Steps that leave their gradients in sums -------------------------------------------------------- */

static husk_status record_summing_steps(husk_trainer *trainer, const step_tensors *tensors,
                                        husk_tensor *const terms[HK_TOTAL_COUNT]) {
    draft first, further;
    HK_TRY(start_draft(trainer, &first));
    HK_TRY(start_draft(trainer, &further));
    husk_tensor *loss = scaled(trainer, tensors->loss_sum);
    for (int i = 0; i < trainer->sum_count; i++) {
        hk_variable *sum = trainer->sums[i];
        husk_tensor *term = sum == trainer->weight_sum ? tensors->weight : gradient_of(trainer, loss, i);
        /* As an output, each gradient can leave for the other ranks as soon as it is computed. */
        first.outputs[first.output_count++] = (hk_output){term, sum};
        add_to(&further, sum, term);
    }
    trainer->step = finish_step(trainer, &first, terms);
    trainer->add_step = finish_step(trainer, &further, terms);
    return husk_graph_status(trainer->graph);
}

/* The factor, at most 1, that brings the joint norm of the sums times `scale` down to `clip_norm`. It is NaN
 * if that norm is not finite, and the update then skips itself. */
static husk_tensor *clipping_factor(const husk_trainer *trainer, husk_tensor *scale) {
    husk_tensor *squares = husk_scalar(scale, 0);
    for (int i = 0; i < trainer->flat_sum_count; i++) {
        husk_tensor *mean = husk_mul(leaf_of(trainer, trainer->flat_sums[i]), scale);
        squares = husk_add(squares, husk_sum(husk_square(mean), HUSK_ALL_AXES));
    }
    husk_tensor *norm = husk_sqrt(squares), *zero_or_nan = husk_sub(norm, norm);
    husk_tensor *room =
        husk_div(husk_scalar(norm, trainer->clip_norm), husk_add(norm, husk_scalar(norm, CLIP_EPSILON)));
    return husk_add(husk_minimum(room, husk_scalar(room, 1)), zero_or_nan);
}

static husk_status record_apply(husk_trainer *trainer, husk_tensor *rows) {
    husk_tensor *scale = trainer->weight_sum ? hk_node(&hk_op_weighted_mean, NULL, husk_scalar(rows, 1),
                                                       leaf_of(trainer, trainer->weight_sum))
                                             : husk_reciprocal(rows);
    if (trainer->loss_scale.state) scale = husk_div(scale, trainer->loss_scale.factor);
    if (trainer->clip_norm > 0) scale = husk_mul(scale, clipping_factor(trainer, scale));

    draft apply;
    HK_TRY(start_draft(trainer, &apply));
    for (int i = 0; i < trainer->selection.trained_count; i++)
        add_optimizer_update(trainer, &apply, i, leaf_of(trainer, trainer->sums[i]));
    apply.gradient_scale = scale;
    HK_TRY(finish_update(trainer, &apply));
    trainer->apply = request_of(trainer, &apply);
    return husk_graph_status(trainer->graph);
}

husk_status hk_trainer_build(husk_trainer *trainer, husk_tensor *loss, const husk_trainer_opts *opts) {
    step_tensors tensors = {0};
    husk_tensor *terms[HK_TOTAL_COUNT];
    HK_TRY(take_tensors(trainer, loss, opts, &tensors));
    HK_TRY(hk_trainer_make_optimizer_state(trainer));
    HK_TRY(make_totals(trainer, &tensors, terms));
    HK_TRY(make_kept(trainer, &tensors, loss, opts));
    bool is_whole = trainer->accumulate == 1 && trainer->clip_norm == 0 && trainer->ranks.size == 1;
    bool is_half = hk_resolve_precision(trainer->graph, true) == HUSK_PRECISION_FP16;
    double scale = opts->loss_scale == 0 && is_half ? USUAL_LOSS_SCALE : opts->loss_scale;
    HK_TRY(hk_loss_scale_init(&trainer->loss_scale, trainer->graph,
                              opts->loss_scale == 0 && !is_whole ? scale / USUAL_ROWS : scale));
    if (is_whole) return record_whole_step(trainer, &tensors, terms);

    HK_TRY(hk_trainer_make_sums(trainer, tensors.weight != NULL));
    HK_TRY(record_summing_steps(trainer, &tensors, terms));
    HK_TRY(record_apply(trainer, tensors.rows));
    if (trainer->ranks.size == 1) return HUSK_OK;
    trainer->exchange = hk_exchange_new(&trainer->ranks, trainer->sums, trainer->sum_count);
    return trainer->exchange ? HUSK_OK : hk_failure();
}
