#include "cuda/plan/form.h"

#include <stdio.h>

#include "base/memory.h"

enum { SMALL_ELEMENTS = 1 << 17, SMALL_MATRIX = 1 << 20 };

static gn_form_input input_of(const gn_kernel *map, int number)
{
    gn_shape shape = map->in[number].shape, space = map->map.space;
    const gn_map_input *window = &map->map.in[number];
    gn_form_input in = {0};
    int64_t stride = 1;
    for (int axis = GN_RANK - 1; axis >= 0; axis--) {
        int64_t offset = window->windowed ? window->offset[axis] : 0;
        in.stride[axis] = shape.d[axis] > 1 ? stride : 0;
        in.origin += offset * in.stride[axis];
        in.low[axis] = GN_MAX(-offset, 0);
        in.high[axis] = space.d[axis];
        if (window->windowed)
            in.high[axis] = GN_MIN(in.high[axis], shape.d[axis] - offset);
        in.windowed |= in.low[axis] > 0 || in.high[axis] < space.d[axis];
        stride *= shape.d[axis];
    }
    return in;
}

/* Whether axis `outer` only continues the later axis `inner`, for every input. */
static bool continues(const gn_form *form, int outer, int inner)
{
    int64_t length = form->space.d[inner];
    for (int i = 0; i < form->kernel->inputs; i++) {
        const gn_form_input *in = &form->in[i];
        bool lone = form->space.d[outer] == 1 && in->low[outer] == 0 && in->high[outer] == 1;
        bool whole = in->low[inner] == 0 && in->high[inner] == length;
        if (!lone && !(whole && (length == 1 || in->stride[outer] == length * in->stride[inner])))
            return false;
    }
    return true;
}

static void merge(gn_form *form, int outer, int inner)
{
    int64_t length = form->space.d[inner];
    for (int i = 0; i < form->kernel->inputs; i++) {
        gn_form_input *in = &form->in[i];
        if (length == 1 && form->space.d[outer] > 1)
            in->stride[inner] = in->stride[outer];
        in->low[inner] += in->low[outer] * length;
        in->high[inner] += (in->high[outer] - 1) * length;
        in->stride[outer] = in->low[outer] = 0;
        in->high[outer] = 1;
    }
    form->space.d[inner] *= form->space.d[outer];
    form->space.d[outer] = 1;
}

/* Makes the last axis as long as can be, so that images of 1 or 3 channels go by vectors too. */
static void merge_axes(gn_form *form)
{
    for (int outer = GN_W; outer >= GN_N && continues(form, outer, GN_C); outer--)
        merge(form, outer, GN_C);
}

static bool allows_width(const gn_form *form, int width)
{
    bool allows = form->space.d[GN_C] % width == 0;
    for (int i = 0; i < form->kernel->inputs; i++) {
        const gn_form_input *in = &form->in[i];
        int64_t bits = in->low[GN_C] | in->high[GN_C];
        if (in->stride[GN_C] != 0)
            bits |= in->origin | in->stride[GN_N] | in->stride[GN_H] | in->stride[GN_W];
        allows &= in->stride[GN_C] <= 1 && bits % width == 0;
    }
    return allows;
}

gn_form gn_form_of(const gn_kernel *map)
{
    gn_form form = {.kernel = map, .space = map->map.space};
    bool reduces = false, narrow = false;
    for (int o = 0; o < map->outputs; o++) {
        reduces |= map->map.out[o].reduce.over != GN_KEEP_ALL;
        narrow |= gn_dtype_bytes(map->out[o].dtype) < 4;
    }
    for (int i = 0; i < map->inputs; i++) {
        form.in[i] = input_of(map, i);
        narrow |= gn_dtype_bytes(map->in[i].dtype) < 4;
    }
    if (!reduces && gn_elements(form.space) < INT32_MAX / 2)
        merge_axes(&form);
    form.width = narrow && allows_width(&form, 8) ? 8 : allows_width(&form, 4) ? 4 : 1;
    return form;
}

bool gn_map_is_small(const gn_kernel *map)
{
    gn_shape space = map->map.space;
    bool matrix = space.d[GN_W] * space.d[GN_C] == 1; /* of weights, [O,I,1,1] */
    return gn_elements(space) <= (matrix ? SMALL_MATRIX : SMALL_ELEMENTS);
}

int gn_form_best_width(const gn_form *form)
{
    return gn_map_is_small(form->kernel) ? 1 : form->width;
}

static bool is_aligned(uintptr_t address, gn_dtype dtype, int width)
{
    return address % (uintptr_t)GN_MIN(16, width * gn_dtype_bytes(dtype)) == 0;
}

bool gn_form_allows(const gn_form *form, const gn_map_addresses *at, int width)
{
    const gn_kernel *kernel = form->kernel;
    bool allows = width <= form->width;
    for (int i = 0; i < kernel->inputs; i++)
        allows &=
            gn_form_repeats(form, i, width) || is_aligned(at->in[i], kernel->in[i].dtype, width);
    for (int o = 0; o < kernel->outputs; o++)
        allows &= kernel->map.out[o].reduce.over != GN_KEEP_ALL ||
                  is_aligned(at->out[o], kernel->out[o].dtype, width);
    return allows;
}

int gn_form_width_at(const gn_form *form, const gn_map_addresses *at)
{
    int best = gn_form_best_width(form);
    return gn_form_allows(form, at, best) ? best : 1;
}

bool gn_fn_has_constants(gn_fn fn)
{
    return fn == GN_FN_CONSTANT || fn == GN_FN_AFFINE || fn == GN_FN_ACT || fn == GN_FN_CLEAN ||
           fn == GN_FN_ACT_GRAD;
}

int gn_map_constant(const gn_kernel *map, int step)
{
    int count = 0;
    for (int i = 0; i < step; i++)
        count += gn_fn_has_constants(map->map.step[i].function.fn);
    return count;
}

bool gn_form_repeats(const gn_form *form, int input, int width)
{
    return width > 1 && form->in[input].stride[GN_C] == 0;
}

gn_signature gn_form_signature(const gn_form *form, int width)
{
    static const char storage[] = {[GN_F32] = 'f', [GN_F16] = 'h', [GN_BF16] = 'h',
                                   [GN_U8] = 'b',  [GN_U16] = 's', [GN_U32] = 'u'};
    const gn_kernel *map = form->kernel;
    gn_signature signature;
    FILE *text = fmemopen(signature.s, sizeof signature.s, "w");
    GN_ASSERT(text);
    fprintf(text, "%d", width);
    for (int i = 0; i < map->map.steps; i++) {
        const gn_map_step *step = &map->map.step[i];
        int input = step->arg[0];
        if (step->function.fn == GN_FN_INPUT)
            fprintf(text, " %c%d%s%s", storage[map->in[input].dtype], input,
                    form->in[input].windowed ? "w" : "",
                    gn_form_repeats(form, input, width) ? "r" : "");
        else
            fprintf(text, " %d", (int)step->function.fn);
        for (int a = 0; a < gn_fn_arity(step->function.fn); a++)
            fprintf(text, ".%d", step->arg[a]);
    }
    for (int o = 0; o < map->outputs; o++) {
        const gn_map_output *out = &map->map.out[o];
        fprintf(text, " >%c%d:%d%s", storage[map->out[o].dtype], out->value, (int)out->reduce.over,
                out->reduce.maximum ? "m" : "");
    }
    fclose(text);
    return signature;
}

uint64_t gn_hash_bytes(uint64_t hash, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        hash = (hash ^ (uint8_t)bytes[i]) * 0x100000001B3U;
    return hash;
}
