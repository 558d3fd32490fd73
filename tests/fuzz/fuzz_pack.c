/* The libFuzzer target for the loader: reads one or two packs, lays out their containers and reads those back.
 * Two packs are given one after the other, and the first one's header says where it ends. */
#include "loader.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { CONTAINERS = 5 };
static const struct shape SHAPES[CONTAINERS] = {
    {FORMAT_BUNDLE, 0, 0, 0},
    {FORMAT_FATBIN, 0, 0, 0},
    {FORMAT_COMPRESSED_BUNDLE, 1, METHOD_ZLIB, 0},
    {FORMAT_COMPRESSED_BUNDLE, 2, METHOD_ZSTD, 0},
    {FORMAT_COMPRESSED_BUNDLE, 3, METHOD_ZSTD, 0},
};

static uint64_t number_at(uintptr_t address)
{
    uint64_t value;
    memcpy(&value, (const void *)address, sizeof value);
    return value;
}

static void must_be_readable(const struct region *region, uintptr_t start, uint64_t size)
{
    if (!fits(start - (uintptr_t)region->base, size, region->size))
        abort();
    for (uint64_t at = 0; at < size; at += 512)
        (void)*(volatile const char *)(start + at);
}

static void read_back(const struct region *region, const uintptr_t *containers)
{
    uintptr_t row = containers[0] + 32;
    must_be_readable(region, containers[0], 4096);
    for (uint64_t left = number_at(containers[0] + 24); left; left--, row += 24 + number_at(row + 16))
        must_be_readable(region, containers[0] + number_at(row), number_at(row + 8));
    must_be_readable(region, containers[1], FATBIN_HEADER_SIZE);
    must_be_readable(region, containers[3], (uint32_t)number_at(containers[3] + 8));
    must_be_readable(region, containers[4], number_at(containers[4] + 8));
}

static void add_pack(struct packs *packs, const struct descriptor *descriptor, const uint8_t *data, size_t size)
{
    struct pack *pack = &packs->list[packs->count];
    int fd = memfd_create("pack", 0);
    if (write(fd, data, size) != (ssize_t)size)
        abort();
    if (pack_read(pack, fd, descriptor)) {
        pack_close(pack);
        return;
    }
    pack->path = strdup("fuzzed.pack");
    pack_serves(pack, "gfx900");
    packs->count++;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct packs packs;
    struct pack_header header;
    if (size < sizeof header)
        return 0;
    memcpy(&header, data, sizeof header);
    struct descriptor *descriptor = calloc(1, sizeof *descriptor + CONTAINERS * sizeof(struct slot));
    memcpy(descriptor->identity, header.identity, IDENTITY_SIZE);
    descriptor->container_count = CONTAINERS;
    for (int i = 0; i < CONTAINERS; i++)
        descriptor->slots[i].shape = SHAPES[i];

    size_t first = header.file_size < size ? header.file_size : size;
    add_pack(&packs, descriptor, data, first);
    add_pack(&packs, descriptor, data + first, size - first);
    struct region region = {0};
    uintptr_t containers[CONTAINERS];
    if (lay_out(&region, descriptor, &packs, containers))
        read_back(&region, containers);
    region_release(&region);
    while (packs.count)
        pack_close(&packs.list[--packs.count]);
    free(descriptor);
    return 0;
}
