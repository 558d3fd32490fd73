/* timed_dlopen DEPENDENCY... LIBRARY
 *
 * Prints the nanoseconds that opening the library takes, and the KiB of private memory that it adds.
 * The dependencies are opened first, so that they do not count.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static long long nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Not Private_Clean, which counts a file's pages for as long as no other process maps them. */
static long private_kib(void)
{
    FILE *file = fopen("/proc/self/smaps_rollup", "r");
    char line[256];
    long kib = -1;
    while (file && fgets(line, sizeof line, file))
        sscanf(line, "Anonymous: %ld", &kib);
    if (kib < 0)
        abort();
    fclose(file);
    return kib;
}

static void open_library(const char *path)
{
    if (!dlopen(path, RTLD_NOW)) {
        fprintf(stderr, "%s\n", dlerror());
        exit(2);
    }
}

int main(int argc, char **argv)
{
    for (int i = 1; i < argc - 1; i++)
        open_library(argv[i]);
    const long memory = private_kib();
    const long long start = nanoseconds();
    open_library(argv[argc - 1]);
    const long long end = nanoseconds();
    printf("%lld %ld\n", end - start, private_kib() - memory);
    return 0;
}
