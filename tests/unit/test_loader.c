#include <string.h>
#include <unistd.h>

#include "base/memory.h"
#include "data/loader.h"
#include "store/dataset_writer.h"
#include "unit.h"

enum { ITEMS = 13, FEWER = 5, WIDTH = 9, HEIGHT = 6, PIXELS = WIDTH * HEIGHT, DOMAIN_B = 100 };

/* A pixel tells where it came from. */
typedef struct {
    uint8_t item, x, y;
} pixel;

/* The classes have 1, 0 and 12 items. With `b_items`, there are two domains and no labels. */
static gn_dataset *make_data(int b_items)
{
    static const int32_t labels[ITEMS] = {2, 2, 2, 0, 2, 2, 2, 2, 2, 2, 2, 2, 2};
    static const char *const classes[] = {"rare", "absent", "common"};
    gn_comm alone = GN_COMM_ALONE;
    gn_error err = {0};
    gn_domain_info a = {ITEMS, WIDTH, HEIGHT, 3, gn_plain_values(8)}, b = a;
    b.count = b_items;
    gn_dataset_plan plan = {{.domains = b_items ? 2 : 1,
                             .paired = b_items == ITEMS,
                             .domain = {a, b},
                             .label_width = b_items ? 0 : 3},
                            .labels = labels,
                            .class_names = classes};
    gn_dataset_writer *writer = gn_dataset_create(&alone, scratch_path("data.h5").s, &plan, &err);
    for (int d = 0; d < plan.info.domains; d++) {
        for (int item = 0; item < plan.info.domain[d].count; item++) {
            pixel image[PIXELS];
            for (int i = 0; i < PIXELS; i++)
                image[i] = (pixel){(uint8_t)(d * DOMAIN_B + item), (uint8_t)(i % WIDTH),
                                   (uint8_t)(i / WIDTH)};
            gn_dataset_put(writer, d, item, image, &err);
        }
    }
    gn_dataset_finish(writer, &err);
    gn_dataset *data = gn_dataset_open(&alone, scratch_path("data.h5").s, &err);
    expect_success(&err);
    return data;
}

/* The first `count` samples of a stream. */
static gn_samples read_stream(int b_items, gn_feed feed, int count)
{
    gn_error err = {0};
    gn_dataset *data = make_data(b_items);
    gn_sampler *sampler = gn_sampler_new(data, &feed, 7, &err);
    expect_success(&err);
    gn_samples samples = gn_samples_new(sampler, count);
    assert_true(gn_sampler_read(sampler, 0, count, &samples, &err));
    gn_sampler_free(sampler);
    gn_dataset_close(data);
    return samples;
}

static const pixel *corner(const gn_samples *samples, int side, int index, const gn_feed *feed)
{
    return (const pixel *)samples->images[side] + index * feed->width * feed->height;
}

GN_TEST(an_epoch_shows_every_item_once_both_ways_in_a_new_order)
{
    gn_feed feed = {WIDTH, HEIGHT, .flip = GN_FLIP_DOUBLE, .labels = true};
    gn_samples samples = read_stream(0, feed, 4 * ITEMS);
    int seen[2][ITEMS][2] = {0}, repeats = 0;
    for (int i = 0; i < 4 * ITEMS; i++) {
        const pixel *p = corner(&samples, 0, i, &feed);
        assert_int_equal(++seen[i / (2 * ITEMS)][p->item][p->x == WIDTH - 1], 1);
        float label[] = {p->item == 3, 0, p->item != 3};
        assert_memory_equal(samples.labels + 3 * i, label, sizeof label);
        repeats += p->item == corner(&samples, 0, (i + 2 * ITEMS) % (4 * ITEMS), &feed)->item;
    }
    assert_true(repeats < ITEMS);
    gn_samples_free(&samples);
}

GN_TEST(ranks_load_the_same_stream_however_it_is_split)
{
    enum { BATCH = 5, FIRST_DRAW = 3, DRAWS = 40 };
    gn_feed feed = {4, 3, .flip = GN_FLIP_RANDOM, .crop = GN_CROP_RANDOM};
    gn_samples stream = read_stream(0, feed, BATCH * DRAWS), got;
    gn_comm alone = GN_COMM_ALONE;
    gn_error err = {0};
    gn_dataset *data = make_data(0);
    gn_sampler *sampler = gn_sampler_new(data, &feed, 7, &err);
    for (int ranks = 1; ranks <= 7; ranks += 2) {
        assert_true(gn_dataset_hold(data, &alone, ranks < 5 ? 0 : 1 << 20, &(gn_error){0}));
        assert_int_equal(gn_dataset_held(data), ranks >= 5);
        int slots = (int)gn_ceil_div(BATCH, ranks);
        for (int first = 0; first < ranks * slots; first += slots) {
            gn_loader *loader =
                gn_loader_new(sampler, &(gn_loader_spec){BATCH, first, slots, FIRST_DRAW, 2});
            for (int draw = FIRST_DRAW; draw < DRAWS; draw++) {
                assert_true(gn_loader_next(loader, &got, NULL, &err));
                for (int j = 0; j < slots; j++)
                    assert_memory_equal(
                        corner(&got, 0, j, &feed),
                        corner(&stream, 0, draw * BATCH + GN_MIN(first + j, BATCH - 1), &feed),
                        sizeof(pixel[4][3]));
            }
            gn_loader_free(loader);
        }
    }
    gn_sampler_free(sampler);
    gn_dataset_close(data);
    gn_samples_free(&stream);
}

GN_TEST(a_pair_shares_its_crop_and_flip_and_every_offset_occurs)
{
    gn_feed feed = {6,
                    4,
                    .pairing = GN_FEED_PAIRED,
                    .swap = true,
                    .flip = GN_FLIP_RANDOM,
                    .crop = GN_CROP_RANDOM};
    gn_samples samples = read_stream(ITEMS, feed, 300);
    bool seen[WIDTH][HEIGHT] = {0};
    int kinds = 0;
    for (int i = 0; i < 300; i++) {
        const pixel *b = corner(&samples, 0, i, &feed), *a = corner(&samples, 1, i, &feed);
        assert_true(b->item == a->item + DOMAIN_B && a->x == b->x && a->y == b->y);
        kinds += !seen[a->x][a->y];
        seen[a->x][a->y] = true;
    }
    assert_int_equal(kinds, 2 * 4 * 3);
    gn_samples_free(&samples);
}

GN_TEST(unpaired_domains_each_go_through_their_items_evenly)
{
    gn_feed feed = {WIDTH, HEIGHT, .pairing = GN_FEED_UNPAIRED, .flip = GN_FLIP_RANDOM};
    gn_samples samples = read_stream(FEWER, feed, ITEMS * FEWER);
    int seen[UINT8_MAX] = {0}, flipped_alike = 0;
    for (int i = 0; i < ITEMS * FEWER; i++) {
        const pixel *a = corner(&samples, 0, i, &feed), *b = corner(&samples, 1, i, &feed);
        seen[a->item]++;
        seen[b->item]++;
        flipped_alike += a->x == b->x;
    }
    for (int item = 0; item < ITEMS; item++)
        assert_true(seen[item] == FEWER && seen[DOMAIN_B + item % FEWER] == ITEMS);
    assert_in_range(flipped_alike, 16, 49); /* 32.5, give or take four deviations */
    gn_samples_free(&samples);
}

GN_TEST(balanced_draws_favour_no_class)
{
    gn_feed feed = {8, 5, .order = GN_ORDER_BALANCED, .crop = GN_CROP_INNER};
    gn_samples samples = read_stream(0, feed, 400);
    int seen[ITEMS] = {0};
    for (int i = 0; i < 400; i++) {
        const pixel *p = corner(&samples, 0, i, &feed);
        assert_true(p->x == 1 && p->y == 1);
        seen[p->item]++;
    }
    assert_in_range(seen[3], 160, 240); /* 200, give or take four deviations */
    for (int item = 0; item < ITEMS; item++)
        assert_true(seen[item] > 0);
    gn_samples_free(&samples);
}

GN_TEST(a_sample_is_grey_then_resized_then_cropped)
{
    gn_feed feed = {10,
                    10,
                    {1},
                    .order = GN_ORDER_SERIAL,
                    .max_items = 2,
                    .crop = GN_CROP_CENTER,
                    .resize = GN_RESIZE_SHORTER,
                    .load_width = 13,
                    .bicubic = true};
    gn_samples samples = read_stream(0, feed, 4);
    gn_error err = {0};
    gn_dataset *data = make_data(0);
    gn_image image = gn_image_new(WIDTH, HEIGHT, 3, 8);
    gn_dataset_read(data, 0, 1, image.pixels, &err);
    gn_image_convert(&image, 1, 8);
    gn_image resized = gn_image_resize(&image, 19, 13, GN_BICUBIC);
    gn_image expected = gn_image_crop(&resized, (gn_box){5, 2, 10, 10});
    assert_memory_equal((uint8_t *)samples.images[0] + 300, expected.pixels, 100);
    gn_image_free(&expected);
    gn_image_free(&resized);
    gn_image_free(&image);
    gn_dataset_close(data);
    gn_samples_free(&samples);
}

GN_TEST(zooming_happens_as_often_as_asked)
{
    gn_feed feed = {WIDTH, HEIGHT, .zoom_probability = 0.5};
    gn_samples samples = read_stream(0, feed, 400);
    int zoomed = 0;
    for (int i = 0; i < 400; i++) {
        const pixel *p = corner(&samples, 0, i, &feed);
        int area = (p[PIXELS - 1].x - p->x + 1) * (p[PIXELS - 1].y - p->y + 1);
        assert_in_range(area, 6 * 4, PIXELS); /* half the area, in whole pixels */
        zoomed += area < PIXELS;
    }
    assert_in_range(zoomed, 120, 200); /* 200, less the fifth that rounds to the whole picture */
    gn_samples_free(&samples);
}

GN_TEST(data_that_cannot_serve_a_feed_is_refused_with_the_cure)
{
    static const struct {
        int b_items;
        gn_feed feed;
        const char *words;
    } cases[] = {
        {0, {8, 8}, "--resolution=8x8"},
        {0, {WIDTH, HEIGHT, {7}}, "7 channels"},
        {0, {WIDTH, HEIGHT, .pairing = GN_FEED_UNPAIRED}, "--layout=unpaired"},
        {FEWER, {WIDTH, HEIGHT, .pairing = GN_FEED_PAIRED}, "--layout=paired"},
        {FEWER, {WIDTH, HEIGHT, .labels = true}, "--labels=folders"},
    };
    for (size_t i = 0; i < GN_COUNT(cases); i++) {
        gn_error err = {0};
        gn_dataset *data = make_data(cases[i].b_items);
        assert_null(gn_sampler_new(data, &cases[i].feed, 0, &err));
        expect_failure(&err, cases[i].words);
        gn_dataset_close(data);
    }
}

GN_TEST(an_unreadable_item_fails_the_draw_that_holds_it)
{
    gn_error err = {0};
    gn_samples got;
    gn_dataset *data = make_data(FEWER);
    gn_feed feed = {WIDTH, HEIGHT, .pairing = GN_FEED_UNPAIRED, .order = GN_ORDER_SERIAL};
    gn_sampler *sampler = gn_sampler_new(data, &feed, 0, &err);
    assert_int_equal(truncate(gn_dataset_path(data), gn_dataset_about(data)->stored_bytes - 1), 0);
    gn_loader *loader = gn_loader_new(sampler, &(gn_loader_spec){2, 0, 2});
    for (int draw = 0; draw < 3; draw++)
        assert_int_equal(gn_loader_next(loader, &got, NULL, &err), draw < 2);
    expect_failure(&err, "image 4 of B");
    gn_loader_free(loader);
    gn_sampler_free(sampler);
    gn_dataset_close(data);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_epoch_shows_every_item_once_both_ways_in_a_new_order),
        cmocka_unit_test(ranks_load_the_same_stream_however_it_is_split),
        cmocka_unit_test(a_pair_shares_its_crop_and_flip_and_every_offset_occurs),
        cmocka_unit_test(unpaired_domains_each_go_through_their_items_evenly),
        cmocka_unit_test(balanced_draws_favour_no_class),
        cmocka_unit_test(a_sample_is_grey_then_resized_then_cropped),
        cmocka_unit_test(zooming_happens_as_often_as_asked),
        cmocka_unit_test(data_that_cannot_serve_a_feed_is_refused_with_the_cure),
        cmocka_unit_test(an_unreadable_item_fails_the_draw_that_holds_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
