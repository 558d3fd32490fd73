#include "hipsample.h"

int main(void)
{
    return sample_answer() != 42;
}
