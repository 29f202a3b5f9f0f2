#include "train/profile.h"

#include <string.h>

#include "base/clock.h"
#include "base/index.h"
#include "base/log.h"
#include "base/text.h"
#include "graph/node.h"

enum { TRIALS = 12, KERNELS_SHOWN = 25 };

/* The least time that the graph takes, which this frees. Its state is `bytes` of zeros. */
static double time_graph(gn_device *device, gn_graph *graph, int64_t bytes, gn_error *err)
{
    gn_program *program = gn_compile(graph, &device->target, (gn_compile_options){0});
    gn_footprint footprint = {.state_bytes = bytes};
    gn_footprint_add(&footprint, program);
    gn_machine *machine = gn_machine_new(device, footprint, err);
    int number = machine ? gn_machine_load(machine, "roofline", program, err) : -1;
    double best = INFINITY;
    for (int trial = 0; number >= 0 && trial < TRIALS; trial++) {
        gn_comm_barrier(device->comm);
        double start = gn_now();
        gn_machine_run(machine, number);
        gn_machine_wait(machine);
        best = fmin(best, gn_now() - start);
    }
    gn_machine_free(machine);
    gn_program_free(program);
    gn_graph_free(graph);
    gn_comm_reduce_reals(device->comm, &best, 1, GN_COMM_MAX);
    return best;
}

/* A matrix product for each thread, by oneDNN. */
static double measure_cpu_flops(gn_device *device, gn_error *err)
{
    gn_type x = {gn_nhwc(1, device->target.threads, 1536, 1536), GN_F32};
    int64_t bytes = gn_type_bytes(x);
    gn_graph *graph = gn_graph_new(1);
    gn_store(bytes, gn_matmul(gn_load(graph, x, 0), gn_load(graph, x, 0), (gn_matmul_attrs){0}));
    return 2 * (double)(gn_elements(x.shape) * x.shape.d[GN_C]) /
           time_graph(device, graph, 2 * bytes, err);
}

/* A wide convolution, by cuDNN, in the run's precision. */
static double measure_gpu_flops(gn_device *device, gn_error *err)
{
    const int64_t channels = 2048;
    gn_dtype dtype = device->target.precision == GN_FP16    ? GN_F16
                     : device->target.precision == GN_BFP16 ? GN_BF16
                                                            : GN_F32;
    gn_type x = {gn_nhwc(1, 512, 64, channels), dtype}, w = {gn_nhwc(channels, channels, 1, 1)};
    int64_t bytes = gn_type_bytes(x);
    gn_graph *graph = gn_graph_new(1);
    gn_store(bytes, gn_conv(gn_load(graph, x, 0), gn_load(graph, w, 2 * bytes), (gn_conv_spec){0}));
    return 2 * (double)(gn_elements(x.shape) * channels) /
           time_graph(device, graph, 2 * bytes + gn_type_bytes(w), err);
}

static double measure_bytes(gn_device *device, gn_error *err)
{
    gn_type x = {gn_nhwc(1, 1, 1, 64 << 20)}; /* beyond any cache */
    gn_graph *graph = gn_graph_new(1);
    gn_store(0, gn_add_const(gn_load(graph, x, 0), 1));
    return 2 * (double)gn_type_bytes(x) / time_graph(device, graph, gn_type_bytes(x), err);
}

bool gn_measure_roofline(gn_device *device, gn_roofline *roofline, gn_error *err)
{
    roofline->flops_per_second =
        (device->target.gpu ? measure_gpu_flops : measure_cpu_flops)(device, err);
    roofline->bytes_per_second = gn_failed(err) ? 0 : measure_bytes(device, err);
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
        return gn_textf("%s %s to %d, %dx%d/%d", op, gn_shape_text(k->conv.x).s, (int)w[0],
                        (int)w[2], (int)w[3], k->attrs.conv.stride);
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
