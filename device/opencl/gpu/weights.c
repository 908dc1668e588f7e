/* A training step casts many weights to 16 bits. This joins those casts, which are too small to fill a
 * launch each. */
#include <stdio.h>
#include <stdlib.h>

#include "core/graph/variable.h"
#include "core/ops/elementwise.h"
#include "device/opencl/gpu/narrow.h"
#include "husk/shape.h"
#include "kernels/gpu/narrow_weights.cl.h"

/* Their pointers fit the least room for arguments that OpenCL promises. */
#define MOST_WEIGHTS 48
#define ITEM_ELEMENTS 8

/* (flat f32 weights...) -> all of them in 16 bits, each on a boundary of its own. */
static const hk_op narrow_weights = {
    .name = "gpu_narrow_weights", .op_class = HK_KERNEL, .input_count = HK_ANY_INPUTS, .given_type = true};

static int64_t padded_count(const husk_tensor *weight) {
    return hk_round_up(hk_count(weight), HK_ALIGNMENT / 2);
}

static husk_status emit(const hk_cl_job *job) {
    hk_cl_builder *builder = hk_cl_begin(job, job->kernel->name, kernel_gpu_narrow_weights);
    hk_text list = {0};
    int64_t start = 0;
    for (int i = 0; i < job->node->input_count; start += padded_count(job->node->inputs[i++])) {
        char name[24];
        snprintf(name, sizeof name, "weight_%d", i);
        hk_cl_reads(builder, name, job->node->inputs[i]);
        hk_text_printf(&list, " WEIGHT(%s, %lld, %lld)", name, (long long)start,
                       (long long)hk_count(job->node->inputs[i]));
    }
    hk_cl_define_text(builder, "WEIGHTS", hk_text_chars(&list));
    hk_cl_define(builder, "HALF", job->node->dtype == HUSK_F16);
    hk_cl_writes(builder, "result", job->node);
    bool is_listed = !list.failed;
    hk_text_free(&list);
    HK_TRY(hk_cl_launch_items(builder, start / ITEM_ELEMENTS, ITEM_ELEMENTS));
    return is_listed ? HUSK_OK : hk_fail(HUSK_ERR_MEMORY, "out of memory");
}

static const hk_cl_kernel kernels[] = {
    {.name = "gpu_narrow_weights", .op = &narrow_weights, .family = HK_CL_GPU, .tuned = true, .emit = emit},
    {0}};

typedef struct joiner {
    husk_dtype type;
    const husk_tensor **casts; /* of the original program, in order */
    int count, next;
    husk_tensor *joined; /* the launch that holds the next cast */
    int64_t start;       /* and its place there */
} joiner;

static husk_tensor *in_memory_order(husk_graph *graph, const husk_tensor *original) {
    hk_node_spec spec = hk_spec_of(original);
    spec.graph = graph;
    husk_tensor *weight = hk_node_new(&spec);
    if (original->variable->channels_last) weight = husk_permute(weight, HUSK_AXES(0, 2, 3, 1));
    return husk_reshape(weight, HUSK_SHAPE(hk_count(original)));
}

static void start_launch(joiner *work, husk_graph *graph) {
    husk_tensor *weights[MOST_WEIGHTS];
    int count = (int)hk_min(work->count - work->next, MOST_WEIGHTS);
    int64_t elements = 0;
    for (int i = 0; i < count; i++) {
        weights[i] = in_memory_order(graph, work->casts[work->next + i]->inputs[0]);
        elements += padded_count(work->casts[work->next + i]);
    }
    work->start = 0;
    work->joined = hk_node_new(&(hk_node_spec){.op = &narrow_weights,
                                               .input_count = count,
                                               .inputs = weights,
                                               .dtype = work->type,
                                               .shape = HUSK_SHAPE(elements)});
}

static husk_tensor *rewrite(hk_rewriter *rewriter, husk_tensor *node, const husk_tensor *original) {
    joiner *work = hk_rewriter_context(rewriter);
    if (work->next == work->count || original != work->casts[work->next]) return node;
    if (work->next % MOST_WEIGHTS == 0) start_launch(work, node->graph);
    husk_tensor *flat = husk_slice(work->joined, 0, work->start, work->start + hk_count(node), 1);
    work->start += padded_count(node);
    work->next++;
    if (!node->inputs[0]->variable->channels_last) return husk_reshape(flat, node->shape);
    const int64_t *dims = node->shape.dims;
    return husk_permute(husk_reshape(flat, HUSK_SHAPE(dims[0], dims[2], dims[3], dims[1])),
                        HUSK_AXES(0, 3, 1, 2));
}

static int compare_addresses(const void *left, const void *right) {
    uintptr_t a = (uintptr_t) * (hk_variable *const *)left, b = (uintptr_t) * (hk_variable *const *)right;
    return (a > b) - (a < b);
}

/* The cast of a frozen weight is kept from step to step, so it stays as it is. */
static void find_casts(const hk_program *program, hk_variable **trained, joiner *work) {
    size_t count = (size_t)program->update_count;
    for (size_t i = 0; i < count; i++) trained[i] = program->updates[i].target;
    qsort(trained, count, sizeof *trained, compare_addresses);
    for (int id = 0; id < program->graph->node_count; id++) {
        const husk_tensor *node = program->graph->nodes[id];
        if (node->op == &hk_op_cast && node->dtype == work->type && hk_count(node) > 0 &&
            hk_count(node) % ITEM_ELEMENTS == 0 &&
            bsearch(&node->inputs[0]->variable, trained, count, sizeof *trained, compare_addresses))
            work->casts[work->count++] = node;
    }
}

static husk_status join_casts(const hk_cl_target *target, hk_program *program) {
    joiner work = {.type = hk_gpu_narrow_type(target)};
    if (work.type == HUSK_F32 || !target->fuse || !hk_cl_usable(target, kernels)) return HUSK_OK;
    hk_variable **trained = hk_alloc((size_t)program->update_count, sizeof *trained);
    work.casts = hk_alloc((size_t)program->update_count, sizeof *work.casts);
    husk_status status = trained && work.casts ? HUSK_OK : HUSK_ERR_MEMORY;
    if (status == HUSK_OK) find_casts(program, trained, &work);
    if (work.count > 1) status = hk_program_rewrite(program, rewrite, &work);
    free(trained);
    free(work.casts);
    return status;
}

const hk_cl_kernel_group hk_gpu_weights_group = {.kernels = kernels, .transform = join_casts};
