#include "core/ops/loss.h"

#include <math.h>

#include "device/reference/reference.h"

/* A row of logits, with log(softmax)[i] = logits[i] - logits[winner] - log_sum. */
typedef struct row {
    const hk_scalar *logits;
    int64_t classes, label, winner;
    double log_sum;
} row;

/* False if the row's label is out of range. */
static bool read_row(const hk_evaluation *evaluation, int64_t index, row *result) {
    int64_t classes = evaluation->node->inputs[0]->shape.dims[1];
    const hk_scalar *logits = evaluation->inputs[0] + index * classes;
    int64_t label = evaluation->inputs[1][index].i, winner = 0;
    if (label < 0 || label >= classes) {
        hk_raise_fault(evaluation, HK_FAULT_LABEL, label, classes);
        return false;
    }
    for (int64_t i = 1; i < classes; i++)
        if (logits[i].f > logits[winner].f) winner = i;
    double sum = 0;
    for (int64_t i = 0; i < classes; i++) sum += exp(logits[i].f - logits[winner].f);
    *result = (row){logits, classes, label, winner, log(sum)};
    return true;
}

static double log_softmax(const row *at, int64_t i) {
    return at->logits[i].f - at->logits[at->winner].f - at->log_sum;
}

static double target(const row *at, int64_t i, double smoothing) {
    return (i == at->label ? 1 - smoothing : 0) + smoothing / (double)at->classes;
}

static husk_status softmax_loss(const hk_evaluation *evaluation) {
    const hk_softmax_loss_attrs *attrs = evaluation->node->attrs;
    for (int64_t index = 0; index < evaluation->node->inputs[0]->shape.dims[0]; index++) {
        row at;
        if (!read_row(evaluation, index, &at)) continue;
        hk_scalar *part = evaluation->result + index / attrs->part_rows;
        for (int64_t i = 0; i < at.classes; i++) {
            double share = target(&at, i, attrs->smoothing);
            if (share > 0) part->f -= attrs->scale * share * log_softmax(&at, i); /* -inf masks a class */
        }
    }
    return HUSK_OK;
}

static husk_status softmax_loss_correct(const hk_evaluation *evaluation) {
    const hk_softmax_loss_attrs *attrs = evaluation->node->attrs;
    for (int64_t index = 0; index < evaluation->node->inputs[0]->shape.dims[0]; index++) {
        row at;
        if (read_row(evaluation, index, &at))
            evaluation->result[index / attrs->part_rows].f += at.winner == at.label && !isnan(at.log_sum);
    }
    return HUSK_OK;
}

static husk_status softmax_loss_slope(const hk_evaluation *evaluation) {
    const hk_softmax_loss_attrs *attrs = evaluation->node->attrs;
    for (int64_t index = 0; index < evaluation->node->shape.dims[0]; index++) {
        row at;
        if (!read_row(evaluation, index, &at)) continue;
        for (int64_t i = 0; i < at.classes; i++)
            evaluation->result[index * at.classes + i].f =
                attrs->scale * (exp(log_softmax(&at, i)) - target(&at, i, attrs->smoothing));
    }
    return HUSK_OK;
}

const hk_reference_kernel hk_reference_loss[] = {{&hk_op_softmax_loss, softmax_loss},
                                                 {&hk_op_softmax_loss_slope, softmax_loss_slope},
                                                 {&hk_op_softmax_loss_correct, softmax_loss_correct},
                                                 {0}};
