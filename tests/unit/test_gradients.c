/* First and second derivatives of every op against central differences, in double precision. */
#include "base/random.h"
#include "op_rows.h"
#include "unit.h"

enum { ORDERS = 2, MOST_VARIABLES = 8 };

/* The rules' constants are float32, which limits agreement to about 1e-7. */
static const double STEP = 1e-7, TOLERANCE = 2e-6;

typedef struct {
    test_graph s;
    test_graph_slot loss[ORDERS], gradient[ORDERS][MOST_VARIABLES];
} problem;

/* The second loss is a function of the first one's gradients. */
static problem pose(const op_row *row)
{
    problem p = {test_graph_new(row->name, row->collective ? 3 : 1, GN_F32, 1)};
    gn_val loss = op_loss(&p.s, row->build(&p.s, row)), gradients[MOST_VARIABLES];
    assert_in_range(p.s.variables.count, 1, MOST_VARIABLES);
    for (int order = 0; order < ORDERS; order++) {
        p.loss[order] = test_graph_store(&p.s, loss);
        gn_grads(loss, p.s.variables.count, p.s.variables.at, gradients);
        loss = gn_constant(p.s.graph, 0);
        for (int i = 0; i < p.s.variables.count; i++) {
            p.gradient[order][i] = test_graph_store(&p.s, gradients[i]);
            loss = gn_add(loss, op_loss(&p.s, gradients[i]));
        }
    }
    return p;
}

static double direction(int rank, int64_t i)
{
    return 2 * gn_random_uniform((uint64_t)rank + 1, (uint64_t)i) - 1;
}

static void move(problem *p, gn_val variable, double distance)
{
    const gn_node *load = gn_node_at(variable);
    test_graph_slot slot = {gn_node_type(load), load->attrs.state.location.offset};
    for (int rank = 0; rank < p->s.graph->ranks; rank++)
        for (int64_t i = 0; i < gn_elements(load->shape); i++)
            *test_graph_cell(p->s.states[rank], slot, i) += distance * direction(rank, i);
}

/* Adds each loss, summed over the ranks and divided by twice the signed step, to `slopes`. */
static void probe(problem *p, gn_val variable, double step, double *slopes)
{
    double *states[TEST_GRAPH_MAX_RANKS];
    move(p, variable, step);
    test_graph_evaluate(&p->s, states);
    move(p, variable, -step);
    for (int rank = 0; rank < p->s.graph->ranks; rank++) {
        for (int order = 0; order < ORDERS; order++)
            slopes[order] += *test_graph_cell(states[rank], p->loss[order], 0) / (2 * step);
        free(states[rank]);
    }
}

static void expect_slope(const problem *p, double **states, int order, int variable, double slope)
{
    test_graph_slot slot = p->gradient[order][variable];
    double along = 0, squares = 0;
    for (int rank = 0; rank < p->s.graph->ranks; rank++)
        for (int64_t i = 0; i < gn_elements(slot.type.shape); i++) {
            double g = *test_graph_cell(states[rank], slot, i);
            along += g * direction(rank, i);
            squares += g * g;
        }
    if (!(fabs(along - slope) <= TOLERANCE * sqrt(squares)))
        fail_msg("derivative %d by variable %d is %.10g, but differences give %.10g", order + 1,
                 variable, along, slope);
}

static void derivatives_match_differences(void **row)
{
    problem p = pose(*row);
    double *states[TEST_GRAPH_MAX_RANKS] = {0};
    test_graph_evaluate(&p.s, states);
    for (int i = 0; i < p.s.variables.count; i++) {
        double slopes[ORDERS] = {0};
        probe(&p, p.s.variables.at[i], STEP, slopes);
        probe(&p, p.s.variables.at[i], -STEP, slopes);
        for (int order = 0; order < ORDERS; order++)
            expect_slope(&p, states, order, i, slopes[order]);
    }
    for (int rank = 0; rank < TEST_GRAPH_MAX_RANKS; rank++)
        free(states[rank]);
    test_graph_free(&p.s);
}

GN_TEST(no_op_or_function_is_left_out)
{
    /* The compiler makes these, and test_compile.c checks them. */
#define MADE(NAME, ...) [GN_OP_##NAME] = true,
    bool ops[GN_OP_COUNT] = {GN_PROGRAM_OPS(MADE) GN_BAND_EXCHANGES(MADE) MADE(BAND, )};
    bool functions[GN_FN_COUNT] = {[GN_FN_INPUT] = true};
    for (const op_row *row = op_rows; row < op_rows + op_row_count; row++) {
        if (row->large)
            continue;
        problem p = pose(row);
        GN_EACH (node, p.s.graph->nodes) {
            ops[node->op] = true;
            if (node->op == GN_OP_POINTWISE)
                functions[node->attrs.function.fn] = true;
        }
        test_graph_free(&p.s);
    }
    for (int op = 0; op < GN_OP_COUNT; op++)
        if (!ops[op])
            fail_msg("no row uses the op %s", gn_op_name((gn_op)op));
    for (int fn = 0; fn < GN_FN_COUNT; fn++)
        if (!functions[fn])
            fail_msg("no row uses pointwise function %d", fn);
}

GN_TEST(a_detached_value_passes_no_gradient_and_a_distinct_one_has_its_own)
{
    test_graph s = test_graph_new("aliases", 1, GN_F32, 1);
    gn_val x = test_graph_given(&s, (gn_type){GN_SCALAR, GN_F32}, (const double[]){3}, 1);
    gn_val twin = gn_distinct(x);
    gn_val y = gn_add(gn_mul(gn_square(x), gn_detach(x)), gn_mul_const(twin, 5));
    test_graph_slot by_x = test_graph_store(&s, gn_grad(y, x));
    test_graph_slot by_twin = test_graph_store(&s, gn_grad(y, twin));
    double *after = NULL;
    test_graph_evaluate(&s, &after);
    assert_true(*test_graph_cell(after, by_x, 0) == 2 * 3 * 3 + 5);
    assert_true(*test_graph_cell(after, by_twin, 0) == 5);
    free(after);
    test_graph_free(&s);
}

int main(void)
{
    GN_LIST(struct CMUnitTest) tests = {0};
    GN_PUSH(tests, cmocka_unit_test(no_op_or_function_is_left_out));
    GN_PUSH(tests,
            cmocka_unit_test(a_detached_value_passes_no_gradient_and_a_distinct_one_has_its_own));
    for (const op_row *row = op_rows; row < op_rows + op_row_count; row++)
        if (!row->large)
            GN_PUSH(tests, {row->name, derivatives_match_differences, NULL, NULL, (void *)row});
    int failed = _cmocka_run_group_tests("gradients", tests.at, (size_t)tests.count, NULL, NULL);
    free(tests.at);
    return failed != 0;
}
