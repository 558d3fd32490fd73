/* The entry points, and the steps of one attach. */
#include "loader.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>

/* Returns why it failed, or NULL. */
static const char *attach(const struct host *host, struct arena *arena)
{
    const struct descriptor *descriptor = host->descriptor;
    const size_t most_runs = ledger_make_room(host), blob_count = descriptor_extension(descriptor)->blob_count;
    struct layout layout = {
        .descriptor = descriptor,
        .hole = host_hole(host),
        .most_runs = blob_count ? most_runs / 2 : most_runs,
        .image_table = host_image_table(host),
    };
    struct packs *packs = layout.packs = arena_take(arena, sizeof *packs);
    layout.containers = arena_take(arena, descriptor->container_count * sizeof *layout.containers);
    if (!packs || !layout.containers)
        return strerror(errno);

    find_packs(host, packs, arena);
    const char *fault = lay_out(&layout, arena) ? NULL : strerror(errno);
    if (!fault && blob_count)
        layout.mapped_runs += put_blobs(host, &layout, most_runs - layout.mapped_runs, arena);
    for (size_t i = 0; i < packs->count; i++)
        pack_close(&packs->list[i]);
    if (fault)
        return fault;
    ledger_enter(host, layout.reservation, layout.mapped_runs);
    explain("%s: %u containers from %zu packs", host->path, descriptor->container_count, packs->count);
    hint_missing_packages(host, packs, arena);
    if (!wrappers_repoint(host, layout.containers))
        warn_user("%s: cannot load all of its GPU code: its descriptor is damaged", host->path);
    return NULL;
}

static void attach_or_empty(const struct host *host)
{
    struct arena arena = {0};
    const char *fault = host_descriptor_fault(host);
    if (!fault && wrappers_are_unattached(host))
        fault = attach(host, &arena);
    arena_release(&arena);
    /* This also catches a descriptor that misplaces the wrappers, and so makes them seem attached. */
    if ((fault || !wrappers_are_in_place(host)) && (wrappers_empty(host) || fault))
        warn_user("%s: cannot load its GPU code: %s", host->path, fault ? fault : "its descriptor is damaged");
}

static void attach_object_at(uintptr_t caller)
{
    int saved_errno = errno, cancel_state;
    struct host host;
    /* Only a split library calls the loader, but any program may have loaded it. */
    if (find_host(caller, &host) && (host_find_descriptor(&host) || caller)) {
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
        attach_or_empty(&host);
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
