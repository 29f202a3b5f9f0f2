/* A libFuzzer target for the readers of weight files, and for what then tells the model from
 * them. tests/fuzz/weights.sh builds and runs it. */
#include "convert/originals.h"
#include "weights/safetensors.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    gn_bytes bytes = {(const char *)data, size};
    gn_tensors tensors = {0};
    gn_error err = {0};
    gn_weight_file file = {.path = "nowhere/net.pt", .tensors = &tensors, .options = json_object()};
    gn_torch_file *torch = NULL;
    if (!gn_is_torch_file(bytes)) {
        gn_safetensors_parse(data, size, &tensors, &err);
    } else if ((torch = gn_torch_open(bytes, &err))) {
        file.pickle = gn_torch_root(torch);
        gn_torch_tensors(torch, &tensors, &file.modules, &err);
    }
    if (!gn_failed(&err))
        gn_recognise(&file, &err);
    gn_torch_close(torch);
    json_decref(file.options);
    free(file.modules.at);
    free(file.caveat);
    GN_EACH (tensor, tensors.list)
        gn_host_tensor_floats(tensor);
    gn_tensors_free(&tensors);
    return 0;
}
