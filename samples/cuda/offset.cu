extern "C" __global__ void offset(unsigned *values, unsigned amount)
{
    values[threadIdx.x] += amount;
}

extern "C" int sample_offset(unsigned *device_values, unsigned count, unsigned amount)
{
    offset<<<1, count>>>(device_values, amount);
    return cudaGetLastError();
}
