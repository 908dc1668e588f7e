/* Rows for convolution and pooling over volumes. */
#include "husk/volume.h"
#include "tool/cases/cases.h"

static husk_tensor *volumes(case_graph *c) {
    int64_t depth = 2 + case_size(c, 2, 5, 30), side = 2 + case_size(c, 1, 7, 30);
    return case_input(c, HUSK_SHAPE(2, 2 * case_size(c, 1, 5, 16), depth, side, side + 1));
}

static void conv(case_graph *c) {
    case_output(c, husk_conv3d(volumes(c), c->detail));
}

static void conv_transpose(case_graph *c) {
    case_output(c, husk_conv_transpose3d(volumes(c), c->detail));
}

static void pools(case_graph *c) {
    husk_tensor *x = volumes(c);
    case_output(c, husk_max_pool3d(x, c->detail));
    case_output(c, husk_avg_pool3d(x, c->detail));
}

const op_case volume_cases[] = {
    {"conv3d", conv, &(const husk_conv3d_opts){.filters = 6, .kernel = {3, 3, 3}, .padding = {1, 1, 1}},
     CASE_WIDE_ONLY, 0},
    {"conv3d_grouped", conv,
     &(const husk_conv3d_opts){.filters = 4,
                               .kernel = {2, 3, 1},
                               .stride = {2, 1, 2},
                               .dilation = {2, 1, 1},
                               .pad = HUSK_PAD_SAME,
                               .groups = 2},
     CASE_WIDE_ONLY, 0},
    {"conv_transpose3d", conv_transpose,
     &(const husk_conv3d_opts){.filters = 4,
                               .kernel = {3, 2, 2},
                               .stride = {2, 2, 1},
                               .padding = {1, 0, 0},
                               .output_padding = {1, 0, 0},
                               .groups = 2},
     CASE_WIDE_ONLY, 0},
    {"pool3d", pools,
     &(const husk_pool3d_opts){
         .kernel = {3, 2, 2}, .stride = {2, 2, 1}, .padding = {1, 0, 1}, .ceil_mode = true},
     CASE_WIDE_ONLY, 0},
    {0},
};
