/* Where ONNX's meaning is not the obvious one. */
#include "test/support/onnx_models.h"

#include <float.h>
#include <math.h>

#define CORNERS "coordinate_transformation_mode=align_corners"

static void aligned_corners_span_the_whole_size(void **state) {
    (void)state;
    assert_computes(19, "in x 1,1,3; float s 3 = 1,1,1.5; Resize x,_,s > y mode=linear " CORNERS "; out y",
                    VALUES(0, 3, 6), VALUES(0, 2, 4, 6));
    assert_computes(19, "in x 1,1,n; float s 3 = 1,1,0.6; Resize x,_,s > y mode=linear " CORNERS "; out y",
                    VALUES(1, 2, 3, 4), VALUES(1, 4));
    assert_computes(19, "in x 1,1,1,4; float s 4 = 1,1,1,0.6; Resize x,_,s > y " CORNERS "; out y",
                    VALUES(1, 2, 3, 4), VALUES(1, 4));
}

static void corners_that_onnx_cannot_align_are_not_exported(void **state) {
    (void)state;
    husk_graph *graph = import(19, "in x 1,1,1,3; Relu x > y; out y");
    husk_resize_opts opts = {.scale = {1, 1.5}, .coordinates = HUSK_COORDINATES_ALIGN_CORNERS_SCALED};
    husk_output(husk_resize(husk_find(graph, "x"), &opts), "resized");
    assert_fails(husk_save(graph, "a.onnx", NULL), HUSK_ERR_UNSUPPORTED, "fractional size");
    husk_graph_free(graph);
}

static void a_float_scale_means_its_decimal(void **state) {
    (void)state;
    assert_computes(19,
                    "in x 1,1,1,10; float s 4 = 1,1,1,0.7; Resize x,_,s > y nearest_mode=floor "
                    "coordinate_transformation_mode=asymmetric; out y",
                    VALUES(0, 1, 2, 3, 4, 5, 6, 7, 8, 9), VALUES(0, 1, 2, 4, 5, 7, 8));
}

static void the_nearest_of_opset_10_depends_on_the_direction(void **state) {
    (void)state;
    assert_computes(10, "in x 1,1,2,4; float s 4 = 1,1,1.5,0.6; Resize x,s > y; out y",
                    VALUES(1, 2, 3, 4, 5, 6, 7, 8), VALUES(1, 3, 1, 3, 5, 7));
    assert_computes(10, "in s 4; float x 1,1,2,4 = 1,2,3,4,5,6,7,8; Resize x,s > y; out y",
                    VALUES(1, 1, 1.5, 0.6), VALUES(1, 3, 1, 3, 5, 7));
}

#define BACKWARD                                                                                             \
    "ints start = -9; ints stop = -20; ints axis = 0; ints step = -1; Slice x,start,stop,axis,step > y; "    \
    "out y"

static void a_backward_slice_starts_inside_the_axis(void **state) {
    (void)state;
    assert_computes(13, "in x 3;" BACKWARD, VALUES(1, 2, 3), VALUES(1));
    assert_computes(13, "in x n;" BACKWARD, VALUES(1, 2, 3), VALUES(1));
    assert_computes(13, "in x n;" BACKWARD, VALUES(1, 2, 3, 4, 5, 6, 7, 8, 9, 10), VALUES(2, 1));

    husk_graph *graph = import(13, "in x n; Relu x > y; out y");
    husk_tensor *x = husk_find(graph, "x"),
                *parts[] = {husk_slice(x, 0, -9, -20, -1), husk_slice(x, 0, 7, 0, -2)};
    husk_output(husk_concat(2, parts, 0), "as_python");
    assert_ok(husk_save(graph, "a.onnx", NULL));
    husk_graph_free(graph);
    graph = must_load("a.onnx");
    write_floats(graph, "x", 1, 2, 3, 4);
    assert_reads(husk_find(graph, "as_python"), 0, 4, 2);
    husk_graph_free(graph);
}

static void infinities_keep_their_rules(void **state) {
    (void)state;
    assert_computes(6, "in x 3; Clip x > y; out y", VALUES(-INFINITY, 1, INFINITY),
                    VALUES(-FLT_MAX, 1, FLT_MAX));
    assert_computes(6, "in x 2; Clip x > y min=0.0; out y", VALUES(-INFINITY, INFINITY), VALUES(0, FLT_MAX));
    assert_computes(13, "in x 3; float p _ = 0.5; Pow x,p > y; out y", VALUES(-INFINITY, -1, 4),
                    VALUES(INFINITY, NAN, 2));
    assert_computes(13, "in x 3; float p _ = -0.5; Pow x,p > y; out y", VALUES(-INFINITY, -0.0, 4),
                    VALUES(0, INFINITY, 0.5));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(aligned_corners_span_the_whole_size),
        scratch_test(corners_that_onnx_cannot_align_are_not_exported),
        scratch_test(a_float_scale_means_its_decimal),
        scratch_test(the_nearest_of_opset_10_depends_on_the_direction),
        scratch_test(a_backward_slice_starts_inside_the_axis),
        scratch_test(infinities_keep_their_rules),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
