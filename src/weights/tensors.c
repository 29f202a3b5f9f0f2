#include "weights/tensors.h"

#include <math.h>
#include <string.h>

size_t gn_stored_size(gn_stored_type type)
{
    static const size_t sizes[] = {
        [GN_STORED_F32] = 4, [GN_STORED_F64] = 8, [GN_STORED_F16] = 2, [GN_STORED_BF16] = 2,
        [GN_STORED_I32] = 4, [GN_STORED_I64] = 8, [GN_STORED_U8] = 1};
    return sizes[type];
}

void *gn_tensors_add(gn_tensors *tensors, const char *name, gn_stored_type type, gn_dims shape,
                     const void *data)
{
    int64_t count = gn_dims_count(shape);
    GN_ASSERT(count >= 0);
    size_t bytes = (size_t)count * gn_stored_size(type);
    void *own = data ? gn_clone(data, bytes) : gn_alloc(bytes, 1);
    GN_PUSH(tensors->list, {gn_strdup(name), type, shape, own});
    return own;
}

gn_host_tensor *gn_tensors_find(const gn_tensors *tensors, const char *name)
{
    GN_EACH (tensor, tensors->list)
        if (strcmp(tensor->name, name) == 0)
            return tensor;
    return NULL;
}

const char *gn_tensors_metadata(const gn_tensors *tensors, const char *key)
{
    return json_string_value(json_object_get(tensors->metadata, key));
}

void gn_tensors_set_metadata(gn_tensors *tensors, const char *key, const char *value)
{
    if (!tensors->metadata)
        tensors->metadata = json_object();
    json_object_set_new(tensors->metadata, key, json_string(value));
}

void gn_tensors_free(gn_tensors *tensors)
{
    GN_EACH (tensor, tensors->list) {
        free(tensor->name);
        free(tensor->data);
    }
    free(tensors->list.at);
    json_decref(tensors->metadata);
    *tensors = (gn_tensors){0};
}

static float from_half(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    float magnitude = ldexpf((float)(exponent ? fraction + 1024 : 2 * fraction), exponent - 25);
    if (exponent == 31)
        magnitude = fraction ? NAN : INFINITY;
    return bits >> 15 ? -magnitude : magnitude;
}

static float from_bfloat(uint16_t bits)
{
    union {
        uint32_t bits;
        float value;
    } wide = {(uint32_t)bits << 16};
    return wide.value;
}

static float element(const gn_host_tensor *tensor, int64_t i)
{
    switch (tensor->type) {
    case GN_STORED_F32:
        return ((const float *)tensor->data)[i];
    case GN_STORED_F64:
        return (float)((const double *)tensor->data)[i];
    case GN_STORED_F16:
        return from_half(((const uint16_t *)tensor->data)[i]);
    case GN_STORED_BF16:
        return from_bfloat(((const uint16_t *)tensor->data)[i]);
    case GN_STORED_I32:
        return (float)((const int32_t *)tensor->data)[i];
    case GN_STORED_I64:
        return (float)((const int64_t *)tensor->data)[i];
    case GN_STORED_U8:
        return ((const uint8_t *)tensor->data)[i];
    }
    GN_UNREACHABLE();
}

float *gn_host_tensor_floats(gn_host_tensor *tensor)
{
    if (tensor->type != GN_STORED_F32) {
        int64_t count = gn_dims_count(tensor->shape);
        float *floats = GN_NEW(float, count);
        for (int64_t i = 0; i < count; i++)
            floats[i] = element(tensor, i);
        free(tensor->data);
        tensor->data = floats;
        tensor->type = GN_STORED_F32;
    }
    return tensor->data;
}
