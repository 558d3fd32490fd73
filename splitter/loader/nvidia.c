/* The NVIDIA GPUs that this process may use, by their PCI IDs. The driver is neither loaded nor asked. */
#include "loader.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The rows of pci-ids in gpu/nvidia.toml, to which a test holds these. The first that fits decides. */
static const struct {
    uint16_t first, last, capability;
} PCI_IDS[] = {
    {0x0fc0, 0x0fff, 30}, {0x102d, 0x102d, 37}, {0x1000, 0x103f, 35}, {0x1180, 0x11ff, 30}, {0x1280, 0x12bf, 35},
    {0x1340, 0x13bf, 50}, {0x13c0, 0x143f, 52}, {0x15f0, 0x15ff, 60}, {0x1617, 0x1667, 52}, {0x1725, 0x172f, 60},
    {0x174d, 0x179c, 50}, {0x17c0, 0x17ff, 52}, {0x1b00, 0x1d7f, 61}, {0x1d80, 0x1dff, 70}, {0x1e00, 0x1fff, 75},
    {0x2080, 0x20ff, 80}, {0x2180, 0x21ff, 75}, {0x2200, 0x223f, 86}, {0x2300, 0x237f, 90}, {0x2400, 0x25ff, 86},
    {0x2680, 0x28ff, 89}, {0x2900, 0x297f, 100}, {0x2980, 0x29ff, 100}, {0x2b00, 0x2b7f, 110}, {0x2b80, 0x2dff, 120},
    {0x2e00, 0x2e7f, 121}, {0x2f00, 0x2f7f, 120}, {0x3180, 0x31ff, 103},
};

static const char *directory_in(const char *variable, const char *usual)
{
    const char *value = secure_getenv(variable);
    return value && *value ? value : usual;
}

/* Of a file such as "0x10de". 0 if there is none. */
static unsigned hexadecimal_in(const char *directory, const char *name, struct arena *arena)
{
    const char *text = read_text_file(directory, name, arena);
    unsigned value = 0;
    for (text = text && !strncmp(text, "0x", 2) ? text + 2 : ""; *text && strchr("0123456789abcdef", *text); text++)
        value = value << 4 | (unsigned)(*text <= '9' ? *text - '0' : *text - 'a' + 10);
    return value;
}

/* A container has a device file only for each GPU that it was granted. */
static bool is_withheld(const char *address, struct arena *arena)
{
    const char *name = arena_text(arena, "driver/nvidia/gpus/%s/information", address);
    const char *text = name ? read_text_file(directory_in("ARCHSPLIT_PROCFS", "/proc"), name, arena) : NULL;
    const char *minor = text ? strstr(text, "Device Minor:") : NULL;
    if (!minor || access("/dev/nvidiactl", F_OK))
        return false;
    minor += strcspn(minor, "0123456789");
    const char *device = arena_text(arena, "/dev/nvidia%.*s", (int)strspn(minor, "0123456789"), minor);
    return device && access(device, F_OK);
}

/* The name stays empty for a card that the table does not know. */
static bool identify(struct gpu *gpu, const char *parent, const char *address, struct arena *arena)
{
    const char *device = strchr(address, ':') ? arena_text(arena, "%s/%s", parent, address) : NULL;
    if (!device || hexadecimal_in(device, "vendor", arena) != 0x10de)
        return false;
    /* Display controllers, and the processing accelerators that data-centre cards declare themselves as. */
    const unsigned kind = hexadecimal_in(device, "class", arena) >> 16, id = hexadecimal_in(device, "device", arena);
    if ((kind != 0x03 && kind != 0x12) || is_withheld(address, arena))
        return false;
    *gpu = (struct gpu){0};
    for (size_t i = 0; i < sizeof PCI_IDS / sizeof *PCI_IDS && !*gpu->name; i++)
        if (id >= PCI_IDS[i].first && id <= PCI_IDS[i].last)
            snprintf(gpu->name, sizeof gpu->name, "sm%u", PCI_IDS[i].capability);
    return true;
}

struct nvidia_gpus visible_nvidia_gpus(struct arena *arena)
{
    const char *list = secure_getenv("CUDA_VISIBLE_DEVICES"), *sysfs = directory_in("ARCHSPLIT_SYSFS", "/sys");
    struct nvidia_gpus found = {.list = arena_take(arena, MAX_GPUS * sizeof *found.list), .only_some = list};
    const char *drivers = arena_text(arena, "%s/bus/pci/drivers", sysfs);
    if (!found.list || !drivers || (list && (!*list || *list == '-')))
        return found;
    /* CUDA can use only the cards that NVIDIA's driver has taken. A recorded sysfs may not say which those are. */
    const char *parent = arena_text(arena, "%s/bus/pci/%s", sysfs, access(drivers, F_OK) ? "devices" : "drivers/nvidia");
    DIR *listing = parent ? opendir(parent) : NULL;
    for (const struct dirent *each; listing && found.count < MAX_GPUS && (each = readdir(listing));)
        found.count += identify(&found.list[found.count], parent, each->d_name, arena);
    if (listing)
        closedir(listing);
    return found;
}
