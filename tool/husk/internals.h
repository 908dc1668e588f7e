/* The command's one window on the library's private headers: plans, profiles, schemas and the nodes of a
 * graph. */
#ifndef HUSK_TOOL_INTERNALS_H
#define HUSK_TOOL_INTERNALS_H

#include "core/base/clock.h"
#include "core/base/console.h"
#include "core/base/process.h"
#include "core/ops/leaf.h"
#include "core/runtime/plan.h"
#include "core/runtime/tuning.h"
#include "io/data/reader.h"
#include "io/data/statistics.h"
#include "io/file.h"
#include "train/fit.h"
#include "train/prepare.h"
#include "train/profile.h"

/* Asks for every output of the graph, in evaluation mode. Free `outputs` with free(); it is NULL on
 * failure. */
static inline hk_request inference_request(husk_graph *graph) {
    int count = husk_graph_count(graph, HUSK_OUTPUTS);
    hk_output *outputs = hk_alloc((size_t)count, sizeof *outputs);
    for (int i = 0; outputs && i < count; i++) outputs[i].tensor = husk_graph_tensor(graph, HUSK_OUTPUTS, i);
    return (hk_request){.mode = HUSK_MODE_EVAL, .outputs = outputs, .output_count = count};
}

#endif
