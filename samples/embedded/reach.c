/* A library that reaches GPU code by address, in each of the ways that NVIDIA's libraries do.
 *
 * The assembler includes the code from the files pair0 to pair2, row0 to row2 and direct0 to direct2, so give it their
 * directory with -Wa,-I. Link it with a HIP or CUDA object to have a wrapper too. */
#include <stddef.h>

#define INCLUDE(section, name)                                                                    \
    __asm__(".pushsection " section "\n.balign 8\n" #name ": .incbin \"" #name "\"\n" #name "_end:\n" \
            ".popsection");                                                                       \
    extern const char name[] __attribute__((visibility("hidden")));                               \
    extern const char name##_end[] __attribute__((visibility("hidden")))

/* Pairs of pointers, as in .cask_resource. One blob's end is the next one's start. */
INCLUDE(".resource,\"a\"", pair0);
INCLUDE(".resource,\"a\"", pair1);
INCLUDE(".resource,\"a\"", pair2);
static const struct {
    const char *volatile end, *volatile begin;
} pairs[] = {{pair0_end, pair0}, {pair1_end, pair1}, {pair2_end, pair2}};

/* Rows of a table, for blobs in writable data with other data between them, as in cuBLASLt. */
INCLUDE(".data", row0);
__asm__(".pushsection .data\n.balign 4\nbetween: .long 42\n.popsection");
INCLUDE(".data", row1);
INCLUDE(".data", row2);
extern int between __attribute__((visibility("hidden")));
static volatile struct {
    int number;
    const char *code, *end;
} rows[] = {{0, row0, row0_end}, {1, row1, row1_end}, {2, row2, row2_end}};

/* Addresses in the instructions alone, as in cuFFT. */
INCLUDE(".rodata", direct0);
INCLUDE(".rodata", direct1);
INCLUDE(".rodata", direct2);
#define DIRECT(name)                                                       \
    __attribute__((noinline)) static const char *get_##name(size_t *size) \
    {                                                                      \
        return *size = name##_end - name, name;                            \
    }
DIRECT(direct0)
DIRECT(direct1)
DIRECT(direct2)

/* Blob 0, 1 or 2 of way 0, 1 or 2. NULL if the data around the blobs has suffered. */
const void *sample_blob(int way, int number, size_t *size)
{
    if (between++ < 42)
        return NULL;
    if (way == 0)
        return *size = pairs[number].end - pairs[number].begin, pairs[number].begin;
    if (way == 1)
        return *size = rows[number].end - rows[number].code, rows[number].code;
    return number == 0 ? get_direct0(size) : number == 1 ? get_direct1(size) : get_direct2(size);
}
