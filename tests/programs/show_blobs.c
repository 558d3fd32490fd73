/* show_blobs DIRECTORY [LIBRARY]
 *
 * Saves each blob of samples/embedded/reach.c as DIRECTORY/WAY.NUMBER. Without a library, that is linked in. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

__attribute__((weak)) const void *sample_blob(int way, int number, size_t *size);

int main(int argc, char **argv)
{
    void *library = argc > 2 ? dlopen(argv[2], RTLD_NOW) : NULL;
    __typeof__(sample_blob) *get = library ? dlsym(library, "sample_blob") : sample_blob;
    if (!get)
        return fprintf(stderr, "%s\n", dlerror()), 2;
    for (int way = 0; way < 3; way++)
        for (int number = 0; number < 3; number++) {
            char path[4096];
            size_t size;
            const void *blob = get(way, number, &size);
            snprintf(path, sizeof path, "%s/%d.%d", argv[1], way, number);
            FILE *file = fopen(path, "w");
            if (!blob || !file || fwrite(blob, 1, size, file) != size || fclose(file))
                return 1;
        }
    return 0;
}
