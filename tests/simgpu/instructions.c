/* What each instruction does, after AMD's "RDNA 2 Instruction Set Architecture". Only those that the tests meet.
 *
 * An operation is a way to move values (to a scalar, to each lane, to a mask of lanes, ...) and a formula. */
#include "simgpu.h"

#include <math.h>

/* The sources in order, cut to 32 bits and whole. `carry` is SCC, or a lane's bit of the third source. */
struct inputs {
    uint32_t a, b, c;
    uint64_t a64, b64, c64;
    bool carry;
};

struct result {
    uint64_t value;
    /* SCC, or the lane's bit of a mask. */
    bool flag;
};

struct operation {
    const char *name;
    void (*run)(struct wave *, const struct instruction *);
    struct result (*formula)(const struct inputs *);
};

/* Registers */

static uint32_t *word_of(struct wave *wave, const struct operand *operand, unsigned index, unsigned lane)
{
    const unsigned number = operand->value + index;
    return operand->kind == SCALAR ? &wave->scalars[number] : &wave->vectors[number][lane];
}

static uint64_t get(struct wave *wave, const struct operand *operand, unsigned lane)
{
    if (operand->kind == CONSTANT)
        return operand->value;
    const uint64_t high = operand->registers > 1 ? *word_of(wave, operand, 1, lane) : 0;
    return high << 32 | *word_of(wave, operand, 0, lane);
}

static void set(struct wave *wave, const struct operand *operand, unsigned lane, uint64_t value)
{
    for (unsigned i = 0; i < operand->registers; i++, value >>= 32)
        *word_of(wave, operand, i, lane) = value;
    wave->scalars[NULL_REGISTER] = 0;
}

#define FOR_ACTIVE(lane) \
    for (unsigned lane = 0; lane < LANES; lane++) \
        if (wave->scalars[EXEC] >> lane & 1)

/* Applies the formula to the operands from `first` on. */
static struct result compute(struct wave *wave, const struct instruction *instruction, unsigned first, unsigned lane)
{
    uint64_t sources[3] = {0};
    for (unsigned i = first; i < instruction->operand_count; i++)
        sources[i - first] = get(wave, &instruction->operands[i], lane);
    const bool carry = *instruction->name == 's' ? wave->scc : sources[2] >> lane & 1;
    return instruction->operation->formula(
        &(struct inputs){sources[0], sources[1], sources[2], sources[0], sources[1], sources[2], carry});
}

/* Ways to move values */

static void to_scalar(struct wave *wave, const struct instruction *instruction)
{
    const struct result result = compute(wave, instruction, 1, 0);
    set(wave, &instruction->operands[0], 0, result.value);
    wave->scc = result.flag;
}

static void to_scc(struct wave *wave, const struct instruction *instruction)
{
    wave->scc = compute(wave, instruction, 0, 0).flag;
}

static void save_exec(struct wave *wave, const struct instruction *instruction)
{
    const struct inputs inputs = {.a = get(wave, &instruction->operands[1], 0), .b = wave->scalars[EXEC]};
    set(wave, &instruction->operands[0], 0, inputs.b);
    wave->scalars[EXEC] = instruction->operation->formula(&inputs).value;
    wave->scc = wave->scalars[EXEC];
}

static void to_lanes(struct wave *wave, const struct instruction *instruction)
{
    FOR_ACTIVE(lane)
        set(wave, &instruction->operands[0], lane, compute(wave, instruction, 1, lane).value);
}

static void to_lanes_and_mask(struct wave *wave, const struct instruction *instruction)
{
    uint32_t mask = 0;
    FOR_ACTIVE(lane) {
        const struct result result = compute(wave, instruction, 2, lane);
        set(wave, &instruction->operands[0], lane, result.value);
        mask |= (uint32_t)result.flag << lane;
    }
    set(wave, &instruction->operands[1], 0, mask);
}

static uint32_t mask_of(struct wave *wave, const struct instruction *instruction, unsigned first)
{
    uint32_t mask = 0;
    FOR_ACTIVE(lane)
        mask |= (uint32_t)compute(wave, instruction, first, lane).flag << lane;
    return mask;
}

static void to_mask(struct wave *wave, const struct instruction *instruction)
{
    set(wave, &instruction->operands[0], 0, mask_of(wave, instruction, 1));
}

static void to_exec(struct wave *wave, const struct instruction *instruction)
{
    wave->scalars[EXEC] = mask_of(wave, instruction, 0);
}

static void read_first_lane(struct wave *wave, const struct instruction *instruction)
{
    const unsigned lane = wave->scalars[EXEC] ? __builtin_ctz(wave->scalars[EXEC]) : 0;
    set(wave, &instruction->operands[0], 0, get(wave, &instruction->operands[1], lane));
}

/* Memory. The GPU's is the process's own. */

static uint32_t *address_in(struct wave *wave, const struct instruction *instruction, unsigned operand, unsigned lane)
{
    const uint64_t address = get(wave, &instruction->operands[operand], lane) + instruction->offset;
    if (strncmp(instruction->name, "ds_", 3))
        return (uint32_t *)(address + get(wave, &instruction->operands[2], lane));
    if (address > LDS_SIZE - 16)
        FAIL("%s reaches past the local memory", instruction->name);
    return (uint32_t *)(wave->lds + address);
}

static void load_lane(struct wave *wave, const struct instruction *instruction, unsigned lane)
{
    const uint32_t *memory = address_in(wave, instruction, 1, lane);
    for (unsigned i = 0; i < instruction->operands[0].registers; i++)
        *word_of(wave, &instruction->operands[0], i, lane) = memory[i];
}

static void load_scalars(struct wave *wave, const struct instruction *instruction)
{
    load_lane(wave, instruction, 0);
}

static void load(struct wave *wave, const struct instruction *instruction)
{
    FOR_ACTIVE(lane)
        load_lane(wave, instruction, lane);
}

static void store(struct wave *wave, const struct instruction *instruction)
{
    FOR_ACTIVE(lane)
        for (unsigned i = 0; i < instruction->operands[1].registers; i++)
            address_in(wave, instruction, 0, lane)[i] = *word_of(wave, &instruction->operands[1], i, lane);
}

/* Control */

static void nothing(struct wave *wave, const struct instruction *instruction) {}

static void end(struct wave *wave, const struct instruction *instruction)
{
    wave->next = NULL;
}

static void get_pc(struct wave *wave, const struct instruction *instruction)
{
    set(wave, &instruction->operands[0], 0, wave->base + instruction->address + 4);
}

/* The formula gets EXEC, VCC and SCC. The operand counts words from the next instruction. */
static void branch(struct wave *wave, const struct instruction *instruction)
{
    const struct inputs state = {.a = wave->scalars[EXEC], .b = wave->scalars[VCC], .carry = wave->scc};
    if (!instruction->operation->formula(&state).flag)
        return;
    const uint64_t target = instruction->address + 4 + 4 * (int16_t)instruction->operands[0].value;
    for (wave->next = wave->code.instructions; wave->next->address != target;)
        if (++wave->next == wave->code.instructions + wave->code.count)
            FAIL("the branch at %#lx leaves its kernel", instruction->address);
}

/* Formulas */

static float as_float(uint32_t bits)
{
    return *(float *)memcpy(&(float){0}, &bits, sizeof bits);
}

static uint32_t as_bits(float number)
{
    return *(uint32_t *)memcpy(&(uint32_t){0}, &number, sizeof number);
}

#define LOW24(word) ((word) & 0xffffff)
#define WIDE(word) ((uint64_t)(word))
#define SIGNED(word) ((int64_t)(int32_t)(word))

/* Each is a name, a value and a flag, which may depend on the value. A flag of `in->carry` leaves SCC as it is. */
#define FORMULA(name, value_, flag_) \
    static struct result name(const struct inputs *in) \
    { \
        const uint64_t value = (value_); \
        return (struct result){value, (flag_)}; \
    }
#define TEST(name, flag) FORMULA(name, 0, flag)
#define LANE(name, value) FORMULA(name, value, false)

FORMULA(move, in->a64, in->carry)
FORMULA(choose, in->carry ? in->a : in->b, in->carry)
FORMULA(add, WIDE(in->a) + in->b, value >> 32)
FORMULA(add_with_carry, WIDE(in->a) + in->b + in->carry, value >> 32)
FORMULA(add_signed, SIGNED(in->a) + SIGNED(in->b), SIGNED(value) != (int64_t)value)
FORMULA(subtract, WIDE(in->a) - in->b, value >> 32)
FORMULA(subtract_with_borrow, WIDE(in->a) - in->b - in->carry, value >> 32)
FORMULA(subtract_signed, SIGNED(in->a) - SIGNED(in->b), SIGNED(value) != (int64_t)value)
FORMULA(multiply, in->a * in->b, in->carry)
FORMULA(multiply_high, WIDE(in->a) * in->b >> 32, in->carry)
FORMULA(multiply_add_64, WIDE(in->a) * in->b + in->c64, value < in->c64)
FORMULA(minimum, in->a < in->b ? in->a : in->b, in->a < in->b)
FORMULA(and, in->a & in->b, value)
FORMULA(and_not, in->a & ~in->b, value)
FORMULA(or, in->a | in->b, value)
FORMULA(xor, in->a ^ in->b, value)
FORMULA(shift_left, in->a << (in->b & 31), value)
FORMULA(shift_left_64, in->a64 << (in->b & 63), value)
FORMULA(shift_right, in->a >> (in->b & 31), value)
FORMULA(shift_right_64, in->a64 >> (in->b & 63), value)

LANE(not, ~in->a)
LANE(xor_3, in->a ^ in->b ^ in->c)
LANE(add_3, in->a + in->b + in->c)
LANE(add_then_shift, (in->a + in->b) << (in->c & 31))
LANE(shift_then_add, (in->a << (in->b & 31)) + in->c)
LANE(shift_then_or, in->a << (in->b & 31) | in->c)
LANE(shift_second_left, in->b << (in->a & 31))
LANE(shift_second_left_64, in->b64 << (in->a & 63))
LANE(shift_second_right_64, in->b64 >> (in->a & 63))
LANE(align_bit, (WIDE(in->a) << 32 | in->b) >> (in->c & 31))
LANE(choose_second, in->carry ? in->b : in->a)
LANE(multiply_add_24, LOW24(in->a) * LOW24(in->b) + in->c)
LANE(multiply_floats, as_bits(as_float(in->a) * as_float(in->b)))
LANE(reciprocal, as_bits(1 / as_float(in->a)))
LANE(to_float, as_bits((float)in->a))
LANE(to_unsigned, (uint32_t)fmin(fmax(as_float(in->a), 0), UINT32_MAX))

TEST(always, true)
TEST(first_is_zero, !in->a)
TEST(second_is_zero, !in->b)
TEST(carry_is_clear, !in->carry)

#define COMPARISONS(type, left, right) \
    TEST(eq_##type, left == right) TEST(ne_##type, left != right) TEST(lt_##type, left < right) \
    TEST(le_##type, left <= right) TEST(gt_##type, left > right) TEST(ge_##type, left >= right)
COMPARISONS(u32, in->a, in->b)
COMPARISONS(i32, SIGNED(in->a), SIGNED(in->b))
COMPARISONS(u64, in->a64, in->b64)

#define COMPARE(test) {"v_cmp_" #test, to_mask, test}, {"v_cmpx_" #test, to_exec, test}
#define COMPARE_ALL(type) \
    COMPARE(eq_##type), COMPARE(ne_##type), COMPARE(lt_##type), COMPARE(le_##type), COMPARE(gt_##type), \
        COMPARE(ge_##type)

static const struct operation OPERATIONS[] = {
    {"s_clause", nothing, NULL},
    {"s_waitcnt", nothing, NULL},
    {"s_endpgm", end, NULL},
    {"s_getpc_b64", get_pc, NULL},
    {"s_branch", branch, always},
    {"s_cbranch_execz", branch, first_is_zero},
    {"s_cbranch_vccz", branch, second_is_zero},
    {"s_cbranch_scc0", branch, carry_is_clear},
    {"s_and_saveexec_b32", save_exec, and},
    {"s_andn2_saveexec_b32", save_exec, and_not},
    {"s_or_saveexec_b32", save_exec, or},

    {"s_load_dword", load_scalars, NULL},
    {"s_load_dwordx2", load_scalars, NULL},
    {"s_load_dwordx4", load_scalars, NULL},
    {"s_load_dwordx8", load_scalars, NULL},
    {"global_load_dword", load, NULL},
    {"global_store_dword", store, NULL},
    {"global_store_dwordx4", store, NULL},
    {"ds_read_b32", load, NULL},
    {"ds_write_b32", store, NULL},
    {"ds_write_b96", store, NULL},
    {"ds_write_b128", store, NULL},

    {"s_mov_b32", to_scalar, move},
    {"s_mov_b64", to_scalar, move},
    {"s_cselect_b32", to_scalar, choose},
    {"s_add_u32", to_scalar, add},
    {"s_addc_u32", to_scalar, add_with_carry},
    {"s_add_i32", to_scalar, add_signed},
    {"s_sub_u32", to_scalar, subtract},
    {"s_subb_u32", to_scalar, subtract_with_borrow},
    {"s_sub_i32", to_scalar, subtract_signed},
    {"s_mul_i32", to_scalar, multiply},
    {"s_mul_hi_u32", to_scalar, multiply_high},
    {"s_min_u32", to_scalar, minimum},
    {"s_and_b32", to_scalar, and},
    {"s_andn2_b32", to_scalar, and_not},
    {"s_or_b32", to_scalar, or},
    {"s_xor_b32", to_scalar, xor},
    {"s_lshl_b32", to_scalar, shift_left},
    {"s_lshl_b64", to_scalar, shift_left_64},
    {"s_lshr_b32", to_scalar, shift_right},
    {"s_lshr_b64", to_scalar, shift_right_64},
    {"s_cmp_ge_u32", to_scc, ge_u32},
    {"s_cmp_gt_u32", to_scc, gt_u32},
    {"s_cmp_lg_u32", to_scc, ne_u32},
    {"s_cmpk_lg_u32", to_scc, ne_u32},
    {"s_cmp_lg_u64", to_scc, ne_u64},

    {"v_readfirstlane_b32", read_first_lane, NULL},
    {"v_mov_b32", to_lanes, move},
    {"v_cndmask_b32", to_lanes, choose_second},
    {"v_add_nc_u32", to_lanes, add},
    {"v_add3_u32", to_lanes, add_3},
    {"v_add_co_u32", to_lanes_and_mask, add},
    {"v_add_co_ci_u32", to_lanes_and_mask, add_with_carry},
    {"v_sub_co_u32", to_lanes_and_mask, subtract},
    {"v_sub_co_ci_u32", to_lanes_and_mask, subtract_with_borrow},
    {"v_mul_lo_u32", to_lanes, multiply},
    {"v_mul_hi_u32", to_lanes, multiply_high},
    {"v_mul_u32_u24", to_lanes, multiply_add_24},
    {"v_mad_u32_u24", to_lanes, multiply_add_24},
    {"v_mad_u64_u32", to_lanes_and_mask, multiply_add_64},
    {"v_min_u32", to_lanes, minimum},
    {"v_and_b32", to_lanes, and},
    {"v_not_b32", to_lanes, not},
    {"v_xor3_b32", to_lanes, xor_3},
    {"v_add_lshl_u32", to_lanes, add_then_shift},
    {"v_lshl_add_u32", to_lanes, shift_then_add},
    {"v_lshl_or_b32", to_lanes, shift_then_or},
    {"v_lshlrev_b32", to_lanes, shift_second_left},
    {"v_lshlrev_b64", to_lanes, shift_second_left_64},
    {"v_lshrrev_b64", to_lanes, shift_second_right_64},
    {"v_alignbit_b32", to_lanes, align_bit},
    {"v_mul_f32", to_lanes, multiply_floats},
    {"v_rcp_iflag_f32", to_lanes, reciprocal},
    {"v_cvt_f32_u32", to_lanes, to_float},
    {"v_cvt_u32_f32", to_lanes, to_unsigned},
    COMPARE_ALL(u32),
    COMPARE_ALL(i32),
    COMPARE_ALL(u64),
};

void look_up_operations(struct code code)
{
    for (struct instruction *instruction = code.instructions; instruction < code.instructions + code.count;
         instruction++) {
        for (size_t i = 0; i < sizeof OPERATIONS / sizeof *OPERATIONS; i++)
            if (!strcmp(OPERATIONS[i].name, instruction->name))
                instruction->operation = &OPERATIONS[i];
        if (!instruction->operation)
            FAIL("the instruction %s is not simulated", instruction->name);
    }
}

void run_wave(struct wave *wave)
{
    while (wave->next) {
        if (wave->next == wave->code.instructions + wave->code.count)
            FAIL("a wave ran past the end of its kernel");
        const struct instruction *instruction = wave->next++;
        instruction->operation->run(wave, instruction);
    }
}
