/* Passes over a dataset that only measure. */
#ifndef HK_TRAIN_EVALUATE_H
#define HK_TRAIN_EVALUATE_H

#include "train/task.h"

/* One pass, shared by the ranks, which all get the same result or the same failure. */
husk_evaluation *hk_evaluate(hk_task *task, const husk_collective *ranks, hk_evaluate_detail detail);

/* Says so if a trained model is useless, and why that may be. */
void hk_notice_guessing(const hk_task *task, const husk_evaluation *result);

/* Has the kernels of hk_evaluate() built. Unless it `waits`, that happens while the caller goes on. */
husk_status hk_build_evaluation(hk_task *task, bool waits);

#endif
