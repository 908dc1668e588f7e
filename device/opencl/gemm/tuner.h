/* Timing the candidates for a program's GEMMs, and the winners that are kept for a device. Both families
 * name a GEMM by its hk_gemm_problem; gpu/search.c and cpu/search.c propose their candidates. */
#ifndef HK_CL_TUNER_H
#define HK_CL_TUNER_H

#include "core/runtime/executor.h"
#include "core/runtime/tuning.h"
#include "device/opencl/gemm/trial.h"

typedef struct hk_cl_cache_key {
    char chars[512];
} hk_cl_cache_key;

/* Under which the cache of programs holds the device's table of winners. */
hk_cl_cache_key hk_cl_tuning_key(const struct hk_cl_device *device);

/* Reads the winners that are stored for the device and its family, if any. Release their entries with
 * free(). */
void hk_cl_load_tunings(struct hk_cl_device *device);
/* Takes a copy of this table in their place. */
husk_status hk_cl_adopt_tunings(struct hk_cl_device *device, const void *table, size_t bytes);
/* The stored winner, or NULL. It may not fit the kernels that are usable now. */
const hk_cl_choice *hk_cl_tuned(const struct hk_cl_device *device, const hk_gemm_problem *problem);

/* --- What a family provides --------------------------------------------------------------------------- */

typedef struct hk_cl_contest {
    const hk_cl_target *target;
    const struct hk_cl_search *search;
    const husk_tensor *node; /* of the compiled program */
    const hk_tuning_opts *opts;
    hk_cl_trial trial;
    hk_cl_choice winner;
    hk_tuning_result result;
} hk_cl_contest;

typedef struct hk_cl_search {
    /* Whether a node of a compiled program is a GEMM to tune; if so, which, and its kernel's name. */
    bool (*recognize)(const hk_cl_target *target, const husk_tensor *node, hk_gemm_problem *problem,
                      const char **kernel);
    /* Enters up to opts->candidates, the default first, and then the baseline if that is wanted. */
    husk_status (*propose)(hk_cl_contest *contest);
    /* Sets up the trial for a choice, or with NULL for the baseline, and runs it. */
    husk_status (*run)(hk_cl_contest *contest, const hk_cl_choice *choice, double *time);
} hk_cl_search;

/* Tunes each distinct GEMM of a compiled program, and stores the winners after each. Plans are then
 * compiled anew. No other thread may use the device meanwhile. */
husk_status hk_cl_tune_with(const hk_cl_search *search, hk_executable *executable,
                            const hk_tuning_opts *opts);

/* Checks and times a candidate, or with NULL the baseline. One that fails is left out, with a notice. */
void hk_cl_enter(hk_cl_contest *contest, const hk_cl_choice *choice);

#endif
