/* What the parts of the simulated GPU share. The README says what it is for. */
#pragma once

#define _GNU_SOURCE
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#define OK HSA_STATUS_SUCCESS
#define PTR(h) ((void *)(uintptr_t)(h).handle)
/* Answers a get_info query whose result goes to `out`. */
#define ANSWER(type, ...) return memcpy(out, &(type){__VA_ARGS__}, sizeof(type)), OK
#define FAIL(format, ...) (fprintf(stderr, "simgpu: " format "\n", ##__VA_ARGS__), abort())

static inline void *zeroed(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        FAIL("out of memory");
    return memory;
}

/* agents.c */

const char *agent_isa(hsa_agent_t agent);

/* code_objects.c */

struct image {
    const unsigned char *bytes;
    size_t size;
};

/* A function of a loaded code object. Its address is the file's, to which `base` has been added in memory. */
struct function {
    struct image file;
    uintptr_t base;
    uint64_t address, size;
};

struct function function_at(uintptr_t entry);

/* disassembly.c */

enum { VCC = 106, NULL_REGISTER = 125, EXEC = 126, SCALAR_REGISTERS = 128, VECTOR_REGISTERS = 256, MAX_OPERANDS = 5 };

struct operand {
    enum { CONSTANT, SCALAR, VECTOR } kind;
    /* A constant's value, or the number of the first register. */
    int64_t value;
    unsigned registers;
};

struct instruction {
    uint64_t address;
    /* Without the suffix that only names its encoding. */
    char name[32];
    struct operand operands[MAX_OPERANDS];
    unsigned operand_count;
    int64_t offset;
    const struct operation *operation;
};

struct code {
    struct instruction *instructions;
    size_t count;
};

struct code disassemble(const struct function *function);

/* instructions.c */

enum { LANES = 32, LDS_SIZE = 64 << 10 };

struct wave {
    uint32_t scalars[SCALAR_REGISTERS], vectors[VECTOR_REGISTERS][LANES];
    bool scc;
    unsigned char *lds;
    struct code code;
    uintptr_t base;
    /* NULL once the wave has ended. */
    const struct instruction *next;
};

/* Ends the process if one of them is not simulated. */
void look_up_operations(struct code code);
void run_wave(struct wave *wave);

/* dispatch.c */

void dispatch(const hsa_kernel_dispatch_packet_t *packet);
