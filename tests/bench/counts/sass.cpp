/* Reads this program's own kernels back through cuobjdump. */
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <sstream>

#include "counts.h"

using std::string;

namespace
{

#define AS_TEXT(name) #name,
const std::vector<string> opcodes = {OPCODES(AS_TEXT)}, modifiers = {MODIFIERS(AS_TEXT)};

/* A comparison's place here is the set of Outcomes that it accepts. */
const std::vector<string> comparisons = {"F",   "LT",  "EQ",  "LE",  "GT",  "NE",  "GE", "NUM",
                                         "NAN", "LTU", "EQU", "LEU", "GTU", "NEU", "GEU"};

size_t place_in(const std::vector<string> &names, const string &name)
{
    return std::find(names.begin(), names.end(), name) - names.begin();
}

std::vector<string> split(const string &text, char separator)
{
    std::vector<string> parts;
    std::istringstream in(text);
    for (string part; getline(in, part, separator);)
        if (!part.empty())
            parts.push_back(part);
    return parts;
}

bool strip(string &text, const char *prefix)
{
    bool found = text.rfind(prefix, 0) == 0;
    text.erase(0, found ? strlen(prefix) : 0);
    return found;
}

/* [R2.64+UR4+0x10] */
void parse_address(const string &text, Operand &operand)
{
    size_t open = text.rfind('[');
    for (string term : split(text.substr(open + 1, text.rfind(']') - open - 1), '+')) {
        int first = strip(term, "U") ? FIRST_UNIFORM : 0;
        if (!strip(term, "R"))
            operand.number += (uint32_t)stoll(term, nullptr, 0);
        else if (term[0] != 'Z')
            (operand.index == RZ ? operand.index : operand.second_index) = first + stoi(term);
        operand.wide |= term.find(".64") != string::npos;
    }
}

Operand parse_operand(string text, bool real)
{
    Operand operand;
    operand.inverted = strip(text, "!") || strip(text, "~");
    operand.negated = text.size() > 1 && strchr("RU|c", text[1]) && strip(text, "-");
    operand.absolute = strip(text, "|");
    bool uniform = strip(text, "U");
    if (strip(text, "c[")) {
        operand.kind = Operand::CONSTANT;
        operand.bank = stoi(text, nullptr, 0);
        parse_address(text, operand);
    } else if (text.back() == ']') {
        operand.kind = Operand::MEMORY;
        parse_address(text, operand);
    } else if (text[0] == 'S' || text == "PR") {
        operand.kind = text == "SR_TID.X"     ? Operand::THREAD
                       : text == "SR_CTAID.X" ? Operand::BLOCK
                       : text == "SR_LANEID"  ? Operand::LANE
                                              : Operand::NUMBER;
    } else if (strip(text, "R")) {
        operand.kind = Operand::REGISTER;
        operand.index = text[0] == 'Z' ? RZ : stoi(text) + (uniform ? FIRST_UNIFORM : 0);
    } else if (strip(text, "P")) {
        operand.kind = Operand::PREDICATE;
        operand.index = text[0] == 'T' ? PT : stoi(text) + (uniform ? PT + 1 : 0);
    } else if (strip(text, "B") || !real || text.find("0x") != string::npos) {
        operand.number = (uint32_t)strtoll(text.c_str(), nullptr, 0);
    } else {
        float value = text.find("NAN") != string::npos ? NAN : strtof(text.c_str(), nullptr);
        operand.number = __builtin_bit_cast(uint32_t, value);
    }
    return operand;
}

/* @!P0 LDG.E.64 R2, desc[UR4][R2.64] */
Instruction parse(string text)
{
    Instruction instruction;
    instruction.text = text;
    std::replace(text.begin(), text.end(), ',', ' ');
    std::vector<string> words = split(text, ' ');
    auto word = words.begin();
    instruction.guard = parse_operand(strip(*word, "@") ? *word++ : "PT", false);
    instruction.uniform = strip(*word, "U");
    std::vector<string> parts = split(*word++, '.');
    instruction.opcode = (Opcode)place_in(opcodes, parts[0]);
    for (const string &part : parts) {
        static const std::map<string, int> sizes = {{"U8", 1},  {"S8", 1}, {"U16", 2},
                                                    {"S16", 2}, {"64", 8}, {"128", 16}};
        if (place_in(modifiers, part) < modifiers.size())
            instruction.has.set(place_in(modifiers, part));
        if (place_in(comparisons, part) < comparisons.size())
            instruction.accepted = (int)place_in(comparisons, part);
        if (sizes.count(part))
            instruction.bytes = sizes.at(part);
    }
    for (; word != words.end(); ++word)
        instruction.operands.push_back(
            parse_operand(*word, strchr("FH", parts[0][0]) || parts[0] == "MUFU"));
    return instruction;
}

std::map<string, Kernel> disassemble()
{
    string command =
        "cuobjdump -arch sm_90 -res-usage -sass /proc/" + std::to_string(getpid()) + "/exe";
    FILE *listing = popen(command.c_str(), "r");
    std::map<string, Kernel> kernels;
    Kernel *kernel = nullptr;
    char line[4096], text[4096];
    while (listing && fgets(line, sizeof line, listing)) {
        unsigned address;
        if (sscanf(line, " Function : %s", text) == 1 || sscanf(line, " Function %[^:]", text) == 1)
            kernel = &kernels[text];
        else if (kernel && sscanf(line, " /*%x*/ %[^;]", &address, text) == 2)
            kernel->lines.push_back(text);
        else if (const char *constants = kernel ? strstr(line, "CONSTANT[0]:") : nullptr)
            kernel->constant_bytes = atoi(strchr(constants, ':') + 1),
            sscanf(line, " REG:%d", &kernel->registers);
    }
    if (!listing || pclose(listing) != 0)
        give_up(
            "cuobjdump failed. It and nvdisasm must be on the PATH; see tests/requirements.txt.");
    return kernels;
}

} // namespace

void give_up(const string &why)
{
    fprintf(stderr, "bench_counts: %s\n", why.c_str());
    exit(1);
}

const Kernel &find_kernel(const string &name)
{
    static std::map<string, Kernel> kernels = disassemble();
    Kernel &kernel = kernels[name];
    if (kernel.lines.empty())
        give_up("there is no sm_90 code for " + name + ". Add 90 to GANGLION_CUDA_ARCHITECTURES.");
    for (size_t i = kernel.code.size(); i < kernel.lines.size(); i++)
        kernel.code.push_back(parse(kernel.lines[i]));
    return kernel;
}
