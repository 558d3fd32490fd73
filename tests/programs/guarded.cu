// A kernel that the host registers for every GPU, and that a guard keeps from those before sm_90.
extern "C" __global__ void always(float *values) { values[0] = 1; }

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ >= 900
extern "C" __global__ void guarded(float *values) { values[0] = 2; }
#endif
