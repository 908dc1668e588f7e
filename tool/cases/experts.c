/* Rows for mixtures of experts. The choices are given, since rounding could tip a router's. */
#include "husk/experts.h"
#include "husk/quantize.h"
#include "tool/cases/cases.h"

static husk_expert_order order_of(case_graph *c, int64_t tokens, int64_t k, int64_t experts) {
    return husk_sort_by_expert(case_values(c, HUSK_I32, HUSK_SHAPE(tokens, k), 0, (double)experts), experts);
}

static void sort(case_graph *c) {
    int64_t tokens = case_size(c, 35, 1777, 0), k = case_size(c, 2, 3, 0);
    husk_expert_order order = order_of(c, tokens, k, case_size(c, 3, 70, 0));
    case_output(c, order.slots);
    case_output(c, order.tokens);
    case_output(c, order.tiles);
}

static void mixture(case_graph *c) {
    int64_t tokens = case_size(c, 5, 53, 0), experts = case_size(c, 3, 6, 0);
    int64_t in = case_size(c, 33, 72, 0), out = case_size(c, 2, 19, 0);
    husk_dtype dtype = *(const husk_dtype *)c->detail;
    husk_expert_order order = order_of(c, tokens, 2, experts);
    husk_tensor *rows = husk_dispatch_tokens(case_input(c, HUSK_SHAPE(tokens, in)), order);
    husk_tensor *weights = case_input(c, HUSK_SHAPE(experts, out, in));
    rows = husk_grouped_linear(rows, dtype == HUSK_F32 ? weights : husk_quantize(weights, dtype), order);
    case_output(c, husk_combine_tokens(rows, case_input(c, HUSK_SHAPE(tokens, 2)), order));
}

const op_case expert_cases[] = {
    {"expert_sort", sort, NULL, CASE_NO_GRADIENT | CASE_WIDE_ONLY, CASE_EXACT},
    {"experts", mixture, &(const husk_dtype){HUSK_F32}, CASE_WIDE_ONLY, 0},
    {"experts_q8_0", mixture, &(const husk_dtype){HUSK_Q8_0}, CASE_NO_GRADIENT | CASE_WIDE_ONLY, 0},
    {0},
};
