/* Working memory for one attach, straight from the kernel. With RTLD_DEEPBIND the loader's malloc and the C library's
 * can be two different ones, so nothing here may free what the other has allocated. */
#include "loader.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>

/* A sanitizer is told where each allocation ends, or it could find no overrun. */
#ifdef __has_feature
#if __has_feature(address_sanitizer) && !defined(__SANITIZE_ADDRESS__)
#define __SANITIZE_ADDRESS__ 1
#endif
#endif
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
#endif

enum { SMALLEST_BLOCK = 128 << 10, ARENA_ALIGNMENT = 16 };

struct block {
    struct block *previous;
    size_t size, used;
};

void *arena_take(struct arena *arena, size_t size)
{
    const size_t header = align_up(sizeof(struct block), ARENA_ALIGNMENT), room = align_up(size + 1, ARENA_ALIGNMENT);
    struct block *block = arena->newest;
    if (!block || !fits(block->used, room, block->size)) {
        const size_t block_size = align_up(header + room, SMALLEST_BLOCK);
        block = mmap(NULL, block_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (block == MAP_FAILED)
            return NULL;
        *block = (struct block){arena->newest, block_size, header};
        ASAN_POISON_MEMORY_REGION((char *)block + header, block_size - header);
        arena->newest = block;
    }
    void *taken = (char *)block + block->used;
    block->used += room;
    ASAN_UNPOISON_MEMORY_REGION(taken, size);
    return taken;
}

char *arena_text(struct arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : arena_take(arena, (size_t)length + 1);
    if (text) {
        va_start(arguments, format);
        vsnprintf(text, (size_t)length + 1, format, arguments);
        va_end(arguments);
    }
    return text;
}

void arena_release(struct arena *arena)
{
    for (struct block *block; (block = arena->newest);) {
        arena->newest = block->previous;
        ASAN_UNPOISON_MEMORY_REGION(block, block->size);
        munmap(block, block->size);
    }
}
