/* Stands in for the HIP runtime, and saves each container that it is given as $DUMP_DIR/NUMBER.
 * A plain bundle is saved without its gaps, which can be as large as all the packs. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

struct wrapper {
    uint32_t magic, version;
    const unsigned char *container, *unused;
};

static uint64_t number_at(const unsigned char *bytes, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, bytes, size);
    return value;
}

static void put(int fd, const void *bytes, uint64_t size)
{
    if (write(fd, bytes, size) != (ssize_t)size)
        abort();
}

static void save_bundle(int fd, const unsigned char *bundle)
{
    /* HIP reads this much, whatever the table's size. */
    volatile unsigned char last = bundle[4095];
    (void)last;
    uint64_t count = number_at(bundle + 24, 8), end = 4096;
    const unsigned char *row = bundle + 32;
    put(fd, bundle, 32);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t size = number_at(row + 8, 8), id_size = number_at(row + 16, 8);
        put(fd, &end, 8);
        put(fd, row + 8, 16 + id_size);
        if (pwrite(fd, bundle + number_at(row, 8), size, end) != (ssize_t)size)
            abort();
        end += size;
        row += 24 + id_size;
    }
}

static int next_file(void)
{
    static unsigned saved;
    char path[4096];
    if (!getenv("DUMP_DIR") || !*getenv("DUMP_DIR"))
        return -1;
    snprintf(path, sizeof path, "%s/%05u", getenv("DUMP_DIR"), saved++);
    return open(path, O_WRONLY | O_CREAT | O_EXCL, 0644);
}

void mock_save(const struct wrapper *wrapper)
{
    const unsigned char *container = wrapper->container;
    const int fd = next_file();
    if (fd < 0)
        return;
    if (!memcmp(container, "__CL", 4))
        save_bundle(fd, container);
    else if (memcmp(container, "CCOB", 4))
        put(fd, container, 16 + number_at(container + 8, 8));
    else if (container[4] > 1)
        put(fd, container, number_at(container + 8, container[4] == 2 ? 4 : 8));
    else /* Version 1 has no size, so save all that can be read. */
        for (size_t done = 0; done < 1 << 20 && syscall(SYS_write, fd, container + done, 1) == 1; done++)
            continue;
    close(fd);
}

void *__hipRegisterFatBinary(const struct wrapper *wrapper)
{
    mock_save(wrapper);
    return (void *)wrapper;
}

/* OpenMP's runtime. Each image is saved as a file of its own. */
struct image_table {
    int32_t count;
    const struct {
        const unsigned char *start, *end, *entries[2];
    } *images;
    const unsigned char *entries[2];
};

void __tgt_register_lib(const struct image_table *table)
{
    for (int32_t i = 0; i < table->count; i++) {
        const int fd = next_file();
        if (memcmp(table->images[i].entries, table->entries, sizeof table->entries))
            abort();
        if (fd >= 0)
            put(fd, table->images[i].start, table->images[i].end - table->images[i].start);
        close(fd);
    }
}

#define IGNORED(name) \
    int name(void) { return 0; }
IGNORED(__tgt_unregister_lib)
IGNORED(__tgt_target_kernel)
IGNORED(__hipUnregisterFatBinary)
IGNORED(__hipRegisterFunction)
IGNORED(__hipRegisterVar)
IGNORED(__hipRegisterManagedVar)
IGNORED(__hipRegisterSurface)
IGNORED(__hipRegisterTexture)
IGNORED(__hipPopCallConfiguration)
IGNORED(hipLaunchKernel)
