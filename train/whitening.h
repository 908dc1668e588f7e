/* Filters that whiten the patches of their input: HUSK_INIT_WHITENING and husk_whiten(). */
#ifndef HK_TRAIN_WHITENING_H
#define HK_TRAIN_WHITENING_H

#include "train/task.h"

/* Sets those of the model's filters that have that initializer and were never written, from samples of the
 * task's data. `opts` are the task's. */
husk_status hk_whiten_new_filters(husk_graph *model, const hk_task *training, const hk_task_opts *opts);

#endif
