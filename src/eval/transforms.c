#include "eval/transforms.h"

#include <math.h>

#include "base/memory.h"

enum { LOBES = 3, REACH = 2 * LOBES, TAPS = 2 * REACH + 1, UP = 4, FINE = 2 * REACH * UP + 1 };

typedef struct {
    double x, y;
} point;

/* Weights for the pixels up to REACH from one. Those beyond `reach` are 0. */
typedef struct {
    int reach;
    float weight[TAPS][TAPS];
} filter;

static point rotated(point p, double radians)
{
    double c = cos(radians), s = sin(radians);
    return (point){c * p.x - s * p.y, s * p.x + c * p.y};
}

static double sinc(double x)
{
    return x == 0 ? 1 : sin(M_PI * x) / (M_PI * x);
}

static double window(point p)
{
    return fmax(fabs(p.x), fabs(p.y)) < LOBES ? sinc(p.x / LOBES) * sinc(p.y / LOBES) : 0;
}

static void normalise(filter *f)
{
    double sum = 0;
    for (int i = 0; i < TAPS * TAPS; i++)
        sum += f->weight[i / TAPS][i % TAPS];
    for (int i = 0; i < TAPS * TAPS; i++)
        f->weight[i / TAPS][i % TAPS] /= (float)sum;
}

/* Lanczos's, for the point `offset` from a pixel, with its axes turned by `radians`. */
static filter lanczos(point offset, double radians, int reach)
{
    filter f = {reach};
    for (int v = -reach; v <= reach; v++)
        for (int u = -reach; u <= reach; u++) {
            point p = rotated((point){u - offset.x, v - offset.y}, radians);
            f.weight[v + REACH][u + REACH] = (float)(sinc(p.x) * sinc(p.y) * window(p));
        }
    normalise(&f);
    return f;
}

static bool reaches_outside(const gn_image *picture, const filter *f, int x, int y)
{
    return GN_MIN(x, y) < f->reach || x + f->reach >= picture->width ||
           y + f->reach >= picture->height;
}

static double filtered(const gn_image *picture, const filter *f, int x, int y, int channel)
{
    float sum = 0;
    for (int v = -f->reach; v <= f->reach; v++) {
        const float *row = (const float *)gn_image_at(picture, x, y + v) + channel;
        for (int u = -f->reach; u <= f->reach; u++)
            sum += f->weight[v + REACH][u + REACH] * row[u * picture->channels];
    }
    return sum;
}

gn_mismatch gn_translation_mismatch(const gn_image *upright, const gn_image *moved, double right,
                                    double down)
{
    int dx = (int)lround(right), dy = (int)lround(down);
    point rest = {dx - right, dy - down};
    filter f = lanczos(rest, 0, hypot(rest.x, rest.y) < 1e-9 ? 0 : LOBES);
    double squares = 0, count = 0;
#pragma omp parallel for reduction(+ : squares, count)
    for (int y = 0; y < moved->height; y++)
        for (int x = 0; x < moved->width; x++) {
            if (reaches_outside(upright, &f, x - dx, y - dy))
                continue;
            const float *has = gn_image_at(moved, x, y);
            for (int c = 0; c < moved->channels; c++)
                squares += pow(has[c] - filtered(upright, &f, x - dx, y - dy, c), 2);
            count += moved->channels;
        }
    return (gn_mismatch){squares, count};
}

/* A grid of pixels holds a square of frequencies, and two grids at an angle share an octagon of
 * them. This is the filter that passes just those: the octagon's Fourier transform, edge by edge.
 */
static double octagon_filter(point p, double radians)
{
    double turn = radians - M_PI_2 * floor(radians / M_PI_2), sum = 0, r2 = p.x * p.x + p.y * p.y;
    double short_half = tan(turn / 2) / 2, long_half = tan((M_PI_2 - turn) / 2) / 2;
    double length = short_half + long_half;
    if (r2 == 0)
        return 2 * length; /* its area */
    for (int edge = 0; edge < 8; edge++) {
        point q = rotated(p, -(edge >> 1) * M_PI_2 - edge % 2 * turn); /* x is the edge's normal */
        double middle = (edge % 2 ? long_half - short_half : short_half - long_half) / 2;
        sum += q.x * length * sin(2 * M_PI * (q.x / 2 + q.y * middle)) * sinc(q.y * length);
    }
    return sum / (2 * M_PI * r2);
}

/* That filter, times the convolution of both grids' windows, in steps of 1 / UP pixels. */
static void tabulate(double radians, double fine[FINE][FINE])
{
    enum { HALF = REACH * UP, NEAR = LOBES * UP, WIDE = 2 * (HALF + NEAR) + 1 };
    double upright[2 * NEAR + 1][2 * NEAR + 1], turned[WIDE][WIDE];
    for (int v = 0; v < WIDE; v++)
        for (int u = 0; u < WIDE; u++) {
            point p = {(double)(u - HALF - NEAR) / UP, (double)(v - HALF - NEAR) / UP};
            turned[v][u] = window(rotated(p, -radians));
            if (abs(u - HALF - NEAR) <= NEAR && abs(v - HALF - NEAR) <= NEAR)
                upright[v - HALF][u - HALF] = window(p);
        }
    for (int y = 0; y < FINE; y++)
        for (int x = 0; x < FINE; x++) {
            double both = 0;
            for (int v = 0; v <= 2 * NEAR; v++)
                for (int u = 0; u <= 2 * NEAR; u++)
                    both += upright[v][u] * turned[y + v][x + u];
            point p = {(double)(x - HALF) / UP, (double)(y - HALF) / UP};
            fine[y][x] = abs(x - HALF) < HALF && abs(y - HALF) < HALF
                             ? both * octagon_filter(p, radians)
                             : 0;
        }
}

/* phases[j][i] gives the band-limited picture at (i / UP, j / UP) past a pixel. */
static void make_phases(double radians, filter phases[UP + 1][UP + 1])
{
    double fine[FINE][FINE];
    tabulate(radians, fine);
    for (int j = 0; j <= UP; j++)
        for (int i = 0; i <= UP; i++) {
            phases[j][i] = (filter){REACH};
            for (int v = 1; v < TAPS; v++)
                for (int u = 1; u < TAPS; u++)
                    phases[j][i].weight[v][u] = (float)fine[v * UP - j][u * UP - i];
            normalise(&phases[j][i]);
        }
}

/* Bilinear between the four phases around `rest`, which is within [0, 1). */
static filter blend(filter phases[UP + 1][UP + 1], point rest)
{
    int i = GN_MIN((int)(rest.x * UP), UP - 1), j = GN_MIN((int)(rest.y * UP), UP - 1);
    float a = (float)(rest.x * UP - i), b = (float)(rest.y * UP - j);
    filter f = {REACH};
    for (int v = 0; v < TAPS; v++)
        for (int u = 0; u < TAPS; u++)
            f.weight[v][u] = (1 - b) * ((1 - a) * phases[j][i].weight[v][u] +
                                        a * phases[j][i + 1].weight[v][u]) +
                             b * ((1 - a) * phases[j + 1][i].weight[v][u] +
                                  a * phases[j + 1][i + 1].weight[v][u]);
    return f;
}

/* Turning loses the frequencies in the corners of the square, so `turned` is filtered to lose them
 * too. */
gn_mismatch gn_rotation_mismatch(const gn_image *upright, const gn_image *turned, double radians)
{
    filter phases[UP + 1][UP + 1], cornerless = lanczos((point){0}, radians, REACH - 1);
    make_phases(radians, phases);
    point centre = {(turned->width - 1) / 2.0, (turned->height - 1) / 2.0};
    point across = rotated((point){1, 0}, radians);
    double squares = 0, count = 0;
#pragma omp parallel for reduction(+ : squares, count)
    for (int y = 0; y < turned->height; y++)
        for (int x = 0; x < turned->width; x++) {
            point from = {centre.x + across.x * (x - centre.x) - across.y * (y - centre.y),
                          centre.y + across.y * (x - centre.x) + across.x * (y - centre.y)};
            int column = (int)floor(from.x), row = (int)floor(from.y);
            if (reaches_outside(turned, &cornerless, x, y) ||
                reaches_outside(upright, phases[0], column, row))
                continue;
            filter f = blend(phases, (point){from.x - column, from.y - row});
            for (int c = 0; c < turned->channels; c++)
                squares += pow(filtered(turned, &cornerless, x, y, c) -
                                   filtered(upright, &f, column, row, c),
                               2);
            count += turned->channels;
        }
    return (gn_mismatch){squares, count};
}
