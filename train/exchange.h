/* Summing gradients over the ranks, in buckets. A bucket leaves the device as soon as the backward pass has
 * written it, and is summed while the device goes on with earlier layers. */
#ifndef HK_TRAIN_EXCHANGE_H
#define HK_TRAIN_EXCHANGE_H

#include "train/ranks.h"

typedef struct hk_exchange hk_exchange;

/* For placed `gradients`, in the order of the forward pass. They and `ranks` must outlive the exchange. */
hk_exchange *hk_exchange_new(const husk_collective *ranks, hk_variable *const *gradients, int count);
void hk_exchange_free(hk_exchange *exchange);

/* A hash of the buckets' sizes, which must be the same on all ranks. */
uint64_t hk_exchange_layout(const hk_exchange *exchange);

/* For hk_run_args.output_ready with the exchange as context, in a plan whose first outputs are the gradients.
 */
husk_status hk_exchange_output_ready(void *context, int output);

/* Starts the sum of every bucket: of this rank's gradients if it `has_gradients` and `*own` is HUSK_OK, else
 * of zeros. A failure of this rank goes to `*own` and the sums still start, so that no other rank is left
 * waiting. The result is that of the collective. */
husk_status hk_exchange_start(hk_exchange *exchange, bool has_gradients, husk_status *own);

/* Once the sums are complete, writes them over the gradients. */
husk_status hk_exchange_store(hk_exchange *exchange);

#endif
