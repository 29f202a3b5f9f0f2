/* Maps: finds the generated kernel, or else readies the interpreter, and adds up the sums' parts.
 */
#include <string.h>

#include "cuda/gpu.h"
#include "cuda/plan/form.h"

static bool is_aligned(const void *address, gn_dtype dtype, int width)
{
    return (uintptr_t)address % (uintptr_t)GN_MIN(16, width * gn_dtype_bytes(dtype)) == 0;
}

static bool addresses_allow(const gn_form *form, const gn_launch *launch, int width)
{
    const gn_kernel *kernel = form->kernel;
    bool allow = width <= form->width;
    for (int i = 0; i < kernel->inputs; i++)
        allow &= gn_form_repeats(form, i, width) ||
                 is_aligned(launch->in[i], kernel->in[i].dtype, width);
    for (int o = 0; o < kernel->outputs; o++)
        allow &= kernel->map.out[o].reduce.over != GN_KEEP_ALL ||
                 is_aligned(launch->out[o], kernel->out[o].dtype, width);
    return allow;
}

/* Gives each value a slot of the interpreter, and reuses it after the value's last reader. The
 * first slots are the outputs' sums. */
static void assign_slots(gn_map_operands *op)
{
    int last_read[GN_MAX_STEPS] = {0}, busy_until[GN_MAX_OUTPUTS + GN_MAX_STEPS] = {0};
    for (int i = 0; i < op->steps; i++)
        for (int a = 0; a < gn_fn_arity(op->step[i].function.fn); a++)
            last_read[op->step[i].arg[a]] = i;
    for (int o = 0; o < op->outputs; o++)
        last_read[op->takes[o].value] = op->steps;

    op->slots = op->outputs;
    for (int i = 0; i < op->steps; i++) {
        gn_map_step *step = &op->step[i];
        for (int a = 0; a < gn_fn_arity(step->function.fn); a++)
            step->arg[a] = op->step[step->arg[a]].arg[3];
        int slot = op->outputs;
        while (busy_until[slot] > i)
            slot++;
        busy_until[slot] = last_read[i];
        step->arg[3] = (uint8_t)slot;
        op->slots = GN_MAX(op->slots, slot + 1);
    }
    for (int o = 0; o < op->outputs; o++)
        op->takes[o].value = op->step[op->takes[o].value].arg[3];
}

static void copy_program(gn_map_operands *op, const gn_kernel *kernel)
{
    op->steps = (int32_t)kernel->map.steps;
    op->outputs = kernel->outputs;
    memcpy(op->step, kernel->map.step, sizeof op->step);
    memcpy(op->takes, kernel->map.out, sizeof op->takes);
    assign_slots(op);
}

void gn_map_prepare(gn_step *step)
{
    step->width = 1;
    if (step->code == GN_CODE_PLAIN)
        return;
    gn_form form = gn_form_of(step->kernel);
    int widths[] = {gn_form_best_width(&form), form.width, 1};
    for (size_t i = 0; i < GN_COUNT(widths); i++) {
        step->width = widths[i];
        if (addresses_allow(&form, step->launch, step->width) &&
            (step->compiled = gn_find_compiled_map(gn_form_signature(&form, step->width).s)))
            return;
    }
    gn_map_operands op;
    copy_program(&op, step->kernel);
    step->width = op.slots <= GN_VECTOR_SLOTS && addresses_allow(&form, step->launch, 4) ? 4 : 1;
}

static gn_map_source source_of(const gn_form_input *in, const void *at, gn_dtype dtype)
{
    gn_map_source source = {.at = at,
                            .origin = in->origin,
                            .sample_stride = in->stride[GN_N],
                            .row_stride = (int32_t)in->stride[GN_H],
                            .column_stride = (int32_t)in->stride[GN_W],
                            .channel_stride = (int32_t)in->stride[GN_C],
                            .dtype = dtype};
    for (int axis = 0; axis < GN_RANK; axis++) {
        source.low[axis] = (int32_t)in->low[axis];
        source.high[axis] = (int32_t)in->high[axis];
    }
    return source;
}

static gn_parts parts_of(const gn_walk *walk, gn_reduce_attrs reduce, void *scratch, gn_sink sink)
{
    if (reduce.over == GN_OVER_PIXELS)
        return (gn_parts){scratch,        walk->samples,  walk->chunks,
                          walk->channels, reduce.maximum, sink};
    return (gn_parts){
        scratch, (int64_t)walk->samples * walk->pixels, walk->tiles, 1, reduce.maximum, sink};
}

void gn_map_enqueue(gn_gpu *gpu, const gn_step *step)
{
    const gn_kernel *kernel = step->kernel;
    gn_form form = gn_form_of(kernel);
    gn_map_operands op = {.walk = gn_map_walk(kernel, form.space, step->width),
                          .columns = (int32_t)form.space.d[GN_W]};
    copy_program(&op, kernel);
    for (int i = 0; i < kernel->inputs; i++)
        op.in[i] = source_of(&form.in[i], step->launch->in[i], kernel->in[i].dtype);

    gn_parts sums[GN_MAX_OUTPUTS];
    int count = 0;
    char *scratch = step->launch->scratch;
    for (int o = 0; o < kernel->outputs; o++) {
        gn_reduce_attrs reduce = kernel->map.out[o].reduce;
        int64_t bytes = gn_walk_part_bytes(&op.walk, reduce.over);
        op.out[o] = (gn_sink){step->launch->out[o], kernel->out[o].dtype, 1, kernel->accumulate[o]};
        if (bytes > 0) {
            sums[count++] = parts_of(&op.walk, reduce, scratch, op.out[o]);
            op.out[o] = (gn_sink){scratch, GN_F32, 1, false};
            scratch += bytes;
        }
    }
    gn_launch_map(gpu->stream, step->compiled, &op);
    gn_launch_finish(gpu->stream, sums, count);
}
