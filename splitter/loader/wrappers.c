/* Changing the wrappers, through which a host file hands its containers to the runtime. */
#include "loader.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A sanitized host has guard zones between its variables. */
#define READS_THE_HOST __attribute__((no_sanitize("address")))

/* A wrapper is a u32 magic, a u32 version of 1 or 2, and then the pointer. */
enum { HIP_WRAPPER = 0x48495046, CUDA_WRAPPER = 0x466243b1 };

/* Bytes that only look like the start of a wrapper are not followed by an address this near. */
static const uint64_t LARGEST_HOST = (uint64_t)1 << 36;

/* These need no memory, so they are there when nothing else is. HIP reads 4096 bytes of any bundle. */
static const _Alignas(8) char EMPTY_BUNDLE[CODE_ALIGNMENT] = BUNDLE_MAGIC;
static const _Alignas(8) char EMPTY_FATBIN[CODE_ALIGNMENT] = FATBIN_START;

/* Comparing words covers every way in which a wrapper can be relocated. Slots are sorted by address. */
static const struct slot *slot_for(const struct host *host, uintptr_t word)
{
    const struct slot *slots = host->descriptor->slots;
    if (word - host->base >= LARGEST_HOST)
        return NULL;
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

/* The empty container for the wrapper that starts with this word. NULL if none does. */
static const char *empty_container_for(uint64_t start)
{
    if (start >> 32 != 1 && start >> 32 != 2)
        return NULL;
    return (uint32_t)start == HIP_WRAPPER ? EMPTY_BUNDLE : (uint32_t)start == CUDA_WRAPPER ? EMPTY_FATBIN : NULL;
}

/* The kernel reads a path where a plain read would crash. */
static bool is_readable(uintptr_t pointer)
{
    return !access((const char *)pointer, F_OK) || errno != EFAULT;
}

/* Whether it leads to where a container was taken out. If the GPU section was linked last, that is past the end. */
READS_THE_HOST static bool dangles(const struct host *host, uintptr_t pointer)
{
    static const char STARTS[][4] = {"__CL", "CCOB", "\x50\xed\x55\xba", "\x10\xff\x10\xad", "\177ELF"};
    if (pointer - host->base >= LARGEST_HOST || !pointer)
        return false;
    const bool is_own = host_has(host, pointer - host->base, sizeof *STARTS);
    if (!is_own && !is_readable(pointer))
        return true;
    const char *start = (const char *)pointer;
    const char found[] = {start[0], start[1], start[2], start[3]};
    /* Outside the host, an ELF header is the next library's. */
    for (size_t i = 0; i < sizeof STARTS / sizeof *STARTS - !is_own; i++)
        if (!memcmp(found, STARTS[i], sizeof found))
            return false;
    return true;
}

static void put_word(const struct host *host, const void *word, uintptr_t value)
{
    if (!host_write(host, (uintptr_t)word - host->base, &value, sizeof value)) {
        /* The runtime would crash on the old pointer. The dynamic linker ends the same way when it cannot relocate. */
        warn_user("%s: cannot change its pointers to its GPU code: %s", host->path, strerror(errno));
        _exit(127);
    }
}

static size_t count_wrapped(const struct descriptor *descriptor)
{
    size_t count = 0;
    for (uint32_t i = 0; i < descriptor->container_count; i++)
        count += descriptor->slots[i].shape.format != FORMAT_IMAGES;
    return count;
}

/* By the first container, which is not after the descriptor. A later old address could be a new one, in the hole. */
READS_THE_HOST bool wrappers_are_unattached(const struct host *host)
{
    const struct slot *first = host->descriptor->slots;
    if (!count_wrapped(host->descriptor))
        return true;
    while (first->shape.format == FORMAT_IMAGES)
        first++;
    for (size_t i = 0; i < host->descriptor->wrappers_size / 8; i++)
        if (wrapper_words(host)[i] == host->base + first->old_address)
            return true;
    return false;
}

READS_THE_HOST bool wrappers_are_in_place(const struct host *host)
{
    size_t found = 0;
    for (size_t i = 0; i + 1 < host->descriptor->wrappers_size / 8; i++)
        found += empty_container_for(wrapper_words(host)[i]) != NULL;
    return found >= count_wrapped(host->descriptor);
}

READS_THE_HOST bool wrappers_repoint(const struct host *host, const uintptr_t *containers)
{
    uintptr_t *words = wrapper_words(host);
    const uint64_t first = host->descriptor->wrappers_address, size = host->descriptor->wrappers_size;
    /* Asking for each word would take a pass over the segments, and holes make those many. */
    const bool is_writable = size && host_protection(host, first) & host_protection(host, first + size - 1) & PROT_WRITE;
    bool complete = true;
    for (size_t i = 0; i < host->descriptor->wrappers_size / 8; i++) {
        const struct slot *slot = slot_for(host, words[i]);
        const char *empty = i ? empty_container_for(words[i - 1]) : NULL;
        if (slot && is_writable) {
            words[i] = containers[slot - host->descriptor->slots];
        } else if (slot) {
            put_word(host, &words[i], containers[slot - host->descriptor->slots]);
        } else if (empty && dangles(host, words[i])) {
            put_word(host, &words[i], (uintptr_t)empty);
            complete = false;
        }
    }
    for (uint32_t i = 0; i < host->descriptor->container_count; i++)
        if (host->descriptor->slots[i].shape.format == FORMAT_IMAGES) {
            const struct image_table *old = host_image_table(host), *new = (const void *)containers[i];
            put_word(host, &old->images, (uintptr_t)new->images);
            put_word(host, &old->count, new->count);
        }
    return complete;
}

READS_THE_HOST bool wrappers_empty(const struct host *host)
{
    bool emptied = false;
    for (const ElfW(Phdr) *s = host->segments; s < host->segments + host->segment_count; s++) {
        if (s->p_type != PT_LOAD || !(s->p_flags & PF_R))
            continue;
        for (uint64_t at = align_up(s->p_vaddr, 8); at + 16 <= s->p_vaddr + s->p_filesz; at += 8) {
            uintptr_t *words = (uintptr_t *)(host->base + at);
            const char *empty = empty_container_for(words[0]);
            if (empty && dangles(host, words[1])) {
                put_word(host, &words[1], (uintptr_t)empty);
                emptied = true;
            }
        }
    }
    return emptied;
}
