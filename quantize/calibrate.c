/* One graph in floats serves every question, so its kernels are built once. Each of its activations is
 * rounded by a scale that is an input, where 0 switches the rounding off, and its weights are overwritten
 * with rounded ones as needed. */
#include "quantize/calibrate.h"

#include <math.h>
#include <stdlib.h>

#include "core/ops/int8.h"
#include "core/ops/leaf.h"
#include "core/runtime/plan.h"
#include "husk/math.h"
#include "husk/shape.h"
#include "quantize/histogram.h"
#include "quantize/rounding.h"
#include "quantize/samples.h"

/* Errors are measured on the first batches, up to this many samples. A search tries fewer. */
#define MEASURED_SAMPLES 64
#define SEARCHED_SAMPLES 8

typedef struct probe {
    hk_int8_plan *plan;
    hk_pool pool;
    hk_samples samples;
    husk_graph *graph;
    husk_tensor *codings;  /* an input: the zero point and the scales of each activation */
    husk_tensor **weights; /* by layer */
    bool *is_rounded;      /* by layer */
    hk_output *results;    /* the activations, and then the model's outputs */
    int output_count;
    hk_plan *run;   /* the last */
    float **wanted; /* the outputs in floats, by batch and output */
    float *values;  /* the result that was read last */
    int value_capacity;
} probe;

/* --- The graph ---------------------------------------------------------------------------------------- */

static husk_tensor *keep_weight(hk_rebuilder *rebuilder, const husk_tensor *leaf,
                                const hk_weight_rows *weight, hk_pool *pool) {
    (void)pool;
    probe *self = rebuilder->context;
    const hk_int8_layer *layer = self->plan->layer_of[leaf->id];
    husk_tensor *twin =
        hk_leaf_with(rebuilder->into, leaf->op, leaf->name, HUSK_F32, leaf->shape, weight->values);
    if (layer) self->weights[layer - self->plan->layers] = twin;
    return twin;
}

/* Where the numbers of an activation start among the codings. */
static int64_t codings_before(const hk_int8_plan *plan, int64_t activation) {
    int64_t count = 0;
    for (int64_t i = 0; i < activation; i++) count += 1 + hk_max(plan->activations[i].channels, 1);
    return count;
}

/* A count of 0 gives a scalar. */
static husk_tensor *coding_entries(const probe *self, int64_t first, int64_t count) {
    husk_tensor *entries = husk_slice(self->codings, 0, first, first + hk_max(count, 1), 1);
    return count > 0 ? entries : husk_reshape(entries, HUSK_SCALAR);
}

static husk_tensor *round_on_request(hk_rebuilder *rebuilder, const husk_tensor *node, husk_tensor *twin) {
    probe *self = rebuilder->context;
    const hk_int8_plan *plan = self->plan;
    const hk_int8_activation *activation = plan->activation_of[node->id];
    if (!activation || activation->source != node) return twin;
    if (!self->codings)
        self->codings = husk_input(rebuilder->into, "int8 codings", HUSK_F32,
                                   HUSK_SHAPE(codings_before(plan, plan->activation_count)));
    int64_t index = activation - plan->activations, first = codings_before(plan, index);
    husk_tensor *zero = coding_entries(self, first, 0),
                *scale = coding_entries(self, first + 1, activation->channels);
    husk_tensor *rounded = hk_node(&hk_op_simulate_int8, &(hk_code_attrs){1}, twin, scale, zero);
    husk_tensor *first_scale = coding_entries(self, first + 1, 0);
    husk_tensor *passed = husk_where(husk_gt(first_scale, husk_scalar(twin, 0)), rounded, twin);
    /* Images are read in the order in which they lie. */
    self->results[index].tensor =
        node->shape.rank == 4 ? husk_permute(passed, HUSK_AXES(0, 2, 3, 1)) : passed;
    return passed;
}

static husk_status build(probe *self) {
    const hk_int8_plan *plan = self->plan;
    self->output_count = husk_graph_count(plan->model, HUSK_OUTPUTS);
    size_t outputs = (size_t)self->output_count;
    self->weights = hk_pool_alloc(&self->pool, (size_t)plan->layer_count, sizeof *self->weights);
    self->is_rounded = hk_pool_alloc(&self->pool, (size_t)plan->layer_count, sizeof *self->is_rounded);
    self->results =
        hk_pool_alloc(&self->pool, (size_t)plan->activation_count + outputs, sizeof *self->results);
    self->wanted = hk_pool_alloc(&self->pool, MEASURED_SAMPLES * outputs, sizeof *self->wanted);
    if (!self->weights || !self->is_rounded || !self->results || !self->wanted) return hk_failure();
    self->graph = hk_rebuild(&(hk_rebuilder){.model = plan->model,
                                             .nodes = plan->nodes,
                                             .convert_weight = keep_weight,
                                             .pass_on = round_on_request,
                                             .context = self});
    if (!self->graph) return hk_failure();
    for (int i = 0; i < self->output_count; i++)
        self->results[plan->activation_count + i].tensor =
            husk_cast(husk_graph_tensor(self->graph, HUSK_OUTPUTS, i), HUSK_F32);
    return husk_graph_status(self->graph);
}

static husk_status write_weights(probe *self, int layer, hk_pool *pool) {
    const hk_int8_plan *plan = self->plan;
    const husk_tensor *leaf = plan->layers[layer].weight;
    hk_weight_rows weight;
    HK_TRY(hk_read_weight_rows(plan->nodes, leaf, pool, &weight));
    hk_rounded_weights rounded;
    self->is_rounded[layer] = plan->layers[layer].in_int8;
    if (self->is_rounded[layer]) HK_TRY(hk_round_weights(leaf, &weight, true, pool, &rounded));
    return hk_variable_write(self->weights[layer]->variable, weight.values);
}

static husk_status write_choices(probe *self, hk_pool *pool) {
    const hk_int8_plan *plan = self->plan;
    float *codings = hk_pool_alloc(pool, hk_tensor_bytes(self->codings), 1), *next = codings;
    if (!codings) return hk_failure();
    for (const hk_int8_activation *own = plan->activations; own < plan->activations + plan->activation_count;
         own++) {
        const float *scales = own->channels > 0 ? own->channel_scales : &own->coding.scale;
        *next++ = (float)own->coding.zero;
        for (int64_t i = 0; i < hk_max(own->channels, 1); i++) *next++ = own->in_int8 ? scales[i] : 0;
    }
    for (int i = 0; i < plan->layer_count; i++) {
        if (self->is_rounded[i] != plan->layers[i].in_int8) HK_TRY(write_weights(self, i, pool));
    }
    return husk_write(self->codings, codings, hk_tensor_bytes(self->codings));
}

/* Rounds the layers from `first` to before `end`, but for those that are known to lose too much. */
static husk_status round_layers(probe *self, int first, int end) {
    hk_int8_plan *plan = self->plan;
    for (int i = 0; i < plan->layer_count; i++)
        plan->layers[i].in_int8 = i >= first && i < end && isnan(plan->layers[i].output_error);
    hk_int8_follow_layers(plan);
    hk_pool pool = {0};
    husk_status status = write_choices(self, &pool);
    hk_pool_free(&pool);
    return status;
}

static husk_status run_batch(probe *self, int64_t batch) {
    hk_request request = {.outputs = self->results,
                          .output_count = self->plan->activation_count + self->output_count};
    const char *name = husk_graph_tensor_name(self->plan->model, HUSK_INPUTS, 0);
    HK_TRY(hk_samples_write(&self->samples, batch, husk_find(self->graph, name)));
    HK_TRY(hk_plan_get(self->graph, &request, &self->run));
    return hk_plan_run(self->run, NULL);
}

static husk_status read_result(probe *self, int index, int64_t *count) {
    *count = husk_shape_count(hk_plan_output_shape(self->run, index));
    if (!hk_reserve(&self->values, &self->value_capacity, *count + 1, sizeof *self->values))
        return hk_failure();
    return hk_plan_read(self->run, index, self->values, (size_t)*count * sizeof *self->values);
}

/* --- Codings ------------------------------------------------------------------------------------------ */

static int64_t batches_for(const probe *self, int64_t samples) {
    return hk_min(hk_ceil_div(samples, self->samples.batch), self->samples.batches);
}

/* What an activation has shown. */
typedef struct observations {
    hk_histogram histogram;
    hk_channel_range *ranges;
} observations;

static husk_status observe_batch(probe *self, int64_t batch, observations *seen) {
    const hk_int8_plan *plan = self->plan;
    int64_t count;
    HK_TRY(run_batch(self, batch));
    for (int i = 0; i < plan->activation_count; i++) {
        const husk_tensor *source = plan->activations[i].source;
        HK_TRY(read_result(self, i, &count));
        hk_channel_ranges_add(seen[i].ranges, plan->activations[i].channels, self->values, count);
        if (!hk_histogram_add(&seen[i].histogram, self->values, count))
            return hk_fail(HUSK_ERR_FAULT, "'%s' has values that are not finite, so it has no range",
                           source->layer  ? source->layer
                           : source->name ? source->name
                                          : source->op->name);
    }
    for (int i = 0; i < self->output_count && batch < batches_for(self, MEASURED_SAMPLES); i++) {
        float **wanted = &self->wanted[batch * self->output_count + i];
        HK_TRY(read_result(self, plan->activation_count + i, &count));
        if (!(*wanted = hk_pool_copy(&self->pool, self->values, (size_t)count, sizeof **wanted)))
            return hk_failure();
    }
    return HUSK_OK;
}

static husk_status choose_codings(probe *self) {
    hk_int8_plan *plan = self->plan;
    observations *seen = hk_pool_alloc(&self->pool, (size_t)plan->activation_count, sizeof *seen);
    if (!seen) return hk_failure();
    for (int i = 0; i < plan->activation_count; i++) {
        seen[i].ranges =
            hk_pool_alloc(&self->pool, (size_t)plan->activations[i].channels, sizeof *seen->ranges);
        if (!seen[i].ranges) return hk_failure();
    }
    HK_TRY(round_layers(self, 0, 0));
    for (int64_t batch = 0; batch < self->samples.batches; batch++) HK_TRY(observe_batch(self, batch, seen));
    for (int i = 0; i < plan->activation_count; i++) {
        hk_int8_activation *activation = &plan->activations[i];
        activation->coding = hk_histogram_coding(&seen[i].histogram);
        if (activation->channels > 0) hk_narrow_to_channels(activation, seen[i].ranges);
    }
    return HUSK_OK;
}

/* --- Errors ------------------------------------------------------------------------------------------- */

/* Sums over one output's values. */
typedef struct tally {
    double count, sum, squares, squared_errors;
} tally;

static void add_to_tally(tally *own, const float *got, const float *wanted, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(wanted[i])) continue;
        double value = wanted[i], error = got[i] - value;
        own->count++;
        own->sum += value;
        own->squares += value * value;
        own->squared_errors += isfinite(error) ? error * error : INFINITY;
    }
}

/* The root mean square of the errors over the standard deviation of the values, unless those are all alike.
 */
static double relative_error(const tally *own) {
    if (own->squared_errors == 0) return 0;
    double spread = own->squares - own->sum * own->sum / own->count;
    return sqrt(own->squared_errors / (spread > 1e-9 * own->squares ? spread : own->squares));
}

/* The largest error of an output, with the layers from `first` to before `end` in int8. */
static husk_status measure(probe *self, int first, int end, int64_t samples, double *error) {
    tally *tallies = hk_pool_alloc(&self->pool, (size_t)self->output_count, sizeof *tallies);
    if (!tallies) return hk_failure();
    HK_TRY(round_layers(self, first, end));
    for (int64_t batch = 0, count; batch < batches_for(self, samples); batch++) {
        HK_TRY(run_batch(self, batch));
        for (int i = 0; i < self->output_count; i++) {
            HK_TRY(read_result(self, self->plan->activation_count + i, &count));
            add_to_tally(&tallies[i], self->values, self->wanted[batch * self->output_count + i], count);
        }
    }
    *error = 0;
    for (int i = 0; i < self->output_count; i++) *error = fmax(*error, relative_error(&tallies[i]));
    return HUSK_OK;
}

/* Gives those layers their error that alone lose too much. A range that loses little has none of them. */
static husk_status find_lossy_layers(probe *self, int first, int end, double tolerance) {
    double error = 0;
    HK_TRY(measure(self, first, end, SEARCHED_SAMPLES, &error));
    if (error <= tolerance) return HUSK_OK;
    if (end - first == 1) {
        self->plan->layers[first].output_error = error;
        return HUSK_OK;
    }
    HK_TRY(find_lossy_layers(self, first, (first + end) / 2, tolerance));
    return find_lossy_layers(self, (first + end) / 2, end, tolerance);
}

static husk_status calibrate(probe *self, double tolerance, double *error) {
    HK_TRY(build(self));
    HK_TRY(choose_codings(self));
    HK_TRY(find_lossy_layers(self, 0, self->plan->layer_count, tolerance));
    return measure(self, 0, self->plan->layer_count, MEASURED_SAMPLES, error);
}

husk_status hk_int8_calibrate(hk_int8_plan *plan, husk_dataset *data, int64_t samples, double tolerance,
                              double *error) {
    probe self = {.plan = plan};
    husk_status status = hk_samples_open(&self.samples, plan->model, data, samples);
    if (status == HUSK_OK) status = calibrate(&self, tolerance, error);
    hk_samples_close(&self.samples);
    husk_graph_free(self.graph);
    hk_pool_free(&self.pool);
    free(self.values);
    return status;
}
