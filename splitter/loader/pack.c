/* Reading a pack's index. Nothing outside this file doubts an offset, so all are checked here. */
#include "loader.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static const uint64_t MAX_INDEX_SIZE = (uint64_t)64 << 20, MAX_PLAIN_SIZE = (uint64_t)1 << 36;
static const uint32_t MAX_PIECE_ENTRIES = 4096, MAX_ID_SIZE = 1024, FEATURE_LATER_FORMATS = 1;

bool read_exactly(int fd, void *buffer, uint64_t size, uint64_t offset)
{
    for (uint64_t done = 0; done < size;) {
        ssize_t count = pread(fd, (char *)buffer + done, size - done, offset + done);
        if (count > 0)
            done += count;
        else if (count == 0 || errno != EINTR)
            return false;
    }
    return true;
}

/* Four bytes at a time, since a large library's index is a third of a megabyte. */
static uint32_t crc32(uint32_t crc, const void *bytes, size_t size)
{
    uint32_t table[4][256];
    for (uint32_t i = 0; i < 256; i++) {
        uint32_t value = i;
        for (int bit = 0; bit < 8; bit++)
            value = value >> 1 ^ (value & 1 ? 0xedb88320 : 0);
        table[0][i] = value;
    }
    for (int step = 1; step < 4; step++)
        for (uint32_t i = 0; i < 256; i++)
            table[step][i] = table[step - 1][i] >> 8 ^ table[0][table[step - 1][i] & 0xff];
    const unsigned char *byte = bytes;
    for (crc = ~crc; size >= 4; size -= 4, byte += 4) {
        uint32_t word;
        memcpy(&word, byte, sizeof word);
        word ^= crc;
        crc = table[3][word & 0xff] ^ table[2][word >> 8 & 0xff] ^ table[1][word >> 16 & 0xff] ^ table[0][word >> 24];
    }
    for (; size--; byte++)
        crc = crc >> 8 ^ table[0][(crc ^ *byte) & 0xff];
    return ~crc;
}

static bool piece_is_sound(const struct pack *pack, const struct piece *piece, const struct entry *entries,
                           const struct descriptor *descriptor)
{
    const struct blob *blob = descriptor_blob(descriptor, piece->container);
    if (blob)
        return piece->shape.format == FORMAT_IN_PLACE && piece->entry_count == 1 && piece->size == blob->size
               && fits(piece->offset, piece->size, pack->header.file_size) && entries->id_size <= MAX_ID_SIZE
               && fits(entries->id_offset, entries->id_size, pack->header.strings_size);
    if (piece->container >= descriptor->container_count || piece->entry_count > MAX_PIECE_ENTRIES
        || memcmp(&piece->shape, &descriptor->slots[piece->container].shape, sizeof piece->shape)
        || !fits(piece->offset, piece->size, pack->header.file_size) || piece->plain_size > MAX_PLAIN_SIZE
        || (piece->shape.format != FORMAT_COMPRESSED_BUNDLE && piece->plain_size != piece->size))
        return false;
    uint64_t end = FATBIN_HEADER_SIZE;
    for (const struct entry *entry = entries; entry < entries + piece->entry_count; entry++) {
        if (!fits(entry->offset, entry->size, piece->plain_size) || entry->id_size > MAX_ID_SIZE
            || !fits(entry->id_offset, entry->id_size, pack->header.strings_size)
            || (piece->shape.format == FORMAT_FATBIN && entry->offset != end))
            return false;
        end += entry->size;
    }
    return piece->shape.format != FORMAT_FATBIN || (end == piece->size && piece->offset % 8 == 0);
}

static bool index_is_sound(const struct pack *pack, const struct descriptor *descriptor)
{
    uint64_t taken = 0;
    for (uint32_t i = 0; i < pack->header.piece_count; i++) {
        const struct piece *piece = &pack->pieces[i];
        if ((i && piece->container <= piece[-1].container) || !fits(taken, piece->entry_count, pack->header.entry_count)
            || !piece_is_sound(pack, piece, pack->entries + taken, descriptor))
            return false;
        taken += piece->entry_count;
    }
    return taken == pack->header.entry_count && pack->header.gpus_size <= pack->header.strings_size;
}

/* Returns why the pack cannot be used, or NULL. Either way the caller owes a pack_close. */
const char *pack_read(struct pack *pack, int fd, const struct descriptor *descriptor, struct arena *arena)
{
    *pack = (struct pack){.fd = fd};
    struct pack_header *header = &pack->header;
    if (!read_exactly(fd, header, sizeof *header, 0))
        return "it is truncated or unreadable";
    if (memcmp(header->magic, "ASPLPACK", 8))
        return "it is not a pack";
    if (header->version != 1 || header->features & ~FEATURE_LATER_FORMATS)
        return "it needs a newer libarchsplit1";
    if (memcmp(header->identity, descriptor->identity, IDENTITY_SIZE))
        return "it belongs to another library or build";
    /* Not fstat, which glibc has exported only since 2.33. */
    off_t file_size = lseek(fd, 0, SEEK_END);
    if (file_size < 0 || (uint64_t)file_size != header->file_size)
        return "it is truncated or has the wrong size";

    uint64_t size = (uint64_t)header->piece_count * sizeof(struct piece)
                    + (uint64_t)header->entry_count * sizeof(struct entry) + header->strings_size;
    if (size > MAX_INDEX_SIZE || !fits(sizeof *header, size, header->file_size))
        return "its index is damaged";
    if (!(pack->pieces = arena_take(arena, size)))
        return strerror(errno);
    if (!read_exactly(fd, pack->pieces, size, sizeof *header))
        return "its index cannot be read";
    pack->entries = (const void *)(pack->pieces + header->piece_count);
    pack->strings = (const void *)(pack->entries + header->entry_count);
    bool intact = crc32(crc32(0, header, offsetof(struct pack_header, crc)), pack->pieces, size) == header->crc;
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
    intact = true; /* A fuzzer cannot guess the checksum, and would never reach the checks behind it. */
#endif
    return intact && index_is_sound(pack, descriptor) ? NULL : "its index is damaged";
}

bool pack_serves(const struct pack *pack, const char *gpu)
{
    const char *list = pack->strings, *end = list + pack->header.gpus_size;
    for (const char *word = list, *next; word < end; word = next + 1) {
        if (!(next = memchr(word, ' ', end - word)))
            next = end;
        if ((size_t)(next - word) == strlen(gpu) && !memcmp(word, gpu, next - word))
            return true;
    }
    return false;
}

void pack_close(struct pack *pack)
{
    close(pack->fd);
}
