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

static bool is_in_original_order(const struct item *items, size_t count)
{
    for (size_t i = 1; i < count; i++)
        if (by_original_order(&items[i - 1], &items[i]) >= 0)
            return false;
    return true;
}

/* Every installed entry once, by container and in the original order. */
static struct item *choose_items(struct packs *packs, size_t *count, struct arena *arena)
{
    size_t total = 0;
    for (size_t i = 0; i < packs->count; i++)
        total += packs->list[i].header.entry_count;
    struct item *items = arena_take(arena, total * sizeof *items), *next = items;
    if (!items)
        return NULL;
    for (struct pack *pack = packs->list; pack < packs->list + packs->count; pack++) {
        const struct entry *entry = pack->entries;
        for (const struct piece *piece = pack->pieces; piece < pack->pieces + pack->header.piece_count; piece++)
            for (uint32_t i = 0; i < piece->entry_count; i++)
                *next++ = (struct item){pack, piece, entry++};
    }
    /* With one family, the usual case, there is nothing to choose. */
    *count = total;
    if (packs->count == 1 && is_in_original_order(items, total))
        return items;
    qsort(items, total, sizeof *items, by_key_then_preference);
    *count = 0;
    for (size_t i = 0; i < total; i++)
        if (!*count || by_key(&items[*count - 1], &items[i]))
            items[(*count)++] = items[i];
    qsort(items, *count, sizeof *items, by_original_order);
    return items;
}

/* The containers from `first` up to `end`, and all the library's items. */
struct batch {
    uint32_t first, end;
    const struct item *items;
    size_t count;
    uint64_t smallest_run;
};

/* Returns the end of the containers that would fit the hole. */
static uint32_t put_containers(struct region *region, struct layout *layout, struct batch batch)
{
    uint32_t fitting = batch.first;
    size_t end = 0;
    for (uint32_t number = 0; number < batch.end; number++) {
        const size_t first = end;
        while (end < batch.count && batch.items[end].piece->container == number)
            end++;
        if (number < batch.first)
            continue;
        const uint64_t offset = put_container(region, layout, number, batch.items + first, end - first);
        layout->containers[number] = (uintptr_t)region->base + offset;
        if (region->base)
            explain("container %u: %zu entries at %p", number, end - first, (void *)layout->containers[number]);
        if (region_size(region) <= layout->hole.size)
            fitting = number + 1;
    }
    return fitting;
}

static uint32_t measure(struct region *region, struct layout *layout, struct batch batch)
{
    *region = (struct region){.smallest_run = batch.smallest_run};
    for (size_t i = 0; i < layout->packs->count; i++)
        layout->packs->list[i].mapped_whole = false;
    return put_containers(region, layout, batch);
}

/* An area of size 0 is reserved first. */
static bool place(struct region *region, struct layout *layout, struct batch batch, struct area *area)
{
    if (batch.first == batch.end)
        return true;
    measure(region, layout, batch);
    if (!area->size && !area_reserve(area, region_size(region)))
        return false;
    if (!region_start_writing(region, layout->packs, area->start))
        return false;
    put_containers(region, layout, batch);
    region_seal(region);
    layout->mapped_runs += region->mapped_runs;
    return !region->failed;
}

/* The hole takes as many containers as it can, because it costs no address space and goes with its library. */
static bool try_lay_out(struct region *region, struct layout *layout, struct arena *arena)
{
    struct batch all = {.end = layout->descriptor->container_count, .smallest_run = SMALLEST_RUN};
    *region = (struct region){0};
    layout->mapped_runs = 0;
    if (!(all.items = choose_items(layout->packs, &all.count, arena)))
        return false;
    layout->items = all.items;
    layout->item_count = all.count;
    uint32_t fitting = measure(region, layout, all);
    /* The mappings go to the longest runs, where they save the most copying. */
    while (region->mapped_runs > layout->most_runs) {
        all.smallest_run += all.smallest_run / 2;
        fitting = measure(region, layout, all);
    }
    struct batch inside = all, outside = all;
    inside.end = outside.first = fitting;
    return !region->failed && place(region, layout, inside, &layout->hole)
           && place(region, layout, outside, &layout->reservation);
}

static void give_up_pack(struct packs *packs, struct pack *failed, int error)
{
    struct pack *last = &packs->list[--packs->count];
    failed = failed ? failed : last;
    warn_user("skipping %s: %s", failed->path, strerror(error));
    packs->incomplete = true;
    pack_close(failed);
    memmove(failed, failed + 1, (last - failed) * sizeof *failed);
}

/* If it must, it copies in place of mapping, and then gives up packs: fewer GPUs are better than none. */
bool lay_out(struct layout *layout, struct arena *arena)
{
    for (struct region region; errno = EIO, !try_lay_out(&region, layout, arena);) {
        const int error = errno;
        area_release(&layout->reservation);
        area_clear(layout->hole);
        errno = error;
        if (layout->mapped_runs && layout->most_runs)
            layout->most_runs = 0;
        else if (layout->packs->count)
            give_up_pack(layout->packs, region.failed, error);
        else
            return false;
    }
    return true;
}
