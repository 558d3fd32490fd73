/* opener [-c CYCLES] [-w ADDRESS,COUNT] [-s] [-t] [-p] LIBRARY...
 *
 * Opens the libraries and prints what their sample_answer returns.
 *   -c  first open and close them this often, and print the process's mappings and descriptors
 *   -w  save the containers of the wrappers at this address, for runtimes that are linked statically
 *   -p  at the end, close stdout and wait for the end of stdin
 *   -s  print /proc/self/smaps
 *   -t  call archsplit_attach again, as the library's _init does
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void mock_save(const void *wrapper);

static struct link_map *open_library(const char *path)
{
    struct link_map *library = dlopen(path, RTLD_NOW);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        exit(2);
    }
    return library;
}

static int read_lines(const char *path, FILE *copy)
{
    FILE *file = fopen(path, "r");
    int lines = 0;
    for (int c; (c = getc(file)) != EOF; lines += c == '\n')
        if (copy)
            putc(c, copy);
    fclose(file);
    return lines;
}

static int count_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    int count = 0;
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

static void run_init_again(const struct link_map *library)
{
    for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag; entry++)
        if (entry->d_tag == DT_INIT)
            ((void (*)(void))(library->l_addr + entry->d_un.d_ptr))();
}

int main(int argc, char **argv)
{
    unsigned long cycles = 0, wrappers = 0, wrapper_count = 0, smaps = 0, twice = 0, waits = 0;
    for (int option; (option = getopt(argc, argv, "c:w:stp")) != -1;) {
        cycles = option == 'c' ? strtoul(optarg, NULL, 10) : cycles;
        smaps |= option == 's';
        twice |= option == 't';
        waits |= option == 'p';
        if (option == 'w')
            sscanf(optarg, "%lu,%lu", &wrappers, &wrapper_count);
    }
    for (unsigned long cycle = 0; cycle < cycles; cycle++)
        for (int i = optind; i < argc; i++)
            dlclose(open_library(argv[i]));
    if (cycles)
        printf("%d %d\n", read_lines("/proc/self/maps", NULL), count_descriptors());

    for (int i = optind; i < argc; i++) {
        struct link_map *library = open_library(argv[i]);
        if (twice)
            run_init_again(library);
        for (unsigned long n = 0; n < wrapper_count; n++)
            mock_save((const char *)library->l_addr + wrappers + 24 * n);
        int (*answer)(void) = (int (*)(void))dlsym(library, "sample_answer");
        if (answer)
            printf("%d\n", answer());
    }
    if (smaps)
        read_lines("/proc/self/smaps", stdout);
    if (waits && !fclose(stdout))
        while (getchar() != EOF)
            continue;
    return 0;
}
