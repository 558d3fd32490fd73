/* The wheels that an installer has left behind. Each has a note beside the pack directories: see docs/formats.md. */
#include "loader.h"

#include <dirent.h>
#include <string.h>

/* The note's version and GPUs, if it is of that project and of another version. */
static const char *if_outdated(const char *note, const char *release)
{
    const size_t name_length = strcspn(release, " ") + 1, length = strlen(release);
    if (!note || strncmp(note, release, name_length))
        return NULL;
    return !strncmp(note, release, length) && strchr(" \n", note[length]) ? NULL : note + name_length;
}

struct old_wheel *find_old_wheels(const char *pack_directory, const char *release, struct arena *arena)
{
    struct old_wheel *found = NULL;
    const size_t name_length = strcspn(release, " ");
    const char *parent = arena_text(arena, "%s/..", pack_directory);
    DIR *listing = parent ? opendir(parent) : NULL;
    for (const struct dirent *file; listing && (file = readdir(listing));) {
        const char *name = file->d_name, *dot = strrchr(name, '.');
        if (strncmp(name, release, name_length) || name[name_length] != '-' || !dot || strcmp(dot, ".txt"))
            continue;
        const char *version = if_outdated(read_text_file(parent, name, arena), release);
        struct old_wheel *wheel = version ? arena_take(arena, sizeof *wheel) : NULL;
        if (wheel && (wheel->name = arena_text(arena, "%.*s", (int)(dot - name), name))) {
            wheel->version_and_gpus = version;
            wheel->next = found;
            found = wheel;
        }
    }
    if (listing)
        closedir(listing);
    return found;
}
