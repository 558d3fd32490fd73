#include "minimal_hip.h"

extern "C" __global__ void offset(unsigned *values, unsigned amount)
{
    values[__builtin_amdgcn_workitem_id_x()] += amount;
}
