/* Writing one container from its installed entries. Every format is joined by concatenation.
 * Each function runs twice, first to measure, and returns the container's offset in the region. */
#include "loader.h"

#include <errno.h>
#include <string.h>

enum { BUNDLE_HEADER_SIZE = 32, BUNDLE_ROW_SIZE = 24, ADLER_MODULUS = 65521 };
enum { ZSTD_SKIP_HEADER_SIZE = 8 };

static uint64_t file_offset(const struct item *item)
{
    return item->piece->offset + item->entry->offset;
}

/* Fatbins. Only what nvprune would write: the header, then the entries in order with no gaps. */

static size_t run_length(const struct item *items, size_t count, uint64_t *size)
{
    size_t length = 1;
    *size = items->entry->size;
    while (length < count && items[length].pack == items->pack && file_offset(&items[length]) == file_offset(items) + *size)
        *size += items[length++].entry->size;
    return length;
}

static uint64_t put_fatbin(struct region *region, const struct item *items, size_t count)
{
    uint64_t total = 0, longest = 0, gap = 0, size;
    region->position = align_up(region->position, 8);
    for (size_t i = 0, length; i < count; i += length, total += size) {
        length = run_length(items + i, count - i, &size);
        if (length == count && count == items->piece->entry_count)
            return region_whole_pack(region, items->pack) + items->piece->offset;
        if (size > longest) {
            longest = size;
            gap = region_gap_to_map(region->position + FATBIN_HEADER_SIZE + total, file_offset(&items[i]));
        }
    }
    if (region_should_map(region, longest) && gap % 8 == 0)
        region->position += gap;

    const uint64_t start = region->position;
    region_put(region, FATBIN_START, 8);
    region_put_number(region, total, 8);
    for (size_t i = 0, length; i < count; i += length) {
        length = run_length(items + i, count - i, &size);
        region_put_run(region, items[i].pack, file_offset(&items[i]), size);
    }
    return start;
}

/* Plain bundles. Only the table is written; its offsets reach into the mapped packs. */

static void put_table_header(struct region *region, size_t count)
{
    region_put(region, BUNDLE_MAGIC, sizeof BUNDLE_MAGIC - 1);
    region_put_number(region, count, 8);
}

static void put_table_row(struct region *region, const struct item *item, uint64_t offset)
{
    region_put_number(region, offset, 8);
    region_put_number(region, item->entry->size, 8);
    region_put_number(region, item->entry->id_size, 8);
    region_put(region, item->pack->strings + item->entry->id_offset, item->entry->id_size);
}

static uint64_t put_bundle(struct region *region, const struct item *items, size_t count)
{
    const uint64_t start = region->position = align_up(region->position, 8);
    put_table_header(region, count);
    for (const struct item *item = items; item < items + count; item++)
        if (item->entry->size)
            put_table_row(region, item, region_whole_pack(region, item->pack) + file_offset(item) - start);
        else
            put_table_row(region, item, CODE_ALIGNMENT);
    return start;
}

/* Compressed bundles. The table goes in uncompressed, and each pack's compressed piece follows it. */

struct frames {
    size_t count;
    const struct item *first_item[MAX_PACKS];
    uint64_t plain_offset[MAX_PACKS];
    uint64_t table_size, plain_size;
};

static size_t frame_of(const struct frames *frames, const struct item *item)
{
    size_t index = 0;
    while (index < frames->count && frames->first_item[index]->piece != item->piece)
        index++;
    return index;
}

static void list_frames(struct frames *frames, const struct item *items, size_t count)
{
    uint64_t table_size = BUNDLE_HEADER_SIZE;
    for (size_t i = 0; i < count; i++)
        table_size += BUNDLE_ROW_SIZE + items[i].entry->id_size;
    frames->plain_size = frames->table_size = align_up(table_size, CODE_ALIGNMENT);
    frames->count = 0;
    for (const struct item *item = items; item < items + count; item++)
        if (item->entry->size && frame_of(frames, item) == frames->count) {
            frames->first_item[frames->count] = item;
            frames->plain_offset[frames->count++] = frames->plain_size;
            frames->plain_size += item->piece->plain_size;
        }
}

static uint64_t fnv1a(uint64_t hash, const void *bytes, size_t size)
{
    for (const unsigned char *byte = bytes; size--; byte++)
        hash = (hash ^ *byte) * 0x100000001b3;
    return hash;
}

static uint32_t adler32(const unsigned char *bytes, size_t size)
{
    uint32_t low = 1, high = 0;
    for (size_t i = 0; i < size; i++) {
        low = (low + bytes[i]) % ADLER_MODULUS;
        high = (high + low) % ADLER_MODULUS;
    }
    return high << 16 | low;
}

static uint32_t adler32_join(uint32_t first, uint32_t second, uint64_t second_size)
{
    uint64_t carried = (first & 0xffff) + ADLER_MODULUS - 1;
    uint64_t low = (carried + (second & 0xffff)) % ADLER_MODULUS;
    uint64_t high = ((first >> 16) + (second >> 16) + second_size % ADLER_MODULUS * carried) % ADLER_MODULUS;
    return (uint32_t)(high << 16 | low);
}

/* Starts a stream with one stored block of `size` bytes. */
static void put_stored_block_header(struct region *region, int method, uint64_t size)
{
    if (method == METHOD_ZSTD) {
        region_put(region, "\x28\xb5\x2f\xfd\xa0", 5);
        region_put_number(region, size, 4);
        region_put_number(region, size << 3 | 1, 3);
    } else {
        region_put(region, "\x78\x9c\x00", 3);
        region_put_number(region, size, 2);
        region_put_number(region, ~size, 2);
    }
}

static void put_frame(struct region *region, int method, const struct item *item)
{
    const struct piece *piece = item->piece;
    /* Decoders pass over a skippable frame, so one can shift the next to where it can be mapped. */
    if (method == METHOD_ZSTD && region_should_map(region, piece->size)) {
        uint64_t gap = region_gap_to_map(region->position + ZSTD_SKIP_HEADER_SIZE, piece->offset);
        region_put(region, "\x50\x2a\x4d\x18", 4);
        region_put_number(region, gap, 4);
        region->position += gap;
    }
    region_put_run(region, item->pack, piece->offset, piece->size);
}

static uint64_t put_compressed_bundle(struct region *region, const struct descriptor *descriptor, uint32_t number,
                                      const struct item *items, size_t count)
{
    const struct shape shape = descriptor->slots[number].shape;
    const size_t width = shape.version == 3 ? 8 : 4;
    const uint64_t start = align_up(region->position, 8);
    struct frames frames;
    list_frames(&frames, items, count);

    region->position = start + 8 + (shape.version == 1 ? 1 : 2) * width + 8;
    put_stored_block_header(region, shape.method, frames.table_size);
    const uint64_t table = region->position;
    put_table_header(region, count);
    /* comgr caches unbundled code under the header, so the hash must tell apart any two contents. */
    uint64_t hash = fnv1a(fnv1a(0xcbf29ce484222325, descriptor->identity, IDENTITY_SIZE), &number, sizeof number);
    for (const struct item *item = items; item < items + count; item++) {
        uint64_t offset = item->entry->size ? frames.plain_offset[frame_of(&frames, item)] + item->entry->offset
                                            : frames.table_size;
        put_table_row(region, item, offset);
        hash = fnv1a(hash, item->entry->checksum, sizeof item->entry->checksum);
    }
    region->position = table + frames.table_size;
    uint32_t adler = 0;
    if (region->base) {
        hash = fnv1a(hash, region->base + table, frames.table_size);
        adler = shape.method == METHOD_ZLIB ? adler32(region->base + table, frames.table_size) : 0;
    }

    for (size_t i = 0; i < frames.count; i++) {
        put_frame(region, shape.method, frames.first_item[i]);
        adler = adler32_join(adler, frames.first_item[i]->piece->adler32, frames.first_item[i]->piece->plain_size);
    }
    if (shape.method == METHOD_ZLIB) {
        region_put(region, "\x01\x00\x00\xff\xff", 5);
        region_put_number(region, __builtin_bswap32(adler), 4);
    }

    const uint64_t end = region->position;
    if (frames.table_size > UINT16_MAX || (width == 4 && (frames.plain_size | (end - start)) > UINT32_MAX)) {
        errno = EOVERFLOW;
        region->failed = items[count - 1].pack;
    }
    region->position = start;
    region_put(region, "CCOB", 4);
    region_put_number(region, shape.version, 2);
    region_put_number(region, shape.method, 2);
    if (shape.version > 1)
        region_put_number(region, end - start, width);
    region_put_number(region, frames.plain_size, width);
    region_put_number(region, hash, 8);
    region->position = end;
    return start;
}

/* OpenMP's images. They stay in the mapped packs, and get a new table that lists them. */

static uint64_t put_images(struct region *region, const struct image_table *old, const struct item *items, size_t count)
{
    const uint64_t start = region->position = align_up(region->position, 8);
    const uintptr_t base = (uintptr_t)region->base;
    struct image_table table = *old;
    table.count = count;
    table.images = (const void *)(base + start + sizeof table);
    region_put(region, &table, sizeof table);
    for (const struct item *item = items; item < items + count; item++) {
        const uintptr_t code = base + region_whole_pack(region, item->pack) + file_offset(item);
        const struct image image = {code, code + item->entry->size, {old->entries[0], old->entries[1]}};
        region_put(region, &image, sizeof image);
    }
    return start;
}

uint64_t put_container(struct region *region, const struct layout *layout, uint32_t number, const struct item *items,
                       size_t count)
{
    switch (layout->descriptor->slots[number].shape.format) {
    case FORMAT_FATBIN:
        return put_fatbin(region, items, count);
    case FORMAT_BUNDLE:
        return put_bundle(region, items, count);
    case FORMAT_IMAGES:
        return put_images(region, layout->image_table, items, count);
    default:
        return put_compressed_bundle(region, layout->descriptor, number, items, count);
    }
}
