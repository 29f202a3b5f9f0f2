#include "unit.h"

#include <math.h>
#include <string.h>

#include "weights/safetensors.h"

static bool parse(const char *header, const void *body, size_t body_size, gn_tensors *out,
                  gn_error *err)
{
    uint64_t length = strlen(header);
    char *file = GN_NEW(char, 8 + length + body_size);
    memcpy(mempcpy(mempcpy(file, &length, 8), header, length), body, body_size);
    bool parsed = gn_safetensors_parse(file, 8 + length + body_size, out, err);
    free(file);
    return parsed;
}

GN_TEST(safetensors_come_back_as_written)
{
    const float weight[] = {1, -2, 3, 4.5F, 5, 6};
    const int64_t seen = 12345;
    gn_tensors written = {0}, read = {0};
    gn_tensors_add(&written, "G.weight", GN_STORED_F32, (gn_dims){2, {2, 3}}, weight);
    gn_tensors_add(&written, "seen", GN_STORED_I64, (gn_dims){0}, &seen);
    gn_tensors_set_metadata(&written, "flags", "--cfg=stylegan2");

    gn_error err = {0};
    gn_safetensors_write(scratch_path("weights").s, &written, &err);
    gn_safetensors_read(scratch_path("weights").s, &read, &err);
    expect_success(&err);
    assert_string_equal(gn_dims_text(read.list.at[0].shape).s, "[2, 3]");
    assert_memory_equal(gn_tensors_find(&read, "G.weight")->data, weight, sizeof weight);
    assert_true(*gn_host_tensor_floats(gn_tensors_find(&read, "seen")) == 12345);
    assert_string_equal(gn_tensors_metadata(&read, "flags"), "--cfg=stylegan2");
    gn_tensors_free(&written);
    gn_tensors_free(&read);
}

GN_TEST(sixteen_bit_floats_widen_exactly)
{
    const uint16_t body[] = {0x3c00, 0xc100, 0x0001, 0x7bff, 0xfc00, 0xbfc0};
    const float halves[] = {1, -2.5F, 0x1p-24F, 65504, -INFINITY};
    gn_tensors read = {0};
    gn_error err = {0};
    parse("{\"h\":{\"dtype\":\"F16\",\"shape\":[5],\"data_offsets\":[0,10]},"
          "\"b\":{\"dtype\":\"BF16\",\"shape\":[],\"data_offsets\":[10,12]}}",
          body, sizeof body, &read, &err);
    expect_success(&err);
    assert_memory_equal(gn_host_tensor_floats(&read.list.at[0]), halves, sizeof halves);
    assert_true(*gn_host_tensor_floats(&read.list.at[1]) == -1.5F);
    gn_tensors_free(&read);
}

GN_TEST(a_header_that_lies_is_refused)
{
    static const char *const cases[][2] = {
        {"{\"a\":{\"dtype\":\"F32\",\"shape\":[3],\"data_offsets\":[0,12]}}", "ends inside a"},
        {"{\"a\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[0,8]}}", "does not fit"},
        {"{\"a\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[-4,0]}}", "does not fit"},
        {"{\"a\":{\"dtype\":\"U8\",\"shape\":[4294967296,4294967296],\"data_offsets\":[0,0]}}",
         "damaged"},
        {"{\"a\":{\"dtype\":\"U8\",\"shape\":[8],\"data_offsets\":[0,8]},"
         "\"b\":{\"dtype\":\"U8\",\"shape\":[8],\"data_offsets\":[0,8]}}",
         "place of b"},
        {"{\"a\":{\"dtype\":\"C64\",\"shape\":[1],\"data_offsets\":[0,8]}}", "type C64"},
        {"[1]", "header is damaged"},
    };
    for (size_t i = 0; i < GN_COUNT(cases); i++) {
        gn_tensors read = {0};
        gn_error err = {0};
        parse(cases[i][0], "12345678", 8, &read, &err);
        expect_failure(&err, cases[i][1]);
        assert_int_equal(read.list.count, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(safetensors_come_back_as_written),
        cmocka_unit_test(sixteen_bit_floats_widen_exactly),
        cmocka_unit_test(a_header_that_lies_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
