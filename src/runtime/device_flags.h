/* device_flags.h: how a command line asks for a device. */
#ifndef GN_RUNTIME_DEVICE_FLAGS_H
#define GN_RUNTIME_DEVICE_FLAGS_H

#include "base/options.h"
#include "runtime/device.h"

/* --device, --precision, --memory, --threads and the like. All may change in a run. */
extern const gn_option gn_device_options[];

/* What those flags ask for. Without --precision a GPU takes `gpu_precision`. */
gn_device_spec gn_device_spec_from(const gn_options *options, gn_precision gpu_precision);

#endif
