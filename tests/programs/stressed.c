/* stressed MODE LIBRARY...
 *
 * Opens the libraries as an unusual process would. Exit status: 0 all opened, 1 not.
 *   deepbind    with RTLD_DEEPBIND
 *   namespaces  each in 40 namespaces, one after the other
 *   stack       in a thread with 32 KiB of stack
 *   fork        the first in a thread, and the second in a child that is forked meanwhile
 *   mappings    and prints how many mappings that took
 *   space       and prints how many pages of address space that took
 *   starved     with no address space left beyond STARVED_KIB more
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static atomic_bool holds_first_read, read_is_held;

/* A slow disk, for the loader. */
ssize_t pread(int fd, void *buffer, size_t size, off_t offset)
{
    if (atomic_exchange(&holds_first_read, 0))
        for (read_is_held = 1; read_is_held;)
            usleep(1000);
    return syscall(SYS_pread64, fd, buffer, size, offset);
}

static void *opened(void *library)
{
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        exit(1);
    }
    return library;
}

static void *open_now(void *path)
{
    return opened(dlopen(path, RTLD_NOW));
}

static int fork_during_attach(char *first, char *second)
{
    pthread_t thread;
    int status;
    holds_first_read = 1;
    pthread_create(&thread, NULL, open_now, first);
    while (!read_is_held)
        usleep(1000);
    if (!fork()) {
        alarm(20);
        _exit(!open_now(second));
    }
    wait(&status);
    unsetenv("DUMP_DIR");
    read_is_held = 0;
    pthread_join(thread, NULL);
    return !!status;
}

static void open_on_small_stack(char *path)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (pthread_attr_setstacksize(&attributes, 32 << 10) || pthread_create(&thread, &attributes, open_now, path))
        exit(1);
    pthread_join(thread, NULL);
}

static long mappings(void)
{
    FILE *file = fopen("/proc/self/maps", "r");
    long lines = 0;
    for (int c; (c = getc(file)) != EOF;)
        lines += c == '\n';
    fclose(file);
    return lines;
}

static long pages(void)
{
    FILE *file = fopen("/proc/self/statm", "r");
    long count;
    if (fscanf(file, "%ld", &count) != 1)
        exit(1);
    fclose(file);
    return count;
}

#define MODE(name) !strcmp(argv[1], name)

int main(int argc, char **argv)
{
    if (MODE("fork"))
        return fork_during_attach(argv[2], argv[3]);
    const long mappings_before = mappings(), pages_before = pages();
    if (MODE("starved")) {
        const rlim_t most = pages_before * getpagesize() + (atol(getenv("STARVED_KIB")) << 10);
        setrlimit(RLIMIT_AS, &(struct rlimit){most, most});
    }
    for (int i = 2; i < argc; i++)
        if (MODE("namespaces"))
            for (int round = 0; round < 40; round++) {
                dlclose(opened(dlmopen(LM_ID_NEWLM, argv[i], RTLD_NOW)));
                unsetenv("DUMP_DIR");
            }
        else if (MODE("stack"))
            open_on_small_stack(argv[i]);
        else
            opened(dlopen(argv[i], RTLD_NOW | (MODE("deepbind") ? RTLD_DEEPBIND : 0)));
    if (MODE("mappings") || MODE("namespaces"))
        printf("%ld\n", mappings() - mappings_before);
    if (MODE("space"))
        printf("%ld\n", pages() - pages_before);
    return 0;
}
