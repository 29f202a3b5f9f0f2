#include "compile/stages.h"

static void list_operands(const gn_type *types, const gn_address *addresses, int count, FILE *out)
{
    static const char *const dtypes[] = {"f32", "f16", "bf16", "u8", "u16", "u32"};
    for (int i = 0; i < count; i++)
        if (addresses[i].space != GN_NOWHERE)
            fprintf(out, " %s%s%s", addresses[i].space == GN_IN_STATE ? "state:" : "",
                    dtypes[types[i].dtype], gn_shape_text(types[i].shape).s);
}

void gn_program_list(const gn_program *program, FILE *out)
{
    GN_EACH (call, program->calls) {
        const gn_kernel *kernel = &program->kernels.at[call->kernel];
        fprintf(out, "%9.2f MB %c%-14s", gn_kernel_traffic(kernel) / 1e6, call->joins ? '+' : ' ',
                gn_op_name(kernel->op));
        list_operands(kernel->in, call->in, kernel->inputs, out);
        fputs(" ->", out);
        list_operands(kernel->out, call->out, kernel->outputs, out);
        fputc('\n', out);
    }
}
