/* What the loader's files share. docs/formats.md describes the stored structures. */
#ifndef ARCHSPLIT_LOADER_H
#define ARCHSPLIT_LOADER_H

#define _GNU_SOURCE
#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || __SIZEOF_POINTER__ != 8
#error "the loader is for little-endian 64-bit machines"
#endif

enum { IDENTITY_SIZE = 16, MAX_PACKS = 256, CODE_ALIGNMENT = 4096, FATBIN_HEADER_SIZE = 16 };
enum { FORMAT_BUNDLE = 1, FORMAT_COMPRESSED_BUNDLE = 2, FORMAT_FATBIN = 3 };
enum { METHOD_ZLIB = 0, METHOD_ZSTD = 1 };

struct shape {
    uint8_t format, version, method, reserved;
};

struct slot {
    uint64_t old_address;
    struct shape shape;
    uint32_t reserved;
};

struct descriptor {
    char magic[8];
    uint16_t version, reserved;
    uint32_t size;
    uint8_t identity[IDENTITY_SIZE];
    uint64_t wrappers_address, wrappers_size;
    uint32_t container_count, directory_name, relative_path, installed_path;
    struct slot slots[];
};

struct pack_header {
    char magic[8];
    uint16_t version, checksum_algorithm;
    uint32_t features;
    uint8_t identity[IDENTITY_SIZE];
    uint64_t file_size;
    uint32_t piece_count, entry_count, strings_size, gpus_size, reserved, crc;
};

struct piece {
    uint32_t container;
    struct shape shape;
    uint32_t entry_count, adler32;
    uint64_t offset, size, plain_size;
    uint8_t checksum[16];
};

struct entry {
    uint64_t sort_key, offset, size;
    uint32_t id_offset;
    uint16_t id_size, kind;
    uint32_t occurrence, reserved;
    uint8_t checksum[16];
};

_Static_assert(sizeof(struct descriptor) == 64 && sizeof(struct slot) == 16, "descriptor layout");
_Static_assert(sizeof(struct pack_header) == 64 && sizeof(struct piece) == 56 && sizeof(struct entry) == 56,
               "pack layout");

static inline uint64_t align_up(uint64_t value, uint64_t alignment)
{
    return (value + alignment - 1) / alignment * alignment;
}

static inline bool fits(uint64_t offset, uint64_t size, uint64_t room)
{
    return offset <= room && size <= room - offset;
}

/* host.c: a split library or program in memory. */

struct host {
    uintptr_t base;
    const ElfW(Phdr) *segments;
    size_t segment_count;
    const char *path;
    bool is_program;
    const struct descriptor *descriptor;
};

void host_from_object(struct host *host, const struct dl_phdr_info *object);
bool host_has(const struct host *host, uint64_t address, uint64_t size);
const struct descriptor *host_find_descriptor(const struct host *host);
const char *host_descriptor_fault(const struct host *host);
bool host_has_old_pointers(const struct host *host);
bool host_repoint(const struct host *host, const uintptr_t *containers);

static inline const char *descriptor_text(const struct descriptor *descriptor, uint32_t offset)
{
    return (const char *)descriptor + offset;
}

/* pack.c: one checked pack. */

struct pack {
    char *path;
    int fd;
    struct pack_header header;
    struct piece *pieces;
    const struct entry *entries;
    const char *strings;
    /* Set while containers are laid out. */
    bool mapped_whole;
    uint64_t region_offset;
};

struct packs {
    size_t count;
    struct pack list[MAX_PACKS];
};

const char *pack_read(struct pack *pack, int fd, const struct descriptor *descriptor);
bool pack_serves(const struct pack *pack, const char *gpu);
void pack_close(struct pack *pack);
bool read_exactly(int fd, void *buffer, uint64_t size, uint64_t offset);

/* search.c: the places where packs may be. The visitor returns false to stop. */

void visit_pack_directories(const struct host *host, bool (*visit)(const char *directory, void *data), void *data);
void find_packs(const struct host *host, struct packs *packs);

/* region.c: the address space that holds one library's containers. */

struct region {
    /* NULL during the first pass, which only measures. */
    unsigned char *base;
    uint64_t size, position;
    size_t mapped_runs;
    /* The pack that could not be read or mapped, if any. */
    struct pack *failed;
};

bool region_should_map(uint64_t size);
uint64_t region_gap_to_map(uint64_t position, uint64_t file_offset);
void region_put(struct region *region, const void *bytes, uint64_t size);
void region_put_number(struct region *region, uint64_t value, size_t size);
void region_put_run(struct region *region, struct pack *pack, uint64_t offset, uint64_t size);
bool region_reserve(struct region *region, struct packs *packs);
void region_seal(struct region *region);
void region_release(struct region *region);

/* containers.c and layout.c: from packs to containers. */

struct item {
    struct pack *pack;
    const struct piece *piece;
    const struct entry *entry;
};

uint64_t put_container(struct region *region, const struct descriptor *descriptor, uint32_t number,
                       const struct item *items, size_t count);
bool lay_out(struct region *region, const struct descriptor *descriptor, struct packs *packs, uintptr_t *containers);

/* gpus.c: the AMD GPUs that the runtime will see. */

enum { MAX_GPUS = 128 };

struct gpu {
    char name[32];
    uint64_t unique_id;
    /* As ROCR_VISIBLE_DEVICES counts. */
    unsigned number;
};

size_t visible_amd_gpus(struct gpu *gpus);
char *read_text_file(const char *directory, const char *name);

/* hint.c and log.c: talking to the user. */

void hint_missing_packages(const struct host *host, const struct packs *packs);
bool is_quiet(void);
void warn_user(const char *format, ...) __attribute__((format(printf, 1, 2)));
void explain(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
