/* One reservation holds all of a library's containers: first what the loader writes or pieces together,
 * then the packs that are mapped whole. So offsets from a header to its code are positive, and one munmap
 * releases everything. */
#include "loader.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Copying less than this is quicker than a mapping of its own. */
static const uint64_t SMALLEST_MAPPED_RUN = 32 << 10;
/* Each run costs two of the 65,530 mappings that a process may have. */
static const size_t MAX_MAPPED_RUNS = 4096;

bool region_should_map(uint64_t size)
{
    return size >= SMALLEST_MAPPED_RUN && size >= 2 * (uint64_t)getpagesize();
}

/* How far to advance so that memory and file have the same page offset. */
uint64_t region_gap_to_map(uint64_t position, uint64_t file_offset)
{
    return (file_offset - position) % getpagesize();
}

void region_put(struct region *region, const void *bytes, uint64_t size)
{
    if (region->base)
        memcpy(region->base + region->position, bytes, size);
    region->position += size;
}

void region_put_number(struct region *region, uint64_t value, size_t size)
{
    region_put(region, &value, size);
}

static bool map_at(unsigned char *address, uint64_t size, const struct pack *pack, uint64_t offset)
{
    return mmap(address, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, pack->fd, offset) != MAP_FAILED;
}

/* Appends bytes of a pack: whole pages by mapping where they line up, and the rest by reading. */
void region_put_run(struct region *region, struct pack *pack, uint64_t offset, uint64_t size)
{
    const uint64_t start = region->position, page_size = getpagesize();
    region->position += size;
    if (!region->base || region->failed)
        return;
    unsigned char *to = region->base + start;
    uint64_t head = size, middle = 0;
    if (region_should_map(size) && !region_gap_to_map(start, offset) && region->mapped_runs < MAX_MAPPED_RUNS) {
        head = align_up(start, page_size) - start;
        middle = (size - head) / page_size * page_size;
        region->mapped_runs++;
    }
    if ((middle && !map_at(to + head, middle, pack, offset + head)) || !read_exactly(pack->fd, to, head, offset)
        || !read_exactly(pack->fd, to + head + middle, size - head - middle, offset + head + middle))
        region->failed = pack;
}

/* Ends the measuring pass and starts the writing one. */
bool region_reserve(struct region *region, struct packs *packs)
{
    /* HIP reads 4096 bytes at a bundle's start, however short its table is. */
    const uint64_t written = align_up(region->position + CODE_ALIGNMENT, getpagesize());
    uint64_t size = written;
    for (struct pack *pack = packs->list; pack < packs->list + packs->count; pack++) {
        pack->region_offset = size;
        size += pack->mapped_whole ? align_up(pack->header.file_size, getpagesize()) : 0;
    }
    void *base = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (base == MAP_FAILED)
        return false;
    *region = (struct region){.base = base, .size = size};
    if (mprotect(base, written, PROT_READ | PROT_WRITE))
        return false;
    /* Only the edges of most runs are written, and a huge page would make 2 MiB private for each. */
    madvise(base, written, MADV_NOHUGEPAGE);
    for (struct pack *pack = packs->list; pack < packs->list + packs->count; pack++)
        if (pack->mapped_whole && !map_at(region->base + pack->region_offset, pack->header.file_size, pack, 0))
            region->failed = pack;
    return true;
}

void region_seal(struct region *region)
{
    mprotect(region->base, region->size, PROT_READ);
}

void region_release(struct region *region)
{
    if (region->base)
        munmap(region->base, region->size);
    *region = (struct region){0};
}
