// Runs both kernels of the CUDA sample on a real GPU, and checks what they compute.
#include <cstdio>

extern "C" int sample_scale(unsigned *device_values, unsigned count);
extern "C" int sample_offset(unsigned *device_values, unsigned count, unsigned amount);

int main()
{
    unsigned values[4] = {1, 2, 3, 4}, *device_values;
    int error = cudaMalloc(&device_values, sizeof values);
    error = error ? error : cudaMemcpy(device_values, values, sizeof values, cudaMemcpyHostToDevice);
    error = error ? error : sample_scale(device_values, 4);
    error = error ? error : sample_offset(device_values, 4, 100);
    error = error ? error : cudaMemcpy(values, device_values, sizeof values, cudaMemcpyDeviceToHost);
    if (error)
        return printf("%s\n", cudaGetErrorName(cudaError_t(error))), 1;
    printf("%u %u %u %u\n", values[0], values[1], values[2], values[3]);
    return !(values[0] == 103 && values[1] == 110 && values[2] == 121 && values[3] == 144);
}
