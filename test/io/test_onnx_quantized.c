/* ONNX's quantized operators, and those of ONNX Runtime. The text has no bytes, so casts make them. */
#include "test/support/onnx_models.h"

/* The scales h (a half), one and two, and the u8 zero points z0 and z3. */
#define CODINGS                                                                                              \
    "float h _ = 0.5; float one _ = 1; float two _ = 2; int n0 = 0; int n3 = 3; Cast n0 > z0 to=2;"          \
    "Cast n3 > z3 to=2;"

static void scales_and_zero_points_follow_an_axis(void **state) {
    (void)state;
    assert_computes(13,
                    "in x n,2; float s 2 = 1,2; ints n = -1,10; Cast n > z to=3;"
                    "QuantizeLinear x,s,z > q; DequantizeLinear q,s,z > y; out y",
                    VALUES(2.5, 7, -300, 300), VALUES(2, 8, -127, 234));
}

static void convolutions_take_padding_for_zero(void **state) {
    (void)state;
    /* The codes stand for 1, 2, 3 and the filters for (1, 2) and (-2, 0). The biases are 1 and 0. */
    assert_computes(13,
                    "in:2 x n,1,1,3;" CODINGS "float f 2,1,1,2 = 1,2,-1,0; Cast f > w to=3; float s 2 = 1,2;"
                    "Cast n0 > wz to=3; ints n = 2,0; Cast n > b to=6;"
                    "QLinearConv x,h,z3,w,s,wz,one,z3,b > y pads=[0,1,0,0]; out y",
                    VALUES(5, 7, 9), VALUES(6, 9, 12, 3, 1, 0));
    assert_computes(13,
                    "in:2 x n,1,3;" CODINGS "float f 2,1,2 = 255,0,4,5; Cast f > w to=2; ints n = 0,3;"
                    "Cast n > wz to=2; ConvInteger x,w,z3,wz > y pads=[1,0]; out y",
                    VALUES(5, 7, 0), VALUES(0, 510, 1020, 4, 10, -2));
}

static void products_are_exact(void **state) {
    (void)state;
#define MATRIX "float f 2,2 = 4,5,255,0; Cast f > w to=2;"
    assert_computes(13, "in:2 x n,1,2;" CODINGS MATRIX "MatMulInteger x,w,z3,z3 > y; out y", VALUES(0, 255),
                    VALUES(63501, -762));
    assert_computes(13, "in:2 x n,2;" CODINGS MATRIX "QLinearMatMul x,h,z3,w,h,z3,two,z0 > y; out y",
                    VALUES(7, 4), VALUES(32, 1));
    assert_computes(13,
                    "in:2 x n,2;" CODINGS MATRIX "ints n = 4,-8; Cast n > b to=6;"
                    "QGemm@com.microsoft x,h,z3,w,h,z3,b > y transB=1; out y",
                    VALUES(7, 4), VALUES(2.5, 249.25));
    assert_computes(
        13, "in x n,2;" CODINGS MATRIX "DynamicQuantizeLinear x > q,s,z; MatMulInteger q,w,z,z0 > y; out y",
        VALUES(-55, 200), VALUES(50780, -275));
}

static void sums_pools_and_joins_requantize(void **state) {
    (void)state;
    assert_computes(13, "in:2 x 3;" CODINGS "QLinearAdd@com.microsoft x,h,z3,x,two,z0,one,z3 > y; out y",
                    VALUES(1, 5, 200), VALUES(4, 14, 255));
    assert_computes(
        13, "in:2 x n,1,1,2;" CODINGS "QLinearGlobalAveragePool@com.microsoft x,two,z3,h,z0 > y; out y",
        VALUES(4, 8), VALUES(12));
    assert_computes(
        13, "in:2 x n,1;" CODINGS "QLinearConcat@com.microsoft one,z0,x,h,z3,x,two,z0 > y axis=1; out y",
        VALUES(7), VALUES(2, 14));
    assert_not_imported(13,
                        "in:2 x n,1,1,2;" CODINGS
                        "QLinearGlobalAveragePool@com.microsoft x,two,z3,h,z0 > y channels_last=1; out y",
                        HUSK_ERR_UNSUPPORTED, "channels-last");
    assert_not_imported(13, "in:2 x 3;" CODINGS "QLinearAdd@com.microsoft x,h > y; out y", HUSK_ERR_FORMAT,
                        "lacks an input");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(scales_and_zero_points_follow_an_axis),
        scratch_test(convolutions_take_padding_for_zero),
        scratch_test(products_are_exact),
        scratch_test(sums_pools_and_joins_requantize),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
