/* The AMD GPUs that the HIP runtime will use, worked out from sysfs and the environment as it does. */
#include "loader.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_TEXT_SIZE = 1 << 16, MAX_NODES = 1024 };

char *read_text_file(const char *directory, const char *name, struct arena *arena)
{
    const char *path = arena_text(arena, "%s/%s", directory, name);
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : -1;
    if (fd < 0)
        return NULL;
    char *text = arena_take(arena, MAX_TEXT_SIZE);
    size_t size = 0;
    for (ssize_t count; text && (count = read(fd, text + size, MAX_TEXT_SIZE - 1 - size)) > 0;)
        size += count;
    close(fd);
    return text;
}

/* Not strtoull, which new headers turn into a symbol of glibc 2.38. Fails unless there is a digit. */
static bool take_number(const char **text, uint64_t *value)
{
    const char *start = *text;
    for (*value = 0; **text >= '0' && **text <= '9'; ++*text)
        *value = *value * 10 + (uint64_t)(**text - '0');
    return *text > start;
}

static uint64_t property(const char *properties, const char *name)
{
    const size_t length = strlen(name);
    uint64_t value = 0;
    for (const char *line = properties; *line; line += strcspn(line, "\n"), line += *line == '\n')
        if (!strncmp(line, name, length) && line[length] == ' ') {
            line += length + 1;
            take_number(&line, &value);
        }
    return value;
}

/* Turns "10.3.0" into the kernel's 100300. */
static uint64_t overridden_version(uint64_t version, unsigned node)
{
    char name[64];
    snprintf(name, sizeof name, "HSA_OVERRIDE_GFX_VERSION_%u", node);
    const char *text = secure_getenv(name);
    uint64_t major, minor, stepping;
    if (!text && !(text = secure_getenv("HSA_OVERRIDE_GFX_VERSION")))
        return version;
    if (take_number(&text, &major) && *text++ == '.' && take_number(&text, &minor) && *text++ == '.'
        && take_number(&text, &stepping))
        return major * 10000 + minor * 100 + stepping;
    return version;
}

static size_t present_gpus(struct gpu *gpus, struct arena *arena)
{
    const char *sysfs = secure_getenv("ARCHSPLIT_SYSFS");
    size_t count = 0;
    /* Nodes are numbered without gaps, but a container may be denied some of them. */
    for (unsigned node = 0, missing = 0; node < MAX_NODES && missing < 16 && count < MAX_GPUS; node++) {
        char name[80];
        snprintf(name, sizeof name, "class/kfd/kfd/topology/nodes/%u/properties", node);
        char *properties = read_text_file(sysfs && *sysfs ? sysfs : "/sys", name, arena);
        missing = properties ? 0 : missing + 1;
        uint64_t version = properties ? property(properties, "gfx_target_version") : 0;
        if (version) {
            version = overridden_version(version, node);
            snprintf(gpus[count].name, sizeof gpus->name, "gfx%u%x%x", (unsigned)(version / 10000),
                     (unsigned)(version / 100 % 100), (unsigned)(version % 100));
            gpus[count].number = (unsigned)count;
            gpus[count++].unique_id = property(properties, "unique_id");
        }
    }
    return count;
}

static size_t index_named(const char *word, size_t length, const struct gpu *gpus, size_t count)
{
    const char *end = word;
    uint64_t index;
    if (take_number(&end, &index) && end == word + length)
        return index < count ? index : count;
    for (index = 0; index < count; index++) {
        char uuid[24];
        snprintf(uuid, sizeof uuid, "GPU-%016llx", (unsigned long long)gpus[index].unique_id);
        if (length > strlen("GPU-") && !strncmp(uuid, word, length))
            break;
    }
    return index;
}

/* ROCr takes spaces around a number and zeros before it. HIP takes neither. */
static bool is_plain(const char *word)
{
    const size_t length = strcspn(word, ",");
    return strcspn(word, ", ") == length && (length < 2 || *word != '0');
}

/* Keeps the listed GPUs, in the list's order. Like the runtimes, it stops at the first that it does not know. */
static size_t keep_listed(const char *list, bool as_hip, struct gpu *gpus, size_t count)
{
    struct gpu *kept = gpus + MAX_GPUS;
    size_t kept_count = 0;
    for (; kept_count < MAX_GPUS && (!as_hip || is_plain(list)); list += *list == ',') {
        list += strspn(list, " ");
        size_t index = index_named(list, strcspn(list, ", "), gpus, count);
        if (index == count)
            break;
        kept[kept_count++] = gpus[index];
        list += strcspn(list, ",");
    }
    memcpy(gpus, kept, kept_count * sizeof *gpus);
    return kept_count;
}

size_t visible_amd_gpus(struct gpu **found, struct arena *arena)
{
    /* The second half is for keep_listed. */
    struct gpu *gpus = *found = arena_take(arena, 2 * MAX_GPUS * sizeof *gpus);
    if (!gpus)
        return 0;
    size_t count = present_gpus(gpus, arena);
    const char *list = secure_getenv("ROCR_VISIBLE_DEVICES");
    if (list)
        count = keep_listed(list, false, gpus, count);
    /* HIP numbers what ROCr left. */
    if ((list = secure_getenv("HIP_VISIBLE_DEVICES")) || (list = secure_getenv("CUDA_VISIBLE_DEVICES")))
        count = keep_listed(list, true, gpus, count);
    return count;
}
