/* onnx.h: a forward graph as an ONNX file, op by op, so that every model exports alike. */
#ifndef GN_CONVERT_ONNX_H
#define GN_CONVERT_ONNX_H

#include "graph/graph.h"

/* In the file a picture is [batch,C,H,W], and a value of one pixel is [batch,C]. */
typedef struct {
    const char *name;
    gn_val value;
    bool rows; /* an input [1,1,W,C] that is [batch,W,C] in the file */
} gn_onnx_port;

typedef struct {
    const gn_onnx_port *inputs; /* those that the output does not need are left out */
    int input_count;
    gn_onnx_port output;

    /* Gives the state that the graph loads, which becomes the file's constants. */
    void (*read_state)(void *context, int64_t offset, void *to, int64_t bytes);
    void *context;
} gn_onnx_source;

/* The graph is built for one sample on one rank. The file takes a batch of any size, and treats
 * each sample as the graph treats its one. */
bool gn_onnx_export(const gn_onnx_source *source, const char *path, gn_error *err);

#endif
