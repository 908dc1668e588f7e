/* For the tests of ONNX import: models from the text that onnx_text.h describes, on the reference device. */
#ifndef TEST_ONNX_MODELS_H
#define TEST_ONNX_MODELS_H

#include "test/support/models.h"
#include "test/support/onnx_text.h"

/* Writes "model.onnx" and loads it. */
husk_graph *import(int opset, const char *text);
void assert_not_imported(int opset, const char *text, husk_status status, const char *cause);

#define write_floats(graph, name, ...)                                                                       \
    assert_ok(husk_write(husk_find(graph, name), (float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__})))

/* The model's output "y" has the values `want` where its one input, if it has one, has the values `given`.
 * That must also hold after saving as .husk, and after exporting to ONNX. Both lists are VALUES(...). */
#define assert_computes(opset, text, given, want)                                                            \
    check_computes((opset), (text), given, want, __FILE__, __LINE__)
#define NO_INPUT NULL, 0
void check_computes(int opset, const char *text, const double *given, int64_t given_count, const double *want,
                    int64_t want_count, const char *file, int line);

#endif
