/* Finding a loaded file's descriptor, and changing its wrappers. */
#include "loader.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char LOADER_SONAME[] = "libarchsplit.so.1", MARKER[] = "archsplit=";

void host_from_object(struct host *host, const struct dl_phdr_info *object)
{
    *host = (struct host){
        .base = object->dlpi_addr,
        .segments = object->dlpi_phdr,
        .segment_count = object->dlpi_phnum,
        .path = object->dlpi_name ? object->dlpi_name : "",
    };
}

static const ElfW(Phdr) *segment_with(const struct host *host, uint32_t type, uint64_t address, uint64_t size)
{
    for (const ElfW(Phdr) *s = host->segments; s < host->segments + host->segment_count; s++)
        if (s->p_type == type && address >= s->p_vaddr && fits(address - s->p_vaddr, size, s->p_memsz))
            return s;
    return NULL;
}

bool host_has(const struct host *host, uint64_t address, uint64_t size)
{
    return segment_with(host, PT_LOAD, address, size);
}

static const struct descriptor *descriptor_at(const struct host *host, const char *hex, const char *end)
{
    uint64_t address = 0;
    for (; hex < end && *hex; hex++)
        address = address << 4 | (uint64_t)((*hex <= '9' ? *hex - '0' : *hex - 'a' + 10) & 15);
    if (address % 8 || !host_has(host, address, sizeof(struct descriptor)))
        return NULL;
    const struct descriptor *descriptor = (const void *)(host->base + address);
    return memcmp(descriptor->magic, "ASPLDESC", 8) ? NULL : descriptor;
}

const struct descriptor *host_find_descriptor(const struct host *host)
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
        return NULL;

    const char *strings = (const char *)(host->base + address);
    bool needs_loader = false;
    for (const ElfW(Dyn) *d = dynamic; d->d_tag != DT_NULL; d++)
        if (d->d_tag == DT_NEEDED && fits(d->d_un.d_val, sizeof LOADER_SONAME, size))
            needs_loader |= !memcmp(strings + d->d_un.d_val, LOADER_SONAME, sizeof LOADER_SONAME);

    /* The marker was the last string when the file was split, and patchelf only appends. */
    const size_t length = sizeof MARKER - 1;
    for (uint64_t at = size; needs_loader && --at > 0;) {
        if (strings[at - 1] || !fits(at, length, size) || memcmp(strings + at, MARKER, length))
            continue;
        const struct descriptor *descriptor = descriptor_at(host, strings + at + length, strings + size);
        if (descriptor)
            return descriptor;
    }
    return NULL;
}

static bool is_known_shape(struct shape shape)
{
    if (shape.format == FORMAT_COMPRESSED_BUNDLE)
        return shape.version >= 1 && shape.version <= 3 && shape.method <= METHOD_ZSTD;
    return shape.format == FORMAT_BUNDLE || shape.format == FORMAT_FATBIN;
}

const char *host_descriptor_fault(const struct host *host)
{
    const struct descriptor *d = host->descriptor;
    if (d->version != 1)
        return "it needs a newer libarchsplit1";
    bool sound = host_has(host, (uintptr_t)d - host->base, d->size) && d->container_count
                 && fits(sizeof *d, (uint64_t)d->container_count * sizeof(struct slot), d->size)
                 && !*descriptor_text(d, d->size - 1) && d->directory_name < d->size && d->relative_path < d->size
                 && d->installed_path < d->size && d->wrappers_address % 8 == 0
                 && host_has(host, d->wrappers_address, d->wrappers_size);
    for (uint32_t i = 0; sound && i < d->container_count; i++)
        sound = is_known_shape(d->slots[i].shape);
    return sound ? NULL : "its descriptor is damaged";
}

/* Comparing words covers every way in which a wrapper can be relocated. Slots are sorted by address. */
static const struct slot *slot_for(const struct host *host, uintptr_t word)
{
    const struct slot *slots = host->descriptor->slots;
    for (size_t low = 0, high = host->descriptor->container_count; low < high;) {
        size_t middle = (low + high) / 2;
        if (slots[middle].old_address == word - host->base)
            return &slots[middle];
        if (slots[middle].old_address < word - host->base)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

static uintptr_t *wrapper_words(const struct host *host)
{
    return (uintptr_t *)(host->base + host->descriptor->wrappers_address);
}

/* A sanitized host has guard zones between its wrappers. */
__attribute__((no_sanitize("address"))) bool host_has_old_pointers(const struct host *host)
{
    for (size_t i = 0; i < host->descriptor->wrappers_size / 8; i++)
        if (slot_for(host, wrapper_words(host)[i]))
            return true;
    return false;
}

static int protection_at(const struct host *host, uint64_t address, uint64_t page_size)
{
    /* glibc protects whole pages only, and rounds both ends of RELRO down. */
    for (const ElfW(Phdr) *s = host->segments; s < host->segments + host->segment_count; s++)
        if (s->p_type == PT_GNU_RELRO && address / page_size >= s->p_vaddr / page_size
            && address / page_size < (s->p_vaddr + s->p_memsz) / page_size)
            return PROT_READ;
    uint32_t flags = segment_with(host, PT_LOAD, address, 8)->p_flags;
    return PROT_READ | (flags & PF_W ? PROT_WRITE : 0) | (flags & PF_X ? PROT_EXEC : 0);
}

__attribute__((no_sanitize("address"))) bool host_repoint(const struct host *host, const uintptr_t *containers)
{
    const uint64_t page_size = getpagesize();
    for (size_t i = 0; i < host->descriptor->wrappers_size / 8; i++) {
        uintptr_t *word = &wrapper_words(host)[i];
        const struct slot *slot = slot_for(host, *word);
        if (!slot)
            continue;
        int protection = protection_at(host, (uintptr_t)word - host->base, page_size);
        void *page = (void *)((uintptr_t)word / page_size * page_size);
        if (!(protection & PROT_WRITE) && mprotect(page, page_size, protection | PROT_WRITE))
            return false;
        *word = containers[slot - host->descriptor->slots];
        if (!(protection & PROT_WRITE))
            mprotect(page, page_size, protection);
    }
    return true;
}
