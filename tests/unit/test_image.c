#include <string.h>
#include <zlib.h>

#include "base/memory.h"
#include "image/image.h"
#include "unit.h"

static gn_image noise(int width, int height, int channels, int depth)
{
    gn_image image = gn_image_new(width, height, channels, depth);
    for (uint32_t i = 0; i < gn_image_bytes(&image); i++)
        ((uint8_t *)image.pixels)[i] = (uint8_t)(i * i * 2654435761U >> 24);
    return image;
}

GN_TEST(resizing_has_the_bytes_of_pillow)
{
    /* CRC-32 of what Pillow 12's Image.resize gives with BILINEAR, BICUBIC and LANCZOS. */
    static const struct {
        int width, height, channels, new_width, new_height;
        uint32_t crc[3];
    } cases[] = {
        {97, 61, 3, 40, 23, {0x33ABDE20, 0xBFB64F93, 0x2D40FB39}},
        {37, 70, 1, 64, 33, {0x6DCDCBE8, 0x373D11FF, 0x36C27C28}},
        {256, 256, 3, 286, 286, {0x4C730FA0, 0x4BDFA8E8, 0x94A65755}},
        {50, 41, 3, 50, 17, {0x07C598EC, 0x7EC4102C, 0x29DA6A34}},
        {3, 2, 1, 35, 1, {0x4E85F451, 0xB290C9DE, 0xAE94DA84}},
    };
    for (size_t i = 0; i < GN_COUNT(cases); i++) {
        gn_image image = noise(cases[i].width, cases[i].height, cases[i].channels, 8);
        for (gn_filter filter = GN_BILINEAR; filter <= GN_LANCZOS; filter++) {
            gn_image out = gn_image_resize(&image, cases[i].new_width, cases[i].new_height, filter);
            assert_int_equal(crc32_z(0, out.pixels, gn_image_bytes(&out)), cases[i].crc[filter]);
            gn_image_free(&out);
        }
        gn_image_free(&image);
    }
}

GN_TEST(a_window_is_a_crop_of_the_resized_crop)
{
    for (int depth = 8; depth <= 16; depth += 8) {
        gn_image image = noise(83, 59, 5, depth);
        gn_resampling how = {{7, 3, 70, 51}, 45, 67, {11, 20, 33, 41}, GN_LANCZOS};
        gn_image part = gn_image_crop(&image, how.source);
        gn_image whole = gn_image_resize(&part, how.width, how.height, how.filter);
        gn_image expected = gn_image_crop(&whole, how.window),
                 window = gn_image_new(33, 41, 5, depth);
        gn_image_resample(&image, &how, window.pixels);
        assert_memory_equal(window.pixels, expected.pixels, gn_image_bytes(&window));
        gn_image *made[] = {&image, &part, &whole, &expected, &window};
        for (size_t i = 0; i < GN_COUNT(made); i++)
            gn_image_free(made[i]);
    }
}

GN_TEST(a_png_reads_back_as_it_was_written)
{
    for (int kind = 0; kind < 8; kind++) {
        gn_error err = {0};
        size_t size = 0;
        gn_image image = noise(13, 7, 1 + kind % 4, kind < 4 ? 8 : 16), back;
        void *bytes = gn_image_encode_png(&image, &size);
        assert_true(gn_image_decode(bytes, size, &back, &err));
        assert_memory_equal(&back, &image, offsetof(gn_image, pixels));
        assert_memory_equal(back.pixels, image.pixels, gn_image_bytes(&image));
        gn_image_free(&back);
        gn_image_free(&image);
        free(bytes);
    }
}

GN_TEST(a_sheet_fills_rows_and_leaves_the_rest_black)
{
    uint8_t cells[] = {1, 2, 3, 4, 5, 6}, expected[] = {1, 3, 2, 4, 5, 0, 6, 0};
    gn_image sheet = gn_image_sheet(&(gn_image){1, 2, 1, 8, cells}, 3, 2);
    assert_int_equal(gn_image_bytes(&sheet), sizeof expected);
    assert_memory_equal(sheet.pixels, expected, sizeof expected);
    gn_image_free(&sheet);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(resizing_has_the_bytes_of_pillow),
        cmocka_unit_test(a_window_is_a_crop_of_the_resized_crop),
        cmocka_unit_test(a_png_reads_back_as_it_was_written),
        cmocka_unit_test(a_sheet_fills_rows_and_leaves_the_rest_black),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
