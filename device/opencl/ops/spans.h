/* What the tensor kernels share on the host: coordinates, and the launch of kernels/ops/spans.cl. */
#ifndef HK_CL_SPANS_H
#define HK_CL_SPANS_H

#include "device/opencl/codegen/kernel.h"

/* Three coordinates over a shape of `rank`: the axes before `first`, the `count` from there on, and the rest.
 */
hk_cl_coordinates hk_cl_coordinates_around(int rank, int64_t first, int count);

/* Two coordinates over axes in `order`: its first `split` are the row, and the others the column. */
hk_cl_coordinates hk_cl_rows_and_columns(hk_order order, int rank, int split);

/* The vector width for rows of `columns`. */
int hk_cl_row_width(const hk_cl_job *job, int64_t columns);

/* Declares get() and get_vector(), which load `source`; NULL declares neither. And put() and put_vector(),
 * the fusion group's epilogue. */
void hk_cl_transfers(hk_cl_builder *builder, const husk_tensor *source, const hk_cl_coordinates *from,
                     const hk_cl_coordinates *to, int width);

typedef struct hk_cl_spans {
    int64_t rows;
    hk_size columns;
    int width;
    bool single; /* an item is one element, not a span */
} hk_cl_spans;

/* Declares VALUE, WIDTH, SPAN and COLUMNS, and launches an item for each span. */
husk_status hk_cl_launch_spans(const hk_cl_job *job, hk_cl_builder *builder, hk_cl_spans spans);

/* Declares all that kernels/ops/rows.cl takes, for rows that start at `axis` of the kernel's result, and
 * launches. */
husk_status hk_cl_launch_rows(const hk_cl_job *job, hk_cl_builder *builder, int axis);

/* The same in the gpu family, with so many rows for each work-group. */
husk_status hk_cl_launch_row_groups(const hk_cl_job *job, hk_cl_builder *builder, int axis,
                                    int64_t rows_per_group, int group_size);

/* Defines `flag` as whether the program uses that extra output, and if so declares `name` for it. */
void hk_cl_writes_if_used(const hk_cl_job *job, hk_cl_builder *builder, const char *flag, const char *name,
                          const hk_op *op);

#endif
