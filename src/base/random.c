#include "base/random.h"

#include <math.h>
#include <string.h>
#include <xxhash.h>

#include "base/philox.h"

static gn_bits block(uint64_t key, uint64_t index)
{
    gn_bits counter = {{(uint32_t)index, (uint32_t)(index >> 32), 0, 0}};
    return gn_philox((uint32_t)key, (uint32_t)(key >> 32), counter);
}

uint64_t gn_random_key(uint64_t seed, const char *name)
{
    return XXH64(name, strlen(name), seed);
}

uint64_t gn_random_bits(uint64_t key, uint64_t index)
{
    gn_bits bits = block(key, index);
    return (uint64_t)bits.word[0] << 32 | bits.word[1];
}

double gn_random_uniform(uint64_t key, uint64_t index)
{
    return (double)(gn_random_bits(key, index) >> 11) * 0x1p-53;
}

int64_t gn_random_below(uint64_t key, uint64_t index, int64_t bound)
{
    return (int64_t)(gn_random_bits(key, index) % (uint64_t)bound);
}

void gn_fill_normal(float *out, int64_t count, uint64_t key, float mean, float deviation)
{
#pragma omp parallel for schedule(static) if (count > 65536)
    for (int64_t first = 0; first < count; first += 4) {
        gn_bits bits = block(key, (uint64_t)first / 4);
        for (int i = 0; i < 4 && first + i < count; i += 2) {
            float radius = deviation * sqrtf(-2 * logf(1 - gn_unit_float(bits.word[i])));
            float angle = (float)(2 * M_PI) * gn_unit_float(bits.word[i + 1]);
            out[first + i] = mean + radius * cosf(angle);
            if (first + i + 1 < count)
                out[first + i + 1] = mean + radius * sinf(angle);
        }
    }
}

void gn_fill_uniform(float *out, int64_t count, uint64_t key, float low, float high)
{
#pragma omp parallel for schedule(static) if (count > 65536)
    for (int64_t first = 0; first < count; first += 4) {
        gn_bits bits = block(key, (uint64_t)first / 4);
        for (int i = 0; i < 4 && first + i < count; i++)
            out[first + i] = low + (high - low) * gn_unit_float(bits.word[i]);
    }
}

/* A Feistel network permutes the next power of four; walking its cycles stays below `count`. */
int64_t gn_random_permute(uint64_t key, int64_t index, int64_t count)
{
    int half = 2;
    while (((int64_t)1 << 2 * half) < count)
        half++;
    uint64_t mask = ((uint64_t)1 << half) - 1, place = (uint64_t)index;
    do {
        uint64_t left = place >> half, right = place & mask;
        for (uint64_t round = 0; round < 8; round++) {
            uint64_t mixed = left ^ (gn_random_bits(key, round << 32 | right) & mask);
            left = right;
            right = mixed;
        }
        place = left << half | right;
    } while (place >= (uint64_t)count);
    return (int64_t)place;
}

/* MT19937 (Matsumoto and Nishimura 1998), one word at a time. */
enum { TWISTER_WORDS = 624, TWISTER_SHIFT = 397 };

typedef struct {
    uint32_t word[TWISTER_WORDS];
    int next;
} twister;

static uint32_t twister_bits(twister *t)
{
    int i = t->next;
    t->next = (i + 1) % TWISTER_WORDS;
    uint32_t y = (t->word[i] & 0x80000000U) | (t->word[t->next] & 0x7FFFFFFFU);
    y = t->word[(i + TWISTER_SHIFT) % TWISTER_WORDS] ^ y >> 1 ^ (y & 1 ? 0x9908B0DFU : 0);
    t->word[i] = y;
    y ^= y >> 11;
    y ^= y << 7 & 0x9D2C5680U;
    y ^= y << 15 & 0xEFC60000U;
    return y ^ y >> 18;
}

static twister twister_of(uint32_t seed)
{
    twister t = {.word = {seed}};
    for (uint32_t i = 1; i < TWISTER_WORDS; i++)
        t.word[i] = 1812433253U * (t.word[i - 1] ^ t.word[i - 1] >> 30) + i;
    return t;
}

static double twister_unit(twister *t)
{
    double high = twister_bits(t) >> 5, low = twister_bits(t) >> 6;
    return (high * 0x1p26 + low) * 0x1p-53;
}

/* Marsaglia's polar method. */
static void twister_normals(twister *t, float pair[2])
{
    double x1 = 0, x2 = 0, q = 0;
    while (q >= 1 || q == 0) {
        x1 = 2 * twister_unit(t) - 1;
        x2 = 2 * twister_unit(t) - 1;
        q = x1 * x1 + x2 * x2;
    }
    double factor = sqrt(-2 * log(q) / q);
    pair[0] = (float)(factor * x2);
    pair[1] = (float)(factor * x1);
}

void gn_numpy_randn(float *out, int64_t count, uint32_t seed)
{
    twister t = twister_of(seed);
    float pair[2];
    for (int64_t i = 0; i < count; i++) {
        if (i % 2 == 0)
            twister_normals(&t, pair);
        out[i] = pair[i % 2];
    }
}

void gn_numpy_rand_after(float *out, int64_t count, uint32_t seed, int64_t normals)
{
    twister t = twister_of(seed);
    float pair[2];
    for (int64_t i = 0; i < normals; i += 2)
        twister_normals(&t, pair);
    for (int64_t i = 0; i < count; i++)
        out[i] = (float)twister_unit(&t);
}
