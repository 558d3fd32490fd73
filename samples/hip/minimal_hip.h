// Just enough of HIP for clang to compile the samples on a machine without ROCm.
#pragma once

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))

struct dim3 {
    unsigned x, y, z;
    dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

extern "C" int hipLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, unsigned long shared,
                               void *stream);
extern "C" int __hipPopCallConfiguration(dim3 *grid, dim3 *block, unsigned long *shared, void **stream);
