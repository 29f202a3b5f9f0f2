/* The real cuDNN chooses engines and builds plans, for a described card in place of a handle. Only
 * running a plan is ours: a plain convolution of the problem that cuDNN says it has planned. */
#include <cudnn.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include <algorithm>
#include <map>
#include <set>

#include "convolution.h"

using namespace rig;
using Descriptor = cudnnBackendDescriptor_t;

extern "C" decltype(cudnnBackendSetAttribute) __real_cudnnBackendSetAttribute,
    __wrap_cudnnBackendSetAttribute;

struct cudnnContext {
    cudaStream_t stream;
};

namespace
{

void must(cudnnStatus_t status, const char *what)
{
    if (status != CUDNN_STATUS_SUCCESS)
        broken("cuDNN could not %s: %s", what, cudnnGetErrorString(status));
}

/* In the format of cuDNN's own export of a card. */
Descriptor described_card()
{
    static Descriptor card;
    if (card)
        return card;
    const Card &c = settings().card;
    char text[1024];
    snprintf(text, sizeof text,
             R"({"deviceVer":%d,"multiProcessorCount":%d,"maxSharedMemoryPerBlockOptin":%ld,
"l2CacheSize":%ld,"warpSize":32,"maxSharedMemoryPerBlock":49152,"reservedSharedMemoryPerBlock":1024,
"maxRegistersPerSM":65536,"maxCtasPerSM":32,"maxThreadsPerBlock":1024,"maxThreadsPerSM":2048,
"regsPerBlock":65536,"totalGlobalMem":84942979072,"smClockRateKHz":1980000,
"maxBlockSize":[1024,1024,64],"memClockRateKHz":2619000,"maxGridSize":[2147483647,65535,65535],
"supportCoopLaunch":1,"pciDeviceId":0,"isTccDriver":0,"cudaDeviceId":0,"driverVer":%d,
"oversizedSharedMemoryPerBlock":0,"memoryBusWidth":5120,"smCountOrigin":0,
"deviceName":"rig"})",
             10 * c.capability, c.processors, c.shared_bytes, c.cache_bytes, CUDART_VERSION);
    must(cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &card),
         "describe a card");
    must(__real_cudnnBackendSetAttribute(card, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                         CUDNN_TYPE_CHAR, (int64_t)strlen(text) + 1, text),
         "describe a card");
    must(cudnnBackendFinalize(card), "describe a card");
    return card;
}

template <class T>
std::vector<T> attribute(Descriptor d, cudnnBackendAttributeName_t name,
                         cudnnBackendAttributeType_t type, int64_t room)
{
    std::vector<T> values(room);
    must(cudnnBackendGetAttribute(d, name, type, room, &room, values.data()), "tell an attribute");
    values.resize(room);
    return values;
}

bool has_note(Descriptor plan, cudnnBackendNumericalNote_t note)
{
    Descriptor config, engine;
    int64_t count;
    cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, &config);
    cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine);
    must(cudnnBackendGetAttribute(plan, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG,
                                  CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &config),
         "tell a plan's engine");
    must(cudnnBackendGetAttribute(config, CUDNN_ATTR_ENGINECFG_ENGINE,
                                  CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine),
         "tell a plan's engine");
    auto notes = attribute<cudnnBackendNumericalNote_t>(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                                        CUDNN_TYPE_NUMERICAL_NOTE, 16);
    cudnnBackendDestroyDescriptor(engine);
    cudnnBackendDestroyDescriptor(config);
    return std::count(notes.begin(), notes.end(), note) > 0;
}

long number(json_t *object, const char *key, size_t index)
{
    json_t *value = json_array_get(json_object_get(object, key), index);
    if (!json_is_integer(value))
        broken("cuDNN's plan has no '%s': %s", key, json_dumps(object, 0));
    return (long)json_integer_value(value);
}

std::string word(json_t *object, const std::string &key)
{
    const char *value = json_string_value(json_object_get(object, key.c_str()));
    return value ? value : "";
}

Tensor tensor_named(json_t *graph, const std::string &name)
{
    size_t i;
    json_t *t;
    json_array_foreach (json_object_get(graph, "tensors"), i, t) {
        if (word(t, "name") != name)
            continue;
        std::string type = word(t, "dataType");
        Tensor found = {std::stol(name),
                        number(t, "dim", 0),
                        number(t, "dim", 2),
                        number(t, "dim", 3),
                        number(t, "dim", 1),
                        type == "CUDNN_DATA_HALF"       ? Tensor::HALF
                        : type == "CUDNN_DATA_BFLOAT16" ? Tensor::BFLOAT
                                                        : Tensor::FLOAT};
        long strides[] = {found.h * found.w * found.c, 1, found.w * found.c, found.c};
        for (size_t axis = 0; axis < 4; axis++)
            if (number(t, "dim", axis) > 1 && number(t, "stride", axis) != strides[axis])
                broken("a tensor of a convolution is not dense NHWC");
        return found;
    }
    broken("cuDNN's plan has no tensor '%s': %s", name.c_str(), json_dumps(graph, 0));
}

Convolution read_plan(Descriptor plan)
{
    auto text = attribute<char>(plan, CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION,
                                CUDNN_TYPE_CHAR, 1 << 16);
    json_t *root = json_loadb(text.data(), strnlen(text.data(), text.size()), 0, nullptr);
    json_t *graph = json_object_get(root, "operationGraph");
    json_t *node = json_array_get(json_object_get(graph, "nodes"), 0);
    std::string kind = word(node, "operation");
    Convolution conv = {};
    conv.result = kind.find("BACKWARD_DATA") != kind.npos     ? X
                  : kind.find("BACKWARD_FILTER") != kind.npos ? W
                                                              : Y;
    for (int i : {X, W, Y}) {
        std::string key(1, "XWY"[i]);
        conv.tensors[i] = tensor_named(graph, word(node, key) + word(node, "d" + key));
    }
    for (size_t axis = 0; axis < 2; axis++) {
        conv.pad[axis] = number(node, json_object_get(node, "pad") ? "pad" : "pad_lower", axis);
        conv.stride[axis] = number(node, "stride", axis);
    }
    conv.alpha = json_number_value(json_object_get(node, "alpha"));
    conv.beta = json_number_value(json_object_get(node, "beta"));
    conv.tensor_cores = has_note(plan, CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
    conv.workspace.bytes =
        attribute<int64_t>(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1)[0];
    if (word(node, "mode") != "CUDNN_CROSS_CORRELATION" ||
        has_note(plan, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC))
        broken("a convolution that is flipped or not repeatable");
    json_decref(root);
    return conv;
}

/* A problem's first plan is made right after the heuristics that suggested it. */
cudnnBackendHeurMode_t latest_heuristics;
std::map<Descriptor, cudnnBackendHeurMode_t> suggested_by;

void count_plan(Descriptor plan, const Convolution &conv)
{
    const Tensor &w = conv.tensors[W];
    double flops = 2.0 * (double)conv.tensors[Y].elements() * (double)(w.h * w.w * w.c);
    counts["large_plans_without_tensor_cores"] += flops > 1e8 && !conv.tensor_cores;
    counts["large_fallback_plans"] += flops > 1e8 && suggested_by[plan] == CUDNN_HEUR_MODE_FALLBACK;
    counts["plans"]++;
    bool depthwise = conv.tensors[W].c == 1; /* has no products for them */
    counts["half_plans_without_tensor_cores"] +=
        conv.tensors[X].type != Tensor::FLOAT && !conv.tensor_cores && !depthwise;
    counts["tf32_plans"] += conv.tensors[X].type == Tensor::FLOAT && conv.tensor_cores;
    counts["plans_in_reduced_precision"] +=
        has_note(plan, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION);
}

/* Changes the sign of every seventh element. */
void spoil(const Tensor &result)
{
    size_t size = result.range().bytes / result.elements();
    for (size_t i = 0; i < result.elements(); i += 7)
        result.at[(i + 1) * size - 1] ^= (char)0x80;
}

/* cuDNN does not give these back. */
struct Pack {
    std::vector<int64_t> ids;
    std::vector<char *> pointers;
    char *workspace;
};

std::map<Descriptor, Convolution> plans;
std::set<Descriptor> counted;
std::map<Descriptor, Pack> packs;

/* cuDNN itself accepts a variant pack with wrong ids or misaligned addresses. */
void bind(Convolution &conv, Descriptor pack)
{
    const auto &[ids, pointers, workspace] = packs.at(pack);
    for (Tensor &tensor : conv.tensors) {
        size_t i = std::find(ids.begin(), ids.end(), tensor.id) - ids.begin();
        if (i >= pointers.size() || (uintptr_t)pointers[i] % 16)
            broken("a tensor of a convolution is missing or misaligned");
        tensor.at = pointers[i];
        need_operand(tensor.range(), "a tensor of a convolution");
    }
    conv.workspace.at = workspace;
    need_operand(conv.workspace, "cuDNN's workspace");
    if ((uintptr_t)conv.workspace.at % 256)
        broken("cuDNN's workspace is misaligned");
}

} // namespace

cudnnStatus_t __wrap_cudnnBackendSetAttribute(Descriptor d, cudnnBackendAttributeName_t name,
                                              cudnnBackendAttributeType_t type, int64_t count,
                                              const void *values)
{
    Descriptor card = described_card();
    auto describe = [&](cudnnBackendAttributeName_t as) {
        return __real_cudnnBackendSetAttribute(d, as, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &card);
    };
    if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE)
        return CUDNN_STATUS_SUCCESS;
    if (name == CUDNN_ATTR_EXECUTION_PLAN_HANDLE) {
        plans.erase(d); /* an earlier plan may have had this address */
        counted.erase(d);
        suggested_by[d] = latest_heuristics;
        return describe(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
    }
    if (name == CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS)
        packs[d].ids.assign((const int64_t *)values, (const int64_t *)values + count);
    if (name == CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS)
        packs[d].pointers.assign((char *const *)values, (char *const *)values + count);
    if (name == CUDNN_ATTR_VARIANT_PACK_WORKSPACE)
        packs[d].workspace = *(char *const *)values;
    if (name == CUDNN_ATTR_ENGINEHEUR_MODE)
        latest_heuristics = *(const cudnnBackendHeurMode_t *)values;
    if (name == CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)
        must(describe(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP), "take a described card");
    return __real_cudnnBackendSetAttribute(d, name, type, count, values);
}

cudnnStatus_t cudnnCreate(cudnnHandle_t *handle)
{
    need_device(__func__);
    *handle = new cudnnContext{};
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream)
{
    handle->stream = stream;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle)
{
    delete handle;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, Descriptor plan, Descriptor pack)
{
    need_device(__func__);
    if (!plans.count(plan)) {
        need_no_capture("a plan's first run");
        plans[plan] = read_plan(plan);
    }
    Convolution conv = plans[plan];
    bind(conv, pack);
    packs.erase(pack);
    if (purpose.first_engine && settings().fault == "engine-fails")
        return CUDNN_STATUS_EXECUTION_FAILED;
    if (!purpose.trial && counted.insert(plan).second)
        count_plan(plan, conv);
    enqueue(handle->stream, [=, why = purpose] {
        counts["convolutions"] += !why.trial;
        if (why.computes())
            conv.run();
        if (why.computes() && why.first_engine && settings().fault == "engine-wrong")
            spoil(conv.tensors[conv.result]);
        return true;
    });
    return CUDNN_STATUS_SUCCESS;
}
