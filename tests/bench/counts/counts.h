/* counts.h: runs the sm_90 machine code of real launches on the host, and counts what it does.
 *
 * Addresses and control flow are exact. Data are not: memory reads as ones, apart from the tables
 * that steer a kernel, and 16-bit arithmetic is counted but not done. */
#ifndef GN_BENCH_COUNTS_H
#define GN_BENCH_COUNTS_H

#include <bitset>
#include <cstdint>
#include <map>
#include <string>
#include <unordered_set>
#include <vector>

[[noreturn]] void give_up(const std::string &why);

/* sass.cpp: NVIDIA's disassembly, parsed. */

// clang-format off
#define OPCODES(X)                                                                                 \
    X(BAR) X(BRA) X(BREAK) X(BSSY) X(BSYNC) X(CALL) X(EXIT) X(RET) X(NOP) X(WARPSYNC) X(YIELD)     \
    X(LDC) X(LDG) X(LDS) X(STG) X(STS) X(SHFL) X(CS2R) X(S2R) X(S2UR) X(R2UR) X(MOV) X(SEL)        \
    X(IABS) X(IADD3) X(IMAD) X(ISETP) X(LEA) X(LOP3) X(PLOP3) X(PRMT) X(SHF) X(SGXT) X(P2R) X(R2P) \
    X(VIADD) X(VIADDMNMX) X(VIMNMX) X(VIMNMX3) X(F2I) X(I2F) X(I2FP) X(FADD) X(FCHK) X(FFMA)       \
    X(FMNMX) X(FMUL) X(FRND) X(FSEL) X(FSET) X(FSETP) X(MUFU) X(F2FP) X(HADD2) X(HFMA2) X(HMMA)    \
    X(HMNMX2) X(HMUL2) X(HSET2) X(VHMNMX)
#define MODIFIERS(M)                                                                               \
    M(X) M(EX) M(HI) M(WIDE) M(U32) M(S32) M(U64) M(S64) M(SX32) M(L) M(W) M(OR) M(XOR) M(RELU)    \
    M(TRUNC) M(FLOOR) M(CEIL) M(RP) M(SAT) M(RCP) M(RSQ) M(DIV)
#define AS_OPCODE(name) name,
#define AS_MODIFIER(name) DOT_##name,
enum Opcode { OPCODES(AS_OPCODE) UNKNOWN };
enum Modifier { MODIFIERS(AS_MODIFIER) MODIFIER_COUNT };
// clang-format on

/* Uniform registers and predicates are numbered behind the others, and held in every lane. */
enum { RZ = 255, FIRST_UNIFORM = 260, REGISTERS = 330, PT = 7, PREDICATES = 16, LANES = 32 };
enum Outcome { LESS = 1, EQUAL = 2, GREATER = 4, UNORDERED = 8 };

struct Operand {
    enum { REGISTER, PREDICATE, NUMBER, CONSTANT, MEMORY, THREAD, BLOCK, LANE } kind = NUMBER;
    int index = RZ, second_index = RZ, bank = 0;
    bool negated = false, absolute = false, inverted = false, wide = false;
    uint32_t number = 0;
};

struct Instruction {
    Opcode opcode;
    std::bitset<MODIFIER_COUNT> has;
    Operand guard;
    std::vector<Operand> operands;
    int bytes = 4;    /* that a lane moves */
    int accepted = 0; /* the Outcomes for which a comparison holds */
    bool uniform = false;
    std::string text;
};

struct Kernel {
    int registers = 0, constant_bytes = 0;
    std::vector<std::string> lines;
    std::vector<Instruction> code;
};

/* By its mangled name. */
const Kernel &find_kernel(const std::string &name);

/* warp.cpp */

/* Instructions and products are those of whole warps. Sectors are of 32 bytes: each that a store
 * touches, and each that a block reads, once. Conflicts are extra passes over shared memory. */
struct Counts {
    double instructions = 0, products = 0, conflicts = 0, sectors = 0;
};

struct Block {
    const Kernel &kernel;
    std::vector<uint8_t> constants; /* the launch's sizes and arguments */
    uint32_t index;
    std::unordered_set<uint64_t> sectors_read;
};

/* Floats at addresses, which repeat for the next MiB. */
extern std::map<uint64_t, std::vector<float>> tables;

void run_warp(Block &block, int warp, Counts &counts);

/* runtime.cpp: the launches since this was last cleared. */
struct Tally {
    Counts counts;
    int launches = 0, registers = 0;
};
extern Tally tally;

#endif
