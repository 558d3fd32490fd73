/* The entry points, and the list of libraries that were attached. */
#include "loader.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

/* One for each identity and address. It outlives its library, so that hints are given once. */
struct attachment {
    struct attachment *next;
    uint8_t identity[IDENTITY_SIZE];
    const struct descriptor *descriptor;
    uintptr_t base;
    struct region region;
    bool loaded;
};

static struct attachment *attachments;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

struct search {
    /* An address in the caller, or 0 for the main program. */
    uintptr_t caller;
    size_t visited;
    struct host found;
};

static int find_caller(struct dl_phdr_info *object, size_t size, void *data)
{
    struct search *search = data;
    struct host host;
    (void)size;
    host_from_object(&host, object);
    host.is_program = !search->visited++ && !*host.path;
    if (search->caller ? !host_has(&host, search->caller - host.base, 1) : !host.is_program)
        return !search->caller;
    if (host.is_program && getauxval(AT_EXECFN))
        host.path = (const char *)getauxval(AT_EXECFN);
    host.descriptor = host_find_descriptor(&host);
    search->found = host;
    return 1;
}

static int mark_loaded(struct dl_phdr_info *object, size_t size, void *data)
{
    struct host host;
    (void)size, (void)data;
    host_from_object(&host, object);
    for (struct attachment *a = attachments; a; a = a->next)
        if (a->region.base && a->base == host.base && a->descriptor == host_find_descriptor(&host))
            a->loaded = !memcmp(a->identity, a->descriptor->identity, IDENTITY_SIZE);
    return 0;
}

/* Nothing runs at dlclose, so each attach cleans up after the libraries that have gone since the last. */
static void release_unloaded(const struct host *arriving)
{
    for (struct attachment *a = attachments; a; a = a->next)
        a->loaded = false;
    dl_iterate_phdr(mark_loaded, NULL);
    for (struct attachment *a = attachments; a; a = a->next)
        if (!a->loaded || a->descriptor == arriving->descriptor)
            region_release(&a->region);
}

static struct attachment *attachment_for(const struct descriptor *descriptor, bool *first_time)
{
    *first_time = true;
    for (struct attachment *a = attachments; a; a = a->next) {
        if (memcmp(a->identity, descriptor->identity, IDENTITY_SIZE))
            continue;
        *first_time = false;
        if (!a->region.base)
            return a;
    }
    struct attachment *a = calloc(1, sizeof *a);
    if (a) {
        memcpy(a->identity, descriptor->identity, IDENTITY_SIZE);
        a->next = attachments;
        attachments = a;
    }
    return a;
}

static void attach(const struct host *host)
{
    const char *fault = host_descriptor_fault(host);
    if (fault) {
        warn_user("%s: cannot load its GPU code: %s", host->path, fault);
        return;
    }
    if (!host_has_old_pointers(host))
        return;
    release_unloaded(host);

    bool first_time;
    struct attachment *attachment = attachment_for(host->descriptor, &first_time);
    struct packs *packs = calloc(1, sizeof *packs);
    uintptr_t *containers = calloc(host->descriptor->container_count, sizeof *containers);
    bool attached = false;
    if (attachment && packs && containers) {
        attachment->descriptor = host->descriptor;
        attachment->base = host->base;
        find_packs(host, packs);
        attached = lay_out(&attachment->region, host->descriptor, packs, containers) && host_repoint(host, containers);
        if (attached && first_time)
            hint_missing_packages(host, packs);
    }
    if (attached)
        explain("%s: %u containers from %zu packs", host->path, host->descriptor->container_count, packs->count);
    else
        warn_user("%s: cannot load its GPU code: %s", host->path, strerror(errno));
    for (size_t i = 0; packs && i < packs->count; i++)
        pack_close(&packs->list[i]);
    free(packs);
    free(containers);
}

static void attach_object_at(uintptr_t caller)
{
    int saved_errno = errno, cancel_state;
    struct search search = {.caller = caller};
    dl_iterate_phdr(find_caller, &search);
    if (search.found.descriptor) {
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
        pthread_mutex_lock(&lock);
        attach(&search.found);
        pthread_mutex_unlock(&lock);
        pthread_setcancelstate(cancel_state, NULL);
    }
    errno = saved_errno;
}

/* A split library's _init calls this in place of __gmon_start__, before its constructors. */
__attribute__((visibility("default"), noinline)) void archsplit_attach(void)
{
    attach_object_at((uintptr_t)__builtin_return_address(0));
}

/* Programs need not have that hook. Their constructors run after this one. */
__attribute__((constructor)) static void attach_main_program(void)
{
    attach_object_at(0);
}
