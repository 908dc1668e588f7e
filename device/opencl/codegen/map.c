/* Launches for fusion groups that are only maps. */
#include <stdio.h>
#include <stdlib.h>

#include "device/opencl/codegen/function.h"
#include "kernels/codegen/map.cl.h"
#include "kernels/codegen/map_transposed.cl.h"

#define GPU_WIDTH 4
/* Elements for one work-item of a CPU. */
#define CPU_RUN 16384
/* A shorter side gains nothing from tiles. */
#define MIN_TRANSPOSED_SIDE 16
#define CPU_TILE 64
#define GPU_TILE 32

/* The fusion group's dimensions, outermost first, as (rows, columns). Every tensor walks the columns with one
 * stride.
 */
static hk_cl_coordinates rows_and_columns(const hk_cl_job *job) {
    const hk_fusion_group *fusion = job->fusion;
    int rank = fusion->domain.rank;
    int inner = hk_cl_common_run(job, fusion->order.axes, rank);
    hk_cl_coordinates coordinates = {.count = 2, .lengths = {rank - inner, inner}};
    for (int i = 0; i < rank; i++) {
        bool is_column = i >= rank - inner;
        coordinates.axes[is_column][is_column ? i - (rank - inner) : i] = fusion->order.axes[i];
    }
    return coordinates;
}

/* With `turned`, that operand's value is the last parameter. */
static void emit_maps(hk_cl_walk walk, const char *name, const husk_tensor *turned) {
    char more[48] = "";
    if (turned)
        snprintf(more, sizeof more, ", const %s%d turned", hk_cl_register_type(turned->dtype), walk.width);
    hk_cl_function function;
    hk_cl_function_begin(&function, walk, "void", name, more);
    if (turned) hk_cl_function_take(&function, turned, "turned", false);
    hk_cl_function_compute(&function, &walk.builder->job->fusion->maps);
    hk_cl_function_end(&function);
}

static husk_status emit_straight(const hk_cl_job *job, const hk_cl_coordinates *coordinates) {
    const hk_cl_hardware *hardware = job->target->hardware;
    const husk_tensor *domain = job->fusion->guide;
    hk_size rows = hk_cl_extent(domain, coordinates, 0), columns = hk_cl_extent(domain, coordinates, 1);
    bool cpu = hardware->family == HK_CL_CPU;
    int width = cpu ? hardware->vector_width : GPU_WIDTH;
    if (columns.nominal < width || (!cpu && !hk_is_unit(rows) && columns.grain % width != 0)) width = 1;

    hk_cl_builder *builder = hk_cl_begin(job, "map", kernel_codegen_map);
    if (!builder) return HUSK_ERR_MEMORY;
    hk_cl_tracks_open_sizes(builder);
    /* A general program always has the tail, so that it serves every size. */
    bool has_tail = width > 1 && (columns.grain % width != 0 || !builder->specialized);
    hk_cl_define(builder, "WIDTH", width);
    hk_cl_define(builder, "HAS_TAIL", has_tail);
    hk_cl_index(builder, "ROWS", rows.real);
    hk_cl_open_size(builder, "COLUMNS", columns);
    hk_cl_define(builder, "ONE_ROW", hk_is_unit(rows));
    bool aligned = hk_cl_stream_results(builder) || !cpu;
    emit_maps((hk_cl_walk){builder, domain, *coordinates, width, aligned}, "compute", NULL);
    if (has_tail) emit_maps((hk_cl_walk){builder, domain, *coordinates, 1, false}, "compute_one", NULL);
    if (!cpu) return hk_cl_launch_items(builder, rows.real * hk_ceil_div(columns.real, width), 1);

    int64_t column_run = hk_min(columns.nominal, CPU_RUN), row_run = CPU_RUN / column_run;
    hk_cl_size(builder, "COLUMN_RUN", column_run);
    hk_cl_size(builder, "ROW_RUN", row_run);
    return hk_cl_launch(builder, (hk_cl_grid){.groups = {hk_ceil_div(rows.real, row_run) *
                                                         hk_ceil_div(columns.real, column_run)}});
}

/* A large operand that is contiguous along one of the rows' dimensions, which it gives. */
static const husk_tensor *find_turned_operand(const hk_cl_job *job, const hk_cl_coordinates *straight,
                                              int *axis) {
    const hk_fusion_group *fusion = job->fusion;
    if (hk_cl_extent(fusion->guide, straight, 1).nominal < MIN_TRANSPOSED_SIDE) return NULL;
    for (int i = 0; i < fusion->operands.count; i++) {
        const husk_tensor *operand = fusion->operands.nodes[i];
        hk_cl_strides layout = hk_cl_strides_in(job->schedule, operand, fusion->guide);
        if (llabs(layout.strides[fusion->order.axes[fusion->domain.rank - 1]].real) <= 1 ||
            operand->dtype == HUSK_BOOL)
            continue;
        for (int row = 0; row < straight->lengths[0]; row++) {
            *axis = straight->axes[0][row];
            if (layout.strides[*axis].real == 1 &&
                hk_dim(fusion->guide, *axis).nominal >= MIN_TRANSPOSED_SIDE)
                return operand;
        }
    }
    return NULL;
}

static void emit_turned_loader(hk_cl_builder *builder, const char *name, const husk_tensor *turned,
                               const hk_cl_coordinates *coordinates, int width) {
    char type[16];
    snprintf(type, sizeof type, "%s%d", hk_cl_register_type(turned->dtype), width);
    hk_cl_function function;
    hk_cl_function_begin(&function,
                         (hk_cl_walk){builder, builder->job->fusion->guide, *coordinates, width, false}, type,
                         name, "");
    hk_cl_word value = hk_cl_function_value(&function, turned);
    hk_text_printf(&builder->functions, "    return %s;\n", value.chars);
    hk_cl_function_end(&function);
}

/* Reads tiles of `turned` along `axis` and computes them along the columns, so that both sides stream. */
static husk_status emit_transposed(const hk_cl_job *job, const hk_cl_coordinates *straight,
                                   const husk_tensor *turned, int axis) {
    const hk_cl_hardware *hardware = job->target->hardware;
    const husk_tensor *domain = job->fusion->guide;
    hk_cl_coordinates writing = {.count = 3}, reading = {.count = 3};
    for (int i = 0; i < straight->lengths[0]; i++) {
        if (straight->axes[0][i] != axis) writing.axes[0][writing.lengths[0]++] = straight->axes[0][i];
    }
    writing.axes[1][writing.lengths[1]++] = axis;
    for (int i = 0; i < straight->lengths[1]; i++)
        writing.axes[2][writing.lengths[2]++] = straight->axes[1][i];
    for (int c = 0; c < 3; c++) {
        int from = c == 0 ? 0 : 3 - c;
        reading.lengths[c] = writing.lengths[from];
        for (int i = 0; i < writing.lengths[from]; i++) reading.axes[c][i] = writing.axes[from][i];
    }

    bool cpu = hardware->family == HK_CL_CPU;
    int width = cpu ? (int)hk_min(hardware->vector_width, 8) : 1, tile = cpu ? CPU_TILE : GPU_TILE;
    hk_size rows = hk_dim(domain, axis), columns = hk_cl_extent(domain, &writing, 2);
    hk_cl_builder *builder = hk_cl_begin(job, "map_transposed", kernel_codegen_map_transposed);
    if (!builder) return HUSK_ERR_MEMORY;
    hk_cl_define(builder, "WIDTH", width);
    hk_cl_define(builder, "TILE", tile);
    hk_cl_define_text(builder, "TYPE", hk_cl_register_type(turned->dtype));
    hk_cl_tracks_open_sizes(builder);
    hk_cl_open_size(builder, "ROWS", rows);
    hk_cl_open_size(builder, "COLUMNS", columns);
    emit_turned_loader(builder, "load_one", turned, &reading, 1);
    emit_maps((hk_cl_walk){builder, domain, writing, 1, false}, "compute_one", turned);
    if (cpu) {
        emit_turned_loader(builder, "load", turned, &reading, width);
        bool aligned = hk_cl_stream_results(builder);
        emit_maps((hk_cl_walk){builder, domain, writing, width, aligned}, "compute", turned);
        hk_cl_loader_prefetch(builder, "prefetch_operand", turned, &reading);
        hk_cl_epilogue_prefetch(builder, "prefetch_result", &writing);
    }
    int64_t tiles = hk_cl_extent(domain, &writing, 0).real * hk_ceil_div(rows.real, tile) *
                    hk_ceil_div(columns.real, tile);
    if (cpu) return hk_cl_launch_items(builder, tiles, CPU_TILE * CPU_TILE / 2);
    return hk_cl_launch(builder, (hk_cl_grid){{tiles}, {hk_cl_group_size(hardware)}});
}

husk_status hk_cl_emit_map(const hk_cl_job *job) {
    hk_cl_coordinates coordinates = rows_and_columns(job);
    int axis = 0;
    const husk_tensor *turned = find_turned_operand(job, &coordinates, &axis);
    return turned ? emit_transposed(job, &coordinates, turned, axis) : emit_straight(job, &coordinates);
}
