#include "base/protobuf.h"

#include <string.h>

#include "base/memory.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "floats are written as they lie");

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };

static void put(gn_proto *message, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    if (message->size + size > message->capacity) {
        message->capacity = message->size + message->size / 2 + size + 64;
        message->bytes = gn_realloc(message->bytes, message->capacity, 1);
    }
    memcpy(message->bytes + message->size, bytes, size);
    message->size += size;
}

static void put_varint(gn_proto *message, uint64_t value)
{
    do {
        uint8_t byte = (value & 127) | (value > 127 ? 128 : 0);
        put(message, &byte, 1);
        value >>= 7;
    } while (value);
}

void gn_proto_int(gn_proto *message, int field, int64_t value)
{
    put_varint(message, field << 3 | VARINT);
    put_varint(message, (uint64_t)value);
}

void gn_proto_float(gn_proto *message, int field, float value)
{
    put_varint(message, field << 3 | FIXED32);
    put(message, &value, sizeof value);
}

void gn_proto_double(gn_proto *message, int field, double value)
{
    put_varint(message, field << 3 | FIXED64);
    put(message, &value, sizeof value);
}

void gn_proto_bytes(gn_proto *message, int field, const void *bytes, size_t size)
{
    put_varint(message, field << 3 | DELIMITED);
    put_varint(message, size);
    put(message, bytes, size);
}

void gn_proto_text(gn_proto *message, int field, const char *text)
{
    gn_proto_bytes(message, field, text, strlen(text));
}

void gn_proto_nest(gn_proto *message, int field, gn_proto *inner)
{
    gn_proto_bytes(message, field, inner->bytes, inner->size);
    free(inner->bytes);
    *inner = (gn_proto){0};
}
