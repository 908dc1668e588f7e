/* Operators that the importer puts together from several ops. Open dimensions stand wherever they can. */
#include "core/runtime/plan.h"
#include "test/support/onnx_models.h"

#include <math.h>

static void small_types_round_and_wrap(void **state) {
    (void)state;
    assert_computes(21, "in x 4; Cast x > a to=17; Cast a > y to=1; out y", VALUES(0.479, 17, 1000, -0.001),
                    VALUES(0.46875, 16, 448, -0x1p-9));
    assert_computes(21, "in:6 x 3; Cast x > a to=5; Add a,a > y; out y", VALUES(1, 20000, 70000),
                    VALUES(2, -25536, 8928));
    assert_computes(21, "in x 3; float s _ = 2; QuantizeLinear x,s > y output_dtype=22; out y",
                    VALUES(-99, 5, 99), VALUES(-8, 2, 7));
}

static void remainders_take_either_sign(void **state) {
    (void)state;
    assert_computes(13, "in:7 x 3; ints b = 3,-3,3; Mod x,b > y; out y", VALUES(-4, 4, 6), VALUES(2, -2, 0));
    assert_computes(13, "in x 2; float b _ = 3; Mod x,b > y fmod=1; out y", VALUES(-4.5, 1e10),
                    VALUES(-1.5, 1));
}

static void einsum_contracts_and_takes_diagonals(void **state) {
    (void)state;
    assert_computes(13, "in x n,2; Einsum x,x > y equation=ij,kj; out y", VALUES(1, 2, 3, 4),
                    VALUES(5, 11, 11, 25));
    assert_computes(13, "in x n,2,2; Einsum x > y equation=...ii->...; out y", VALUES(1, 2, 3, 4), VALUES(5));
    assert_computes(13, "in x 2,2; Einsum x,x,x > y equation=ab,bc,ac->a; out y", VALUES(1, 2, 3, 4),
                    VALUES(27, 133));
    assert_not_imported(13, "in x 2,2; Einsum x > y equation=ij->ik; out y", HUSK_ERR_FORMAT, "equation");
}

#define TUPLES "ints flat = 1,0,-1,1,1,0; ints shape = 3,2; Reshape flat,shape > i;"

static void tuples_of_indices_read_and_write(void **state) {
    (void)state;
    assert_computes(18, "in x n,2;" TUPLES "GatherND x,i > y; out y", VALUES(1, 2, 3, 4), VALUES(3, 4, 3));
    assert_computes(18, "in x n,2; float u 3 = 10,20,30;" TUPLES "ScatterND x,i,u > y; out y",
                    VALUES(1, 2, 3, 4), VALUES(1, 2, 30, 20));
    assert_computes(
        18, "in x n,2; float u 3,2 = 1,2,3,4,5,6;" TUPLES "ScatterElements x,i,u > y reduction=add; out y",
        VALUES(0, 0, 0, 0), VALUES(0, 8, 9, 4));

    husk_graph *graph = import(18, "in x 2,1; float u 3;" TUPLES "ScatterND x,i,u > y; out y");
    write_floats(graph, "x", 1, 2);
    assert_fails(husk_read(husk_find(graph, "y"), (float[2]){0}, 2 * sizeof(float)), HUSK_ERR_FAULT, "index");
    husk_graph_free(graph);
}

static void elements_are_rearranged(void **state) {
    (void)state;
    assert_computes(14, "in x n,2; ints t = 2,2; Tile x,t > y; out y", VALUES(1, 2),
                    VALUES(1, 2, 1, 2, 1, 2, 1, 2));
    assert_computes(14, "in x n,2; Trilu x > y upper=0; out y", VALUES(1, 2, 3, 4), VALUES(1, 0, 3, 4));
    assert_computes(14, "in x 1,4,1,w; DepthToSpace x > y blocksize=2 mode=CRD; out y",
                    VALUES(1, 2, 3, 4, 5, 6, 7, 8), VALUES(1, 3, 2, 4, 5, 7, 6, 8));
    assert_computes(14, "in x n; int a = 0; CumSum x,a > y exclusive=1 reverse=1; out y", VALUES(1, 2, 3),
                    VALUES(5, 3, 0));
    assert_computes(13, "in x n; ReduceProd x > y; out y", VALUES(2, 3, 5, 7, 11), VALUES(2310));
}

static void images_are_sampled(void **state) {
    (void)state;
    assert_computes(19, "in x 1,1,n; float s 3 = 1,1,2; Resize x,_,s > y mode=cubic; out y", VALUES(0, 256),
                    VALUES(-27, 58, 198, 283));
    assert_computes(19, "in x 1,1,n; float s 3 = 1,1,0.5; Resize x,_,s > y mode=linear antialias=1; out y",
                    VALUES(0, 8, 16, 24), VALUES(5, 19));
    assert_computes(20, "in x n,1,2,2; float g 1,1,3,2 = 0,0,0.5,-0.5,1,0.5; GridSample x,g > y; out y",
                    VALUES(1, 2, 3, 4), VALUES(2.5, 2, 2));
    assert_computes(
        16, "in x 1,1,2,w; float r 1,4 = 0,0,4,2; ints b = 0; RoiAlign x,r,b > y output_width=2; out y",
        VALUES(1, 2, 3, 4, 5, 6, 7, 8), VALUES(3.5, 5.5));
}

static void volumes_are_convolved_and_pooled(void **state) {
    (void)state;
    assert_computes(
        19, "in x n,2,2,1,1; float w 1,2,2,1,1 = 1,10,100,1000; Conv x,w > y pads=[1,0,0,0,0,0]; out y",
        VALUES(1, 2, 3, 4), VALUES(3010, 4321));
    assert_computes(19,
                    "in x n,1,2,1,1; float w 1,2,3,1,1 = 1,2,3,10,20,30; ConvTranspose x,w > y "
                    "strides=[2,1,1] pads=[1,0,0,0,0,0]; out y",
                    VALUES(1, 2), VALUES(2, 5, 4, 6, 20, 50, 40, 60));
    assert_computes(19, "in x 1,1,d,1,2; MaxPool x > y kernel_shape=[2,1,2]; out y", VALUES(1, 5, 2, 3, 4, 0),
                    VALUES(5, 4));
}

#define BRANCHES "If c > y then_branch={Neg~x~>~a|out~a} else_branch={Add~x,x~>~b|out~b}; out y"
#define DOUBLING "body={in:7~i|in:9~go|in~v|Add~v,v~>~w|Less~w,limit~>~more|out~more|out~w}; out y"

static void conditions_and_loops_are_unrolled(void **state) {
    (void)state;
    assert_computes(16, "in x 1; float z _ = 0; Less x,z > c;" BRANCHES, VALUES(-3), VALUES(3));
    assert_computes(16, "in x 1; float z _ = 0; Less x,z > c;" BRANCHES, VALUES(3), VALUES(6));
    assert_computes(16, "in x 1; float limit _ = 10; int n = 5; Cast n > c to=9; Loop n,c,x > y " DOUBLING,
                    VALUES(3), VALUES(12));
    assert_computes(16, "in x 1; float limit _ = 10; int n = 5; Loop n,_,x > y " DOUBLING, VALUES(3),
                    VALUES(96));
    assert_computes(16,
                    "in x 3; float z _ = 0; Scan z,x > last,y num_scan_inputs=1 "
                    "body={in~s|in~e|Add~s,e~>~t|out~t|out~t}; out y",
                    VALUES(1, 2, 3), VALUES(1, 3, 6));
    assert_not_imported(16, "in x 1; If _, > y then_branch={out~x} else_branch={out~x}; out y",
                        HUSK_ERR_FORMAT, "condition");
    assert_not_imported(16, "in x 1; float limit _ = 10; int n = 999999999; Loop n,_,x > y " DOUBLING,
                        HUSK_ERR_UNSUPPORTED, "so many nodes");
}

static void the_data_may_decide_a_length(void **state) {
    (void)state;
    assert_computes(13, "in x n,2; NonZero x > y; out y", VALUES(0, 5, 7, 0, 0, 1), VALUES(0, 1, 2, 1, 0, 1));
    assert_computes(13,
                    "in x 1,2,n; float boxes 1,3,4 = 0,0,2,2,0,0,2,3,5,5,6,6; ints most = 5; float half _ = "
                    "0.5; NonMaxSuppression boxes,x,most,half,half > y; out y",
                    VALUES(0.6, 0.7, 0.9, 0.8, 0.6, 0.1), VALUES(0, 0, 2, 0, 0, 1, 0, 1, 0));
}

/* Other data with the same count finds the same plan, whose key holds nothing but that count. */
static void a_count_is_a_cut_in_the_plan(void **state) {
    (void)state;
    husk_graph *graph = import(13, "in x 3; Cast x > c to=9; Compress x,c > y; out y");
    hk_request request = {.outputs = &(hk_output){husk_find(graph, "y"), NULL}, .output_count = 1};
    hk_plan *plans[2];
    for (int i = 0; i < 2; i++) {
        write_floats(graph, "x", 4, (float)i, (float)(2 - 2 * i));
        assert_ok(hk_plan_get(graph, &request, &plans[i]));
        assert_reads(husk_find(graph, "y"), 0, 4, 2 - i);
    }
    assert_ptr_equal(plans[0], plans[1]);
    write_floats(graph, "x", 0, 0, 3);
    assert_reads(husk_find(graph, "y"), 0, 3);
    write_floats(graph, "x", 0, 0, 0);
    husk_shape shape;
    assert_ok(husk_resolve_shape(husk_find(graph, "y"), &shape));
    assert_int_equal(shape.dims[0], 0);
    husk_graph_free(graph);
}

static void a_baked_batch_is_freed_on_an_inner_axis(void **state) {
    (void)state;
    assert_computes(14,
                    "in x 1,2,1; float w 1,1,1 = 1; float r 1,1,1 = 0; float h 1,1,1 = 0; ints shape = 2,1,1;"
                    "Transpose x > t perm=[1,0,2]; RNN t,w,r,_,_,h > all; Reshape all,shape > s; Transpose s "
                    "> y perm=[1,0,2]; out y",
                    VALUES(1, 2, 3, 4, 5, 6), VALUES(tanh(1), tanh(2), tanh(3), tanh(4), tanh(5), tanh(6)));
}

static bool is_parameter(husk_graph *graph, const char *name) {
    for (int i = 0; i < husk_graph_count(graph, HUSK_PARAMETERS); i++)
        if (husk_graph_tensor(graph, HUSK_PARAMETERS, i) == husk_find(graph, name)) return true;
    return false;
}

static void masks_and_scales_do_not_train(void **state) {
    (void)state;
    husk_graph *graph = import(
        18,
        "in x n,2; float w 2,2; float b 2; float hide 2 = 0,-inf; float scale 2 = 0.125,0.125; float gamma 2;"
        "MatMul x,w > p; Add p,b > q; Mul q,scale > r; Mul r,gamma > s; Add s,hide > y; out y");
    for (int copy = 0; copy < 2; copy++) {
        assert_true(is_parameter(graph, "w") && is_parameter(graph, "b") && is_parameter(graph, "gamma"));
        assert_false(is_parameter(graph, "hide") || is_parameter(graph, "scale"));
        assert_ok(husk_save(graph, "copy.onnx", NULL));
        husk_graph_free(graph);
        if (copy == 0) graph = must_load("copy.onnx");
    }
}

static void half_precision_weights_train(void **state) {
    (void)state;
    husk_graph *graph = import(18, "in:10 x n,2; half w 2,1 = 0.5,3; MatMul x,w > y; out y");
    assert_true(is_parameter(graph, "w"));
    assert_ok(husk_write(husk_find(graph, "x"), (uint16_t[]){0x3c00, 0x4000}, 4));
    assert_reads(
        husk_grad(husk_sum(husk_find(graph, "y"), HUSK_ALL_AXES), husk_find(graph, "w"), HUSK_MODE_EVAL), 0,
        1, 2);
    husk_graph_free(graph);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(small_types_round_and_wrap),
        scratch_test(remainders_take_either_sign),
        scratch_test(einsum_contracts_and_takes_diagonals),
        scratch_test(tuples_of_indices_read_and_write),
        scratch_test(elements_are_rearranged),
        scratch_test(images_are_sampled),
        scratch_test(volumes_are_convolved_and_pooled),
        scratch_test(conditions_and_loops_are_unrolled),
        scratch_test(the_data_may_decide_a_length),
        scratch_test(a_count_is_a_cut_in_the_plan),
        scratch_test(a_baked_batch_is_freed_on_an_inner_axis),
        scratch_test(masks_and_scales_do_not_train),
        scratch_test(half_precision_weights_train),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
