/* A loaded file's segments, and its descriptor. */
#include "loader.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char MARKER[] = "\0archsplit=";

void host_from_object(struct host *host, const struct dl_phdr_info *object)
{
    *host = (struct host){
        .base = object->dlpi_addr,
        .segments = object->dlpi_phdr,
        .segment_count = object->dlpi_phnum,
        .path = object->dlpi_name ? object->dlpi_name : "",
        .closed = object->dlpi_subs,
    };
}

static const ElfW(Phdr) *segment_with(const struct host *host, uint64_t address, uint64_t size)
{
    for (const ElfW(Phdr) *s = host->segments; s < host->segments + host->segment_count; s++)
        if (s->p_type == PT_LOAD && address >= s->p_vaddr && fits(address - s->p_vaddr, size, s->p_memsz))
            return s;
    return NULL;
}

bool host_has(const struct host *host, uint64_t address, uint64_t size)
{
    return segment_with(host, address, size);
}

static const struct descriptor *descriptor_at(const struct host *host, const char *hex, const char *end)
{
    uint64_t address = 0;
    for (; hex < end && *hex; hex++)
        address = address << 4 | (uint64_t)((*hex <= '9' ? *hex - '0' : *hex - 'a' + 10) & 15);
    const bool is_loaded = address % 8 == 0 && host_has(host, address, sizeof(struct descriptor));
    return is_loaded ? (const void *)(host->base + address) : NULL;
}

static bool has_magic(const struct descriptor *descriptor)
{
    return descriptor && !memcmp(descriptor->magic, "ASPLDESC", sizeof descriptor->magic);
}

bool host_find_descriptor(struct host *host)
{
    const ElfW(Dyn) *dynamic = NULL;
    for (size_t i = 0; i < host->segment_count; i++)
        if (host->segments[i].p_type == PT_DYNAMIC)
            dynamic = (const void *)(host->base + host->segments[i].p_vaddr);
    uint64_t address = 0, size = 0;
    for (const ElfW(Dyn) *d = dynamic; d && d->d_tag != DT_NULL; d++) {
        if (d->d_tag == DT_STRTAB)
            address = d->d_un.d_ptr;
        if (d->d_tag == DT_STRSZ)
            size = d->d_un.d_val;
    }
    /* glibc adds the load address to this tag, unless .dynamic is read-only. */
    if (host_has(host, address - host->base, size))
        address -= host->base;
    if (!size || !host_has(host, address, size))
        return false;

    /* The marker was the last string when the file was split, and patchelf only appends. */
    const char *end = (const char *)(host->base + address) + size;
    for (const char *at = end - size; (at = memmem(at, end - at, MARKER, sizeof MARKER - 1));) {
        const struct descriptor *descriptor = descriptor_at(host, at += sizeof MARKER - 1, end);
        if (has_magic(descriptor) || !has_magic(host->descriptor))
            host->descriptor = descriptor;
    }
    return host->descriptor;
}

static bool is_known_shape(struct shape shape, const struct extension *extension)
{
    if (shape.format == FORMAT_COMPRESSED_BUNDLE)
        return shape.version >= 1 && shape.version <= 3 && shape.method <= METHOD_ZSTD;
    if (shape.format == FORMAT_IMAGES)
        return extension->image_table;
    return shape.format == FORMAT_BUNDLE || shape.format == FORMAT_FATBIN;
}

/* A hole divides a segment, so a blob may lie in several. */
static bool has_in_parts(const struct host *host, uint64_t address, uint64_t size)
{
    for (const ElfW(Phdr) *s; (s = segment_with(host, address, 1));) {
        const uint64_t room = s->p_vaddr + s->p_memsz - address;
        if (size <= room)
            return true;
        address += room;
        size -= room;
    }
    return false;
}

static bool extension_is_sound(const struct host *host)
{
    const struct descriptor *d = host->descriptor;
    const struct extension *extension = descriptor_extension(d);
    const uint64_t start = (uintptr_t)extension - (uintptr_t)d, table = extension->image_table;
    bool sound = fits(start + sizeof *extension, (uint64_t)extension->blob_count * sizeof(struct blob), d->size)
                 && (!table || (table % 8 == 0 && host_has(host, table, sizeof(struct image_table))));
    for (uint32_t i = 0; sound && i < extension->blob_count; i++)
        sound = has_in_parts(host, extension->blobs[i].address, extension->blobs[i].size);
    return sound;
}

const char *host_descriptor_fault(const struct host *host)
{
    const struct descriptor *d = host->descriptor;
    if (!has_magic(d))
        return "its descriptor is missing or damaged";
    if (d->version != 1 && d->version != 2)
        return "it needs a newer libarchsplit1";
    const uint64_t slots_size = (uint64_t)d->container_count * sizeof(struct slot);
    const uint64_t tables = slots_size + (d->version > 1 ? sizeof(struct extension) : 0);
    bool sound = host_has(host, (uintptr_t)d - host->base, d->size) && fits(sizeof *d, tables, d->size)
                 && (d->version == 1 ? d->container_count > 0 : extension_is_sound(host))
                 && !*descriptor_text(d, d->size - 1) && d->directory_name < d->size && d->relative_path < d->size
                 && d->installed_path < d->size && d->wrappers_address % 8 == 0
                 && (!d->wrappers_size || host_has(host, d->wrappers_address, d->wrappers_size));
    for (uint32_t i = 0; sound && i < d->container_count; i++)
        sound = is_known_shape(d->slots[i].shape, descriptor_extension(d));
    return sound ? NULL : "its descriptor is damaged";
}

int host_protection(const struct host *host, uint64_t address)
{
    /* glibc protects whole pages only, and rounds both ends of RELRO down. */
    const uint64_t page_size = getpagesize();
    for (const ElfW(Phdr) *s = host->segments; s < host->segments + host->segment_count; s++)
        if (s->p_type == PT_GNU_RELRO && address / page_size >= s->p_vaddr / page_size
            && address / page_size < (s->p_vaddr + s->p_memsz) / page_size)
            return PROT_READ;
    uint32_t flags = segment_with(host, address, 1)->p_flags;
    return PROT_READ | (flags & PF_W ? PROT_WRITE : 0) | (flags & PF_X ? PROT_EXEC : 0);
}

/* A policy against writable code, or the limit on mappings, can forbid mprotect and still allow this. */
static bool write_through_proc(void *to, const void *bytes, size_t size)
{
    const int fd = open("/proc/self/mem", O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    const bool written = pwrite(fd, bytes, size, (off_t)to) == (ssize_t)size;
    close(fd);
    return written;
}

bool host_write(const struct host *host, uint64_t address, const void *bytes, size_t size)
{
    const uint64_t page_size = getpagesize();
    const int protection = host_protection(host, address);
    void *to = (void *)(host->base + address), *page = (void *)((uintptr_t)to / page_size * page_size);
    if (!(protection & PROT_WRITE) && mprotect(page, page_size, protection | PROT_WRITE))
        return write_through_proc(to, bytes, size);
    memcpy(to, bytes, size);
    if (!(protection & PROT_WRITE))
        mprotect(page, page_size, protection);
    return true;
}

struct area host_hole(const struct host *host)
{
    const uint64_t page_size = getpagesize();
    const ElfW(Phdr) *before = segment_with(host, (uintptr_t)host->descriptor - host->base, 1);
    uint64_t start = align_up(before->p_vaddr + before->p_memsz, page_size), end = UINT64_MAX;
    for (const ElfW(Phdr) *s = host->segments; s < host->segments + host->segment_count; s++)
        if (s->p_type == PT_LOAD && s->p_vaddr > before->p_vaddr && s->p_vaddr < end)
            end = s->p_vaddr / page_size * page_size;
    /* The kernel leaves the gaps of a program free for anyone. */
    if (host->is_program || end == UINT64_MAX || end <= start)
        return (struct area){0};
    return (struct area){(unsigned char *)host->base + start, end - start};
}
