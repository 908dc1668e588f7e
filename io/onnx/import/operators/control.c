/* If, Loop and Scan. A plan has no branches, so a loop is unrolled, and a condition that only the data
 * decides has both branches computed. */
#include "io/onnx/import/operators/operators.h"

#include "core/ops/leaf.h"
#include "husk/math.h"
#include "husk/shape.h"

#define MAX_TURNS 65536

static bool has_interface(hk_onnx_node *node, const hk_onnx_body *body, int inputs, int outputs) {
    if (body && body->message->n_input == (size_t)inputs && body->message->n_output == (size_t)outputs)
        return true;
    hk_onnx_fail(node, "needs a graph with %d inputs and %d outputs", inputs, outputs);
    return false;
}

/* Builds the body and copies its outputs, since the next turn overwrites them. */
static bool run_body(hk_onnx_node *node, hk_onnx_body *body, hk_onnx_value *results) {
    husk_status status = hk_onnx_build(node->importer, body);
    for (size_t i = 0; status == HUSK_OK && i < body->message->n_output; i++) {
        const hk_onnx_value *result = hk_onnx_result(node->importer, body, i);
        if (result) results[i] = *result;
        if (!result) status = hk_failure();
    }
    return status == HUSK_OK;
}

static hk_onnx_value *new_values(hk_onnx_node *node, int64_t count) {
    return hk_pool_alloc(&node->importer->pool, (size_t)count, sizeof(hk_onnx_value));
}

/* 1 or 0, or -1 if only the data tells. */
static int truth_of(hk_onnx_node *node, hk_onnx_value *condition) {
    const hk_scalar *known =
        hk_count(condition->tensor) == 1 ? hk_onnx_scalars(node->importer, condition) : NULL;
    return known ? known->i != 0 : -1;
}

static husk_tensor *either(hk_onnx_node *node, husk_tensor *condition, husk_tensor *a, husk_tensor *b) {
    bool agree = a->dtype == b->dtype && hk_shape_equal(a->shape, b->shape);
    if (!agree) return hk_onnx_unsupported(node, "a shape that a condition decides");
    /* Dimensions without a name may still differ, and must not broadcast then. */
    return husk_gather(husk_stack(2, (husk_tensor *[]){b, a}, 0),
                       husk_cast(husk_reshape(condition, HUSK_SCALAR), HUSK_I64), 0);
}

static husk_tensor *build_if(hk_onnx_node *node) {
    if (!node->values[0]) return hk_onnx_fail(node, "lacks its condition");
    hk_onnx_body *branches[] = {node->step->else_body, node->step->body};
    int count = node->output_count, truth = truth_of(node, node->values[0]);
    hk_onnx_value *results[] = {new_values(node, count), new_values(node, count)};
    for (int i = 0; i < 2; i++)
        if (!results[i] || !has_interface(node, branches[i], 0, count) ||
            (truth != !i && !run_body(node, branches[i], results[i])))
            return NULL;
    for (int i = 0; i < count; i++) {
        node->outputs[i] = truth >= 0
                               ? results[truth][i].tensor
                               : either(node, node->inputs[0], results[1][i].tensor, results[0][i].tensor);
        node->carried[i] = results[truth != 0][i].carried;
    }
    return node->outputs[0];
}

static void set_input(const hk_onnx_body *body, int index, hk_onnx_value given) {
    hk_onnx_value *input = hk_onnx_value_find(body, body->message->input[index]->name);
    if (input)
        *input = (hk_onnx_value){.name = input->name,
                                 .is_used = true,
                                 .tensor = given.tensor,
                                 .carried = given.carried,
                                 .is_constant = given.is_constant,
                                 .is_costly = given.is_costly,
                                 .sizes = given.sizes};
}

/* What a loop works with: the values that each turn hands to the next, and those of all turns. */
typedef struct loop {
    int state_count, collected_count;
    int64_t turns;
    hk_onnx_value *state, *results;
    husk_tensor **collected; /* [collected_count, turns] */
} loop;

static bool begin_loop(hk_onnx_node *node, loop *l, int first_state) {
    l->collected_count = node->output_count - l->state_count;
    if (l->state_count < 0 || l->collected_count < 0) hk_onnx_fail(node, "has too few inputs or outputs");
    if (l->turns > MAX_TURNS || l->turns * l->collected_count > node->importer->step_budget)
        hk_onnx_unsupported(node, "loops that unroll to so many nodes");
    if (node->graph->status != HUSK_OK) return false;
    l->state = new_values(node, l->state_count);
    l->results = new_values(node, node->output_count + 1);
    l->collected =
        hk_pool_alloc(&node->importer->pool, (size_t)(l->turns * l->collected_count), sizeof *l->collected);
    for (int i = 0; l->state && i < l->state_count; i++) {
        if (!node->values[first_state + i]) {
            hk_onnx_fail(node, "lacks an initial value");
            return false;
        }
        l->state[i] = *node->values[first_state + i];
    }
    return l->state && l->results && l->collected;
}

/* A list attribute of Scan, which is all zeros if it is absent. */
static int64_t entry_of(hk_onnx_node *node, const char *name, int index) {
    const Hk__Onnx__Attribute *list = hk_onnx_typed(node, name, HK_ONNX_INTS);
    return list && (size_t)index < list->n_ints
               ? hk_min(hk_max(list->ints[index], -HK_MAX_NUMBERS), HK_MAX_NUMBERS)
               : 0;
}

static husk_tensor *end_loop(hk_onnx_node *node, const loop *l, int64_t turns_made) {
    if (turns_made == 0 && l->collected_count > 0)
        return hk_onnx_unsupported(node, "a loop that collects the values of no turn");
    for (int i = 0; i < l->state_count; i++) {
        node->outputs[i] = l->state[i].tensor;
        node->carried[i] = l->state[i].carried;
    }
    for (int i = 0; i < l->collected_count; i++) {
        int axis = (int)entry_of(node, "scan_output_axes", i);
        husk_tensor *all = husk_stack((int)turns_made, l->collected + i * l->turns, axis);
        node->outputs[l->state_count + i] =
            entry_of(node, "scan_output_directions", i) ? husk_flip(all, HUSK_AXES(axis)) : all;
    }
    return node->outputs[0];
}

/* Once the data decides whether the loop goes on, a turn changes the state only where it does. */
static husk_tensor *build_loop(hk_onnx_node *node) {
    hk_onnx_body *body = node->step->body;
    double turns;
    if (!hk_onnx_scalar(node, 0, &turns))
        return hk_onnx_unsupported(node, "Loop without a fixed number of turns");
    loop l = {.state_count = node->input_count - 2,
              .turns = turns > MAX_TURNS ? MAX_TURNS + 1
                       : turns > 0       ? (int64_t)turns
                                         : 0};
    if (!has_interface(node, body, node->input_count, node->output_count + 1) || !begin_loop(node, &l, 2))
        return NULL;
    hk_onnx_value always = {.tensor = husk_full(node->graph, HUSK_BOOL, HUSK_SCALAR, 1), .is_constant = true};
    hk_onnx_value goes_on = node->values[1] ? *node->values[1] : always;
    int64_t turn = 0;
    for (; turn < l.turns && node->graph->status == HUSK_OK && truth_of(node, &goes_on) != 0; turn++) {
        bool is_certain = truth_of(node, &goes_on) == 1;
        if (!is_certain && l.collected_count > 0)
            return hk_onnx_unsupported(node, "a shape that a condition decides");
        set_input(body, 0,
                  (hk_onnx_value){.tensor = husk_full(node->graph, HUSK_I64, HUSK_SCALAR, (double)turn),
                                  .is_constant = true});
        set_input(body, 1, always);
        for (int i = 0; i < l.state_count; i++) set_input(body, 2 + i, l.state[i]);
        if (!run_body(node, body, l.results)) return NULL;
        for (int i = 0; i < l.state_count; i++) {
            hk_onnx_value next = l.results[1 + i];
            l.state[i] =
                is_certain
                    ? next
                    : (hk_onnx_value){.tensor = either(node, goes_on.tensor, next.tensor, l.state[i].tensor),
                                      .carried = next.carried,
                                      .is_costly = true};
        }
        for (int i = 0; i < l.collected_count; i++)
            l.collected[i * l.turns + turn] = l.results[1 + l.state_count + i].tensor;
        if (node->values[1])
            goes_on = is_certain ? l.results[0]
                                 : (hk_onnx_value){.tensor = husk_and(goes_on.tensor, l.results[0].tensor)};
    }
    return end_loop(node, &l, turn);
}

static husk_tensor *build_scan(hk_onnx_node *node) {
    hk_onnx_body *body = node->step->body;
    int64_t scanned = hk_onnx_int(node, "num_scan_inputs", 0);
    if (node->opset < 9) return hk_onnx_unsupported(node, "Scan before opset 9");
    if (scanned < 1 || scanned > node->input_count) return hk_onnx_fail(node, "scans no input");
    loop l = {.state_count = node->input_count - (int)scanned};
    for (int i = 0; i < scanned; i++) {
        const husk_tensor *x = node->inputs[l.state_count + i];
        int axis;
        if (!x || hk_axis_normalize(entry_of(node, "scan_input_axes", i), x->shape.rank, &axis) != HUSK_OK)
            return hk_onnx_fail(node, "lacks an axis to scan");
        if (x->shape.dims[axis] < 0) return hk_onnx_unsupported(node, "Scan along an open dimension");
        if (i > 0 && x->shape.dims[axis] != l.turns) return hk_onnx_fail(node, "its inputs differ in length");
        l.turns = x->shape.dims[axis];
    }
    if (!has_interface(node, body, node->input_count, node->output_count) || !begin_loop(node, &l, 0))
        return NULL;
    for (int64_t turn = 0; turn < l.turns; turn++) {
        for (int i = 0; i < l.state_count; i++) set_input(body, i, l.state[i]);
        for (int i = 0; i < scanned; i++) {
            int64_t position = entry_of(node, "scan_input_directions", i) ? l.turns - 1 - turn : turn;
            husk_tensor *slice = hk_onnx_select(node->inputs[l.state_count + i],
                                                (int)entry_of(node, "scan_input_axes", i), position);
            set_input(body, l.state_count + i,
                      (hk_onnx_value){.tensor = slice,
                                      .carried = node->values[l.state_count + i]->carried,
                                      .is_costly = true});
        }
        if (!run_body(node, body, l.results)) return NULL;
        for (int i = 0; i < l.state_count; i++) l.state[i] = l.results[i];
        for (int i = 0; i < l.collected_count; i++)
            l.collected[i * l.turns + turn] = l.results[l.state_count + i].tensor;
    }
    return end_loop(node, &l, l.turns);
}

const hk_onnx_operator hk_onnx_control_operators[] = {
    {"If", 1, 1, 0, "then_branch else_branch", .build = build_if, .typed_by = HK_ONNX_OWN_TYPE},
    {"Loop", 2, HK_ONNX_VARIADIC, 0, "body", .build = build_loop, .typed_by = HK_ONNX_OWN_TYPE},
    {"Scan", 1, HK_ONNX_VARIADIC, 0,
     "body num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions",
     .build = build_scan, .typed_by = HK_ONNX_OWN_TYPE},
    {0},
};
