/* ganglion.h: use a network that Ganglion trained or imported. See docs/library.md.
 *
 * This interface is stable: later releases only add to it. No call prints, ends the process or
 * starts MPI. Any number of networks may be open, and each is used by one thread at a time.
 * Arrays are dense and the caller's; a picture is [height, width, channels]. */
#ifndef GANGLION_H
#define GANGLION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct ganglion_network ganglion_network;

typedef enum {
    GANGLION_OK,
    GANGLION_FAILED, /* a bad file, too little memory, results that are no numbers ... */
    GANGLION_MISUSE, /* arguments that do not suit the network */
} ganglion_status;

/* Why this thread's last call failed. It lasts until its next call. */
const char *ganglion_message(void);

const char *ganglion_version(void); /* "0.1.0" */

/* Opening. */

typedef enum { GANGLION_AUTO, GANGLION_CUDA, GANGLION_CPU } ganglion_device;
typedef enum {
    GANGLION_OWN_NOISE,
    GANGLION_NOISE_CONST,
    GANGLION_NOISE_RANDOM,
    GANGLION_NOISE_NONE
} ganglion_noise;
typedef enum { GANGLION_AS_TRAINED, GANGLION_A_TO_B, GANGLION_B_TO_A } ganglion_direction;
typedef enum {
    GANGLION_OWN_PRECISION,
    GANGLION_FP32,
    GANGLION_TF32,
    GANGLION_FP16,
    GANGLION_BF16,
} ganglion_precision;

/* Start from zeros, which are the defaults. The fields mean what the flags of their names mean. */
typedef struct {
    ganglion_device device;
    ganglion_precision precision; /* on a GPU */
    int threads;                  /* by default as many as OpenMP would give the caller */
    int batch;                    /* pictures drawn or classified at once; by default 1 */
    int64_t memory;               /* most bytes to take on the device; by default what is free */

    ganglion_noise noise_mode;    /* of a generator */
    ganglion_direction direction; /* of a translator */
    bool eval;                    /* a translator uses running statistics, and no dropout */

    /* Gets the notes and warnings that the program would print. It must not call this library. */
    void (*log)(void *context, const char *line);
    void *log_context;

    int64_t reserved[16];
} ganglion_settings;

/* `path` is a checkpoint, a run's folder, or any file that `ganglion import` reads. `settings` may
 * be NULL. After a failure *network is NULL. */
ganglion_status ganglion_open(const char *path, const ganglion_settings *settings,
                              ganglion_network **network);
void ganglion_close(ganglion_network *network); /* accepts NULL */

/* Compiles the network, allocates its memory and reads its weights. The size counts only for a
 * translator. Every call below does this where it must, so it only brings the work forward. */
ganglion_status ganglion_prepare(ganglion_network *network, int width, int height);

/* Describing. */

typedef enum { GANGLION_GENERATOR, GANGLION_TRANSLATOR, GANGLION_CLASSIFIER } ganglion_kind;

typedef enum {
    GANGLION_UINT8,
    GANGLION_UINT16,
    GANGLION_INT8,
    GANGLION_INT16,
    GANGLION_INT32,
    GANGLION_UINT32,
    GANGLION_FLOAT32,
} ganglion_type;

size_t ganglion_type_size(ganglion_type type); /* in bytes; 0 for no type */

/* What a picture's pixels hold. */
typedef struct {
    int channels;
    ganglion_type type;
    double black, white;
} ganglion_values;

typedef struct {
    const char *model; /* its --cfg */
    ganglion_kind kind;
    int width, height;             /* of the pictures that it was trained on */
    ganglion_values input, output; /* those of its training data; zeros where it has none */
    int classes;                   /* 0 for none */
    int z_dim, w_dim, layers;      /* of a generator */
    float trunc;                   /* that `ganglion generate` takes for it by default */
} ganglion_info;

/* What these two return lasts until the close. The name is NULL if the network has none. */
const ganglion_info *ganglion_describe(const ganglion_network *network);
const char *ganglion_class_name(const ganglion_network *network, int class_index);

/* Generators. */

/* The z [z_dim] of a seed: NumPy's RandomState(seed).randn(z_dim). */
ganglion_status ganglion_latent(ganglion_network *network, uint32_t seed, float *z);

/* From z [count, z_dim] and, if it has classes, one-hot labels [count, classes] to
 * ws [count, layers, w_dim]. A `trunc` of 1 does not truncate. */
ganglion_status ganglion_map(ganglion_network *network, int count, const float *z,
                             const float *labels, float trunc, float *ws);

/* From ws to `count` pictures of the network's size and `output` values. Random noise follows
 * `seeds` [count], which may be NULL for zeros. */
ganglion_status ganglion_draw(ganglion_network *network, int count, const float *ws,
                              const uint32_t *seeds, void *pixels);

/* Moves, in sides of the picture, and turns whatever a StyleGAN3 draws from now on. */
ganglion_status ganglion_pose(ganglion_network *network, double right, double down, double degrees);

/* Translators and classifiers. */

/* Grey, RGB and RGBA are converted to the network's channels; other counts must match. With black
 * and white both 0, values are in the units of the training data; but where only one of the two
 * has 8 bits, unsigned numbers span their type. NaN counts as black. */
typedef struct {
    int width, height;
    ganglion_values values;
    const void *pixels;
} ganglion_picture;

/* `pixels` receives a picture of the same size, with the `output` values. Dropout follows `seed`.
 */
ganglion_status ganglion_translate(ganglion_network *network, const ganglion_picture *picture,
                                   uint32_t seed, void *pixels);

/* From pictures of any size, each resized and cropped as in validation, to
 * probabilities [count, classes]. */
ganglion_status ganglion_classify(ganglion_network *network, int count,
                                  const ganglion_picture *pictures, float *probabilities);

#ifdef __cplusplus
}
#endif

#endif
