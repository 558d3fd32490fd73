/* One OpenMP target region. */
void scale(unsigned *values, int count)
{
#pragma omp target map(tofrom : values[0 : count])
    for (int i = 0; i < count; i++)
        values[i] *= 3;
}

int sample_answer(void)
{
    return 42;
}
