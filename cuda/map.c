/* Maps: finds or makes the generated kernel, or else readies the interpreter. */
#include <string.h>

#include "cuda/compiler.h"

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
    op->inputs = kernel->inputs;
    op->outputs = kernel->outputs;
    memcpy(op->step, kernel->map.step, sizeof op->step);
    memcpy(op->takes, kernel->map.out, sizeof op->takes);
    for (int i = 0; i < op->steps; i++)
        if (gn_fn_has_constants(op->step[i].function.fn))
            op->constant[op->constants++] = op->step[i].function;
    assign_slots(op);
}

void gn_map_prepare(gn_gpu *gpu, gn_step *step)
{
    step->width = 1;
    if (step->code == GN_CODE_PLAIN)
        return;
    gn_map_addresses at;
    memcpy(at.in, step->launch->in, sizeof at.in);
    memcpy(at.out, step->launch->out, sizeof at.out);
    gn_form form = gn_form_of(step->kernel);
    step->width = gn_form_width_at(&form, &at);
    if ((step->compiled = gn_find_compiled_map(gn_form_signature(&form, step->width).s)) ||
        (step->compiled = gn_compile_map(gpu, &form, step->width)))
        return;
    gn_map_operands op = {0};
    copy_program(&op, step->kernel);
    step->width = op.slots <= GN_VECTOR_SLOTS && gn_form_allows(&form, &at, 4) ? 4 : 1;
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

static void describe(const gn_step *step, gn_map_operands *op)
{
    const gn_kernel *kernel = step->kernel;
    gn_form form = gn_form_of(kernel);
    op->walk = gn_map_walk(kernel, form.space, step->width);
    op->columns = (int32_t)form.space.d[GN_W];
    copy_program(op, kernel);
    for (int i = 0; i < kernel->inputs; i++)
        op->in[i] = source_of(&form.in[i], step->launch->in[i], kernel->in[i].dtype);

    char *scratch = step->launch->scratch;
    for (int o = 0; o < kernel->outputs; o++) {
        gn_reduce_attrs reduce = kernel->map.out[o].reduce;
        int64_t bytes = step->launch->out[o] ? gn_walk_part_bytes(&op->walk, reduce.over) : 0;
        op->out[o] = (gn_map_sink){.at = step->launch->out[o],
                                   .dtype = kernel->out[o].dtype,
                                   .accumulate = kernel->accumulate[o],
                                   .maximum = reduce.maximum};
        if (bytes > 0) {
            op->out[o].parts = (float *)scratch;
            op->adds_parts = !gn_map_needs_finish(kernel, &op->walk);
            scratch += bytes;
        }
    }
}

static void finish(cudaStream_t stream, const gn_map_operands *op)
{
    const gn_walk *walk = &op->walk;
    gn_parts sums[GN_MAX_OUTPUTS];
    int count = 0;
    for (int o = 0; o < op->outputs && !op->adds_parts; o++) {
        const gn_map_sink *out = &op->out[o];
        bool pixels = op->takes[o].reduce.over == GN_OVER_PIXELS;
        if (out->parts)
            sums[count++] =
                (gn_parts){.parts = out->parts,
                           .outer = (int64_t)walk->samples * (pixels ? 1 : walk->pixels),
                           .count = pixels ? walk->chunks : walk->tiles,
                           .inner = pixels ? walk->channels : 1,
                           .maximum = out->maximum,
                           .sink = {out->at, out->dtype, 1, out->accumulate}};
    }
    gn_launch_finish(stream, sums, count);
}

void gn_map_enqueue(gn_gpu *gpu, const gn_step *step)
{
    int count = 1 + step->followers, status = 0;
    gn_map_operands *ops = GN_NEW(gn_map_operands, count);
    for (int i = 0; i < count; i++)
        describe(&step[i], &ops[i]);
    if (step->compiled)
        status = gn_launch_maps(gpu->stream, step->compiled, ops, count);
    else
        gn_launch_interpreter(gpu->stream, ops);
    finish(gpu->stream, ops);
    free(ops);
    if (status)
        gn_gpu_refused(gpu, "a map that NVRTC compiled did not start: driver error %d.", status);
}
