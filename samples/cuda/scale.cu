#ifndef TABLE_SIZE
#define TABLE_SIZE 16384
#endif

// Large enough that the loader maps these code objects, and does not copy them.
__device__ unsigned table[TABLE_SIZE] = {3, 5, 7, 11};

extern "C" __global__ void scale(unsigned *values)
{
    values[threadIdx.x] *= table[threadIdx.x % 4];
}

extern "C" int sample_scale(unsigned *device_values, unsigned count)
{
    scale<<<1, count>>>(device_values);
    return cudaGetLastError();
}

extern "C" int sample_answer()
{
    return 42;
}
