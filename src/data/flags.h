/* flags.h: how pictures are to be read, for every command that takes them as data. */
#ifndef GN_DATA_FLAGS_H
#define GN_DATA_FLAGS_H

#include "base/options.h"

#define GN_AXES_CHOICES "HWC|CHW|NHW|HWN|NHWC|NCHW|HWCN"

extern const gn_option gn_data_options[];

#endif
