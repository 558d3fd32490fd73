/* Where packs are looked for, and which of them are taken. */
#include "loader.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

/* How many trees of links may lie between a library and the directory that it is opened in. */
enum { MOST_JOINS = 8 };

struct search {
    const struct host *host;
    struct packs *packs;
    struct arena *arena;
    /* PATH_MAX bytes, for realpath. */
    char *buffer;
};

/* What could not be read must not be reported as not installed. */
static void skip_unread(struct search *search, const char *path, const char *cause)
{
    warn_user("skipping %s: %s", path, cause);
    search->packs->incomplete = true;
}

static void take_pack(struct search *search, const char *path)
{
    struct packs *packs = search->packs;
    for (size_t i = 0; i < packs->count; i++)
        if (!strcmp(file_name(packs->list[i].path), file_name(path))) {
            explain("%s: passed over for %s", path, packs->list[i].path);
            return;
        }
    /* O_NONBLOCK, so that a FIFO with a pack's name cannot hang the process. */
    int fd = packs->count < MAX_PACKS ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY) : -1;
    if (fd < 0) {
        skip_unread(search, path, packs->count < MAX_PACKS ? strerror(errno) : "too many packs");
        return;
    }
    struct pack *pack = &packs->list[packs->count];
    const char *fault = pack_read(pack, fd, search->host->descriptor, search->arena);
    pack->path = path;
    if (fault) {
        skip_unread(search, path, fault);
        pack_close(pack);
        return;
    }
    explain("%s: taken; it serves %.*s", path, (int)pack->header.gpus_size, pack->strings);
    packs->count++;
}

static bool has_pack_name(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && *name != '.' && !strcmp(dot, ".pack");
}

static struct path *new_path(struct arena *arena, const char *text)
{
    struct path *path = text ? arena_take(arena, sizeof *path) : NULL;
    if (path)
        path->text = text;
    return path;
}

/* In the order of their names. On failure errno is not 0. */
static struct path *list_packs(const char *directory, struct arena *arena)
{
    struct path *found = NULL;
    DIR *listing = opendir(directory);
    if (!listing)
        return NULL;
    for (const struct dirent *file; errno = 0, (file = readdir(listing));) {
        if (!has_pack_name(file->d_name))
            continue;
        struct path *path = new_path(arena, arena_text(arena, "%s/%s", directory, file->d_name)), **place = &found;
        if (!path)
            break;
        while (*place && strcmp((*place)->text, path->text) < 0)
            place = &(*place)->next;
        path->next = *place;
        *place = path;
    }
    const int error = errno;
    closedir(listing);
    errno = error;
    return found;
}

/* Several routes usually lead to one directory, whose faults must be reported only once. */
static const char *visit_once(struct search *search, const char *directory)
{
    struct path **end = &search->packs->directories;
    for (; *end; end = &(*end)->next)
        if (!strcmp((*end)->text, directory))
            return NULL;
    *end = new_path(search->arena, arena_text(search->arena, "%s", directory));
    if (!*end)
        skip_unread(search, directory, strerror(errno));
    return *end ? (*end)->text : NULL;
}

static void try_directory(struct search *search, const char *parent, size_t parent_length, const char *name)
{
    const char *path = arena_text(search->arena, "%.*s/%s", (int)parent_length, parent, name);
    if (!path) {
        skip_unread(search, name, strerror(errno));
        return;
    }
    const char *real = realpath(path, search->buffer);
    if (!real && (errno == ENOENT || errno == ENOTDIR)) {
        explain("%s: %s", path, strerror(errno));
        return;
    }
    const char *directory = visit_once(search, real ? real : path);
    if (!directory)
        return;
    const struct path *files = list_packs(directory, search->arena);
    if (errno)
        skip_unread(search, directory, strerror(errno));
    else
        explain("%s: listed", directory);
    for (; files; files = files->next)
        take_pack(search, files->text);
}

/* The text of the relative link to which `path` leads through absolute ones. NULL if it leads to none. */
static const char *relative_link_behind(struct search *search, const char *path)
{
    for (int hops = 0; path && hops < MOST_JOINS; hops++) {
        const ssize_t length = readlink(path, search->buffer, PATH_MAX);
        if (length <= 0)
            return NULL;
        path = arena_text(search->arena, "%.*s", (int)length, search->buffer);
        if (path && *path != '/')
            return hops ? path : NULL;
    }
    return NULL;
}

static void try_beside(struct search *search, const char *file)
{
    const struct descriptor *descriptor = search->host->descriptor;
    const char *slash = strrchr(file, '/'), *relative = descriptor_text(descriptor, descriptor->relative_path);
    const char *parent = slash ? file : ".";
    const size_t length = slash ? (size_t)(slash - file) : 1;
    try_directory(search, parent, length, relative);
    /* `cp -rs` turns a link to the pack directory into one that leads back to the common tree, which has no packs. */
    const char *link = arena_text(search->arena, "%.*s/%s", (int)length, parent, relative);
    const char *target = relative_link_behind(search, link);
    if (target)
        try_directory(search, link, (size_t)(strrchr(link, '/') - link), target);
}

void find_packs(const struct host *host, struct packs *packs, struct arena *arena)
{
    const struct descriptor *descriptor = host->descriptor;
    struct search search = {host, packs, arena, arena_take(arena, PATH_MAX)};
    if (!search.buffer) {
        skip_unread(&search, "its packs", strerror(errno));
        return;
    }
    /* A user can make a privileged program's path lead anywhere, with a hard link. */
    if (!getauxval(AT_SECURE)) {
        for (const char *list = secure_getenv("ARCHSPLIT_PATH"); list && *list; list += *list == ':') {
            size_t length = strcspn(list, ":");
            if (length)
                try_directory(&search, list, length, descriptor_text(descriptor, descriptor->directory_name));
            list += length;
        }
        const char *opened = path_as_opened(host, arena);
        try_beside(&search, opened);
        if (realpath(host->is_program ? "/proc/self/exe" : opened, search.buffer))
            try_beside(&search, search.buffer);
    }
    const char *installed = descriptor_text(descriptor, descriptor->installed_path);
    try_directory(&search, "", 0, installed + (*installed == '/'));
}
