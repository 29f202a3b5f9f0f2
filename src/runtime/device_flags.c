#include "runtime/device_flags.h"

/* The choices are in the order of gn_device_kind and gn_precision. */
const gn_option gn_device_options[] = {
    {"device", GN_CHOICE, "auto", "where to compute; auto takes the GPUs if there are any",
     .values = "auto|cuda|cpu", .changeable = true},
    {"precision", GN_CHOICE, NULL, "by default the model's own on a GPU, and fp32 on a CPU",
     .values = "fp32|tf32|fp16|bf16", .changeable = true},
    {"tf32", GN_SWITCH, "true", "with fp16 or bf16, use TF32 in the layers that stay float32",
     .formerly = "0", .changeable = true},
    {"memory", GN_BYTES, NULL, "most that a rank may take on its device; by default what is free",
     .min = 1, .changeable = true},
    {"threads", GN_INT, NULL, "CPU threads per rank; by default its share of the node", 1, 1024,
     .changeable = true},
    {"cuda-graphs", GN_SWITCH, "true", "replay programs as CUDA Graphs", .changeable = true},
    {"overlap", GN_SWITCH, "true", "exchange gradients during the backward pass",
     .changeable = true},
    {"watchdog", GN_REAL, "600", "longest wait for other ranks", 0.1, .values = "SECONDS",
     .changeable = true},
    {0},
};

gn_device_spec gn_device_spec_from(const gn_options *options, gn_precision gpu_precision)
{
    bool stated = gn_option_present(options, "precision");
    bool timed = gn_option_declared(options, "nobench") && !gn_option_on(options, "nobench");
    return (gn_device_spec){
        .kind = (gn_device_kind)gn_option_choice(options, "device"),
        .precision = stated ? (gn_precision)gn_option_choice(options, "precision") : gpu_precision,
        .precision_chosen = gn_option_given(options, "precision"),
        .tf32 = gn_option_on(options, "tf32"),
        .tf32_chosen = gn_option_given(options, "tf32"),
        .memory_bytes = gn_option_int(options, "memory"),
        .threads = (int)gn_option_int(options, "threads"),
        .no_graphs = !gn_option_on(options, "cuda-graphs"),
        .no_overlap = !gn_option_on(options, "overlap"),
        .timing = timed ? GN_TIMED : GN_UNTIMED,
        .stall_seconds = gn_option_real(options, "watchdog"),
    };
}
