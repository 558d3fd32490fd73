/* Telling the user which package to install, or that none would help. */
#include "loader.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char TABLE_HEADER[] = "archsplit-packages 1\n";
/* The next line names the installer. */
static const char SECOND_TABLE_HEADER[] = "archsplit-packages 2\n";
/* The next line has commands that install a package, with semicolons between them. */
static const char THIRD_TABLE_HEADER[] = "archsplit-packages 3\n";
/* A selector installs this file. Its second line has what was chosen, such as "gfx1100 sm86". */
static const char SELECTION_DIRECTORY[] = "/usr/share/archsplit", SELECTION_NAME[] = "selection";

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

/* The table and the packs write sm90, and users sm_90. */
static void add_gpu(struct word_list *list, const char *gpu)
{
    char name[40];
    const int prefix = strncmp(gpu, "sm", 2) ? 0 : 2;
    add_once(list, (struct word){name, snprintf(name, sizeof name, "%s%.31s", prefix ? "sm_" : "", gpu + prefix)});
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

struct table {
    /* NULL if there is no table. */
    const char *rows;
    /* Its length is 0 for apt. */
    struct word installer;
    /* Their length is 0 unless pip installs the packages. */
    struct word project, version;
    /* Such as "run dnf install". NULL where the table has no command, or none of their programs is installed. */
    const char *command;
    /* A selector has a say only in what the system's own package manager installs. */
    bool has_selector;
};

/* The first of a line's commands whose program is there, as advice. */
static const char *usable_command(const char *line, struct arena *arena)
{
    for (size_t length; (length = strcspn(line, ";\n")); line += length + (line[length] == ';')) {
        const char *program = arena_text(arena, "%.*s", (int)strcspn(line, " ;\n"), line);
        const size_t skipped = program ? (size_t)(file_name(program) - program) : 0;
        if (program && !access(program, X_OK))
            return arena_text(arena, "run %.*s", (int)(length - skipped), line + skipped);
    }
    return NULL;
}

/* The first table of packages. */
static struct table read_table(const struct packs *packs, struct arena *arena)
{
    struct table table = {.installer = {"", 0}, .has_selector = true};
    for (const struct path *directory = packs->directories; directory && !table.rows; directory = directory->next) {
        const char *text = read_text_file(directory->text, "packages", arena);
        if (text && !strncmp(text, TABLE_HEADER, strlen(TABLE_HEADER))) {
            table.rows = text + strlen(TABLE_HEADER);
        } else if (text && !strncmp(text, SECOND_TABLE_HEADER, strlen(SECOND_TABLE_HEADER))) {
            table.rows = text + strlen(SECOND_TABLE_HEADER);
            take_row(&table.rows, &table.installer, &table.project);
            const char *release = table.project.text;
            if (table.project.length)
                take_row(&release, &table.project, &table.version);
            table.has_selector = false;
        } else if (text && !strncmp(text, THIRD_TABLE_HEADER, strlen(THIRD_TABLE_HEADER))) {
            table.rows = text + strlen(THIRD_TABLE_HEADER);
            table.command = usable_command(table.rows, arena);
            take_row(&table.rows, &table.installer, &(struct word){0});
        }
    }
    return table;
}

/* The package that has the GPU's code. Its length is 0 if there is none. */
static struct word package_for(const char *rows, const char *name)
{
    struct word gpu, package;
    while (take_row(&rows, &gpu, &package))
        if (is(gpu, name))
            return package;
    return (struct word){"", 0};
}

static struct word whole(const char *text)
{
    return (struct word){text, (int)strlen(text)};
}

static bool is_served(const struct packs *packs, const char *gpu)
{
    for (size_t i = 0; i < packs->count; i++)
        if (pack_serves(&packs->list[i], gpu))
            return true;
    return false;
}

static int find_hip_5(struct dl_phdr_info *library, size_t size, void *path)
{
    (void)size;
    return strstr(library->dlpi_name, "/libamdhip64.so.5") && snprintf(path, PATH_MAX, "%s", library->dlpi_name) > 0;
}

static bool runs_on_hip_5_7(struct arena *arena)
{
    char *path = arena_take(arena, PATH_MAX), *real = arena_take(arena, PATH_MAX);
    return path && real && dl_iterate_phdr(find_hip_5, path) && realpath(path, real)
           && strstr(real, "/libamdhip64.so.5.7.");
}

/* Debian's HIP 5.7 lets these GPUs run the code of the first of their series, so they need no warning. */
static bool runs_sibling_code(const struct packs *packs, const struct gpu *gpu, struct arena *arena)
{
    struct gpu first = *gpu;
    first.name[strlen(first.name) - 1] = '0';
    const bool has_fallback = !strcmp(first.name, "gfx1030") || !strcmp(first.name, "gfx1010")
                              || (!strcmp(first.name, "gfx900") && strchr("269c", gpu->name[5]));
    return has_fallback && is_served(packs, first.name) && runs_on_hip_5_7(arena);
}

/* Takes the next word of the line that is a GPU, and so no vendor or major version. */
static bool take_chosen(const char **cursor, struct gpu *gpu)
{
    for (size_t length; *cursor += strspn(*cursor, " "), (length = strcspn(*cursor, " \n"));) {
        const char *word = *cursor;
        *cursor += length;
        if (length < 8 && (!strncmp(word, "sm", 2) || (!strncmp(word, "gfx", 3) && length > strlen("gfx10"))))
            return snprintf(gpu->name, sizeof gpu->name, "%.*s", (int)length, word) > 0;
    }
    return false;
}

static bool was_chosen(const char *choice, const char *name)
{
    for (struct gpu gpu; take_chosen(&choice, &gpu);)
        if (!strcmp(gpu.name, name))
            return true;
    return false;
}

/* How this process's GPUs stand with one library. */
struct shortfall {
    /* The GPUs whose package is not installed, and those packages. */
    struct word_list lacking, needed;
    /* The GPUs that no package has code for. */
    struct word_list unbuilt;
    /* ROCr's numbers of the GPUs that have their code. */
    struct word_list working;
    /* The selector forbids one of the needed packages. */
    bool forbidden;
};

/* `choice` is NULL without a selector. */
static void add_unserved(struct shortfall *found, const char *gpu, const char *rows, const char *choice)
{
    const struct word package = package_for(rows, gpu);
    add_gpu(package.length ? &found->lacking : &found->unbuilt, gpu);
    if (package.length) {
        add_once(&found->needed, package);
        found->forbidden |= choice && !was_chosen(choice, gpu);
    }
}

/* Installing a family that the selector forbids would remove the selector, and bring in every family. */
static const char *how_to_get(const struct table *table, bool forbidden)
{
    if (is(table->installer, "nix"))
        return "call archsplitTools.withFamilies with";
    if (!forbidden)
        return table->command ? table->command : "install";
    return access("/usr/bin/archsplit-select", X_OK) ? "run 'archsplit select' again and install its package, to get"
                                                     : "run archsplit-select again, to get";
}

static struct word_list with_commas(struct word_list list)
{
    for (char *space; (space = strchr(list.text, ' '));)
        *space = ',';
    return list;
}

/* A GPU's extra also brings its code for the libraries that the project needs. */
static const char *pip_command(const struct table *table, const char *extras, struct arena *arena)
{
    const char *text = arena_text(arena, "run pip install '%.*s[%s]==%.*s' with the --find-links that it came from",
                                  table->project.length, table->project.text, extras, table->version.length,
                                  table->version.text);
    return text ? text : "install its wheel with pip";
}

static void tell_shortfall(const char *name, const struct shortfall *found, const struct table *table,
                           struct arena *arena)
{
    char hiding[sizeof found->working.text + 80] = "";
    if (*found->working.text)
        snprintf(hiding, sizeof hiding, "; to hide it from HIP, set ROCR_VISIBLE_DEVICES=%s",
                 with_commas(found->working).text);
    if (*found->needed.text && table->project.length)
        warn_user("%s: no GPU code for %s is installed; %s", name, found->lacking.text,
                  pip_command(table, with_commas(found->lacking).text, arena));
    else if (*found->needed.text)
        warn_user("%s: no GPU code for %s is installed; %s %s%s", name, found->lacking.text,
                  how_to_get(table, found->forbidden), found->needed.text, found->forbidden ? hiding : "");
    if (*found->unbuilt.text)
        warn_user("%s has no code for %s in any package%s", name, found->unbuilt.text, hiding);
}

static void tell_of_no_packs(const struct host *host, const char *name, const struct table *table, bool selected)
{
    struct word_list families = {""}, everything = {""};
    struct word gpu, package;
    for (const char *rows = table->rows; rows && take_row(&rows, &gpu, &package);)
        add_once(is(gpu, "all") ? &everything : &families, package);
    if (*everything.text)
        warn_user("%s: no GPU code is installed; %s %s, or your GPU's one of: %s", name, how_to_get(table, selected),
                  everything.text, families.text);
    else if (*families.text)
        warn_user("%s: no GPU code is installed; %s your GPU's one of: %s", name, how_to_get(table, false),
                  families.text);
    else
        warn_user("%s: no GPU code is installed; its packs belong in %s", name,
                  descriptor_text(host->descriptor, host->descriptor->installed_path));
}

/* pip forgets extras, so an upgrade leaves a second GPU's wheel at its old version. Returns whether it said so. */
static bool tell_of_old_wheel(const struct host *host, const struct packs *packs, const struct table *table,
                              const struct word_list *lacking, struct arena *arena)
{
    const struct word project = table->project, version = table->version;
    const char *release = arena_text(arena, "%.*s %.*s", project.length, project.text, version.length, version.text);
    const struct old_wheel *old = release ? find_old_wheels(packs->directories->text, release, arena) : NULL;
    for (struct gpu gpu; old; old = old->next)
        for (const char *cursor = old->version_and_gpus; take_chosen(&cursor, &gpu);) {
            struct word_list own = {""};
            add_gpu(&own, gpu.name);
            const bool matters = !lacking || strstr(lacking->text, own.text);
            if (!matters || is_served(packs, gpu.name) || !package_for(table->rows, gpu.name).length)
                continue;
            if (ledger_is_first_hint(host))
                warn_user("%s: no GPU code for %s is installed, because %s is left over from %.*s %.*s; %s",
                          file_name(host->path), own.text, old->name, project.length, project.text,
                          (int)strcspn(old->version_and_gpus, " \n"), old->version_and_gpus,
                          pip_command(table, own.text, arena));
            return true;
        }
    return false;
}

struct vendors {
    bool amd, nvidia;
};

/* Images and blobs can be for either, which only the table of packages says. */
static struct vendors vendors_of(const struct descriptor *descriptor, const char *rows)
{
    struct vendors found = {0};
    for (uint32_t i = 0; i < descriptor->container_count; i++) {
        const int format = descriptor->slots[i].shape.format;
        found.amd |= format == FORMAT_BUNDLE || format == FORMAT_COMPRESSED_BUNDLE;
        found.nvidia |= format == FORMAT_FATBIN;
    }
    for (struct word gpu, package; take_row(&rows, &gpu, &package);) {
        found.amd |= !strncmp(gpu.text, "gfx", 3);
        found.nvidia |= !strncmp(gpu.text, "sm", 2);
    }
    return found;
}

/* Returns how many AMD GPUs are visible. Without a table, it cannot be told what those without code need. */
static size_t judge_amd(struct shortfall *found, const struct packs *packs, const char *rows, const char *choice,
                        struct arena *arena)
{
    struct gpu *gpus;
    const size_t visible = visible_amd_gpus(&gpus, arena);
    for (size_t i = 0; i < visible; i++) {
        char number[16];
        const bool served = is_served(packs, gpus[i].name) || runs_sibling_code(packs, &gpus[i], arena);
        explain("GPU %s: %s", gpus[i].name, served ? "an installed pack serves it" : "no installed pack serves it");
        if (served && snprintf(number, sizeof number, "%u", gpus[i].number) > 0)
            add_once(&found->working, whole(number));
        else if (rows)
            add_unserved(found, gpus[i].name, rows, choice);
    }
    return visible;
}

/* Returns how many NVIDIA GPUs it could judge. One without code harms no other, and many libraries are for one GPU. */
static size_t judge_nvidia(struct shortfall *found, const struct packs *packs, const struct table *table,
                           const char *choice, struct arena *arena)
{
    const struct nvidia_gpus gpus = visible_nvidia_gpus(arena);
    size_t known = 0, served = 0;
    for (const struct gpu *gpu = gpus.list; gpu && gpu < gpus.list + gpus.count; gpu++) {
        known += *gpu->name != 0;
        served += *gpu->name && is_served(packs, gpu->name);
    }
    if (gpus.only_some && (served || known < gpus.count))
        return 0;
    const bool tells_of_unbuilt = !packs->count && !table->project.length;
    for (const struct gpu *gpu = gpus.list; gpu && gpu < gpus.list + gpus.count; gpu++)
        if (*gpu->name && !is_served(packs, gpu->name)
            && (tells_of_unbuilt || package_for(table->rows, gpu->name).length))
            add_unserved(found, gpu->name, table->rows, choice);
    return known;
}

static void tell(const struct host *host, const struct shortfall *found, const struct table *table, bool selected,
                 struct arena *arena)
{
    const char *name = file_name(host->path);
    /* The metapackage is named after the common one. */
    struct word common = package_for(table->rows && !table->installer.length ? table->rows : "", "all");
    common.length -= (int)strlen("-all");
    const bool lacks_package = *found->needed.text || !*found->unbuilt.text;
    if (lacks_package && common.length > 0 && dpkg_is_installing(common.text, common.length, arena))
        warn_user("%s: its GPU code is not in place yet, because dpkg has not finished installing %.*s; "
                  "start the program again when it has", name, common.length, common.text);
    else if (*found->needed.text || *found->unbuilt.text)
        tell_shortfall(name, found, table, arena);
    else
        tell_of_no_packs(host, name, table, selected);
}

void hint_missing_packages(const struct host *host, const struct packs *packs, struct arena *arena)
{
    struct shortfall found = {0};
    if (is_quiet() || packs->incomplete)
        return;
    const struct table table = read_table(packs, arena);
    const struct vendors vendors = vendors_of(host->descriptor, table.rows ? table.rows : "");
    const char *selection = table.has_selector ? read_text_file(SELECTION_DIRECTORY, SELECTION_NAME, arena) : NULL;
    const char *first_line_end = selection ? strchr(selection, '\n') : NULL;
    const char *choice = first_line_end ? first_line_end + 1 : NULL;
    size_t seen = vendors.amd ? judge_amd(&found, packs, table.rows, choice, arena) : 0;
    seen += vendors.nvidia && table.rows ? judge_nvidia(&found, packs, &table, choice, arena) : 0;
    /* Where no GPU can be seen, the selector says which they are. */
    struct gpu chosen;
    const char *cursor = table.rows && choice && !seen && !packs->count ? choice : "";
    while (take_chosen(&cursor, &chosen))
        if (chosen.name[0] == 's' ? vendors.nvidia : vendors.amd)
            add_unserved(&found, chosen.name, table.rows, choice);

    const bool is_wheel = table.project.length;
    if (is_wheel && (!seen || *found.lacking.text)
        && tell_of_old_wheel(host, packs, &table, seen ? &found.lacking : NULL, arena))
        return;
    /* A wheel has all that there is for the GPU that it was made for, even if that is nothing. */
    const bool falls_short = *found.needed.text || *found.unbuilt.text || (!packs->count && !is_wheel);
    if (falls_short && ledger_is_first_hint(host))
        tell(host, &found, &table, selection, arena);
}
