/* Putting blobs back at their old addresses. The host reaches them by address, so nothing is repointed. */
#include "loader.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Blobs that follow each other both in memory and in one pack. */
struct run {
    const struct pack *pack;
    uint64_t address, offset, size;
};

static struct run run_of(const struct descriptor *descriptor, const struct item *item)
{
    const struct blob *blob = descriptor_blob(descriptor, item->piece->container);
    return (struct run){item->pack, blob->address, item->piece->offset, blob->size};
}

/* Takes the next run from the items, which are by rising address. */
static struct run take_run(const struct descriptor *descriptor, const struct item **next, const struct item *end)
{
    struct run run = run_of(descriptor, (*next)++);
    for (; *next < end; ++*next) {
        const struct run following = run_of(descriptor, *next);
        if (following.pack != run.pack || following.address != run.address + run.size
            || following.offset != run.offset + run.size)
            break;
        run.size += following.size;
    }
    return run;
}

static bool is_mapped(struct run run, uint64_t smallest_run)
{
    const uint64_t page_size = getpagesize();
    return run.size >= smallest_run && run.size >= 2 * page_size && (run.address - run.offset) % page_size == 0;
}

/* A page at a time, since the protection can differ from one to the next. */
static bool copy(const struct host *host, struct run run, unsigned char *page)
{
    const uint64_t page_size = getpagesize();
    for (uint64_t done = 0, size; done < run.size; done += size) {
        size = page_size - (run.address + done) % page_size;
        size = size < run.size - done ? size : run.size - done;
        if (!read_exactly(run.pack->fd, page, size, run.offset + done)
            || !host_write(host, run.address + done, page, size))
            return false;
    }
    return true;
}

/* The pages at its ends also hold other data, so those parts are copied. */
static bool map(const struct host *host, struct run run, unsigned char *page)
{
    const uint64_t page_size = getpagesize();
    const uint64_t head = align_up(run.address, page_size) - run.address;
    const uint64_t middle = (run.size - head) / page_size * page_size, tail = head + middle;
    const int protection = host_protection(host, run.address + head) & ~PROT_EXEC;
    void *start = (void *)(host->base + run.address + head);
    return mmap(start, middle, protection, MAP_PRIVATE | MAP_FIXED, run.pack->fd, run.offset + head) != MAP_FAILED
           && copy(host, (struct run){run.pack, run.address, run.offset, head}, page)
           && copy(host, (struct run){run.pack, run.address + tail, run.offset + tail, run.size - tail}, page);
}

static size_t count_mapped(const struct descriptor *descriptor, const struct item *next, const struct item *end,
                           uint64_t smallest_run)
{
    size_t count = 0;
    while (next < end)
        count += is_mapped(take_run(descriptor, &next, end), smallest_run);
    return count;
}

size_t put_blobs(const struct host *host, const struct layout *layout, size_t most_runs, struct arena *arena)
{
    const struct descriptor *descriptor = host->descriptor;
    const struct item *next = layout->items, *end = next + layout->item_count;
    while (next < end && next->piece->container < descriptor->container_count)
        next++;
    uint64_t smallest_run = SMALLEST_RUN;
    while (count_mapped(descriptor, next, end, smallest_run) > most_runs)
        smallest_run += smallest_run / 2;

    unsigned char *page = next < end ? arena_take(arena, getpagesize()) : NULL;
    size_t mapped = 0, failed = 0;
    int error = 0;
    while (next < end) {
        const struct run run = take_run(descriptor, &next, end);
        errno = page ? EIO : ENOMEM;
        if (page && is_mapped(run, smallest_run) && map(host, run, page))
            mapped++;
        else if ((!page || !copy(host, run, page)) && !failed++)
            error = errno;
    }
    if (failed)
        warn_user("%s: cannot load all of its GPU code: %s", host->path, strerror(error));
    explain("%s: %zu runs of embedded code are mapped", host->path, mapped);
    return mapped;
}
