/* compute philox|sample|blobs LIB.so COUNT
 *
 * Runs kernels of the library through the HIP runtime, which must be preloaded, and prints COUNT numbers.
 *   philox  rocRAND's Philox4x32-10 with seed 0
 *   sample  0, 1, 2, ... after the HIP sample's `offset` by 7 and then its `scale`
 *   blobs   the same after `offset` by 7 from the wrapper, and from blob 1 of each way of samples/embedded/reach.c
 *
 * Exit status: 0 printed, 1 a call failed, 2 could not try.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PHILOX4_32_10 = 404 };

struct dim3 {
    unsigned x, y, z;
};

static void *find(const char *name)
{
    void *symbol = dlsym(RTLD_DEFAULT, name);
    if (!symbol) {
        fprintf(stderr, "compute: %s\n", dlerror());
        exit(2);
    }
    return symbol;
}

static void expect_success(const char *name, int status)
{
    if (status) {
        fprintf(stderr, "compute: %s gave %d\n", name, status);
        exit(1);
    }
}

#define CALL(name, parameters, ...) expect_success(#name, ((int(*) parameters)find(#name))(__VA_ARGS__))

static void run_philox(unsigned *values, size_t count)
{
    void *generator;
    CALL(rocrand_create_generator, (void **, int), &generator, PHILOX4_32_10);
    CALL(rocrand_set_seed, (void *, unsigned long long), generator, 0);
    CALL(rocrand_generate, (void *, unsigned *, size_t), generator, values, count);
}

static void launch(const char *kernel, unsigned threads, void **arguments)
{
    CALL(hipLaunchKernel, (void *, struct dim3, struct dim3, void **, size_t, void *), find(kernel),
        (struct dim3){1, 1, 1}, (struct dim3){threads, 1, 1}, arguments, 0, NULL);
}

static void run_sample(unsigned *values, size_t count)
{
    launch("offset", count, (void *[]){&values, &(unsigned){7}});
    launch("scale", count, (void *[]){&values});
}

static void run_blobs(unsigned *values, size_t count)
{
    const void *(*sample_blob)(int, int, size_t *) = find("sample_blob");
    void *arguments[] = {&values, &(unsigned){7}}, *module, *kernel;
    for (int way = 0; way < 3; way++) {
        CALL(hipModuleLoadData, (void **, const void *), &module, sample_blob(way, 1, &(size_t){0}));
        CALL(hipModuleGetFunction, (void **, void *, const char *), &kernel, module, "offset");
        CALL(hipModuleLaunchKernel, (void *, int, int, int, int, int, int, int, void *, void **, void **), kernel,
            1, 1, 1, count, 1, 1, 0, NULL, arguments, NULL);
    }
    launch("offset", count, arguments);
}

int main(int argc, char **argv)
{
    if (argc != 4 || !dlopen(argv[2], RTLD_NOW | RTLD_GLOBAL)) {
        fprintf(stderr, "compute: %s\n", argc == 4 ? dlerror() : "usage: compute philox|sample|blobs LIB.so COUNT");
        return 2;
    }
    const size_t count = atol(argv[3]);
    /* The simulated GPU's memory is the host's, so nothing needs copying. */
    unsigned *values;
    CALL(hipMalloc, (unsigned **, size_t), &values, count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = i;
    (!strcmp(argv[1], "philox") ? run_philox : !strcmp(argv[1], "blobs") ? run_blobs : run_sample)(values, count);
    CALL(hipDeviceSynchronize, (void));
    for (size_t i = 0; i < count; i++)
        printf("%u\n", values[i]);
    return 0;
}
