#include <string.h>

#include "base/log.h"
#include "graphs.h"
#include "runtime/device_flags.h"
#include "runtime/machine.h"
#include "unit.h"

enum { UNUSED_BYTE = 0xFF }; /* NaN in every floating type, so a stray read shows too */

typedef union {
    float real;
    uint32_t word;
    uint16_t half;
    uint8_t byte;
} encoded;

/* `x` is exact in the type, and as a float16 is zero or normal. */
static encoded encode(gn_dtype dtype, double x)
{
    encoded single = {.real = (float)x}, scaled = {.real = ldexpf(fabsf(single.real), -112)};
    // clang-format off
    switch (dtype) {
    case GN_F16:  return (encoded){.half = (uint16_t)((x < 0 ? 0x8000 : 0) | scaled.word >> 13)};
    case GN_BF16: return (encoded){.half = (uint16_t)(single.word >> 16)};
    case GN_U8:   return (encoded){.byte = (uint8_t)x};
    case GN_U16:  return (encoded){.half = (uint16_t)x};
    case GN_U32:  return (encoded){.word = (uint32_t)x};
    default:      return single;
    }
    // clang-format on
}

static double decode_half(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 31  ? (fraction ? NAN : INFINITY)
                  : exponent == 0 ? ldexp(fraction, -24)
                                  : ldexp(1024 + fraction, exponent - 25);
    return bits >> 15 ? -size : size;
}

static double decode(gn_dtype dtype, const uint8_t *bytes)
{
    encoded x = {0};
    memcpy(&x, bytes, (size_t)gn_dtype_bytes(dtype));
    // clang-format off
    switch (dtype) {
    case GN_F16:  return decode_half(x.half);
    case GN_BF16: return (encoded){.word = (uint32_t)x.half << 16}.real;
    case GN_U8:   return x.byte;
    case GN_U16:  return x.half;
    case GN_U32:  return x.word;
    default:      return x.real;
    }
    // clang-format on
}

static uint8_t *encode_state(const test_graph *s, int rank)
{
    uint8_t *bytes = memset(GN_NEW(uint8_t, s->bytes), UNUSED_BYTE, (size_t)s->bytes);
    GN_EACH (slot, s->slots) {
        int64_t size = gn_dtype_bytes(slot->type.dtype);
        for (int64_t at = slot->offset; at < slot->offset + gn_type_bytes(slot->type); at += size) {
            encoded x = encode(slot->type.dtype, s->states[rank][at]);
            memcpy(bytes + at, &x, (size_t)size);
        }
    }
    return bytes;
}

static void soil_arena(gn_machine *machine, int64_t bytes)
{
    void *dirt = memset(gn_alloc((size_t)bytes, 1), UNUSED_BYTE, (size_t)bytes);
    gn_machine_write(machine, gn_machine_arena(machine), dirt, bytes);
    free(dirt);
}

/* Twice: in an arena of zeros, and in one that holds what other programs may leave there. */
static uint8_t *run(const test_graph *s, gn_device *device, const gn_program *program,
                    const uint8_t *before)
{
    gn_error err = {0};
    gn_footprint footprint = {.state_bytes = s->bytes};
    gn_footprint_add(&footprint, program);
    gn_machine *machine = gn_machine_new(device, footprint, &err);
    int number = machine ? gn_machine_load(machine, s->name, program, &err) : -1;
    uint8_t *after = GN_NEW(uint8_t, 2 * s->bytes);
    for (int i = 0; number >= 0 && i < 2; i++) {
        if (i > 0 && program->arena_bytes > 0)
            soil_arena(machine, program->arena_bytes);
        gn_machine_write(machine, 0, before, s->bytes);
        gn_machine_run(machine, number);
        gn_machine_read(machine, 0, after + i * s->bytes, s->bytes);
    }
    gn_machine_free(machine);
    expect_success(&err);
    for (int64_t at = 0; at < s->bytes; at++)
        if (after[at] != after[s->bytes + at])
            fail_msg("%s: byte %lld of state depends on what the arena held", s->name,
                     (long long)at);
    return after;
}

static void expect_close(const test_graph *s, const test_graph_slot *slot, double *expected,
                         const uint8_t *found, double tolerance)
{
    int64_t count = gn_elements(slot->type.shape), size = gn_dtype_bytes(slot->type.dtype);
    double scale = 0.01; /* inputs are of order 1, so anything smaller comes of cancelling */
    for (int64_t i = 0; i < count; i++)
        if (isfinite(*test_graph_cell(expected, *slot, i)))
            scale = fmax(scale, fabs(*test_graph_cell(expected, *slot, i)));
    for (int64_t i = 0; i < count; i++) {
        double want = *test_graph_cell(expected, *slot, i);
        double got = decode(slot->type.dtype, found + slot->offset + i * size);
        bool same = got == want || (isnan(got) && isnan(want));
        if (!same && !(fabs(got - want) <= tolerance * scale))
            fail_msg("%s: slot %d, %s, element %lld is %.9g, not %.9g (the largest is %.3g)",
                     s->name, (int)(slot - s->slots.at), gn_shape_text(slot->type.shape).s,
                     (long long)i, got, want, scale);
    }
}

/* Each band has added its term to the slot. */
static void add_up_bands(const test_graph *s, gn_comm *comm, const test_graph_slot *slot,
                         const uint8_t *before, uint8_t *after)
{
    int64_t count = gn_elements(slot->type.shape);
    float *sum = (float *)(after + slot->offset), *all = GN_NEW(float, count * comm->size);
    const float *start = (const float *)(before + slot->offset);
    const float *group = all + (comm->rank - comm->rank % s->bands) * count;
    gn_comm_gather(comm, sum, (size_t)count * sizeof(float), all);
    for (int64_t i = 0; i < count; i++) {
        sum[i] = group[i];
        for (int band = 1; band < s->bands; band++)
            sum[i] += group[band * count + i] - start[i];
    }
    free(all);
}

void test_graph_expect_state(const test_graph *s, gn_device *device, const gn_program *program,
                             double *expected, double tolerance)
{
    int rank = device->comm->rank;
    uint8_t *before = encode_state(s, rank / GN_MAX(s->bands, 1));
    if (s->bands > 0)
        memcpy(before + s->band_offset, &(float){(float)(rank % s->bands)}, sizeof(float));
    uint8_t *after = run(s, device, program, before);
    GN_EACH (slot, s->slots)
        if (slot->summed && s->bands > 0)
            add_up_bands(s, device->comm, slot, before, after);
    GN_EACH (slot, s->slots) {
        if (!slot->output)
            continue;
        expect_close(s, slot, expected, after, tolerance);
        memcpy(before + slot->offset, after + slot->offset, (size_t)gn_type_bytes(slot->type));
    }
    if (memcmp(before, after, (size_t)s->bytes) != 0)
        fail_msg("%s: the program wrote outside its outputs", s->name);
    free(before);
    free(after);
}

void test_graph_expect_on_device(const test_graph *s, gn_device *device, const gn_program *program,
                                 double tolerance)
{
    double *expected[TEST_GRAPH_MAX_RANKS] = {0};
    test_graph_evaluate(s, expected);
    test_graph_expect_state(s, device, program, expected[device->comm->rank / GN_MAX(s->bands, 1)],
                            tolerance);
    for (int rank = 0; rank < TEST_GRAPH_MAX_RANKS; rank++)
        free(expected[rank]);
}

gn_device *test_graph_open_device(int argc, char **argv)
{
    static const gn_option own[] = {{"only", GN_TEXT, NULL, "the tests to run, with * and ?"}, {0}};
    gn_comm *comm = gn_comm_start();
    gn_error err = {0};
    gn_options *options = gn_options_new();
    gn_options_add(options, gn_device_options);
    gn_options_add(options, own);
    gn_option_suggest(options, "device", "cpu");
    gn_option_suggest(options, "threads", "2");
    gn_device *device = gn_options_parse(options, argc - 1, argv + 1, &err)
                            ? gn_device_open(comm, gn_device_spec_from(options, GN_FP32), &err)
                            : NULL;
    gn_options_free(options);
    if (!device) {
        gn_log_error(&err);
        gn_comm_finish(comm);
        exit((int)err.status);
    }
    cmocka_set_test_filter(gn_options_peek(argc, argv, "only"));
    return device;
}

void test_graph_close_device(gn_device *device)
{
    gn_comm *comm = device->comm;
    gn_device_close(device);
    gn_comm_finish(comm);
}
