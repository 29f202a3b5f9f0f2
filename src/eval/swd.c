#include "eval/swd.h"

#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/random.h"

enum { PATCH_SIDE = 7, SMALLEST_LEVEL = 16, DIRECTIONS = 256, DIRECTIONS_AT_ONCE = 16 };

typedef struct {
    int width, height, channels;
    float *at; /* [height, width, channels] */
} plane;

static plane plane_new(int width, int height, int channels)
{
    return (plane){width, height, channels,
                   gn_alloc((size_t)width * height * channels, sizeof(float))};
}

static float *pixel(const plane *p, int x, int y)
{
    return p->at + ((size_t)y * p->width + x) * p->channels;
}

static int mirror(int i, int n)
{
    return i < 0 ? -i : i >= n ? 2 * n - 2 - i : i;
}

static const float binomial[5] = {1 / 16.F, 4 / 16.F, 6 / 16.F, 4 / 16.F, 1 / 16.F};

/* Blurs and halves the height, then exchanges the axes; so twice makes the next level. */
static plane halve_and_transpose(const plane *p)
{
    plane out = plane_new((p->height + 1) / 2, p->width, p->channels);
    int length = p->width * p->channels;
    float *row = GN_NEW(float, length);
    for (int y = 0; y < out.width; y++) {
        memset(row, 0, length * sizeof *row);
        for (int tap = 0; tap < 5; tap++) {
            const float *from = pixel(p, 0, mirror(2 * y + tap - 2, p->height));
#pragma omp simd
            for (int i = 0; i < length; i++)
                row[i] += binomial[tap] * from[i];
        }
        for (int x = 0; x < p->width; x++)
            for (int c = 0; c < p->channels; c++)
                pixel(&out, y, x)[c] = row[x * p->channels + c];
    }
    free(row);
    return out;
}

static plane halve(const plane *p)
{
    plane half = halve_and_transpose(p), quarter = halve_and_transpose(&half);
    free(half.at);
    return quarter;
}

/* One pixel of `fine` less `coarse` enlarged; the patches need too few to enlarge it all. */
static void laplacian(const plane *fine, const plane *coarse, int x, int y, float *out)
{
    memcpy(out, pixel(fine, x, y), fine->channels * sizeof *out);
    for (int dy = y % 2; coarse->at && dy < 5; dy += 2)
        for (int dx = x % 2; dx < 5; dx += 2) {
            const float *from = pixel(coarse, mirror(x + dx - 2, fine->width) / 2,
                                      mirror(y + dy - 2, fine->height) / 2);
            for (int c = 0; c < fine->channels; c++)
                out[c] -= 4 * binomial[dy] * binomial[dx] * from[c];
        }
}

int64_t gn_swd_usual_count(const gn_image *shape)
{
    return GN_MIN(GN_MAX((1 << 23) / (shape->width * shape->height), 256), 2048);
}

gn_patches gn_patches_new(const gn_comm *comm, int64_t pictures, const gn_image *shape)
{
    int shorter = GN_MIN(shape->width, shape->height);
    gn_patches p = {.levels = 1, .channels = shape->channels, .side = GN_MIN(PATCH_SIDE, shorter)};
    while (shorter >> p.levels >= SMALLEST_LEVEL && p.levels < GN_SWD_MAX_LEVELS)
        p.levels++;
    p.per_picture = (int)GN_MIN(GN_MAX(32768 / pictures, 16), 128);
    for (int l = 0; l < p.levels; l++)
        p.level[l] = gn_rows_new(comm, pictures, p.per_picture * p.side * p.side * p.channels);
    return p;
}

void gn_patches_free(gn_patches *patches)
{
    for (int l = 0; l < patches->levels; l++)
        free(patches->level[l].at);
    *patches = (gn_patches){0};
}

void gn_patches_add(gn_patches *patches, int64_t index, const gn_image *picture)
{
    plane fine = plane_new(picture->width, picture->height, picture->channels);
    for (size_t i = 0; i < gn_image_bytes(picture); i++)
        fine.at[i] = ((const uint8_t *)picture->pixels)[i];
    uint64_t key = gn_random_key(index, "swd.places"), draw = 0;
    for (int l = 0; l < patches->levels; l++) {
        plane coarse = l + 1 < patches->levels ? halve(&fine) : (plane){0};
        const gn_rows *rows = &patches->level[l];
        float *out = rows->at + (index - rows->mine.first) * rows->width;
        for (int n = 0, side = patches->side; n < patches->per_picture; n++) {
            int left = (int)gn_random_below(key, draw++, fine.width - side + 1);
            int top = (int)gn_random_below(key, draw++, fine.height - side + 1);
            for (int i = 0; i < side * side; i++, out += fine.channels)
                laplacian(&fine, &coarse, left + i % side, top + i / side, out);
        }
        free(fine.at);
        fine = coarse;
    }
    free(fine.at);
}

/* A radix sort, since sorting is most of the work. `spare` is as long as `values`. */
static void sort(float *values, float *spare, int64_t count)
{
    for (int shift = 0; shift < 32; shift += 8) {
        int64_t place[257] = {0};
        for (int scatter = 0; scatter < 2; scatter++) {
            for (int64_t i = 0; i < count; i++) {
                uint32_t bits;
                memcpy(&bits, &values[i], sizeof bits);
                int digit = (bits >> 31 ? ~bits : bits | 1U << 31) >> shift & 255;
                if (scatter)
                    spare[place[digit]++] = values[i];
                else
                    place[digit + 1]++;
            }
            for (int digit = 0; !scatter && digit < 256; digit++)
                place[digit + 1] += place[digit];
        }
        float *sorted = spare;
        spare = values;
        values = sorted;
    }
}

/* Of each channel. Flat channels get one grey level, so that scores stay finite. */
static double *deviations(const float *values, int64_t pixels, int channels)
{
    double *result = GN_NEW(double, channels);
    for (int c = 0; c < channels; c++) {
        double sum = 0, squares = 0, n = (double)pixels;
        for (int64_t i = 0; i < pixels; i++) {
            double value = values[i * channels + c];
            sum += value;
            squares += value * value;
        }
        result[c] = sqrt(fmax(squares / n - pow(sum / n, 2), 1));
    }
    return result;
}

/* Random unit vectors, then divided by the deviations, which standardises the patches. */
static float *draw_directions(gn_span which, int width, const double *deviation, int channels)
{
    float *directions = gn_alloc(which.count * width, sizeof(float));
    for (int64_t d = 0; d < which.count; d++) {
        float *v = directions + d * width;
        gn_fill_normal(v, width, gn_random_key(which.first + d, "swd.direction"), 0, 1);
        double square = 0;
        for (int i = 0; i < width; i++)
            square += v[i] * v[i];
        for (int i = 0; i < width; i++)
            v[i] = (float)(v[i] / sqrt(square) / deviation[i % channels]);
    }
    return directions;
}

/* The Wasserstein distance in one dimension. Spoils both. */
static double sorted_difference(float *a, float *b, int64_t count)
{
    float *spare = GN_NEW(float, count);
    sort(a, spare, count);
    sort(b, spare, count);
    double sum = 0;
    for (int64_t i = 0; i < count; i++)
        sum += fabsf(a[i] - b[i]);
    free(spare);
    return sum / (double)count;
}

/* Adds to this rank's share of `distances`, which has an entry for each direction. */
static void compare_level(gn_comm *comm, const gn_patches *const sets[2], int level,
                          double *distances)
{
    int channels = sets[0]->channels, width = sets[0]->side * sets[0]->side * channels;
    int64_t pictures = sets[0]->level[level].total, count = pictures * sets[0]->per_picture;
    float *patches[2], *shadows[2];
    for (int s = 0; s < 2; s++) {
        patches[s] = gn_alloc(count * width, sizeof(float));
        shadows[s] = gn_alloc(count * DIRECTIONS_AT_ONCE, sizeof(float));
        gn_rows_fetch(comm, &sets[s]->level[level], (gn_span){0, pictures}, patches[s]);
    }
    gn_span mine = gn_span_of(DIRECTIONS, comm->rank, comm->size);
    double *deviation = deviations(patches[0], count * width / channels, channels);
    float *directions = draw_directions(mine, width, deviation, channels);
    for (int64_t first = 0; first < mine.count; first += DIRECTIONS_AT_ONCE) {
        int64_t now = GN_MIN(DIRECTIONS_AT_ONCE, mine.count - first);
        for (int s = 0; s < 2; s++)
            gn_dot_rows(directions + first * width, now, patches[s], count, width, shadows[s]);
#pragma omp parallel for
        for (int64_t d = 0; d < now; d++)
            distances[mine.first + first + d] +=
                sorted_difference(shadows[0] + d * count, shadows[1] + d * count, count);
    }
    free(directions);
    free(deviation);
    for (int s = 0; s < 2; s++) {
        free(shadows[s]);
        free(patches[s]);
    }
}

double gn_sliced_wasserstein(gn_comm *comm, const gn_patches *real, const gn_patches *fake)
{
    GN_ASSERT(real->levels == fake->levels && real->level[0].total == fake->level[0].total &&
              real->level[0].width == fake->level[0].width);
    double distances[DIRECTIONS] = {0}, sum = 0;
    for (int level = 0; level < real->levels; level++)
        compare_level(comm, (const gn_patches *[]){real, fake}, level, distances);
    gn_comm_reduce_reals(comm, distances, DIRECTIONS, GN_COMM_SUM);
    for (int d = 0; d < DIRECTIONS; d++)
        sum += distances[d];
    return 1000 * sum / DIRECTIONS / real->levels;
}
