/* onnx_writer.h: an ONNX model of opset 17, written node by node. Values are numbers. */
#ifndef GN_CONVERT_ONNX_WRITER_H
#define GN_CONVERT_ONNX_WRITER_H

#include "base/protobuf.h"
#include "weights/tensors.h"

/* Start from {0}. */
typedef struct {
    gn_proto graph;
    gn_proto node; /* the attributes of the next one */
    int values;
} gn_onnx;

int gn_onnx_floats(gn_onnx *model, gn_dims shape, const float *values);
int gn_onnx_scalar(gn_onnx *model, float value);
int gn_onnx_ints(gn_onnx *model, int count, const int64_t *values);

/* These go to the next op, so make that op's inputs first. */
void gn_onnx_set_int(gn_onnx *model, const char *name, int64_t value);
void gn_onnx_set_ints(gn_onnx *model, const char *name, int count, const int64_t *values);
void gn_onnx_set_text(gn_onnx *model, const char *name, const char *value);

int gn_onnx_op(gn_onnx *model, const char *type, int count, const int *inputs);
#define GN_ONNX_OP(model, type, ...)                                                               \
    gn_onnx_op(model, type, (int)GN_COUNT(((int[]){__VA_ARGS__})), (int[]){__VA_ARGS__})

/* Of float32. A side of -1 is the batch, which the user chooses. */
int gn_onnx_input(gn_onnx *model, const char *name, gn_dims shape);
void gn_onnx_output(gn_onnx *model, const char *name, gn_dims shape, int value);

/* Replaces `path` atomically. */
bool gn_onnx_save(gn_onnx *model, const char *path, gn_error *err);
void gn_onnx_free(gn_onnx *model);

#endif
