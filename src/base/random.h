/* random.h: random numbers on the host. Each is a function of a key and an index. */
#ifndef GN_BASE_RANDOM_H
#define GN_BASE_RANDOM_H

#include <stdint.h>

/* The key of the stream `name` under `seed`, which may itself be a key. */
uint64_t gn_random_key(uint64_t seed, const char *name);

uint64_t gn_random_bits(uint64_t key, uint64_t index);
double gn_random_uniform(uint64_t key, uint64_t index); /* [0, 1) */
int64_t gn_random_below(uint64_t key, uint64_t index, int64_t bound);

/* Elements [0, count) of the stream, as mean + deviation N(0,1) or as U[low, high). */
void gn_fill_normal(float *out, int64_t count, uint64_t key, float mean, float deviation);
void gn_fill_uniform(float *out, int64_t count, uint64_t key, float low, float high);

/* Where `index` goes under a random permutation of [0, count), without building it. */
int64_t gn_random_permute(uint64_t key, int64_t index, int64_t count);

/* NumPy's RandomState(seed).randn(count), which is what a StyleGAN seed means. */
void gn_numpy_randn(float *out, int64_t count, uint32_t seed);

/* What that RandomState's rand(count) gives after randn(normals). */
void gn_numpy_rand_after(float *out, int64_t count, uint32_t seed, int64_t normals);

#endif
