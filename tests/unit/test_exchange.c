/* Exchanges long enough to take several rounds, on however many ranks are started. */
#include "base/memory.h"
#include "base/random.h"
#include "cluster/exchange.h"
#include "unit.h"

static gn_comm *comm;
static gn_exchanger *exchanger;

enum { LONG = 2500003 };

static float *values_of(int rank, int64_t count)
{
    float *values = GN_NEW(float, count);
    gn_fill_uniform(values, count, (uint64_t)rank, -1, 1);
    return values;
}

static float *sum_in_rank_order(int64_t count)
{
    float *sum = GN_NEW(float, count);
    for (int rank = 0; rank < comm->size; rank++) {
        float *values = values_of(rank, count);
        for (int64_t i = 0; i < count; i++)
            sum[i] += values[i];
        free(values);
    }
    return sum;
}

GN_TEST(sums_have_the_bits_of_adding_in_rank_order)
{
    const int64_t counts[] = {1, 7, LONG};
    for (size_t i = 0; i < GN_COUNT(counts); i++) {
        float *own = values_of(comm->rank, counts[i]), *expected = sum_in_rank_order(counts[i]);
        gn_exchange(exchanger, GN_SUM_WHOLE, own, own, counts[i], false);
        assert_memory_equal(own, expected, (size_t)counts[i] * sizeof(float));
        free(own);
        free(expected);
    }
}

GN_TEST(background_exchanges_keep_their_order_around_one_that_waits)
{
    int64_t part = LONG / comm->size, count = part * comm->size;
    float *whole = values_of(comm->rank, count), *expected = sum_in_rank_order(count);
    float *own = whole + comm->rank * part, one = 1, ranks = 0;
    gn_exchange(exchanger, GN_SUM_PARTS, whole, own, part, true);
    gn_exchange(exchanger, GN_GATHER_PARTS, own, whole, part, true);
    for (int i = 0; i < 100 * comm->rank; i++)
        gn_exchange_progress(exchanger);
    gn_exchange(exchanger, GN_SUM_WHOLE, &one, &ranks, 1, false);
    gn_exchange_join(exchanger);
    assert_int_equal((int)ranks, comm->size);
    assert_memory_equal(whole, expected, (size_t)count * sizeof(float));
    free(whole);
    free(expected);
}

int main(void)
{
    comm = gn_comm_start();
    exchanger = gn_exchanger_new(comm);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sums_have_the_bits_of_adding_in_rank_order),
        cmocka_unit_test(background_exchanges_keep_their_order_around_one_that_waits),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    gn_exchanger_free(exchanger);
    gn_comm_finish(comm);
    return failed != 0;
}
