#include "lane.h"

namespace
{

uint32_t truth_table(uint32_t table, uint32_t a, uint32_t b, uint32_t c)
{
    uint32_t result = 0;
    for (int row = 0; row < 8; row++)
        if (table >> row & 1)
            result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

/* The compiler loads constants as two fp16 numbers, which are exact. */
uint32_t half_bits(float x)
{
    int exponent = std::max(std::ilogb(x), -14);
    uint32_t size = !std::isfinite(x) ? std::isnan(x) ? 0x7FFF : 0x7C00
                                      : ((exponent + 14) << 10) +
                                            (uint32_t)std::ldexp(std::fabs(x), 10 - exponent);
    return std::signbit(x) << 15 | size;
}

} // namespace

uint32_t Lane::raw(int k, int word) const
{
    const Operand &x = operand(k);
    if (x.kind == Operand::REGISTER)
        return x.index == RZ ? 0 : thread.registers[x.index + word];
    if (x.kind != Operand::CONSTANT)
        return word ? 0 : x.number;
    uint32_t at = x.number + thread.registers[x.index] + 4 * word, value = 0;
    if (x.bank != 0 || at + sizeof value > block.constants.size())
        give_up("a constant is not among the arguments: " + instruction.text);
    memcpy(&value, &block.constants[at], sizeof value);
    return value;
}

uint32_t Lane::integer(int k) const
{
    return operand(k).negated ? -raw(k) : operand(k).inverted ? ~raw(k) : raw(k);
}

/* Negating zero carries. */
uint64_t Lane::addend(int k) const
{
    return operand(k).negated ? (uint64_t)~raw(k) + 1 : integer(k);
}

uint64_t Lane::wide(int k) const
{
    uint64_t value = (uint64_t)raw(k, 1) << 32 | raw(k);
    return operand(k).negated ? -value : operand(k).inverted ? ~value : value;
}

float Lane::real(int k) const
{
    float value = __builtin_bit_cast(float, raw(k));
    value = operand(k).absolute ? std::fabs(value) : value;
    return operand(k).negated ? -value : value;
}

uint64_t Lane::address(int k) const
{
    const Operand &x = operand(k);
    const uint32_t *r = thread.registers;
    return x.wide ? ((uint64_t)r[x.index + 1] << 32 | r[x.index]) + (int32_t)x.number
                  : (uint32_t)(r[x.index] + r[x.second_index] + x.number);
}

void Lane::set(int k, uint32_t value, int word)
{
    if (operand(k).index != RZ)
        thread.registers[operand(k).index + word] = value;
}

void Lane::set_truth(int k, bool value)
{
    int index = operand(k).index;
    if (index != PT)
        thread.predicates = (thread.predicates & ~(1U << index)) | (uint32_t)value << index;
}

void Lane::set_real(float value)
{
    value = has(DOT_SAT) ? std::fmin(std::fmax(value, 0.0F), 1.0F) : value;
    set(0, __builtin_bit_cast(uint32_t, value));
}

bool Lane::joined(bool value, int k) const
{
    return has(DOT_OR) ? value || truth(k) : has(DOT_XOR) ? value != truth(k) : value && truth(k);
}

void Lane::set_comparison(bool value)
{
    bool first = joined(value, 4), second = joined(!value, 4);
    set_truth(0, first);
    set_truth(1, second);
}

int Lane::compare_reals(int k) const
{
    float x = real(k), y = real(k + 1);
    return instruction.accepted & (x < y ? LESS : x == y ? EQUAL : x > y ? GREATER : UNORDERED);
}

float Lane::rounded(int k) const
{
    float x = real(k);
    return has(DOT_TRUNC)   ? truncf(x)
           : has(DOT_FLOOR) ? floorf(x)
           : has(DOT_CEIL)  ? ceilf(x)
                            : rintf(x);
}

void Lane::add()
{
    int s = first_source();
    uint64_t sum = addend(s) + addend(s + 1) + addend(s + 2);
    sum += has(DOT_X) ? truth(s + 3) + truth(s + 4) : 0;
    set(0, (uint32_t)sum);
    for (int k = 1; k < s; k++)
        set_truth(k, sum >> 32 >= (uint64_t)k);
}

void Lane::multiply_add()
{
    int s = first_source();
    uint32_t x = integer(s), y = integer(s + 1), carry = has(DOT_X) && truth(s + 3);
    if (!has(DOT_WIDE) && !has(DOT_HI))
        return set(0, x * y + integer(s + 2) + carry);
    uint64_t product = has(DOT_U32) ? (uint64_t)x * y : (int64_t)(int32_t)x * (int32_t)y;
    uint64_t sum = product + wide(s + 2) + carry;
    if (s > 1)
        set_truth(1, sum < product);
    set(0, (uint32_t)(has(DOT_HI) ? sum >> 32 : sum));
    if (has(DOT_WIDE))
        set(0, (uint32_t)(sum >> 32), 1);
}

/* With .EX these are the high words, and a tie leaves it to the low words' result. */
void Lane::compare_integers()
{
    uint32_t x = integer(2), y = integer(3);
    bool less = has(DOT_U32) ? x < y : (int32_t)x < (int32_t)y;
    bool value = instruction.accepted & (less ? LESS : x == y ? EQUAL : GREATER);
    set_comparison(has(DOT_EX) && x == y ? truth(5) : value);
}

void Lane::shift_and_add()
{
    int s = first_source();
    bool has_high_word = has(DOT_HI) && !has(DOT_SX32);
    uint64_t x = has_high_word ? (uint64_t)raw(s + 2) << 32 | raw(s) : (int64_t)(int32_t)raw(s);
    auto part = (uint32_t)(x << raw(s + 2 + has_high_word) >> (has(DOT_HI) ? 32 : 0));
    uint64_t sum = operand(s).negated ? (uint64_t)~part + 1 : operand(s).inverted ? ~part : part;
    sum += addend(s + 1) + (has(DOT_X) && truth(last()));
    set(0, (uint32_t)sum);
    if (s > 1)
        set_truth(1, sum >> 32);
}

void Lane::shift()
{
    uint64_t x = (uint64_t)integer(3) << 32 | integer(1);
    bool big = has(DOT_U64) || has(DOT_S64), is_signed = has(DOT_S32) || has(DOT_S64);
    uint32_t by = has(DOT_W) ? integer(2) & (big ? 63 : 31) : std::min(integer(2), big ? 63U : 32U);
    x = has(DOT_L) ? x << by : is_signed ? (uint64_t)((int64_t)x >> by) : x >> by;
    set(0, (uint32_t)(has(DOT_HI) ? x >> 32 : x));
}

void Lane::permute()
{
    uint64_t bytes = (uint64_t)integer(3) << 32 | integer(1);
    uint32_t result = 0;
    for (int i = 0; i < 4; i++) {
        uint32_t pick = integer(2) >> 4 * i, byte = bytes >> 8 * (pick & 7) & 0xFF;
        result |= (pick & 8 ? (byte >> 7) * 0xFF : byte) << 8 * i;
    }
    set(0, result);
}

void Lane::look_up()
{
    int k = operand(0).kind == Operand::PREDICATE;
    uint32_t value = truth_table(raw(k + 4), integer(k + 1), integer(k + 2), integer(k + 3));
    set(k, value);
    if (k)
        set_truth(0, value != 0 || truth(6));
}

/* The last operand says whether the least is wanted. */
void Lane::select_extreme()
{
    auto extreme = [&](uint32_t x, uint32_t y) {
        bool less = has(DOT_U32) ? x < y : (int32_t)x < (int32_t)y;
        return less == truth(last()) ? x : y;
    };
    uint32_t first = instruction.opcode == VIADDMNMX ? integer(1) + integer(2)
                     : instruction.opcode == VIMNMX3 ? extreme(integer(1), integer(2))
                                                     : integer(1);
    uint32_t value = extreme(first, integer(last() - 1));
    set(0, has(DOT_RELU) && (int32_t)value < 0 ? 0 : value);
}

void Lane::convert_to_real()
{
    double exact = has(DOT_U32) ? (double)integer(1) : (double)(int32_t)integer(1);
    auto value = (float)exact;
    set_real(has(DOT_RP) && value < exact ? nextafterf(value, INFINITY) : value);
}

void Lane::convert_to_integer()
{
    double low = has(DOT_U32) ? 0 : INT32_MIN, value = std::isnan(real(1)) ? 0 : rounded(1);
    set(0, (uint32_t)(int64_t)std::clamp(value, low, low + UINT32_MAX));
}

/* These three give false for an opcode that is not theirs. */

// clang-format off
bool Lane::run_move()
{
    switch (instruction.opcode) {
    case MOV:  set(0, integer(1)); break;
    case SEL:  set(0, integer(truth(3) ? 1 : 2)); break;
    case CS2R: set(0, 0), set(0, 0, 1); break;
    case S2R:
    case S2UR: set(0, operand(1).kind == Operand::THREAD  ? thread.index
                      : operand(1).kind == Operand::LANE  ? thread.index % LANES
                      : operand(1).kind == Operand::BLOCK ? block.index : 0); break;
    case LDC: {
        uint32_t low = raw(1), high = instruction.bytes == 8 ? raw(1, 1) : 0;
        set(0, instruction.bytes < 4 ? low & ((1 << 8 * instruction.bytes) - 1) : low);
        if (instruction.bytes == 8)
            set(0, high, 1);
    } break;
    case P2R: set(0, (thread.predicates & 0x7F & raw(3)) | (integer(2) & ~raw(3))); break;
    case R2P: thread.predicates ^= (thread.predicates ^ integer(1)) & raw(2) & 0x7F; break;
    default:  return false;
    }
    return true;
}

bool Lane::run_integer()
{
    switch (instruction.opcode) {
    case IABS:      set(0, std::abs((int32_t)integer(1))); break;
    case VIADD:     set(0, integer(1) + integer(2)); break;
    case IADD3:     add(); break;
    case IMAD:      multiply_add(); break;
    case ISETP:     compare_integers(); break;
    case LEA:       shift_and_add(); break;
    case SHF:       shift(); break;
    case PRMT:      permute(); break;
    case LOP3:      look_up(); break;
    case VIMNMX:
    case VIMNMX3:
    case VIADDMNMX: select_extreme(); break;
    case SGXT: {
        uint32_t spare = 32 - integer(2), high = integer(1) << spare;
        set(0, has(DOT_U32) ? high >> spare : (uint32_t)((int32_t)high >> spare));
    } break;
    case PLOP3: {
        bool a = truth(2), b = truth(3), c = truth(4);
        set_truth(0, truth_table(raw(5), a, b, c) & 1);
        set_truth(1, truth_table(raw(6), a, b, c) & 1);
    } break;
    default: return false;
    }
    return true;
}

bool Lane::run_real()
{
    switch (instruction.opcode) {
    case FADD:  set_real(real(1) + real(2)); break;
    case FMUL:  set_real(real(1) * real(2)); break;
    case FFMA:  set_real(fmaf(real(1), real(2), real(3))); break;
    case FMNMX: set_real(truth(3) ? fminf(real(1), real(2)) : fmaxf(real(1), real(2))); break;
    case FSEL:  set_real(real(truth(3) ? 1 : 2)); break;
    case FRND:  set_real(rounded(1)); break;
    case FSET:  set_real(joined(compare_reals(1), 3) ? 1 : 0); break;
    case FSETP: set_comparison(compare_reals(2)); break;
    case FCHK:  set_truth(0, false); break; /* no division needs the slow path */
    case MUFU:  set_real(has(DOT_RCP) ? 1 / real(1) : has(DOT_RSQ) ? 1 / sqrtf(real(1)) : 1); break;
    case F2I:   convert_to_integer(); break;
    case I2F:
    case I2FP:  convert_to_real(); break;
    case HFMA2: set(0, last() == 4 ? half_bits(real(3)) << 16 | half_bits(real(4)) : 0); break;
    default:    return false;
    }
    return true;
}
// clang-format on
