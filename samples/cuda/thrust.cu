// Thrust and CUB put the list of targets into their kernels' names, and choose among them on the host.
#include <thrust/device_ptr.h>
#include <thrust/reduce.h>

extern "C" unsigned sample_sum(unsigned *device_values, unsigned count)
{
    const thrust::device_ptr<unsigned> values(device_values);
    return thrust::reduce(values, values + count);
}
