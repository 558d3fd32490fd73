/* The libFuzzer target for the loader: reads one or two packs, lays out their containers and reads those back.
 * Two packs are given one after the other, and the first one's header says where it ends. */
#include "loader.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* The blobs follow the containers. They lie in a host that is one writable segment. */
enum { CONTAINERS = 6, BLOBS = 2, BLOB_SIZE = 40000, HOST_SIZE = 128 << 10 };
static const struct shape SHAPES[CONTAINERS] = {
    {FORMAT_BUNDLE, 0, 0, 0},
    {FORMAT_FATBIN, 0, 0, 0},
    {FORMAT_COMPRESSED_BUNDLE, 1, METHOD_ZLIB, 0},
    {FORMAT_COMPRESSED_BUNDLE, 2, METHOD_ZSTD, 0},
    {FORMAT_COMPRESSED_BUNDLE, 3, METHOD_ZSTD, 0},
    {FORMAT_IMAGES, 0, 0, 0},
};

static uint64_t number_at(uintptr_t address)
{
    uint64_t value;
    memcpy(&value, (const void *)address, sizeof value);
    return value;
}

static bool holds(struct area area, uintptr_t start, uint64_t size)
{
    return fits(start - (uintptr_t)area.start, size, area.size);
}

static void must_be_readable(const struct layout *layout, uintptr_t start, uint64_t size)
{
    if (!holds(layout->hole, start, size) && !holds(layout->reservation, start, size))
        abort();
    for (uint64_t at = 0; at < size; at += 512)
        (void)*(volatile const char *)(start + at);
}

static void read_back(const struct layout *layout)
{
    const uintptr_t *containers = layout->containers;
    uintptr_t row = containers[0] + 32;
    must_be_readable(layout, containers[0], 4096);
    for (uint64_t left = number_at(containers[0] + 24); left; left--, row += 24 + number_at(row + 16))
        must_be_readable(layout, containers[0] + number_at(row), number_at(row + 8));
    must_be_readable(layout, containers[1], FATBIN_HEADER_SIZE);
    must_be_readable(layout, containers[3], (uint32_t)number_at(containers[3] + 8));
    must_be_readable(layout, containers[4], number_at(containers[4] + 8));
    const struct image_table *table = (const void *)containers[5];
    for (const struct image *image = table->images; image < table->images + table->count; image++)
        must_be_readable(layout, image->start, image->end - image->start);
}

static void put_blobs_back(const struct layout *layout, struct arena *arena)
{
    void *memory = mmap(NULL, HOST_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    const ElfW(Phdr) segment = {.p_type = PT_LOAD, .p_flags = PF_R | PF_W, .p_memsz = HOST_SIZE};
    const struct host host = {(uintptr_t)memory, &segment, 1, "fuzzed", .descriptor = layout->descriptor};
    put_blobs(&host, layout, layout->most_runs, arena);
    for (size_t at = 0; at < HOST_SIZE; at += 512)
        (void)((volatile const char *)memory)[at];
    munmap(memory, HOST_SIZE);
}

static void add_pack(struct layout *layout, struct arena *arena, const uint8_t *data, size_t size)
{
    struct packs *packs = layout->packs;
    struct pack *pack = &packs->list[packs->count];
    int fd = memfd_create("pack", 0);
    if (write(fd, data, size) != (ssize_t)size)
        abort();
    if (pack_read(pack, fd, layout->descriptor, arena)) {
        pack_close(pack);
        return;
    }
    pack->path = "fuzzed.pack";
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
    const size_t tables = CONTAINERS * sizeof(struct slot) + sizeof(struct extension) + BLOBS * sizeof(struct blob);
    struct descriptor *descriptor = calloc(1, sizeof *descriptor + tables);
    descriptor->version = 2;
    memcpy(descriptor->identity, header.identity, IDENTITY_SIZE);
    descriptor->container_count = CONTAINERS;
    for (int i = 0; i < CONTAINERS; i++)
        descriptor->slots[i].shape = SHAPES[i];
    struct extension *extension = (struct extension *)descriptor_extension(descriptor);
    for (; extension->blob_count < BLOBS; extension->blob_count++)
        extension->blobs[extension->blob_count] = (struct blob){8 + extension->blob_count * BLOB_SIZE, BLOB_SIZE};

    struct arena arena = {0};
    uintptr_t containers[CONTAINERS];
    /* The identity means nothing here, so it chooses the size of the hole and the number of mappings. */
    struct layout layout = {descriptor, &packs, .most_runs = header.identity[1] % 4, .containers = containers};
    layout.image_table = &(const struct image_table){0};
    area_reserve(&layout.hole, header.identity[0] % 64 * getpagesize());
    size_t first = header.file_size < size ? header.file_size : size;
    add_pack(&layout, &arena, data, first);
    add_pack(&layout, &arena, data + first, size - first);
    if (lay_out(&layout, &arena)) {
        read_back(&layout);
        put_blobs_back(&layout, &arena);
    }
    area_release(&layout.hole);
    area_release(&layout.reservation);
    arena_release(&arena);
    while (packs.count)
        pack_close(&packs.list[--packs.count]);
    free(descriptor);
    return 0;
}
