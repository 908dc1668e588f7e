/* Small ONNX files for tests, marked as PyTorch's, from a text with one statement between semicolons:
 *
 *   in x 1,3,n           a float input; a word is a named dimension. "in:7" has ONNX's type 7.
 *   float w 2,3 = ...    an initializer with the listed values, or seeded ones
 *   half w 2 = 1,2       the same in float16
 *   ints shape = 1,-1    an int64 vector; "int" is a scalar
 *   file w 2,3 = PATH    a float initializer in another file, from byte 8 on
 *   QGemm@com.microsoft  an operator of another domain
 *   Gemm x,w > y a=1     a node. A value is an integer, a float, a word, or [a list,of integers].
 *                        It may also be a graph: {in~x|Neg~x~>~y|out~y}, with ~ for a blank and | for a
 * semicolon. out y
 */
#ifndef TEST_ONNX_TEXT_H
#define TEST_ONNX_TEXT_H

void put_onnx(const char *path, int opset, const char *text);

#endif
