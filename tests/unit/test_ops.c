/* Every row of op_rows.c, with its gradients, compiled and run on a device against the reference.
 *
 *     test_ops [--device=cuda] [--precision=fp16] [--threads=N] [--only='conv*']
 *
 * --precision picks the storage type of activations. Under mpirun it runs the collectives. */
#include "op_rows.h"
#include "unit.h"

static gn_device *device;

/* Tolerances are a few dozen roundings of each type, relative to a result's largest element. */
static const struct {
    gn_dtype storage;
    double tolerance;
} precisions[] = {
    [GN_FP32] = {GN_F32, 2e-5},
    [GN_TF32] = {GN_F32, 5e-3},
    [GN_MIXED_F16] = {GN_F16, 1e-2},
    [GN_MIXED_BF16] = {GN_BF16, 8e-2},
};

static void check(const op_row *row, bool backward)
{
    gn_precision precision = device->target.precision;
    test_graph s = test_graph_new(row->name, device->comm->size, precisions[precision].storage, 1);
    gn_val y = row->build(&s, row);
    test_graph_store(&s, y);
    if (backward) {
        gn_val loss = op_loss(&s, y);
        gn_backward(loss);
        GN_EACH (x, s.variables)
            if (gn_node_at(*x)->attrs.state.per_sample)
                test_graph_store(&s, gn_grad(loss, *x));
    }
    gn_error err = {0};
    gn_graph_check(s.graph, &err);
    expect_success(&err);
    gn_program *program = gn_compile(s.graph, &device->target, (gn_compile_options){0});
    test_graph_expect_on_device(&s, device, program, precisions[precision].tolerance);
    gn_program_free(program);
    test_graph_free(&s);
}

/* Without a backward pass the compiler fuses differently, and keeps no signs. */
static void the_device_matches_the_reference(void **row)
{
    check(*row, false);
    check(*row, true);
}

int main(int argc, char **argv)
{
    device = test_graph_open_device(argc, argv);
    GN_LIST(struct CMUnitTest) tests = {0};
    for (const op_row *row = op_rows; row < op_rows + op_row_count; row++)
        if ((row->collective || device->comm->size == 1) &&
            (!row->float32 || device->target.precision == GN_FP32))
            GN_PUSH(tests, {row->name, the_device_matches_the_reference, NULL, NULL, (void *)row});
    int failed = _cmocka_run_group_tests("ops", tests.at, (size_t)tests.count, NULL, NULL);
    free(tests.at);
    test_graph_close_device(device);
    return failed != 0;
}
