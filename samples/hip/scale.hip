#include "minimal_hip.h"

// Each build's kernels differ, and its size can be chosen.
#ifndef TABLE_SIZE
#define TABLE_SIZE 2048
#endif
#ifndef ANSWER
#define ANSWER 42
#endif

struct Table {
    unsigned values[TABLE_SIZE];
    constexpr Table() : values()
    {
        unsigned state = 1;
        for (unsigned &value : values)
            value = state = state * 1664525 + 1013904223;
    }
};
static __device__ constexpr Table table;

extern "C" __global__ void scale(unsigned *values)
{
    const unsigned index = __builtin_amdgcn_workitem_id_x();
    values[index] *= table.values[values[index] % TABLE_SIZE];
}

// Host code that needs no GPU. The exception shows that the unwind tables still work.
extern "C" int sample_answer()
{
    try {
        throw ANSWER;
    } catch (int answer) {
        return answer;
    }
}
