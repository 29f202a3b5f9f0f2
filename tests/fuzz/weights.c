/* A libFuzzer target for the readers of weight files. tests/fuzz/weights.sh builds and runs it. */
#include "weights/safetensors.h"
#include "weights/torch_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    gn_bytes bytes = {(const char *)data, size};
    gn_tensors tensors = {0};
    gn_error err = {0};
    if (gn_is_torch_file(bytes)) {
        gn_torch_file *file = gn_torch_open(bytes, &err);
        if (file && gn_torch_tensors(file, &tensors, &err))
            gn_torch_find(gn_torch_root(file), "G.synthesis.b4.architecture");
        gn_torch_close(file);
    } else {
        gn_safetensors_parse(data, size, &tensors, &err);
    }
    GN_EACH (tensor, tensors.list)
        gn_host_tensor_floats(tensor);
    gn_tensors_free(&tensors);
    return 0;
}
