/* A program that uses the sample's host code. */
#include <stdio.h>

int sample_answer(void);

int main(void)
{
    printf("%d\n", sample_answer());
    return 0;
}
