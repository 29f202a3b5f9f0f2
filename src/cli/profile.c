#include "cli/profile.h"

#include <string.h>

#include "base/clock.h"
#include "base/index.h"
#include "base/log.h"
#include "base/text.h"
#include "graph/node.h"

enum { TRIALS = 12, KERNELS_SHOWN = 25 };

static const double SLOW_SECONDS = 0.1; /* a probe that takes this long is large enough */

/* A graph over `bytes` of zeros, which does `work` FLOPs or moves as many bytes. */
typedef struct {
    gn_graph *graph;
    int64_t bytes;
    double work;
} probe;

/* The least time that the slowest rank takes. Frees the graph. */
static double time_probe(gn_device *device, probe p, gn_error *err)
{
    gn_program *program = gn_compile(p.graph, &device->target, (gn_compile_options){0});
    gn_footprint footprint = {.state_bytes = p.bytes};
    gn_footprint_add(&footprint, program);
    gn_machine *machine = gn_machine_new(device, footprint, err);
    int number = machine ? gn_machine_load(machine, "roofline", program, err) : -1;
    double best = INFINITY;
    for (int trial = 0; number >= 0 && trial < TRIALS && (trial < 2 || best < SLOW_SECONDS);
         trial++) {
        gn_comm_barrier(device->comm);
        double start = gn_now();
        gn_machine_run(machine, number);
        gn_machine_wait(machine);
        best = fmin(best, gn_now() - start);
        gn_comm_reduce_reals(device->comm, &best, 1, GN_COMM_MAX);
    }
    gn_machine_free(machine);
    gn_program_free(program);
    gn_graph_free(p.graph);
    return best;
}

/* A matrix product for each thread, by oneDNN. */
static probe cpu_flops(const gn_target *target, int64_t shrink)
{
    const int64_t side = 1024;
    gn_type a = {gn_nhwc(1, target->threads, 2 * side / GN_MIN(shrink, side), side), GN_F32};
    gn_type b = {gn_with_axis(a.shape, GN_W, side), GN_F32};
    int64_t bytes = gn_type_bytes(a);
    gn_graph *graph = gn_graph_new(1);
    gn_store(bytes,
             gn_matmul(gn_load(graph, a, 0), gn_load(graph, b, 2 * bytes), (gn_matmul_attrs){0}));
    return (probe){graph, 2 * bytes + gn_type_bytes(b), 2 * (double)(gn_elements(a.shape) * side)};
}

/* A wide convolution, by cuDNN, in the run's precision. */
static probe gpu_flops(const gn_target *target, int64_t shrink)
{
    const int64_t channels = 2048;
    gn_dtype dtype = target->precision == GN_MIXED_F16    ? GN_F16
                     : target->precision == GN_MIXED_BF16 ? GN_BF16
                                                          : GN_F32;
    gn_type x = {gn_nhwc(1, 4096 / shrink, 8, channels), dtype};
    gn_type w = {gn_nhwc(channels, channels, 1, 1), GN_F32};
    int64_t bytes = gn_type_bytes(x);
    gn_graph *graph = gn_graph_new(1);
    gn_store(bytes, gn_conv(gn_load(graph, x, 0), gn_load(graph, w, 2 * bytes), (gn_conv_spec){0}));
    return (probe){graph, 2 * bytes + gn_type_bytes(w),
                   2 * (double)(gn_elements(x.shape) * channels)};
}

static probe traffic(const gn_target *target, int64_t shrink)
{
    (void)target;
    gn_type x = {gn_nhwc(1, 1, 1, (64 << 20) / shrink), GN_F32}; /* beyond any cache */
    gn_graph *graph = gn_graph_new(1);
    gn_store(0, gn_add_const(gn_load(graph, x, 0), 1));
    return (probe){graph, gn_type_bytes(x), 2 * (double)gn_type_bytes(x)};
}

/* Small sizes come first, in case the device is a very slow one. */
static double measure_rate(gn_device *device, probe (*make)(const gn_target *, int64_t shrink),
                           gn_error *err)
{
    double seconds = 0, work = 0;
    for (int64_t shrink = 4096; shrink >= 1 && seconds < SLOW_SECONDS; shrink /= 16) {
        probe p = make(&device->target, shrink);
        work = p.work;
        seconds = time_probe(device, p, err);
    }
    return work / seconds;
}

bool gn_measure_roofline(gn_device *device, gn_roofline *roofline, gn_error *err)
{
    roofline->flops_per_second =
        measure_rate(device, device->target.gpu ? gpu_flops : cpu_flops, err);
    roofline->bytes_per_second = gn_failed(err) ? 0 : measure_rate(device, traffic, err);
    return !gn_failed(err);
}

/* All figures are per step. */
typedef struct {
    double seconds, fastest; /* on the slowest rank, and on the fastest */
    double launches, flops, bytes;
    double floor; /* seconds at the roofline */
    int name;
} tally;

typedef struct {
    GN_LIST(gn_text) names;
    GN_LIST(tally) tallies;
    gn_index index;
} table;

static void add_to(table *t, const char *name, tally more)
{
    gn_text key = {{0}}; /* names are compared by all their bytes */
    memcpy(key.s, name, strnlen(name, sizeof key.s - 1));
    GN_PUSH(t->names, key);
    int at = gn_index_intern(&t->index, t->names.at, sizeof key, t->names.count - 1);
    if (at == t->tallies.count)
        GN_PUSH(t->tallies, {.name = at});
    t->names.count = t->tallies.count;
    tally *sum = &t->tallies.at[at];
    sum->seconds += more.seconds;
    sum->launches += more.launches;
    sum->flops += more.flops;
    sum->bytes += more.bytes;
    sum->floor += more.floor;
}

static gn_text kernel_name(const gn_kernel *k)
{
    const char *op = gn_op_name(k->op);
    const int64_t *w = k->conv.w.d;
    if (k->op == GN_OP_MAP)
        return gn_textf("map %s, %d in, %d steps, %d out", gn_shape_text(k->map.space).s, k->inputs,
                        (int)k->map.steps, k->outputs);
    if (k->op == GN_OP_CONV || k->op == GN_OP_CONV_DX || k->op == GN_OP_CONV_DW)
        return gn_textf("%s %s to %d, %dx%d/%d%s", op, gn_shape_text(k->conv.x).s, (int)w[0],
                        (int)w[2], (int)w[3], k->attrs.conv.stride,
                        gn_conv_groups(&k->conv) > 1 ? ", grouped" : "");
    return gn_textf("%s %s to %s", op, gn_shape_text(k->in[0].shape).s,
                    gn_shape_text(k->out[0].shape).s);
}

static int slowest_first(const void *a, const void *b)
{
    const tally *x = a, *y = b;
    return (x->seconds < y->seconds) - (x->seconds > y->seconds);
}

/* Collective: every rank has the same rows. Frees the table. */
static json_t *table_json(table *t, gn_comm *comm, int most)
{
    GN_EACH (row, t->tallies) {
        double extremes[] = {row->seconds, -row->seconds};
        gn_comm_reduce_reals(comm, extremes, 2, GN_COMM_MAX);
        row->seconds = extremes[0];
        row->fastest = -extremes[1];
    }
    if (t->tallies.count)
        qsort(t->tallies.at, (size_t)t->tallies.count, sizeof(tally), slowest_first);
    json_t *rows = json_array();
    GN_EACH (row, t->tallies)
        if (row - t->tallies.at < most)
            json_array_append_new(rows, json_pack("{ss sf sf sf sf sf sf}", "name",
                                                  t->names.at[row->name].s, "seconds", row->seconds,
                                                  "fastest_rank_seconds", row->fastest, "launches",
                                                  row->launches, "flops", row->flops, "bytes",
                                                  row->bytes, "roofline_seconds", row->floor));
    free(t->names.at);
    free(t->tallies.at);
    free(t->index.slots);
    return rows;
}

json_t *gn_profile_json(const gn_machine *machine, gn_comm *comm, gn_roofline roofline,
                        int64_t steps)
{
    table whole = {0}, phases = {0}, ops = {0}, kernels = {0};
    int interpreted = 0;
    gn_program_profile p;
    for (int number = 0; gn_machine_profile(machine, number, &p); number++)
        for (int i = 0; p.runs && i < p.program->calls.count; i++) {
            const gn_kernel *kernel = &p.program->kernels.at[p.program->calls.at[i].kernel];
            double runs = p.runs / (double)steps;
            tally call = {.seconds = p.calls[i].seconds / (double)steps,
                          .launches = runs,
                          .flops = runs * gn_kernel_flops(kernel),
                          .bytes = runs * gn_kernel_traffic(kernel)};
            call.floor = fmax(call.flops / roofline.flops_per_second,
                              call.bytes / roofline.bytes_per_second);
            add_to(&whole, "step", call);
            add_to(&phases, p.name, call);
            add_to(&ops, gn_op_name(kernel->op), call);
            add_to(&kernels, kernel_name(kernel).s, call);
            interpreted += p.calls[i].interpreted;
        }
    json_t *profile = json_pack("{sf sf si}", "peak_flops_per_second", roofline.flops_per_second,
                                "peak_bytes_per_second", roofline.bytes_per_second,
                                "interpreted_maps", interpreted);
    json_object_set_new(profile, "total", table_json(&whole, comm, 1));
    json_object_set_new(profile, "phases", table_json(&phases, comm, INT32_MAX));
    json_object_set_new(profile, "ops", table_json(&ops, comm, INT32_MAX));
    json_object_set_new(profile, "kernels", table_json(&kernels, comm, KERNELS_SHOWN));
    return profile;
}

static double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static void print_table(const json_t *profile, const char *key, double step_seconds)
{
    gn_info("\n%9s %9s %6s %8s %8s %7s %8s  %s", "slowest", "fastest", "share", "launches",
            "GFLOP/s", "GB/s", "roofline", key);
    const json_t *rows = json_object_get(profile, key);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        double seconds = fmax(number_at(row, "seconds"), 1e-12);
        gn_info("%9.2f %9.2f %5.1f%% %8.1f %8.1f %7.1f %7.0f%%  %s", 1e3 * seconds,
                1e3 * number_at(row, "fastest_rank_seconds"), 100 * seconds / step_seconds,
                number_at(row, "launches"), 1e-9 * number_at(row, "flops") / seconds,
                1e-9 * number_at(row, "bytes") / seconds,
                100 * number_at(row, "roofline_seconds") / seconds,
                json_string_value(json_object_get(row, "name")));
    }
}

void gn_profile_print(const json_t *profile)
{
    gn_info(
        "\nRoofline of a rank, measured: %.0f GFLOP/s and %.1f GB/s.\n"
        "Times are ms a step, on the slowest and the fastest rank. FLOPs are those of direct\n"
        "convolution and bytes those of operands, so Winograd's method or a cache can pass 100%%.",
        1e-9 * number_at(profile, "peak_flops_per_second"),
        1e-9 * number_at(profile, "peak_bytes_per_second"));
    double step = number_at(json_array_get(json_object_get(profile, "total"), 0), "seconds");
    const char *keys[] = {"total", "phases", "ops", "kernels"};
    for (size_t i = 0; i < GN_COUNT(keys); i++)
        print_table(profile, keys[i], step);
    gn_info("\nMaps that a GPU had no compiled code for: %.0f",
            number_at(profile, "interpreted_maps"));
}
