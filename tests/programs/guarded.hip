// A kernel that the host registers for every GPU, and that a guard keeps from all but gfx900.
#include "../../samples/hip/minimal_hip.h"

extern "C" __global__ void always(float *values) { values[0] = 1; }

template <int N> __global__ void guarded(float *values) { values[0] = N; }

#if !defined(__HIP_DEVICE_COMPILE__) || defined(__gfx900__)
template __global__ void guarded<2>(float *);
#endif

// The other way round is no gap: nothing asks for a kernel that only the device pass has seen.
#ifdef __gfx900__
template __global__ void guarded<3>(float *);
#endif
