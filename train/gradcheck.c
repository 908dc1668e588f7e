/* Comparing gradients with finite differences. */
#include "husk/gradcheck.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "core/ops/leaf.h"
#include "train/gradcheck_kernels.h"
#include "train/gradcheck_probe.h"

/* A step that crosses a kink (ReLU, max pooling) says nothing, so a miss is tried again with smaller ones. */
#define ATTEMPTS 3
#define SHRINK 8
/* How many roundings of its own size a result may be off by. */
#define ROUNDINGS 4
/* A kernel's values are this much more accurate than finite differences of them. */
#define VALUE_TOLERANCE_SHARE 0.01

typedef struct checker {
    husk_gradcheck_opts opts;
    hk_probe probe;
    hk_pool pool;
    husk_tensor **originals, **leaves;
    int count;
    double *at, *above, *below; /* y at the point, and a step to either side */
    husk_gradcheck_result worst;
    hk_kernel_mismatch mismatch;
} checker;

/* One element of one tensor. */
typedef struct element {
    husk_tensor *leaf;
    float *values;
    int64_t index;
    double analytic, typical;
} element;

/* The slopes of the weighted sum to either side and across, and what rounding alone may add to them. */
typedef struct slopes {
    double left, right, central, noise;
} slopes;

static double representable(const checker *self, double value) {
    return self->probe.in_double ? value : (float)value;
}

/* Subtracts before it sums, so that the results which did not move add no error. */
static husk_status measure(checker *self, const element *e, double step, slopes *result) {
    double x = e->values[e->index], h = step * fmax(fabs(x), 1);
    double high = representable(self, x + h), low = representable(self, x - h);
    HK_TRY(hk_probe_at(&self->probe, e->leaf, e->values, e->index, high, self->above));
    HK_TRY(hk_probe_at(&self->probe, e->leaf, e->values, e->index, low, self->below));
    double rise = 0, fall = 0, moved = 0, largest = 0;
    for (int64_t i = 0; i < self->probe.count; i++) {
        double weight = self->probe.weights[i], size = weight * self->at[i];
        if (isfinite(size)) largest = fmax(largest, fabs(size));
        if (self->above[i] == self->at[i] && self->below[i] == self->at[i]) continue;
        rise += weight * (self->above[i] - self->at[i]);
        fall += weight * (self->at[i] - self->below[i]);
        moved += size * size;
    }
    double rounding =
        ROUNDINGS * (self->probe.in_double ? DBL_EPSILON : FLT_EPSILON) * fmax(sqrt(moved), largest);
    *result = (slopes){fall / (x - low), rise / (high - x), (rise + fall) / (high - low), rounding / h};
    return HUSK_OK;
}

static double error_of(const element *e, double numeric, double noise) {
    if (!isfinite(e->analytic) || !isfinite(numeric)) return INFINITY;
    double excess = fabs(e->analytic - numeric) - noise;
    return excess > 0 ? excess / fmax(fmax(fabs(e->analytic), fabs(numeric)), e->typical) : 0;
}

/* Right at a kink, any gradient between the two slopes is correct. Gives the one nearest to the analytic. */
static double best_at_kink(const element *e, slopes at) {
    return fmin(fmax(e->analytic, fmin(at.left, at.right)), fmax(at.left, at.right));
}

static husk_status check_element(checker *self, const element *e, husk_tensor *original) {
    double step = self->opts.step, noise = 0, numeric = NAN, error = INFINITY;
    bool inconclusive = true;
    for (int attempt = 0; attempt < ATTEMPTS && error > self->opts.tolerance; attempt++) {
        slopes at;
        HK_TRY(measure(self, e, step, &at));
        /* A smaller step's larger allowance could excuse a real fault. So it counts only where the slopes
         * of the step before differed by enough to explain the miss. */
        if (inconclusive) noise = at.noise;
        inconclusive = inconclusive && !(fabs(e->analytic - at.central) > fabs(at.right - at.left) + noise);
        bool at_kink = inconclusive && attempt + 1 == ATTEMPTS && isfinite(at.central);
        double candidate = at_kink ? best_at_kink(e, at) : at.central;
        double candidate_error = error_of(e, candidate, noise);
        /* A later attempt replaces the first, the most accurate one, only if it passes. */
        if (!isfinite(numeric) || candidate_error <= self->opts.tolerance) {
            numeric = candidate;
            error = candidate_error;
        }
        step /= SHRINK;
    }
    husk_gradcheck_result *worst = &self->worst;
    if (worst->checked++ == 0 || error > worst->error)
        *worst = (husk_gradcheck_result){original, e->index,       e->analytic,          numeric,
                                         error,    worst->checked, self->probe.in_double};
    return HUSK_OK;
}

static double root_mean_square(const double *values, int64_t count) {
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        if (isfinite(values[i])) sum += values[i] * values[i];
    return sqrt(sum / (double)count);
}

/* Takes one element from each of `max_elements` even stretches, or rather one whose gradient is not finite.
 */
static husk_status check_tensor(checker *self, int which, const double *gradient) {
    husk_tensor *leaf = self->leaves[which];
    int64_t count = husk_shape_count(leaf->variable->shape), picks = hk_min(count, self->opts.max_elements);
    if (count == 0) return HUSK_OK;
    element e = {.leaf = leaf, .typical = root_mean_square(gradient, count)};
    e.values = hk_pool_alloc(&self->pool, count, sizeof(float));
    if (!e.values) return hk_failure();
    HK_TRY(hk_variable_read(leaf->variable, e.values));

    hk_stream stream = {.seed = self->opts.seed, .id = 1 + (uint32_t)which};
    for (int64_t pick = 0, first = 0; pick < picks; pick++) {
        int64_t length = count / picks + (pick < count % picks);
        e.index = first + (int64_t)hk_stream_below(stream, pick, length);
        for (int64_t i = first; i < first + length; i++)
            if (!isfinite(gradient[i])) e.index = i;
        e.analytic = gradient[e.index];
        HK_TRY(check_element(self, &e, self->originals[which]));
        first += length;
    }
    return HUSK_OK;
}

/* --- Setting up ---------------------------------------------------------------------------------------- */

static husk_status add_given(checker *self, const husk_graph *graph, husk_tensor *tensor) {
    if (!tensor) return hk_null_handle("tensor");
    if (tensor->graph != graph || !tensor->variable || !tensor->name || tensor->op == &hk_op_constant ||
        tensor->dtype != HUSK_F32)
        return hk_fail(HUSK_ERR_ARGUMENT, "only f32 inputs and variables of the same graph can be checked");
    husk_tensor *leaf = hk_probe_leaf(&self->probe, tensor);
    if (!leaf) return hk_fail(HUSK_ERR_ARGUMENT, "the result does not depend on '%s'", tensor->name);
    self->originals[self->count] = tensor;
    self->leaves[self->count++] = leaf;
    return HUSK_OK;
}

static husk_status choose_tensors(checker *self, const husk_graph *graph) {
    const hk_named_list *roles[] = {&graph->roles[HUSK_INPUTS], &graph->roles[HUSK_PARAMETERS]};
    int room = self->opts.count ? self->opts.count : roles[0]->count + roles[1]->count;
    self->originals = hk_pool_alloc(&self->pool, room, sizeof *self->originals);
    self->leaves = hk_pool_alloc(&self->pool, room, sizeof *self->leaves);
    if (!self->originals || !self->leaves) return hk_failure();
    for (int i = 0; i < self->opts.count; i++) HK_TRY(add_given(self, graph, self->opts.tensors[i]));
    for (int role = 0; role < HK_COUNT(roles) && self->opts.count == 0; role++) {
        for (int i = 0; i < roles[role]->count; i++) {
            husk_tensor *tensor = roles[role]->items[i].tensor;
            if (tensor->dtype == HUSK_F32 && hk_probe_leaf(&self->probe, tensor))
                HK_TRY(add_given(self, graph, tensor));
        }
    }
    if (self->count > 0) return HUSK_OK;
    return hk_fail(HUSK_ERR_ARGUMENT, "the result depends on no f32 input or parameter");
}

/* Those of the forward pass, and those that gradient rules record. */
static husk_status check_kernels(checker *self) {
    husk_tensor **tensors = hk_pool_alloc(&self->pool, (size_t)self->count + 1, sizeof *tensors);
    if (!tensors) return hk_failure();
    tensors[0] = self->probe.y;
    for (int i = 0; i < self->count; i++)
        tensors[i + 1] = husk_grad(self->probe.weighted, self->leaves[i], HUSK_MODE_EVAL);
    hk_kernel_mismatch *found = &self->mismatch;
    HK_TRY(hk_compare_custom_kernels(tensors, self->count + 1, VALUE_TOLERANCE_SHARE * self->opts.tolerance,
                                     found));
    self->worst = (husk_gradcheck_result){
        .index = found->index, .analytic = found->kernel, .numeric = found->reference, .error = found->error};
    return HUSK_OK;
}

static husk_status check_all(checker *self, husk_tensor *y) {
    HK_TRY(hk_probe_open(&self->probe, y, self->opts.mode, self->opts.seed));
    HK_TRY(choose_tensors(self, y->graph));
    if (!self->probe.in_double) HK_TRY(check_kernels(self));
    if (self->mismatch.op) return HUSK_OK;

    int64_t total = 0, results = self->probe.count;
    for (int i = 0; i < self->count; i++) total += husk_shape_count(self->leaves[i]->variable->shape);
    double *gradients = hk_pool_alloc(&self->pool, total + 3 * results, sizeof *gradients);
    if (!gradients) return hk_failure();
    self->at = gradients + total;
    self->above = self->at + results;
    self->below = self->above + results;
    HK_TRY(hk_probe_gradients(&self->probe, self->leaves, self->count, gradients));
    HK_TRY(hk_probe_value(&self->probe, self->at));
    for (int i = 0; i < self->count; i++) {
        HK_TRY(check_tensor(self, i, gradients));
        gradients += husk_shape_count(self->leaves[i]->variable->shape);
    }
    return HUSK_OK;
}

static husk_status read_opts(husk_gradcheck_opts *opts, const husk_tensor *y,
                             const husk_gradcheck_opts *given, size_t size) {
    HK_TRY(hk_read_opts(opts, sizeof *opts, given, size));
    if (!hk_is_float(y->dtype))
        return hk_fail(HUSK_ERR_ARGUMENT, "a result of %s has no gradient", husk_dtype_name(y->dtype));
    if (opts->count < 0 || (opts->count > 0) != (opts->tensors != NULL))
        return hk_fail(HUSK_ERR_ARGUMENT, "give both `count` and `tensors`, or neither");
    if (opts->max_elements < 0 || !(opts->step >= 0 && opts->step <= 1) || !(opts->tolerance >= 0))
        return hk_fail(HUSK_ERR_ARGUMENT, "`max_elements`, `step` or `tolerance` is out of range");
    bool in_double = y->graph->device->info.kind == HUSK_DEVICE_REFERENCE;
    if (opts->max_elements == 0) opts->max_elements = 64;
    if (opts->step == 0) opts->step = in_double ? 1e-6 : 1e-2;
    if (opts->tolerance == 0) opts->tolerance = in_double ? 1e-5 : 1e-2;
    return HUSK_OK;
}

/* --- Reporting ----------------------------------------------------------------------------------------- */

typedef struct number_text {
    char chars[32];
} number_text;

/* Six digits, with a point whatever the locale. */
static number_text text_of(double value) {
    number_text text;
    if (!isnormal(value)) {
        (void)snprintf(text.chars, sizeof text.chars, "%s",
                       isnan(value)   ? "NaN"
                       : isinf(value) ? "infinite"
                                      : "0");
        return text;
    }
    int exponent = (int)floor(log10(fabs(value) * (1 + 5e-7)));
    long digits = lround(fabs(value) / pow(10, exponent) * 1e5);
    (void)snprintf(text.chars, sizeof text.chars, "%s%d.%05de%+03d", value < 0 ? "-" : "",
                   (int)(digits / 100000 % 100), (int)(digits % 100000), exponent);
    return text;
}

static husk_status report_gradient(const husk_gradcheck_result *worst) {
    return hk_fail(HUSK_ERR_FAULT, "the gradient for %s%s is %s, but finite differences give %s",
                   worst->tensor->name,
                   hk_shape_text(hk_shape_place(worst->tensor->variable->shape, worst->index)).chars,
                   text_of(worst->analytic).chars, text_of(worst->numeric).chars);
}

static husk_status report_kernel(const hk_kernel_mismatch *found) {
    char result[24] = "y";
    if (found->result > 0) (void)snprintf(result, sizeof result, "result %d at ", found->result);
    return hk_fail(
        HUSK_ERR_FAULT, "op \"%s\": its OpenCL source gives %s for %s%s, but its reference gives %s",
        found->op, text_of(found->kernel).chars, result,
        hk_shape_text(hk_shape_place(found->shape, found->index)).chars, text_of(found->reference).chars);
}

husk_status husk_gradcheck_sized(husk_tensor *y, const husk_gradcheck_opts *opts, size_t opts_size,
                                 husk_gradcheck_result *result, size_t result_size) {
    checker self = {0};
    if (result) hk_write_result(result, result_size, &self.worst, sizeof self.worst);
    if (!y) return hk_null_handle("tensor");
    HK_TRY(husk_graph_status(y->graph));
    HK_TRY(read_opts(&self.opts, y, opts, opts_size));
    husk_status status = check_all(&self, y);
    hk_probe_free(&self.probe);
    hk_pool_free(&self.pool);
    HK_TRY(status);
    if (result) hk_write_result(result, result_size, &self.worst, sizeof self.worst);
    if (self.mismatch.op) return report_kernel(&self.mismatch);
    return self.worst.error > self.opts.tolerance ? report_gradient(&self.worst) : HUSK_OK;
}
