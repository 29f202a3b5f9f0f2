/* In the emitted code, r is an input as stored, x that input as floats, v a value in one lane,
 * y an output's vector and s an output's sum. cuda/kernels/map.cuh has the functions. */
#include "cuda/plan/emit.h"

#include <stdlib.h>
#include <string.h>

static const char *const types[] = {
    [GN_F32] = "float",  [GN_F16] = "Half",     [GN_BF16] = "Half",
    [GN_U8] = "uint8_t", [GN_U16] = "uint16_t", [GN_U32] = "uint32_t"};

static const char *truth(bool value)
{
    return value ? "true" : "false";
}

static void begin_sums(FILE *out, const gn_kernel *map, gn_reduction over, int width)
{
    for (int o = 0; o < map->outputs; o++) {
        gn_reduce_attrs reduce = map->map.out[o].reduce;
        if (reduce.over == over)
            fprintf(out, "    auto s%d = repeated<%d>(%s);\n", o,
                    over == GN_OVER_PIXELS ? width : 1, reduce.maximum ? "-INFINITY" : "0");
    }
}

static void end_sums(FILE *out, const gn_kernel *map, gn_reduction over)
{
    for (int o = 0; o < map->outputs; o++) {
        gn_reduce_attrs reduce = map->map.out[o].reduce;
        if (reduce.over == over)
            fprintf(out, "    put_over_%s<%s>(op.out[%d], at, s%d%s);\n",
                    over == GN_OVER_PIXELS ? "pixels" : "channels", truth(reduce.maximum), o, o,
                    over == GN_OVER_PIXELS ? "" : "[0]");
    }
}

static void read_inputs(FILE *out, const gn_form *form, int width)
{
    const gn_kernel *map = form->kernel;
    for (int i = 0; i < map->inputs; i++)
        fprintf(out, "        auto r%d = fetch<%s, %d, %s>(op.in[%d], at);\n", i,
                types[map->in[i].dtype], gn_form_repeats(form, i, width) ? 1 : width,
                truth(form->in[i].windowed), i);
    for (int i = 0; i < map->inputs; i++)
        fprintf(out, "        auto x%d = r%d.get(op.in[%d].dtype);\n", i, i, i);
}

static void compute_lane(FILE *out, const gn_form *form, int width)
{
    const gn_kernel *map = form->kernel;
    for (int i = 0; i < map->map.steps; i++) {
        const gn_map_step *step = &map->map.step[i];
        fprintf(out, "            float v%d = ", i);
        if (step->function.fn == GN_FN_INPUT) {
            fprintf(out, "x%d[%s];\n", step->arg[0],
                    gn_form_repeats(form, step->arg[0], width) ? "0" : "i");
            continue;
        }
        fprintf(out, "apply<gn_fn(%d)>(", (int)step->function.fn);
        if (gn_fn_has_constants(step->function.fn))
            fprintf(out, "op.constants[%d]", gn_map_constant(map, i));
        else
            fputs("{}", out);
        for (int a = 0; a < gn_fn_arity(step->function.fn); a++)
            fprintf(out, ", v%d", step->arg[a]);
        fputs(");\n", out);
    }
    for (int o = 0; o < map->outputs; o++) {
        const gn_map_output *output = &map->map.out[o];
        const char *lane = output->reduce.over == GN_OVER_CHANNELS ? "0" : "i";
        if (output->reduce.over == GN_KEEP_ALL)
            fprintf(out, "            y%d[i] = v%d;\n", o, output->value);
        else
            fprintf(out, "            s%d[%s] = combine<%s>(s%d[%s], v%d);\n", o, lane,
                    truth(output->reduce.maximum), o, lane, output->value);
    }
}

/* Only kernels of width 1 take several jobs: the others' arguments stay at fixed places.
 * Asking for one block an SM keeps the assembler from spilling to make room for more. */
void gn_emit_map(FILE *out, int number, const gn_form *form, int width)
{
    const gn_kernel *map = form->kernel;
    fprintf(out,
            "GN_KERNEL(GN_WALK_THREADS, 1) map_%d(GN_ARGUMENTS Bundle bundle)\n{\n"
            "    MapJob op(bundle, Share(%s), %d, %d);\n"
            "    MapWalker at(op.head, op.share);\n",
            number, width == 1 ? "bundle" : "", map->inputs, map->outputs);
    begin_sums(out, map, GN_OVER_PIXELS, width);
    fputs("    GN_ROLLED for (int step = 0; step < at.walk.steps; step++) {\n"
          "    bool works = at.step(step);\n",
          out);
    begin_sums(out, map, GN_OVER_CHANNELS, width);
    fputs("    GN_ROLLED for (int turn = 0; works && at.turn(turn); turn++) {\n", out);
    read_inputs(out, form, width);
    for (int o = 0; o < map->outputs; o++)
        if (map->map.out[o].reduce.over == GN_KEEP_ALL)
            fprintf(out, "        Floats<%d> y%d;\n", width, o);
    fprintf(out, "        GN_UNROLL for (int i = 0; i < %d; i++) {\n", width);
    compute_lane(out, form, width);
    fputs("        }\n", out);
    for (int o = 0; o < map->outputs; o++)
        if (map->map.out[o].reduce.over == GN_KEEP_ALL)
            fprintf(out, "        put<%s>(op.out[%d], at, y%d);\n", types[map->out[o].dtype], o, o);
    fputs("    }\n", out);
    end_sums(out, map, GN_OVER_CHANNELS);
    fputs("    }\n", out);
    end_sums(out, map, GN_OVER_PIXELS);
    bool sums_pixels = false;
    for (int o = 0; o < map->outputs; o++)
        sums_pixels |= map->map.out[o].reduce.over == GN_OVER_PIXELS;
    if (sums_pixels)
        fprintf(out, "    add_parts<%d>(op.head, op.share, op.out, %d);\n", width, map->outputs);
    fputs("}\n\n", out);
}

bool gn_nvrtc_wanted(void)
{
    const char *setting = getenv("GANGLION_NVRTC");
    return !setting || strcmp(setting, "0") != 0;
}
