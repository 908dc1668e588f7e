#include "device/opencl/codegen/access.h"

#include <stdio.h>

#include "core/ops/leaf.h"

/* The smallest vector that a processor can store past its caches. */
#define LEAST_STREAMED_BYTES 16

/* Dimensions that one stride walks. */
typedef struct run {
    hk_size size, stride;
} run;

/* A coordinate's dimensions as few runs, innermost first. */
typedef struct run_list {
    run runs[HUSK_MAX_RANK];
    int count;
} run_list;

hk_size hk_cl_extent(const husk_tensor *tensor, const hk_cl_coordinates *coordinates, int coordinate) {
    hk_size extent = hk_fixed_size(1);
    for (int i = 0; i < coordinates->lengths[coordinate]; i++)
        extent = hk_size_times(extent, hk_dim(tensor, coordinates->axes[coordinate][i]));
    return extent;
}

hk_cl_walk hk_cl_walk_of(hk_cl_builder *builder, const husk_tensor *domain,
                         const hk_cl_coordinates *coordinates, int width) {
    bool aligned =
        builder->aligned && hk_cl_extent(domain, coordinates, coordinates->count - 1).grain % width == 0;
    return (hk_cl_walk){builder, domain, *coordinates, width, aligned};
}

hk_cl_strides hk_cl_strides_in(const hk_schedule *schedule, const husk_tensor *tensor,
                               const husk_tensor *domain) {
    hk_layout own = {0};
    if (tensor->op == &hk_op_iota)
        own.strides[((const hk_iota_attrs *)tensor->attrs)->axis] = 1;
    else if (tensor->op != &hk_op_fill)
        own = hk_value_of(schedule, tensor)->layout;
    hk_cl_strides result = {.offset = own.offset};
    for (int i = 0, shift = domain->shape.rank - tensor->shape.rank; i < tensor->shape.rank; i++) {
        hk_size dim = hk_dim(tensor, i);
        if (!hk_is_unit(dim) && dim.real == domain->shape.dims[i + shift])
            result.strides[i + shift] = hk_stride_size(schedule, tensor, own.strides[i]);
    }
    return result;
}

static run_list runs_of(const husk_tensor *domain, const int *axes, int count, const hk_cl_strides *strides) {
    run_list list = {.count = 0};
    for (int i = count - 1; i >= 0; i--) {
        run next = {hk_dim(domain, axes[i]), strides->strides[axes[i]]};
        run *last = list.count > 0 ? &list.runs[list.count - 1] : NULL;
        if (hk_is_unit(next.size)) continue;
        if (last && next.stride.real == last->stride.real * last->size.real)
            last->size = hk_size_times(last->size, next.size);
        else
            list.runs[list.count++] = next;
    }
    return list;
}

static int shorten_run(const hk_cl_job *job, const husk_tensor *tensor, const int *axes, int count,
                       int length) {
    bool addressed = tensor->op->op_class == HK_SOURCE || hk_value_of(job->schedule, tensor)->storage >= 0;
    if (!addressed) return length;
    hk_cl_strides layout = hk_cl_strides_in(job->schedule, tensor, job->fusion->guide);
    while (runs_of(job->fusion->guide, axes + count - length, length, &layout).count > 1) length--;
    return length;
}

int hk_cl_common_run(const hk_cl_job *job, const int *axes, int count) {
    const hk_fusion_group *fusion = job->fusion;
    int length = count;
    for (int i = 0; i < fusion->maps.count; i++) {
        const husk_tensor *map = fusion->maps.nodes[i];
        length = shorten_run(job, map, axes, count, length);
        for (int j = 0; j < map->input_count; j++)
            length = shorten_run(job, map->inputs[j], axes, count, length);
    }
    for (int i = 0; i < fusion->reductions.count; i++)
        length = shorten_run(job, fusion->reductions.nodes[i]->inputs[0], axes, count, length);
    return length;
}

/* Appends " + <the offset that coordinate `c` gives>". */
static void append_terms(hk_cl_builder *builder, hk_text *text, const run_list *list, const char *c) {
    hk_size below = hk_fixed_size(1);
    for (int i = 0; i < list->count; below = hk_size_times(below, list->runs[i++].size)) {
        const run *next = &list->runs[i];
        if (next->stride.real == 0) continue;
        /* Unsigned division by a constant is a shift or a multiply, without a fix for the sign. */
        bool divides = list->count > 1;
        hk_text_printf(text, divides ? " + (idx)((uidx)(%s)" : " + (%s", c);
        if (i > 0) hk_text_printf(text, " / %s", hk_cl_number(builder, below).chars);
        if (i + 1 < list->count) hk_text_printf(text, " %% %s", hk_cl_number(builder, next->size).chars);
        hk_text_printf(text, ")");
        if (next->stride.real != 1) hk_text_printf(text, " * %s", hk_cl_number(builder, next->stride).chars);
    }
}

static bool strides_are_multiples(const run_list *list, int64_t of) {
    for (int i = 0; i < list->count; i++) {
        if (list->runs[i].stride.grain % of != 0) return false;
    }
    return true;
}

hk_cl_lanes hk_cl_emit_offsets(const hk_cl_walk *walk, const hk_cl_strides *strides, const char *name) {
    hk_cl_builder *builder = walk->builder;
    hk_text *out = &builder->functions;
    const hk_cl_coordinates *coordinates = &walk->coordinates;
    int last = coordinates->count - 1;
    bool aligned = walk->aligned && strides->offset % walk->width == 0;
    char c[16];
    hk_text_printf(out, "    const idx %s = 0", name);
    for (int i = 0; i < last; i++) {
        run_list list = runs_of(walk->domain, coordinates->axes[i], coordinates->lengths[i], strides);
        snprintf(c, sizeof c, "c%d", i);
        append_terms(builder, out, &list, c);
        aligned = aligned && strides_are_multiples(&list, walk->width);
    }

    run_list list = runs_of(walk->domain, coordinates->axes[last], coordinates->lengths[last], strides);
    bool same = walk->width == 1 || list.count == 0 || (list.count == 1 && list.runs[0].stride.real == 0);
    bool neighbours = list.count == 1 && list.runs[0].stride.real == 1;
    hk_text terms = {0};
    append_terms(builder, &terms, &list, "LANE");
    if (terms.failed) hk_cl_builder_fail(builder, HUSK_ERR_MEMORY);
    hk_text_printf(out, "\n#define LANE_OFFSET(LANE) %s\n", hk_text_chars(&terms));
    hk_text_free(&terms);
    hk_text_printf(out, same || neighbours ? "        LANE_OFFSET(c%d);\n" : "        ;\n", last);
    for (int lane = 0; !same && !neighbours && lane < walk->width; lane++)
        hk_text_printf(out, "    const idx %s_%d = %s LANE_OFFSET(c%d + %d);\n", name, lane, name, last,
                       lane);
    hk_text_printf(out, "#undef LANE_OFFSET\n");
    return same          ? HK_CL_SAME_ELEMENT
           : !neighbours ? HK_CL_SCATTERED
           : aligned     ? HK_CL_ALIGNED_VECTOR
                         : HK_CL_UNALIGNED_VECTOR;
}

hk_cl_word hk_cl_lane(int width, int lane) {
    hk_cl_word word = {""};
    if (width > 1) snprintf(word.chars, sizeof word.chars, ".s%x", (unsigned)lane);
    return word;
}

static hk_cl_lanes locate(const hk_cl_walk *walk, const husk_tensor *tensor, const char *at) {
    hk_cl_strides strides = hk_cl_strides_in(walk->builder->job->schedule, tensor, walk->domain);
    return hk_cl_emit_offsets(walk, &strides, at);
}

void hk_cl_emit_load(const hk_cl_walk *walk, const husk_tensor *tensor, const char *name) {
    hk_text *out = &walk->builder->functions;
    const char *type = hk_cl_storage_type(tensor->dtype);
    hk_cl_word pointer = hk_cl_pointer(walk->builder, tensor, false), at;
    snprintf(at.chars, sizeof at.chars, "%s_from", name);
    hk_cl_lanes lanes = locate(walk, tensor, at.chars);
    int n = walk->width;
    hk_text_printf(out, "    const %s%d %s_raw = ", type, n, name);
    if (lanes == HK_CL_SAME_ELEMENT) hk_text_printf(out, "(%s%d)(%s[%s])", type, n, pointer.chars, at.chars);
    if (lanes == HK_CL_ALIGNED_VECTOR)
        hk_text_printf(out, "*(__global const %s%d *)(%s + %s)", type, n, pointer.chars, at.chars);
    if (lanes == HK_CL_UNALIGNED_VECTOR)
        hk_text_printf(out, "LOAD_GLOBAL(%s, %d, %s + %s)", type, n, pointer.chars, at.chars);
    if (lanes == HK_CL_SCATTERED) {
        hk_text_printf(out, "(%s%d)(", type, n);
        for (int lane = 0; lane < n; lane++)
            hk_text_printf(out, "%s[%s_%d]%s", pointer.chars, at.chars, lane, lane + 1 < n ? ", " : ")");
    }
    hk_text_printf(out, ";\n    const %s%d %s = DECODE_%s(%d, %s_raw);\n", hk_cl_register_type(tensor->dtype),
                   n, name, husk_dtype_name(tensor->dtype), n, name);
}

void hk_cl_emit_store(const hk_cl_walk *walk, const husk_tensor *tensor, const char *name) {
    hk_text *out = &walk->builder->functions;
    const char *type = hk_cl_storage_type(tensor->dtype);
    hk_cl_word pointer = hk_cl_pointer(walk->builder, tensor, true), at;
    snprintf(at.chars, sizeof at.chars, "%s_to", name);
    hk_cl_lanes lanes = locate(walk, tensor, at.chars);
    int n = walk->width;
    hk_text_printf(out, "    const %s%d %s_out = ENCODE_%s(%d, %s);\n", type, n, name,
                   husk_dtype_name(tensor->dtype), n, name);
    if (lanes == HK_CL_SAME_ELEMENT)
        hk_text_printf(out, "    %s[%s] = %s_out%s;\n", pointer.chars, at.chars, name,
                       hk_cl_lane(n, 0).chars);
    bool streams =
        walk->builder->streams && (size_t)n * husk_dtype_size(tensor->dtype) >= LEAST_STREAMED_BYTES;
    if (lanes == HK_CL_ALIGNED_VECTOR && streams)
        hk_text_printf(out, "    STREAM(%s_out, (__global %s%d *)(%s + %s));\n", name, type, n, pointer.chars,
                       at.chars);
    if (lanes == HK_CL_ALIGNED_VECTOR && !streams)
        hk_text_printf(out, "    *(__global %s%d *)(%s + %s) = %s_out;\n", type, n, pointer.chars, at.chars,
                       name);
    if (lanes == HK_CL_UNALIGNED_VECTOR)
        hk_text_printf(out, "    STORE_GLOBAL(%s, %d, %s_out, %s + %s);\n", type, n, name, pointer.chars,
                       at.chars);
    for (int lane = 0; lanes == HK_CL_SCATTERED && lane < n; lane++)
        hk_text_printf(out, "    %s[%s_%d] = %s_out%s;\n", pointer.chars, at.chars, lane, name,
                       hk_cl_lane(n, lane).chars);
}
