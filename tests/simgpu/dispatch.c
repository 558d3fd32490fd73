/* Running a kernel: one wave after another, each with the registers that the hardware would start it with.
 * LLVM's AMDGPUUsage describes the descriptor, under "Initial Kernel Execution State". */
#include "simgpu.h"

struct kernel_descriptor {
    uint32_t group_segment_size, private_segment_size, kernarg_size, reserved0;
    int64_t entry_offset;
    uint32_t reserved1[5], rsrc3, rsrc1, rsrc2;
    uint16_t properties;
};

enum { SEGMENT_BUFFER = 1, DISPATCH_POINTER = 2, QUEUE_POINTER = 4, KERNARG_POINTER = 8, WAVE32 = 1 << 10 };
enum { MACH_MASK = 0xff, MACH_GFX1030 = 0x36, MACH_GFX10_3_GENERIC = 0x53 };

static void start_wave(struct wave *wave, const hsa_kernel_dispatch_packet_t *packet, uint32_t group, uint32_t first)
{
    const struct kernel_descriptor *kernel = (const void *)packet->kernel_object;
    memset(wave->scalars, 0, sizeof wave->scalars);
    uint32_t *scalar = wave->scalars + (kernel->properties & SEGMENT_BUFFER ? 4 : 0);
    if (kernel->properties & DISPATCH_POINTER)
        scalar = mempcpy(scalar, &packet, sizeof packet);
    if (kernel->properties & QUEUE_POINTER)
        scalar += 2;
    if (kernel->properties & KERNARG_POINTER)
        memcpy(scalar, &packet->kernarg_address, sizeof packet->kernarg_address);
    const unsigned user_scalars = kernel->rsrc2 >> 1 & 31;
    wave->scalars[user_scalars] = group;

    for (uint32_t lane = 0; lane < LANES; lane++) {
        const uint32_t item = first + lane;
        if (item < packet->workgroup_size_x && group * packet->workgroup_size_x + item < packet->grid_size_x)
            wave->scalars[EXEC] |= 1u << lane;
        wave->vectors[0][lane] = item;
        wave->vectors[1][lane] = wave->vectors[2][lane] = 0;
    }
    wave->next = wave->code.instructions;
}

void dispatch(const hsa_kernel_dispatch_packet_t *packet)
{
    const struct kernel_descriptor *kernel = (const void *)packet->kernel_object;
    const struct function function = function_at(packet->kernel_object + kernel->entry_offset);
    const unsigned machine = ((const Elf64_Ehdr *)function.file.bytes)->e_flags & MACH_MASK;
    if ((machine != MACH_GFX1030 && machine != MACH_GFX10_3_GENERIC) || !(kernel->properties & WAVE32))
        FAIL("only wave32 code for gfx1030 is simulated");
    if (kernel->private_segment_size || packet->grid_size_y > 1 || packet->grid_size_z > 1)
        FAIL("scratch memory and grids of several dimensions are not simulated");

    struct wave *wave = zeroed(sizeof *wave);
    *wave = (struct wave){.lds = zeroed(LDS_SIZE), .code = disassemble(&function), .base = function.base};
    look_up_operations(wave->code);
    for (uint32_t group = 0; (uint64_t)group * packet->workgroup_size_x < packet->grid_size_x; group++)
        for (uint32_t first = 0; first < packet->workgroup_size_x; first += LANES) {
            start_wave(wave, packet, group, first);
            run_wave(wave);
        }
    free(wave->code.instructions);
    free(wave->lds);
    free(wave);
}
