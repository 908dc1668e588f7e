/* Which of a trainer's updates the device has really made. The host runs ahead of the device, so it goes on
 * asking for updates after a fault has stopped them. The device counts those that it makes, and once the
 * fault is reported this log says where the trainer stands. */
#ifndef HK_TRAIN_UPDATE_LOG_H
#define HK_TRAIN_UPDATE_LOG_H

#include "core/graph/variable.h"

#define HK_LOGGED_UPDATES 1024

/* A point between two updates: how many steps and updates lie before it. */
typedef struct hk_milestone {
    int64_t steps, updates;
} hk_milestone;

typedef struct hk_update_log {
    hk_variable *made; /* an f32 scalar to which each update adds 1 */
    int asked;
    int64_t first_update;
    int64_t steps_after[HK_LOGGED_UPDATES + 1]; /* by the number of updates made */
} hk_update_log;

/* Empties the log. All updates up to `now` must be known to have been made. */
static inline husk_status hk_update_log_restart(hk_update_log *log, hk_milestone now) {
    log->asked = 0;
    log->first_update = now.updates;
    log->steps_after[0] = now.steps;
    return hk_variable_write(log->made, &(float){0});
}

static inline bool hk_update_log_is_full(const hk_update_log *log) {
    return log->asked == HK_LOGGED_UPDATES;
}

/* Notes an update that was asked for after `steps` steps. */
static inline void hk_update_log_add(hk_update_log *log, int64_t steps) {
    log->steps_after[++log->asked] = steps;
}

/* Waits, and gives the point after the last update that was made. */
static inline husk_status hk_update_log_last_made(const hk_update_log *log, hk_milestone *last) {
    float made = 0;
    HK_TRY(hk_variable_read(log->made, &made));
    int count = made < (float)log->asked ? (int)made : log->asked;
    *last = (hk_milestone){log->steps_after[count], log->first_update + count};
    return HUSK_OK;
}

#endif
