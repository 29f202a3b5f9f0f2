#include "unit.h"

#include "base/memory.h"
#include "base/philox.h"
#include "base/random.h"

GN_TEST(philox_gives_its_published_answer)
{
    gn_bits bits = gn_philox(0, 0, (gn_bits){{0}});
    const uint32_t expected[] = {0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8};
    assert_memory_equal(bits.word, expected, sizeof expected);
}

GN_TEST(seed_zero_begins_as_in_numpy)
{
    const float expected[] = {1.764052345967664F, 0.4001572083672233F, 0.9787379841057392F,
                              2.240893199201458F};
    float z[4];
    gn_numpy_randn(z, 4, 0);
    assert_memory_equal(z, expected, sizeof expected);
}

GN_TEST(a_permutation_visits_every_index_once)
{
    for (int64_t count = 1; count < 300; count += 13) {
        int *seen = GN_NEW(int, count);
        for (int64_t i = 0; i < count; i++)
            assert_int_equal(seen[gn_random_permute(7, i, count)]++, 0);
        free(seen);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(philox_gives_its_published_answer),
        cmocka_unit_test(seed_zero_begins_as_in_numpy),
        cmocka_unit_test(a_permutation_visits_every_index_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
