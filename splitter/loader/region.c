/* A region holds some of a library's containers: first what the loader writes or pieces together, then the packs that
 * are mapped whole. So offsets from a header to its code are positive. */
#include "loader.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const int ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

bool region_should_map(const struct region *region, uint64_t size)
{
    return size >= region->smallest_run && size >= 2 * (uint64_t)getpagesize();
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
    uint64_t head = size, middle = 0;
    region->position += size;
    if (region_should_map(region, size) && !region_gap_to_map(start, offset)) {
        head = align_up(start, page_size) - start;
        middle = (size - head) / page_size * page_size;
        region->mapped_runs++;
    }
    if (!region->base || region->failed)
        return;
    unsigned char *to = region->base + start;
    if ((middle && !map_at(to + head, middle, pack, offset + head)) || !read_exactly(pack->fd, to, head, offset)
        || !read_exactly(pack->fd, to + head + middle, size - head - middle, offset + head + middle))
        region->failed = pack;
}

uint64_t region_whole_pack(struct region *region, struct pack *pack)
{
    if (!pack->mapped_whole)
        region->packs_size += align_up(pack->header.file_size, getpagesize());
    pack->mapped_whole = true;
    return pack->region_offset;
}

/* HIP reads 4096 bytes at a bundle's start, however short its table is. */
static uint64_t written_size(const struct region *region)
{
    return align_up(region->position + CODE_ALIGNMENT, getpagesize());
}

uint64_t region_size(const struct region *region)
{
    return written_size(region) + region->packs_size;
}

/* Ends the measuring pass and starts the writing one. */
bool region_start_writing(struct region *region, struct packs *packs, unsigned char *base)
{
    uint64_t offset = written_size(region);
    if (mmap(base, offset, PROT_READ | PROT_WRITE, ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED)
        return false;
    /* Only the edges of most runs are written, and a huge page would make 2 MiB private for each. */
    madvise(base, offset, MADV_NOHUGEPAGE);
    *region = (struct region){.base = base, .smallest_run = region->smallest_run};
    for (struct pack *pack = packs->list; pack < packs->list + packs->count; pack++) {
        pack->region_offset = offset;
        if (pack->mapped_whole && !map_at(base + offset, pack->header.file_size, pack, 0))
            region->failed = pack;
        offset += pack->mapped_whole ? align_up(pack->header.file_size, getpagesize()) : 0;
    }
    return true;
}

void region_seal(struct region *region)
{
    mprotect(region->base, written_size(region), PROT_READ);
}

bool area_reserve(struct area *area, uint64_t size)
{
    void *start = mmap(NULL, size, PROT_NONE, ANONYMOUS, -1, 0);
    if (start != MAP_FAILED)
        *area = (struct area){start, size};
    return start != MAP_FAILED;
}

/* Unmapped, part of a hole could go to someone else, who would lose it at dlclose. */
void area_clear(struct area area)
{
    if (area.size)
        mmap(area.start, area.size, PROT_NONE, ANONYMOUS | MAP_FIXED, -1, 0);
}

void area_release(struct area *area)
{
    if (area->size)
        munmap(area->start, area->size);
    *area = (struct area){0};
}
