/* protobuf.h: writes Protocol Buffers' wire format, for TensorBoard and ONNX. */
#ifndef GN_BASE_PROTOBUF_H
#define GN_BASE_PROTOBUF_H

#include <stddef.h>
#include <stdint.h>

/* One message. Start from {0}, and free(message.bytes). */
typedef struct {
    uint8_t *bytes;
    size_t size, capacity;
} gn_proto;

void gn_proto_int(gn_proto *message, int field, int64_t value);
void gn_proto_float(gn_proto *message, int field, float value);
void gn_proto_double(gn_proto *message, int field, double value);
void gn_proto_bytes(gn_proto *message, int field, const void *bytes, size_t size);
void gn_proto_text(gn_proto *message, int field, const char *text);

/* Moves `inner` into a field, and leaves it empty. */
void gn_proto_nest(gn_proto *message, int field, gn_proto *inner);

#endif
