/* Loading code objects. A reader borrows the caller's bytes. An executable holds a copy of one code object, and its
 * segments as a GPU would have them. SIMGPU_LOG gets "ISA SIZE CRC32" for each. */
#include "simgpu.h"

#include <pthread.h>

struct executable {
    struct image file;
    unsigned char *base;
    size_t span;
    /* The dynamic symbols, whose values are addresses in memory. */
    Elf64_Sym *symbols;
    size_t symbol_count;
    const char *names;
    size_t names_size;
    struct executable *next;
};

static struct executable *executables;
static pthread_mutex_t executables_lock = PTHREAD_MUTEX_INITIALIZER;

static uint32_t crc32(const struct image *image)
{
    uint32_t table[256], crc = ~0u;
    for (uint32_t i = 0; i < 256; i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++)
            table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xEDB88320 : 0);
    }
    for (size_t i = 0; i < image->size; i++)
        crc = crc >> 8 ^ table[(crc ^ image->bytes[i]) & 0xFF];
    return ~crc;
}

/* The `size` bytes at `offset`, or NULL if the image does not hold them. */
static const void *slice(const struct image *image, uint64_t offset, uint64_t size)
{
    return offset <= image->size && size <= image->size - offset ? image->bytes + offset : NULL;
}

static void *copy_of(const void *bytes, size_t size)
{
    return memcpy(zeroed(size + 1), bytes, size);
}

static bool load_segments(struct executable *e, const Elf64_Ehdr *elf)
{
    const Elf64_Phdr *segments = slice(&e->file, elf->e_phoff, elf->e_phnum * sizeof *segments);
    if (!segments)
        return false;
    for (const Elf64_Phdr *s = segments; s < segments + elf->e_phnum; s++)
        if (s->p_type == PT_LOAD && s->p_vaddr + s->p_memsz > e->span)
            e->span = s->p_vaddr + s->p_memsz;
    e->base = zeroed(e->span + 1);
    for (const Elf64_Phdr *s = segments; s < segments + elf->e_phnum; s++) {
        if (s->p_type != PT_LOAD)
            continue;
        const void *bytes = slice(&e->file, s->p_offset, s->p_filesz);
        if (!bytes || s->p_filesz > s->p_memsz)
            return false;
        memcpy(e->base + s->p_vaddr, bytes, s->p_filesz);
    }
    return true;
}

static bool read_symbols(struct executable *e, const Elf64_Ehdr *elf)
{
    const Elf64_Shdr *sections = slice(&e->file, elf->e_shoff, elf->e_shnum * sizeof *sections);
    for (int i = 0; sections && i < elf->e_shnum; i++) {
        if (sections[i].sh_type != SHT_DYNSYM || sections[i].sh_link >= elf->e_shnum)
            continue;
        const Elf64_Shdr *table = &sections[i], *names = &sections[table->sh_link];
        const void *symbols = slice(&e->file, table->sh_offset, table->sh_size);
        e->names = slice(&e->file, names->sh_offset, e->names_size = names->sh_size);
        if (!symbols || !e->names || !e->names_size || e->names[e->names_size - 1])
            return false;
        e->symbols = copy_of(symbols, table->sh_size);
        e->symbol_count = table->sh_size / sizeof(Elf64_Sym);
        for (Elf64_Sym *s = e->symbols; s < e->symbols + e->symbol_count; s++)
            s->st_value += (uintptr_t)e->base;
        return true;
    }
    return false;
}

static bool load(struct executable *e, const struct image *image)
{
    e->file = (struct image){copy_of(image->bytes, image->size), image->size};
    const Elf64_Ehdr *elf = slice(&e->file, 0, sizeof *elf);
    if (!elf || memcmp(elf->e_ident, ELFMAG, SELFMAG) || elf->e_machine != EM_AMDGPU || !load_segments(e, elf)
        || !read_symbols(e, elf))
        return false;
    pthread_mutex_lock(&executables_lock);
    e->next = executables;
    executables = e;
    pthread_mutex_unlock(&executables_lock);
    return true;
}

struct function function_at(uintptr_t entry)
{
    pthread_mutex_lock(&executables_lock);
    const struct executable *newest = executables;
    pthread_mutex_unlock(&executables_lock);
    for (const struct executable *e = newest; e; e = e->next)
        for (const Elf64_Sym *s = e->symbols; s < e->symbols + e->symbol_count; s++)
            if (s->st_value == entry && ELF64_ST_TYPE(s->st_info) == STT_FUNC)
                return (struct function){e->file, (uintptr_t)e->base, entry - (uintptr_t)e->base, s->st_size};
    FAIL("no kernel starts at %#lx", entry);
}

static const Elf64_Sym *find_symbol(const struct executable *e, const char *name)
{
    for (const Elf64_Sym *s = e->symbols; s < e->symbols + e->symbol_count; s++)
        if (s->st_shndx != SHN_UNDEF && s->st_name < e->names_size && !strcmp(e->names + s->st_name, name))
            return s;
    return NULL;
}

hsa_status_t hsa_code_object_reader_create_from_memory(const void *bytes, size_t size, hsa_code_object_reader_t *out)
{
    struct image *image = malloc(sizeof *image);
    if (!image)
        return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
    *image = (struct image){bytes, size};
    ANSWER(hsa_code_object_reader_t, (uintptr_t)image);
}

hsa_status_t hsa_code_object_reader_destroy(hsa_code_object_reader_t reader) { return free(PTR(reader)), OK; }

hsa_status_t hsa_executable_create_alt(hsa_profile_t profile, hsa_default_float_rounding_mode_t rounding,
    const char *options, hsa_executable_t *out)
{
    out->handle = (uintptr_t)calloc(1, sizeof(struct executable));
    return out->handle ? OK : HSA_STATUS_ERROR_OUT_OF_RESOURCES;
}

hsa_status_t hsa_executable_freeze(hsa_executable_t executable, const char *options) { return OK; }

/* It stays in the list: a test's process is short. */
hsa_status_t hsa_executable_destroy(hsa_executable_t executable) { return OK; }

hsa_status_t hsa_executable_load_agent_code_object(hsa_executable_t executable, hsa_agent_t agent,
    hsa_code_object_reader_t reader, const char *options, hsa_loaded_code_object_t *loaded)
{
    const struct image *image = PTR(reader);
    const char *path = getenv("SIMGPU_LOG");

    if (!load(PTR(executable), image))
        return HSA_STATUS_ERROR_INVALID_CODE_OBJECT;
    if (!path)
        return OK;
    FILE *log = fopen(path, "ae");
    if (!log)
        return perror(path), HSA_STATUS_ERROR;
    fprintf(log, "%s %zu %08x\n", agent_isa(agent), image->size, crc32(image));
    return fclose(log) ? HSA_STATUS_ERROR : OK;
}

/* OpenMP's runtime uses the older names of the same. */

hsa_status_t hsa_code_object_deserialize(void *bytes, size_t size, const char *options, hsa_code_object_t *out)
{
    return hsa_code_object_reader_create_from_memory(bytes, size, (hsa_code_object_reader_t *)out);
}

hsa_status_t hsa_executable_load_code_object(hsa_executable_t executable, hsa_agent_t agent, hsa_code_object_t code,
    const char *options)
{
    return hsa_executable_load_agent_code_object(executable, agent, (hsa_code_object_reader_t){code.handle}, "", NULL);
}

hsa_status_t hsa_executable_validate(hsa_executable_t executable, uint32_t *out) { ANSWER(uint32_t, 0); }

hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t executable, const char *name,
    const hsa_agent_t *agent, hsa_executable_symbol_t *out)
{
    out->handle = (uintptr_t)find_symbol(PTR(executable), name);
    return out->handle ? OK : HSA_STATUS_ERROR_INVALID_SYMBOL_NAME;
}

/* HIP only walks the symbols to add up the size of constant data. */
hsa_status_t hsa_executable_iterate_symbols(hsa_executable_t executable,
    hsa_status_t (*visit)(hsa_executable_t, hsa_executable_symbol_t, void *), void *data)
{
    return OK;
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t symbol,
    hsa_executable_symbol_info_t attribute, void *out)
{
    const Elf64_Sym *s = PTR(symbol);

    switch (attribute) {
    /* HIP asks for the type only of symbols it registered as variables. */
    case HSA_EXECUTABLE_SYMBOL_INFO_TYPE: ANSWER(hsa_symbol_kind_t, HSA_SYMBOL_KIND_VARIABLE);
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE: ANSWER(uint32_t, s->st_size);
    case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS:
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT: ANSWER(uint64_t, s->st_value);
    case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK: ANSWER(bool, false);
    default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
    }
}
