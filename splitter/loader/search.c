/* Where packs are looked for, and which of them are taken. */
#include "loader.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

enum { MAX_DIRECTORIES = 256 };

struct walk {
    bool (*visit)(const char *directory, void *data);
    void *data;
    bool stopped;
    /* Several routes usually lead to one directory, whose bad packs must be reported only once. */
    char *seen[MAX_DIRECTORIES];
    size_t seen_count;
};

static void try_directory(struct walk *walk, const char *parent, size_t parent_length, const char *name)
{
    char *path;
    if (walk->stopped || asprintf(&path, "%.*s/%s", (int)parent_length, parent, name) < 0)
        return;
    char *real = realpath(path, NULL);
    if (!real)
        explain("%s: %s", path, strerror(errno));
    free(path);
    bool wanted = real;
    for (size_t i = 0; wanted && i < walk->seen_count; i++)
        wanted = strcmp(walk->seen[i], real);
    if (wanted)
        walk->stopped = !walk->visit(real, walk->data);
    if (wanted && walk->seen_count < MAX_DIRECTORIES)
        walk->seen[walk->seen_count++] = real;
    else
        free(real);
}

static void try_beside(struct walk *walk, const char *file, const char *relative_path)
{
    if (!file)
        return;
    const char *slash = strrchr(file, '/');
    try_directory(walk, slash ? file : ".", slash ? (size_t)(slash - file) : 1, relative_path);
}

void visit_pack_directories(const struct host *host, bool (*visit)(const char *directory, void *data), void *data)
{
    const struct descriptor *descriptor = host->descriptor;
    struct walk walk = {.visit = visit, .data = data};
    /* A user can make a privileged program's path lead anywhere, with a hard link. */
    if (!getauxval(AT_SECURE)) {
        for (const char *list = secure_getenv("ARCHSPLIT_PATH"); list && *list; list += *list == ':') {
            size_t length = strcspn(list, ":");
            if (length)
                try_directory(&walk, list, length, descriptor_text(descriptor, descriptor->directory_name));
            list += length;
        }
        char *real = realpath(host->is_program ? "/proc/self/exe" : host->path, NULL);
        try_beside(&walk, host->path, descriptor_text(descriptor, descriptor->relative_path));
        try_beside(&walk, real, descriptor_text(descriptor, descriptor->relative_path));
        free(real);
    }
    const char *installed = descriptor_text(descriptor, descriptor->installed_path);
    try_directory(&walk, "", 0, installed + (*installed == '/'));
    while (walk.seen_count)
        free(walk.seen[--walk.seen_count]);
}

struct collection {
    const struct descriptor *descriptor;
    struct packs *packs;
};

static void take_pack(const struct collection *collection, const char *directory, const char *name)
{
    struct packs *packs = collection->packs;
    for (size_t i = 0; i < packs->count; i++)
        if (!strcmp(strrchr(packs->list[i].path, '/') + 1, name)) {
            explain("%s/%s: passed over for %s", directory, name, packs->list[i].path);
            return;
        }
    char *path;
    if (asprintf(&path, "%s/%s", directory, name) < 0)
        return;
    /* O_NONBLOCK, so that a FIFO with a pack's name cannot hang the process. */
    int fd = packs->count < MAX_PACKS ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : -1;
    if (fd < 0) {
        warn_user("skipping %s: %s", path, packs->count < MAX_PACKS ? strerror(errno) : "too many packs");
        free(path);
        return;
    }
    struct pack *pack = &packs->list[packs->count];
    const char *fault = pack_read(pack, fd, collection->descriptor);
    pack->path = path;
    if (fault) {
        warn_user("skipping %s: %s", path, fault);
        pack_close(pack);
        return;
    }
    explain("%s: taken; it serves %.*s", path, (int)pack->header.gpus_size, pack->strings);
    packs->count++;
}

static int has_pack_name(const struct dirent *file)
{
    const char *dot = strrchr(file->d_name, '.');
    return dot && file->d_name[0] != '.' && !strcmp(dot, ".pack");
}

/* Not alphasort, whose order depends on the locale. */
static int by_name(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static bool take_directory(const char *directory, void *collection)
{
    struct dirent **files;
    int count = scandir(directory, &files, has_pack_name, by_name);
    if (count < 0) {
        warn_user("skipping %s: %s", directory, strerror(errno));
        return true;
    }
    explain("%s: %d packs", directory, count);
    for (int i = 0; i < count; i++) {
        take_pack(collection, directory, files[i]->d_name);
        free(files[i]);
    }
    free(files);
    return true;
}

void find_packs(const struct host *host, struct packs *packs)
{
    visit_pack_directories(host, take_directory, &(struct collection){host->descriptor, packs});
}
