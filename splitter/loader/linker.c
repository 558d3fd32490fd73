/* What the loader asks of the dynamic linker. It goes by addresses, so any file may have any name. */
#include "loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* Before glibc 2.34 these are in libdl, which a process that can open libraries has loaded. Asking for their first
 * versions lets one build of the loader run on both sides of that change. */
#pragma weak dlopen
#pragma weak dladdr1
#pragma weak dlinfo
#if __GLIBC_PREREQ(2, 34) && defined(__x86_64__)
__asm__(".symver dlopen, dlopen@GLIBC_2.2.5\n.symver dladdr1, dladdr1@GLIBC_2.3.3\n.symver dlinfo, dlinfo@GLIBC_2.3.3");
#elif __GLIBC_PREREQ(2, 34) && defined(__aarch64__)
__asm__(".symver dlopen, dlopen@GLIBC_2.17\n.symver dladdr1, dladdr1@GLIBC_2.17\n.symver dlinfo, dlinfo@GLIBC_2.17");
#endif

struct lookup {
    uintptr_t address;
    size_t visited;
    bool in_main_namespace;
    struct host *found;
};

/* The dynamic linker holds a lock meanwhile that fork does not release, so this only compares numbers. */
static int match_object(struct dl_phdr_info *object, size_t size, void *data)
{
    struct lookup *lookup = data;
    struct host host;
    (void)size;
    const bool is_first = !lookup->visited++;
    if (lookup->address && lookup->address < object->dlpi_addr && !is_first)
        return 0;
    host_from_object(&host, object);
    host.is_program = is_first && !*host.path;
    host.in_main_namespace = lookup->in_main_namespace |= host.is_program;
    if (lookup->address ? !host_has(&host, lookup->address - host.base, 1) : !host.is_program)
        return !lookup->address;
    *lookup->found = host;
    return 1;
}

bool find_host(uintptr_t address, struct host *host)
{
    *host = (struct host){0};
    dl_iterate_phdr(match_object, &(struct lookup){.address = address, .found = host});
    if (host->is_program && getauxval(AT_EXECFN))
        host->path = (const char *)getauxval(AT_EXECFN);
    return host->segments;
}

/* An earlier constructor may have changed directory. The dynamic linker remembers the one that it started from. */
const char *path_as_opened(const struct host *host, struct arena *arena)
{
    if (*host->path == '/' || host->is_program || !dladdr1 || !dlinfo)
        return host->path;
    char *origin = arena_take(arena, 2 * PATH_MAX + 2);
    void *library;
    Dl_info unused;
    /* From a directory that has no name it remembers nothing, and dlinfo does not check for that. */
    if (!origin || !getcwd(origin, PATH_MAX) || !dladdr1(host->descriptor, &unused, &library, RTLD_DL_LINKMAP)
        || dlinfo(library, RTLD_DI_ORIGIN, origin))
        return host->path;
    const char *path = arena_text(arena, "%s/%s", origin, file_name(host->path));
    return path ? path : host->path;
}

void keep_loader_open(void)
{
    struct host loader;
    if (dlopen && find_host((uintptr_t)keep_loader_open, &loader))
        dlopen(loader.path, RTLD_LAZY | RTLD_NOLOAD);
}
