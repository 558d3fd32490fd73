/* What the loader's files share. docs/formats.md describes the stored structures. */
#ifndef ARCHSPLIT_LOADER_H
#define ARCHSPLIT_LOADER_H

#define _GNU_SOURCE
#include <link.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__ || __SIZEOF_POINTER__ != 8
#error "the loader is for little-endian 64-bit machines"
#endif

enum { IDENTITY_SIZE = 16, MAX_PACKS = 256, CODE_ALIGNMENT = 4096, FATBIN_HEADER_SIZE = 16 };
enum { FORMAT_BUNDLE = 1, FORMAT_COMPRESSED_BUNDLE = 2, FORMAT_FATBIN = 3, FORMAT_IMAGES = 4, FORMAT_IN_PLACE = 5 };
/* Copying less than this is quicker than a mapping of its own. */
enum { SMALLEST_RUN = 32 << 10 };
enum { METHOD_ZLIB = 0, METHOD_ZSTD = 1 };

#define BUNDLE_MAGIC "__CLANG_OFFLOAD_BUNDLE__"
/* The magic, the version and the header's size. The size of the entries follows. */
#define FATBIN_START "\x50\xed\x55\xba\x01\x00\x10\x00"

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

struct blob {
    uint64_t address, size;
};

/* It follows the slots from version 2 on. */
struct extension {
    uint64_t image_table;
    uint32_t image_count, blob_count;
    struct blob blobs[];
};

/* OpenMP's __tgt_device_image and the start of its __tgt_bin_desc. */
struct image {
    uintptr_t start, end, entries[2];
};

struct image_table {
    uint64_t count;
    const struct image *images;
    uintptr_t entries[2];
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

static inline const char *file_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

static inline const struct extension *descriptor_extension(const struct descriptor *descriptor)
{
    static const struct extension NONE;
    return descriptor->version > 1 ? (const void *)(descriptor->slots + descriptor->container_count) : &NONE;
}

/* The numbers of blobs follow those of the slots. NULL for any other. */
static inline const struct blob *descriptor_blob(const struct descriptor *descriptor, uint32_t number)
{
    const struct extension *extension = descriptor_extension(descriptor);
    const uint32_t index = number - descriptor->container_count;
    return number >= descriptor->container_count && index < extension->blob_count ? &extension->blobs[index] : NULL;
}

/* Whole pages of address space. */
struct area {
    unsigned char *start;
    uint64_t size;
};

/* arena.c: zeroed memory that lasts for one attach. NULL if there is none. */

struct arena {
    struct block *newest;
};

void *arena_take(struct arena *arena, size_t size);
char *arena_text(struct arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));
void arena_release(struct arena *arena);

/* host.c: a split library or program in memory. Its addresses count from `base`. */

struct host {
    uintptr_t base;
    const ElfW(Phdr) *segments;
    size_t segment_count;
    const char *path;
    bool is_program, in_main_namespace;
    /* How many libraries the process had closed when this was found. */
    unsigned long long closed;
    const struct descriptor *descriptor;
};

void host_from_object(struct host *host, const struct dl_phdr_info *object);
bool host_has(const struct host *host, uint64_t address, uint64_t size);
int host_protection(const struct host *host, uint64_t address);
/* Within one page, whatever its protection. */
bool host_write(const struct host *host, uint64_t address, const void *bytes, size_t size);
/* Where the GPU code was. The library still owns those addresses, and dlclose unmaps whatever is put there. */
struct area host_hole(const struct host *host);
/* False if the file does not say that it has one. */
bool host_find_descriptor(struct host *host);
const char *host_descriptor_fault(const struct host *host);

static inline const char *descriptor_text(const struct descriptor *descriptor, uint32_t offset)
{
    return (const char *)descriptor + offset;
}

static inline const struct image_table *host_image_table(const struct host *host)
{
    return (const void *)(host->base + descriptor_extension(host->descriptor)->image_table);
}

/* wrappers.c: the pointers that the runtime is given. */

bool wrappers_are_unattached(const struct host *host);
/* Whether the descriptor is right about where they are. */
bool wrappers_are_in_place(const struct host *host);
/* False if one that the descriptor does not list had to be emptied. */
bool wrappers_repoint(const struct host *host, const uintptr_t *containers);
/* Gives an empty container to each that has lost its own, without trusting the descriptor. False if none has. */
bool wrappers_empty(const struct host *host);

/* linker.c: the dynamic linker. */

/* The file that has this address in memory, or for 0 the main program. */
bool find_host(uintptr_t address, struct host *host);
const char *path_as_opened(const struct host *host, struct arena *arena);
void keep_loader_open(void);

/* ledger.c: all that the loader remembers from one attach to the next. */

/* Releases what closed libraries held. Returns how many runs this one may map. */
size_t ledger_make_room(const struct host *arriving);
void ledger_enter(const struct host *host, struct area reservation, size_t mapped_runs);
bool ledger_is_first_hint(const struct host *host);

/* pack.c: one checked pack. */

struct pack {
    const char *path;
    int fd;
    struct pack_header header;
    struct piece *pieces;
    const struct entry *entries;
    const char *strings;
    /* Set while containers are laid out. */
    bool mapped_whole;
    uint64_t region_offset;
};

const char *pack_read(struct pack *pack, int fd, const struct descriptor *descriptor, struct arena *arena);
bool pack_serves(const struct pack *pack, const char *gpu);
void pack_close(struct pack *pack);
bool read_exactly(int fd, void *buffer, uint64_t size, uint64_t offset);

/* search.c: the places where packs may be. */

struct path {
    struct path *next;
    const char *text;
};

struct packs {
    /* Those that exist, in the order of the search. */
    struct path *directories;
    /* A directory or a pack was skipped, so more may be installed than was taken. */
    bool incomplete;
    size_t count;
    struct pack list[MAX_PACKS];
};

void find_packs(const struct host *host, struct packs *packs, struct arena *arena);

/* region.c: the address space that holds containers. */

struct region {
    /* NULL during the first pass, which only measures. */
    unsigned char *base;
    uint64_t position, packs_size;
    /* A run is a stretch of a pack that goes between other bytes. Shorter ones are copied. */
    uint64_t smallest_run;
    size_t mapped_runs;
    /* The pack that could not be read or mapped, if any. */
    struct pack *failed;
};

bool region_should_map(const struct region *region, uint64_t size);
uint64_t region_gap_to_map(uint64_t position, uint64_t file_offset);
void region_put(struct region *region, const void *bytes, uint64_t size);
void region_put_number(struct region *region, uint64_t value, size_t size);
void region_put_run(struct region *region, struct pack *pack, uint64_t offset, uint64_t size);
/* Has the pack mapped whole, and returns its offset in the region. */
uint64_t region_whole_pack(struct region *region, struct pack *pack);
uint64_t region_size(const struct region *region);
bool region_start_writing(struct region *region, struct packs *packs, unsigned char *base);
void region_seal(struct region *region);
bool area_reserve(struct area *area, uint64_t size);
void area_clear(struct area area);
void area_release(struct area *area);

/* containers.c and layout.c: from packs to containers. */

struct item {
    struct pack *pack;
    const struct piece *piece;
    const struct entry *entry;
};

struct layout {
    const struct descriptor *descriptor;
    struct packs *packs;
    struct area hole;
    size_t most_runs;
    /* The host's own table of images, if the descriptor names one. */
    const struct image_table *image_table;
    /* The results: each container's address, and the home of those that the hole has no room for. */
    uintptr_t *containers;
    struct area reservation;
    size_t mapped_runs;
    /* Every installed entry once, by container. */
    const struct item *items;
    size_t item_count;
};

uint64_t put_container(struct region *region, const struct layout *layout, uint32_t number, const struct item *items,
                       size_t count);
bool lay_out(struct layout *layout, struct arena *arena);

/* blobs.c: code that goes back to its address. Returns how many runs it has mapped. */

size_t put_blobs(const struct host *host, const struct layout *layout, size_t most_runs, struct arena *arena);

/* gpus.c: the AMD GPUs that the runtime will see. */

struct gpu {
    char name[32];
    uint64_t unique_id;
    /* As ROCR_VISIBLE_DEVICES counts. */
    unsigned number;
};

enum { MAX_GPUS = 128 };

size_t visible_amd_gpus(struct gpu **gpus, struct arena *arena);
char *read_text_file(const char *directory, const char *name, struct arena *arena);

/* nvidia.c */

struct nvidia_gpus {
    struct gpu *list;
    size_t count;
    /* CUDA_VISIBLE_DEVICES chooses among them, by an order that only the driver knows. */
    bool only_some;
};

struct nvidia_gpus visible_nvidia_gpus(struct arena *arena);

/* wheels.c and dpkg.c: what an installer has left unfinished. */

struct old_wheel {
    const char *name;
    /* Words up to the end of the line. */
    const char *version_and_gpus;
    struct old_wheel *next;
};

/* `release` is a project's name and its version, with a space between. */
struct old_wheel *find_old_wheels(const char *pack_directory, const char *release, struct arena *arena);
bool dpkg_is_installing(const char *package, int length, struct arena *arena);

/* hint.c and log.c: talking to the user. */

void hint_missing_packages(const struct host *host, const struct packs *packs, struct arena *arena);
bool is_quiet(void);
void warn_user(const char *format, ...) __attribute__((format(printf, 1, 2)));
void explain(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
