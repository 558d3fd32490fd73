/* Choosing each container's entries from the installed packs, and laying all containers out. */
#include "loader.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define COMPARE(a, b) \
    if ((a) != (b))   \
    return (a) < (b) ? -1 : 1

static int by_key(const struct item *a, const struct item *b)
{
    COMPARE(a->piece->container, b->piece->container);
    COMPARE(a->entry->kind, b->entry->kind);
    COMPARE(a->entry->occurrence, b->entry->occurrence);
    COMPARE(a->entry->id_size, b->entry->id_size);
    return memcmp(a->pack->strings + a->entry->id_offset, b->pack->strings + b->entry->id_offset, a->entry->id_size);
}

/* Of equal entries the one from the fullest piece comes first: that piece may be the whole container. */
static int by_key_then_preference(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    int order = by_key(a, b);
    COMPARE(order, 0);
    COMPARE(b->piece->entry_count, a->piece->entry_count);
    COMPARE(a->pack, b->pack);
    return 0;
}

static int by_original_order(const void *left, const void *right)
{
    const struct item *a = left, *b = right;
    COMPARE(a->piece->container, b->piece->container);
    COMPARE(a->entry->sort_key, b->entry->sort_key);
    return by_key(a, b);
}

/* Every installed entry once, by container and in the original order. */
static struct item *choose_items(struct packs *packs, size_t *count)
{
    size_t total = 0;
    for (size_t i = 0; i < packs->count; i++)
        total += packs->list[i].header.entry_count;
    struct item *items = calloc(total + 1, sizeof *items), *next = items;
    if (!items)
        return NULL;
    for (struct pack *pack = packs->list; pack < packs->list + packs->count; pack++) {
        const struct entry *entry = pack->entries;
        for (const struct piece *piece = pack->pieces; piece < pack->pieces + pack->header.piece_count; piece++)
            for (uint32_t i = 0; i < piece->entry_count; i++)
                *next++ = (struct item){pack, piece, entry++};
        pack->mapped_whole = false;
    }
    qsort(items, total, sizeof *items, by_key_then_preference);
    *count = 0;
    for (size_t i = 0; i < total; i++)
        if (!*count || by_key(&items[*count - 1], &items[i]))
            items[(*count)++] = items[i];
    qsort(items, *count, sizeof *items, by_original_order);
    return items;
}

static void put_containers(struct region *region, const struct descriptor *descriptor, const struct item *items,
                           size_t count, uintptr_t *containers)
{
    size_t end = 0;
    for (uint32_t number = 0; number < descriptor->container_count; number++) {
        size_t first = end;
        while (end < count && items[end].piece->container == number)
            end++;
        containers[number] = (uintptr_t)region->base + put_container(region, descriptor, number, items + first, end - first);
        if (region->base)
            explain("container %u: %zu entries at %#lx", number, end - first, (unsigned long)containers[number]);
    }
}

static bool try_lay_out(struct region *region, const struct descriptor *descriptor, struct packs *packs,
                        uintptr_t *containers)
{
    size_t count;
    struct item *items = choose_items(packs, &count);
    if (!items)
        return false;
    put_containers(region, descriptor, items, count, containers);
    bool reserved = !region->failed && region_reserve(region, packs);
    if (reserved)
        put_containers(region, descriptor, items, count, containers);
    free(items);
    return reserved && !region->failed;
}

/* Gives up packs one by one if it must: a library with fewer GPUs is better than one that cannot load. */
bool lay_out(struct region *region, const struct descriptor *descriptor, struct packs *packs, uintptr_t *containers)
{
    errno = EIO;
    while (!try_lay_out(region, descriptor, packs, containers)) {
        int error = errno;
        struct pack *failed = region->failed;
        region_release(region);
        if (!packs->count)
            return false;
        struct pack *last = &packs->list[--packs->count];
        failed = failed ? failed : last;
        warn_user("skipping %s: %s", failed->path, strerror(error));
        pack_close(failed);
        memmove(failed, failed + 1, (last - failed) * sizeof *failed);
    }
    region_seal(region);
    return true;
}
