#include "convert/onnx_writer.h"

#include "base/files.h"

/* Field numbers and enumerations of onnx.proto. */
enum { MODEL_IR = 1, MODEL_PRODUCER = 2, MODEL_VERSION = 3, MODEL_GRAPH = 7, MODEL_OPSET = 8 };
enum { GRAPH_NODE = 1, GRAPH_NAME = 2, GRAPH_CONSTANT = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_TYPE = 4, NODE_ATTRIBUTE = 5 };
enum { ATTR_NAME = 1, ATTR_INT = 3, ATTR_TEXT = 4, ATTR_INTS = 8, ATTR_KIND = 20 };
enum { KIND_INT = 2, KIND_TEXT = 3, KIND_INTS = 7 };
enum { TENSOR_DIM = 1, TENSOR_ELEMENT = 2, TENSOR_NAME = 8, TENSOR_BYTES = 9 };
enum { PORT_NAME = 1, PORT_TYPE = 2, TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE = 2 };
enum { SHAPE_DIM = 1, DIM_LENGTH = 1, DIM_SYMBOL = 2, OPSET_VERSION = 2 };
enum { FLOAT32 = 1, INT64 = 7, IR = 8, OPSET = 17 };

static gn_text name_of(int value)
{
    return gn_textf("v%d", value);
}

static int constant(gn_onnx *model, int element, gn_dims shape, const void *values, size_t size)
{
    gn_proto tensor = {0};
    for (int i = 0; i < shape.rank; i++)
        gn_proto_int(&tensor, TENSOR_DIM, shape.dim[i]);
    gn_proto_int(&tensor, TENSOR_ELEMENT, element);
    gn_proto_text(&tensor, TENSOR_NAME, name_of(++model->values).s);
    gn_proto_bytes(&tensor, TENSOR_BYTES, values, gn_dims_count(shape) * size);
    gn_proto_nest(&model->graph, GRAPH_CONSTANT, &tensor);
    return model->values;
}

int gn_onnx_floats(gn_onnx *model, gn_dims shape, const float *values)
{
    return constant(model, FLOAT32, shape, values, sizeof *values);
}

int gn_onnx_scalar(gn_onnx *model, float value)
{
    return gn_onnx_floats(model, (gn_dims){0}, &value);
}

int gn_onnx_ints(gn_onnx *model, int count, const int64_t *values)
{
    return constant(model, INT64, (gn_dims){1, {count}}, values, sizeof *values);
}

static void set(gn_onnx *model, const char *name, int kind, gn_proto *attribute)
{
    gn_proto_text(attribute, ATTR_NAME, name);
    gn_proto_int(attribute, ATTR_KIND, kind);
    gn_proto_nest(&model->node, NODE_ATTRIBUTE, attribute);
}

void gn_onnx_set_int(gn_onnx *model, const char *name, int64_t value)
{
    gn_proto attribute = {0};
    gn_proto_int(&attribute, ATTR_INT, value);
    set(model, name, KIND_INT, &attribute);
}

void gn_onnx_set_ints(gn_onnx *model, const char *name, int count, const int64_t *values)
{
    gn_proto attribute = {0};
    for (int i = 0; i < count; i++)
        gn_proto_int(&attribute, ATTR_INTS, values[i]);
    set(model, name, KIND_INTS, &attribute);
}

void gn_onnx_set_text(gn_onnx *model, const char *name, const char *value)
{
    gn_proto attribute = {0};
    gn_proto_text(&attribute, ATTR_TEXT, value);
    set(model, name, KIND_TEXT, &attribute);
}

static void finish_node(gn_onnx *model, const char *type, const char *output)
{
    gn_proto_text(&model->node, NODE_OUTPUT, output);
    gn_proto_text(&model->node, NODE_TYPE, type);
    gn_proto_nest(&model->graph, GRAPH_NODE, &model->node);
}

int gn_onnx_op(gn_onnx *model, const char *type, int count, const int *inputs)
{
    for (int i = 0; i < count; i++)
        gn_proto_text(&model->node, NODE_INPUT, name_of(inputs[i]).s);
    finish_node(model, type, name_of(++model->values).s);
    return model->values;
}

static void declare(gn_onnx *model, int field, const char *name, gn_dims shape)
{
    gn_proto port = {0}, type = {0}, tensor = {0}, dims = {0}, dim = {0};
    for (int i = 0; i < shape.rank; i++) {
        if (shape.dim[i] < 0)
            gn_proto_text(&dim, DIM_SYMBOL, "batch");
        else
            gn_proto_int(&dim, DIM_LENGTH, shape.dim[i]);
        gn_proto_nest(&dims, SHAPE_DIM, &dim);
    }
    gn_proto_int(&tensor, TYPE_ELEMENT, FLOAT32);
    gn_proto_nest(&tensor, TYPE_SHAPE, &dims);
    gn_proto_nest(&type, TYPE_TENSOR, &tensor);
    gn_proto_text(&port, PORT_NAME, name);
    gn_proto_nest(&port, PORT_TYPE, &type);
    gn_proto_nest(&model->graph, field, &port);
}

int gn_onnx_input(gn_onnx *model, const char *name, gn_dims shape)
{
    declare(model, GRAPH_INPUT, name, shape);
    gn_proto_text(&model->node, NODE_INPUT, name);
    finish_node(model, "Identity", name_of(++model->values).s);
    return model->values;
}

void gn_onnx_output(gn_onnx *model, const char *name, gn_dims shape, int value)
{
    declare(model, GRAPH_OUTPUT, name, shape);
    gn_proto_text(&model->node, NODE_INPUT, name_of(value).s);
    finish_node(model, "Identity", name);
}

bool gn_onnx_save(gn_onnx *model, const char *path, gn_error *err)
{
    if (model->graph.size > INT32_MAX - 1024)
        return gn_fail(err,
                       "this network takes %s, and an ONNX file holds 2 GiB at most. Export "
                       "it to .safetensors instead.",
                       gn_bytes_text((int64_t)model->graph.size).s);
    gn_proto file = {0}, opset = {0};
    gn_proto_int(&file, MODEL_IR, IR);
    gn_proto_text(&file, MODEL_PRODUCER, "ganglion");
    gn_proto_text(&file, MODEL_VERSION, GN_VERSION);
    gn_proto_int(&opset, OPSET_VERSION, OPSET);
    gn_proto_nest(&file, MODEL_OPSET, &opset);
    gn_proto_text(&model->graph, GRAPH_NAME, "network");
    gn_proto_nest(&file, MODEL_GRAPH, &model->graph);
    bool written = gn_write_file(path, file.bytes, file.size, err);
    free(file.bytes);
    return written;
}

void gn_onnx_free(gn_onnx *model)
{
    free(model->graph.bytes);
    free(model->node.bytes);
}
