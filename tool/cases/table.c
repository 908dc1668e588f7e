/* The files of rows that make up the table. Each array ends with a row without a name. */
#include "tool/cases/cases.h"

extern const op_case elementwise_cases[];
extern const op_case reduce_cases[];
extern const op_case shape_cases[];
extern const op_case blas_cases[];
extern const op_case window_cases[];
extern const op_case layer_cases[];
extern const op_case volume_cases[];
extern const op_case selection_cases[];
extern const op_case sequence_cases[];
extern const op_case expert_cases[];
extern const op_case int8_cases[];
extern const op_case task_cases[];
extern const op_case network_cases[];

static const op_case *const groups[] = {
    elementwise_cases, reduce_cases,   shape_cases, blas_cases,    window_cases,
    layer_cases,       expert_cases,   task_cases,  network_cases, volume_cases,
    selection_cases,   sequence_cases, int8_cases,  NULL,
};

const op_case *case_at(int index) {
    for (const op_case *const *group = groups; *group; group++) {
        for (const op_case *row = *group; row->name; row++) {
            if (index-- == 0) return row;
        }
    }
    return NULL;
}

int case_count(void) {
    int count = 0;
    while (case_at(count)) count++;
    return count;
}
