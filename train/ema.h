/* A trainer's moving average of what it trains. The launch that changes a variable also moves its average. */
#ifndef HK_TRAIN_EMA_H
#define HK_TRAIN_EMA_H

#include "core/compiler/program.h"
#include "train/selection.h"

/* A zeroed struct averages nothing, and all calls then do nothing. */
typedef struct hk_ema {
    double decay;
    hk_average *pairs;
    const char *
        *names; /* in a checkpoint, of what each average's variable holds while the averages are in use */
    int count;
    hk_variable *spare; /* as large as the largest, for trading places */
    bool has_started;   /* until the first step the average is the weights, whatever is written to them */
    bool in_use;        /* the graph's variables hold the averages, and those here the trained values */
} hk_ema;

husk_status hk_ema_init(hk_ema *ema, hk_pool *pool, const husk_graph *graph, const hk_selection *selection,
                        double decay);
void hk_ema_free(hk_ema *ema);

husk_status hk_ema_use(hk_ema *ema, bool averaged);
husk_status hk_ema_prepare_step(hk_ema *ema);
/* The share of the new values in the update that follows `done` others. */
double hk_ema_share(const hk_ema *ema, int64_t done);

#endif
