/* nvrtc.cuh: what a map's source needs of the system's headers. NVRTC gets those as empty files. */
#ifndef GN_CUDA_KERNELS_NVRTC_CUH
#define GN_CUDA_KERNELS_NVRTC_CUH

typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long uint64_t;
typedef int int32_t;
typedef long int64_t;

#define INT32_MAX 0x7FFFFFFF
#define INFINITY __int_as_float(0x7F800000)
#define NAN __int_as_float(0x7FFFFFFF)

#endif
