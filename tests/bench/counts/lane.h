/* lane.h: the arithmetic of one instruction in one lane. */
#ifndef GN_BENCH_LANE_H
#define GN_BENCH_LANE_H

#include <algorithm>
#include <cmath>
#include <cstring>

#include "counts.h"

struct Thread {
    uint32_t registers[REGISTERS] = {};
    uint32_t predicates = 1 << PT, counter = 0, index = 0;
};

/* Operands go by their place in the instruction's text. */
struct Lane {
    const Block &block;
    const Instruction &instruction;
    Thread &thread;

    const Operand &operand(int k) const
    {
        return instruction.operands[k];
    }
    int last() const
    {
        return (int)instruction.operands.size() - 1;
    }
    bool has(Modifier modifier) const
    {
        return instruction.has[modifier];
    }
    /* Behind the result and the predicates that take its carries. */
    int first_source() const
    {
        int k = 1;
        while (operand(k).kind == Operand::PREDICATE)
            k++;
        return k;
    }
    bool holds(const Operand &predicate) const
    {
        return (thread.predicates >> predicate.index & 1) != predicate.inverted;
    }
    bool truth(int k) const
    {
        return holds(operand(k));
    }

    uint32_t raw(int k, int word = 0) const;
    uint32_t integer(int k) const;
    uint64_t addend(int k) const;
    uint64_t wide(int k) const;
    float real(int k) const;
    uint64_t address(int k) const;

    void set(int k, uint32_t value, int word = 0);
    void set_truth(int k, bool value);
    void set_real(float value);
    bool joined(bool value, int k) const;
    void set_comparison(bool value);
    int compare_reals(int k) const;
    float rounded(int k) const;

    void add();
    void multiply_add();
    void compare_integers();
    void shift_and_add();
    void shift();
    void permute();
    void look_up();
    void select_extreme();
    void convert_to_real();
    void convert_to_integer();

    bool run_move();
    bool run_integer();
    bool run_real();
};

#endif
