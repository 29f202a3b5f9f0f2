/* Clearing a gradient and then adding to it passes over memory three times, and storing it once. */
#include <string.h>

#include "compile/program.h"

enum { LEAST_BYTES = 1 << 18 }; /* less would not repay another piece to clear */

static gn_extent extent_of(gn_address address, gn_type type)
{
    return address.space == GN_IN_STATE
               ? (gn_extent){address.offset, address.offset + gn_type_bytes(type)}
               : (gn_extent){0};
}

/* Takes `part` out of the extents, if it lies within one. */
static bool take_out(gn_extents *extents, gn_extent part)
{
    GN_EACH (extent, *extents)
        if (extent->begin <= part.begin && part.end <= extent->end) {
            gn_extent rest = {part.end, extent->end};
            extent->end = part.begin;
            GN_PUSH(*extents, rest);
            return true;
        }
    return false;
}

static int index_of(gn_program *program, const gn_kernel *kernel)
{
    for (int i = 0; i < program->kernels.count; i++)
        /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-*): padding is zero */
        if (memcmp(&program->kernels.at[i], kernel, sizeof *kernel) == 0)
            return i;
    GN_PUSH(program->kernels, *kernel);
    memcpy(&program->kernels.at[program->kernels.count - 1], kernel, sizeof *kernel);
    return program->kernels.count - 1;
}

/* Every kernel of a program is checked and timed on a GPU, so those that nothing calls go. */
static void drop_unused_kernels(gn_program *program)
{
    int *moved = GN_NEW(int, program->kernels.count), kept = 0;
    GN_EACH (call, program->calls)
        moved[call->kernel] = 1;
    for (int i = 0; i < program->kernels.count; i++)
        if (moved[i]) {
            memmove(&program->kernels.at[kept], &program->kernels.at[i], sizeof(gn_kernel));
            moved[i] = kept++;
        }
    GN_EACH (call, program->calls)
        call->kernel = moved[call->kernel];
    program->kernels.count = kept;
    free(moved);
}

/* Sums go to whole variables, and nothing reads a gradient before its update. So the first sum into
 * a variable is the one that finds all of it among the zeros. */
gn_extents gn_program_spare_clearing(gn_program *program, gn_extent zeros)
{
    gn_extents left = {0};
    GN_PUSH(left, zeros);
    GN_EACH (call, program->calls) {
        for (int o = 0; o < program->kernels.at[call->kernel].outputs; o++) {
            const gn_kernel *adding = &program->kernels.at[call->kernel];
            gn_extent part = extent_of(call->out[o], adding->out[o]);
            if (!adding->accumulate[o] || part.end - part.begin < LEAST_BYTES ||
                !take_out(&left, part))
                continue;
            gn_kernel storing;
            memcpy(&storing, adding, sizeof storing);
            storing.accumulate[o] = false;
            program->traffic += gn_kernel_traffic(&storing) - gn_kernel_traffic(adding);
            call->kernel = index_of(program, &storing);
        }
    }
    drop_unused_kernels(program);
    return left;
}
