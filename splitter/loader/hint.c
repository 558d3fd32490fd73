/* Telling the user which package to install. */
#include "loader.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char TABLE_HEADER[] = "archsplit-packages 1\n";
/* Installed by the package that `archsplit select` builds. */
static const char SELECTION_FILE[] = "/usr/share/archsplit/selection";

struct word {
    const char *text;
    int length;
};

struct word_list {
    char text[600];
};

static void add_once(struct word_list *list, struct word word)
{
    const size_t used = strlen(list->text);
    for (const char *at = list->text; *at; at += strcspn(at, " "), at += *at == ' ')
        if (strcspn(at, " ") == (size_t)word.length && !memcmp(at, word.text, word.length))
            return;
    if (used + word.length + 2 <= sizeof list->text)
        snprintf(list->text + used, sizeof list->text - used, "%s%.*s", used ? " " : "", word.length, word.text);
}

/* Reads the line "GPU PACKAGE" at the cursor, and moves on to the next. */
static bool take_row(const char **cursor, struct word *gpu, struct word *package)
{
    const char *line = *cursor;
    *gpu = (struct word){line, (int)strcspn(line, " \n")};
    line += gpu->length + (line[gpu->length] == ' ');
    *package = (struct word){line, (int)strcspn(line, " \r\n")};
    line += strcspn(line, "\n");
    *cursor = line + (*line == '\n');
    return *gpu->text;
}

static bool is(struct word word, const char *text)
{
    return strlen(text) == (size_t)word.length && !memcmp(word.text, text, word.length);
}

static bool read_table(const char *directory, void *result)
{
    char *table = read_text_file(directory, "packages");
    if (table && !strncmp(table, TABLE_HEADER, strlen(TABLE_HEADER))) {
        *(char **)result = table;
        return false;
    }
    free(table);
    return true;
}

static size_t keep_unserved(struct gpu *gpus, size_t count, const struct packs *packs)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        bool served = false;
        for (size_t p = 0; p < packs->count; p++)
            served |= pack_serves(&packs->list[p], gpus[i].name);
        explain("GPU %s: %s", gpus[i].name, served ? "an installed pack serves it" : "no installed pack serves it");
        if (!served)
            gpus[kept++] = gpus[i];
    }
    return kept;
}

void hint_missing_packages(const struct host *host, const struct packs *packs)
{
    struct gpu gpus[MAX_GPUS];
    if (is_quiet())
        return;
    const bool is_cuda = host->descriptor->slots[0].shape.format == FORMAT_FATBIN;
    const size_t count = is_cuda ? 0 : keep_unserved(gpus, visible_amd_gpus(gpus), packs);
    if (packs->count && !count)
        return;

    char *table = NULL;
    visit_pack_directories(host, read_table, &table);
    struct word_list lacking = {""}, needed = {""}, families = {""}, everything = {""};
    struct word gpu, package;
    for (const char *cursor = table ? table + strlen(TABLE_HEADER) : ""; take_row(&cursor, &gpu, &package);) {
        add_once(is(gpu, "all") ? &everything : &families, package);
        for (size_t i = 0; i < count; i++)
            if (is(gpu, gpus[i].name)) {
                add_once(&lacking, gpu);
                add_once(&needed, package);
            }
    }
    free(table);

    const char *slash = strrchr(host->path, '/'), *name = slash ? slash + 1 : host->path;
    /* Installing a family that the selector forbids would remove it, and bring in every family. */
    const bool selected = !access(SELECTION_FILE, F_OK);
    const char *advice = selected ? "run 'archsplit select' again and install its package, to get" : "install";
    if (*needed.text)
        warn_user("%s: no GPU code for %s is installed; %s %s", name, lacking.text, advice, needed.text);
    else if (!packs->count && *everything.text)
        warn_user("%s: no GPU code is installed; %s %s, or your GPU's one of: %s", name, advice, everything.text,
                  families.text);
    else if (!packs->count)
        warn_user("%s: no GPU code is installed; its packs belong in %s", name,
                  descriptor_text(host->descriptor, host->descriptor->installed_path));
}
