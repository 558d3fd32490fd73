/* From a kernel's bytes to its instructions. LLVM does the decoding, and this reads its text. */
#include "simgpu.h"

#include <sys/mman.h>
#include <unistd.h>

static struct operand read_operand(const char *text)
{
    static const struct {
        const char *name;
        int number;
    } NAMED[] = {{"vcc_lo", VCC}, {"exec_lo", EXEC}, {"null", NULL_REGISTER}, {"off", NULL_REGISTER}};
    for (size_t i = 0; i < sizeof NAMED / sizeof *NAMED; i++)
        if (!strcmp(text, NAMED[i].name))
            return (struct operand){SCALAR, NAMED[i].number, 1};

    unsigned first, last;
    char *end, file[2];
    if (sscanf(text, "%1[sv][%u:%u]", file, &first, &last) == 3)
        return (struct operand){*file == 's' ? SCALAR : VECTOR, first, last - first + 1};
    if (sscanf(text, "%1[sv]%u", file, &first) == 2)
        return (struct operand){*file == 's' ? SCALAR : VECTOR, first, 1};
    const int64_t value = strtoll(text, &end, 0);
    if (*end)
        FAIL("the operand %s is not simulated", text);
    return (struct operand){CONSTANT, value, 0};
}

/* As in "\tglobal_store_dword v0, v1, s[0:1] offset:4  // 00000000160C: DC708004". False for any other line. */
static bool read_instruction(char *line, struct instruction *instruction)
{
    char *comment = strstr(line, "// "), *rest;
    if (*line != '\t' || !comment)
        return false;
    *instruction = (struct instruction){.address = strtoull(comment + 3, NULL, 16)};
    *comment = 0;
    snprintf(instruction->name, sizeof instruction->name, "%s", strtok_r(line, "\t ", &rest));
    char *suffix = strrchr(instruction->name, '_');
    if (suffix && (!strcmp(suffix, "_e32") || !strcmp(suffix, "_e64")))
        *suffix = 0;
    /* Memory is never late here, so it does not matter what is waited for. */
    if (!strncmp(instruction->name, "s_waitcnt", strlen("s_waitcnt")))
        return true;
    for (const char *word; (word = strtok_r(NULL, ", ", &rest));) {
        if (sscanf(word, "offset:%ld", &instruction->offset) == 1)
            continue;
        if (instruction->operand_count == MAX_OPERANDS)
            FAIL("%s has too many operands", instruction->name);
        instruction->operands[instruction->operand_count++] = read_operand(word);
    }
    return true;
}

struct code disassemble(const struct function *function)
{
    const int file = memfd_create("code object", 0);
    if (write(file, function->file.bytes, function->file.size) != (ssize_t)function->file.size)
        FAIL("cannot write the code object");
    char command[200], line[4096];
    snprintf(command, sizeof command, "llvm-objdump-19 -d --start-address=%lu --stop-address=%lu /dev/fd/%d",
        function->address, function->address + function->size, file);
    FILE *text = popen(command, "r");
    /* No instruction is shorter than 4 bytes. */
    struct code code = {zeroed((function->size / 4 + 1) * sizeof(struct instruction)), 0};
    while (text && fgets(line, sizeof line, text))
        code.count += read_instruction(line, &code.instructions[code.count]);
    if (!text || pclose(text) || !code.count)
        FAIL("%s failed", command);
    close(file);
    return code;
}
