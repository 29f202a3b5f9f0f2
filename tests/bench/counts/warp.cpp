/* One warp: which lanes run each instruction, and what their accesses cost. */
#include "lane.h"

std::map<uint64_t, std::vector<float>> tables;

namespace
{

enum {
    INSTRUCTION_BYTES = 16,
    SECTOR_BYTES = 32,
    BANKS = 32,
    BARRIERS = 16,
    TABLE_BYTES = 1 << 20
};
constexpr double RUNAWAY = 1e8;

uint32_t word_at(uint64_t address)
{
    auto table = tables.upper_bound(address);
    float value = 1;
    if (table != tables.begin() && address - (--table)->first < TABLE_BYTES)
        value = table->second[(address - table->first) / 4 % table->second.size()];
    return __builtin_bit_cast(uint32_t, value);
}

struct Warp {
    Block &block;
    Counts &counts;
    Thread threads[LANES];
    uint32_t alive = ~0U;
    uint32_t members[BARRIERS] = {}, waiting[BARRIERS] = {}; /* of BSSY and BSYNC */

    /* The lanes that are furthest behind go first, which joins them again as soon as can be. */
    uint32_t choose_lanes()
    {
        uint32_t ready = alive, chosen = 0, least = UINT32_MAX;
        for (int b = 0; b < BARRIERS; b++) {
            waiting[b] = members[b] & alive & ~waiting[b] ? waiting[b] : 0;
            ready &= ~waiting[b];
        }
        if (!ready)
            give_up("all lanes of a warp wait for each other");
        for (int i = 0; i < LANES; i++) {
            if (!(ready >> i & 1) || threads[i].counter > least)
                continue;
            chosen = (threads[i].counter < least ? 0 : chosen) | 1U << i;
            least = threads[i].counter;
        }
        return chosen;
    }

    template <class Visit> void each(const Instruction &instruction, uint32_t lanes, Visit visit)
    {
        for (; lanes; lanes &= lanes - 1) {
            Lane lane = {block, instruction, threads[__builtin_ctz(lanes)]};
            visit(lane, lanes & -lanes);
        }
    }

    void access(const Instruction &instruction, uint32_t lanes)
    {
        bool loads = instruction.opcode == LDG || instruction.opcode == LDS;
        bool global = instruction.opcode == LDG || instruction.opcode == STG;
        std::vector<uint64_t> units; /* sectors, or words of shared memory */
        each(instruction, lanes, [&](Lane &lane, uint32_t) {
            uint64_t address = lane.address(loads);
            for (int word = 0; 4 * word < instruction.bytes; word++) {
                units.push_back((address + 4 * word) / (global ? SECTOR_BYTES : 4));
                if (loads)
                    lane.set(0, word_at(address + 4 * word), word);
            }
        });
        std::sort(units.begin(), units.end());
        units.erase(std::unique(units.begin(), units.end()), units.end());
        int depths[BANKS] = {}, passes = 0;
        for (uint64_t unit : units) {
            counts.sectors += global && (!loads || block.sectors_read.insert(unit).second);
            passes = std::max(passes, ++depths[unit % BANKS]);
        }
        counts.conflicts += global ? 0 : passes - (int)(units.size() + BANKS - 1) / BANKS;
    }

    /* SHFL.BFLY, or R2UR from the first active lane. */
    void exchange(const Instruction &instruction, uint32_t lanes, int first)
    {
        bool shuffles = instruction.opcode == SHFL;
        uint32_t offered[LANES];
        each(instruction, ~0U, [&](Lane &lane, uint32_t) {
            offered[lane.thread.index % LANES] = lane.raw(lane.first_source() + shuffles);
        });
        each(instruction, lanes, [&](Lane &lane, uint32_t) {
            lane.set(shuffles,
                     offered[shuffles ? (lane.thread.index ^ lane.raw(3)) % LANES : first]);
        });
    }

    /* False for an opcode that does not steer. */
    bool steer(Lane &lane, uint32_t bit)
    {
        auto condition = [&] {
            return lane.last() < 0 || lane.operand(0).kind != Operand::PREDICATE || lane.truth(0);
        };
        // clang-format off
        switch (lane.instruction.opcode) {
        case BRA:
        case CALL:  if (condition() && !lane.has(DOT_DIV))
                        lane.thread.counter = lane.raw(lane.last()) / INSTRUCTION_BYTES;
                    break;
        case RET:   lane.thread.counter = lane.raw(0) / INSTRUCTION_BYTES; break;
        case EXIT:  alive &= condition() ? ~bit : ~0U; break;
        case BREAK: members[lane.raw(lane.last())] &= condition() ? ~bit : ~0U; break;
        case BSYNC: waiting[lane.raw(0)] |= bit; break;
        default:    return false;
        }
        // clang-format on
        return true;
    }

    void execute(const Instruction &instruction, uint32_t lanes, int first)
    {
        // clang-format off
        switch (instruction.opcode) {
        case LDG: case LDS: case STG: case STS: return access(instruction, lanes);
        case SHFL: case R2UR: return exchange(instruction, lanes, first);
        case BSSY: members[instruction.operands[0].number] = lanes; return;
        case HMMA: counts.products++; return;
        case BAR: case NOP: case WARPSYNC: case YIELD: return;
        case F2FP: case HADD2: case HMNMX2: case HMUL2: case HSET2: case VHMNMX: return;
        default: break;
        }
        // clang-format on
        each(instruction, lanes, [&](Lane &lane, uint32_t bit) {
            if (!lane.run_real() && !lane.run_integer() && !lane.run_move() && !steer(lane, bit))
                give_up("this instruction is not known yet: " + instruction.text);
        });
    }

    void step()
    {
        uint32_t active = choose_lanes(), lanes = 0;
        int first = __builtin_ctz(active);
        const Instruction &instruction = block.kernel.code.at(threads[first].counter);
        each(instruction, active, [&](Lane &lane, uint32_t bit) {
            lane.thread.counter++;
            lanes |= lane.holds(instruction.guard) ? bit : 0;
        });
        bool uniform =
            instruction.uniform || instruction.opcode == S2UR || instruction.opcode == R2UR;
        execute(instruction, uniform && lanes ? ~0U : lanes, first);
        if (++counts.instructions > RUNAWAY)
            give_up("a kernel does not end, at " + instruction.text);
    }
};

} // namespace

void run_warp(Block &block, int warp, Counts &counts)
{
    Warp state = {block, counts};
    for (int i = 0; i < LANES; i++)
        state.threads[i].index = warp * LANES + i;
    while (state.alive)
        state.step();
}
