/* ganglion.c: the public calls. Each checks its arguments, and does its work inside a guard. */
#include <hdf5.h>
#include <pthread.h>
#include <string.h>

#include "base/random.h"
#include "image/writer.h"
#include "library/guard.h"

enum { MOST_THREADS = 1024, LARGEST_BATCH = 1 << 16 };

const char *ganglion_message(void)
{
    return gn_thread_guard.err.message;
}

const char *ganglion_version(void)
{
    return GN_VERSION;
}

size_t ganglion_type_size(ganglion_type type)
{
    return (unsigned)type <= GANGLION_FLOAT32 ? gn_native_bytes(&gn_picture_types[type]) : 0;
}

static bool given(const void *pointer, const char *name, gn_error *err)
{
    return pointer || gn_fail_usage(err, "`%s` is NULL.", name);
}
#define GIVEN(pointer) given(pointer, #pointer, err)

static bool within(int64_t value, int64_t least, int64_t most, const char *name, gn_error *err)
{
    return (value >= least && value <= most) ||
           gn_fail_usage(err, "`%s` is %lld, and must be from %lld to %lld.", name,
                         (long long)value, (long long)least, (long long)most);
}
#define WITHIN(value, least, most) within(value, least, most, #value, err)

static bool check_settings(const ganglion_settings *settings, gn_error *err)
{
    for (size_t i = 0; i < GN_COUNT(settings->reserved); i++)
        if (settings->reserved[i] != 0)
            return gn_fail_usage(err, "the settings must start from zeros, or else are for a later "
                                      "release than " GN_VERSION ".");
    return WITHIN(settings->device, 0, GANGLION_CPU) &&
           WITHIN(settings->precision, 0, GANGLION_BF16) &&
           WITHIN(settings->threads, 0, MOST_THREADS) &&
           WITHIN(settings->batch, 0, LARGEST_BATCH) && WITHIN(settings->memory, 0, INT64_MAX) &&
           WITHIN(settings->noise_mode, 0, GANGLION_NOISE_NONE) &&
           WITHIN(settings->direction, 0, GANGLION_B_TO_A);
}

static bool usable(const ganglion_network *network, gn_error *err)
{
    return GIVEN(network) &&
           (!network->broken ||
            gn_fail(err, "an earlier failure left this network unusable. Close it."));
}

static bool is_a(const ganglion_network *network, ganglion_kind kind, gn_error *err)
{
    static const char *const names[] = {"generator", "translator", "classifier"};
    return usable(network, err) &&
           (network->info.kind == kind ||
            gn_fail_usage(err, "this call is for a %s, and the network, a %s, is a %s.",
                          names[kind], network->info.model, names[network->info.kind]));
}

static bool check_size(int width, int height, gn_error *err)
{
    return WITHIN(width, 1, GN_IMAGE_MAX_SIDE) && WITHIN(height, 1, GN_IMAGE_MAX_SIDE);
}

static bool check_pictures(const ganglion_picture *picture, int count, gn_error *err)
{
    for (bool sound = GIVEN(picture); sound && count-- > 0; picture++)
        sound = check_size(picture->width, picture->height, err) && GIVEN(picture->pixels) &&
                WITHIN(picture->values.channels, 1, GN_IMAGE_MAX_CHANNELS) &&
                WITHIN(picture->values.type, 0, GANGLION_FLOAT32);
    return !gn_failed(err);
}

static ganglion_status open_guarded(const char *path, ganglion_network **network,
                                    ganglion_network *fresh)
{
    GN_RETURN_GUARDED(
        fresh, GIVEN(network) && GIVEN(path) && (fresh || gn_fail(err, "out of host memory.")) &&
                   check_settings(&fresh->settings, err) && gn_network_open(fresh, path, err));
}

/* HDF5 leaks on some damaged files, and would complain of that when the process ends. */
static void hush_hdf5(void)
{
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
}

/* Only the opening uses HDF5, which is not safe from two threads, and whose printing of errors we
 * turn off. */
ganglion_status ganglion_open(const char *path, const ganglion_settings *settings,
                              ganglion_network **network)
{
    static pthread_mutex_t hdf5_lock = PTHREAD_MUTEX_INITIALIZER;
    static bool hushed_at_exit = false;
    ganglion_network *fresh = calloc(1, sizeof *fresh);
    if (fresh)
        *fresh = (ganglion_network){.settings = settings ? *settings : (ganglion_settings){0},
                                    .hosted = true};
    ganglion_status status = GANGLION_OK;
    pthread_mutex_lock(&hdf5_lock);
    H5E_BEGIN_TRY
    {
        status = open_guarded(path, network, fresh);
    }
    H5E_END_TRY
    if (status == GANGLION_FAILED && !hushed_at_exit)
        hushed_at_exit = atexit(hush_hdf5) == 0;
    pthread_mutex_unlock(&hdf5_lock);
    if (status != GANGLION_OK)
        ganglion_close(fresh);
    if (network)
        *network = status == GANGLION_OK ? fresh : NULL;
    return status;
}

static ganglion_status release(ganglion_network *network)
{
    GN_RETURN_GUARDED(network, gn_network_release(network));
}

void ganglion_close(ganglion_network *network)
{
    gn_error earlier = gn_thread_guard.err; /* so that a caller may clean up, and then ask why */
    if (network)
        release(network);
    gn_thread_guard.err = earlier;
    free(network);
}

static bool prepare(ganglion_network *network, int width, int height, gn_error *err)
{
    return (network->info.kind != GANGLION_TRANSLATOR || check_size(width, height, err)) &&
           gn_network_prepare(network, (gn_size){width, height}, err);
}

ganglion_status ganglion_prepare(ganglion_network *network, int width, int height)
{
    GN_RETURN_GUARDED(network, usable(network, err) && prepare(network, width, height, err));
}

const ganglion_info *ganglion_describe(const ganglion_network *network)
{
    return network ? &network->info : NULL;
}

const char *ganglion_class_name(const ganglion_network *network, int class_index)
{
    return network ? gn_recipe_class_name(network->model->recipe, class_index) : NULL;
}

ganglion_status ganglion_latent(ganglion_network *network, uint32_t seed, float *z)
{
    GN_RETURN_GUARDED(network, is_a(network, GANGLION_GENERATOR, err) && GIVEN(z) &&
                                   (gn_numpy_randn(z, network->info.z_dim, seed), true));
}

ganglion_status ganglion_map(ganglion_network *network, int count, const float *z,
                             const float *labels, float trunc, float *ws)
{
    GN_RETURN_GUARDED(network, is_a(network, GANGLION_GENERATOR, err) &&
                                   WITHIN(count, 0, INT32_MAX) && GIVEN(z) && GIVEN(ws) &&
                                   (network->info.classes == 0 || GIVEN(labels)) &&
                                   gn_network_map(network, count, z, labels, trunc, ws, err));
}

ganglion_status ganglion_draw(ganglion_network *network, int count, const float *ws,
                              const uint32_t *seeds, void *pixels)
{
    GN_RETURN_GUARDED(network, is_a(network, GANGLION_GENERATOR, err) &&
                                   WITHIN(count, 0, INT32_MAX) && GIVEN(ws) && GIVEN(pixels) &&
                                   gn_network_draw(network, count, ws, seeds, pixels, err));
}

ganglion_status ganglion_pose(ganglion_network *network, double right, double down, double degrees)
{
    GN_RETURN_GUARDED(network, is_a(network, GANGLION_GENERATOR, err) &&
                                   gn_network_pose(network, right, down, degrees, err));
}

ganglion_status ganglion_translate(ganglion_network *network, const ganglion_picture *picture,
                                   uint32_t seed, void *pixels)
{
    GN_RETURN_GUARDED(network, is_a(network, GANGLION_TRANSLATOR, err) &&
                                   check_pictures(picture, 1, err) && GIVEN(pixels) &&
                                   gn_network_translate(network, picture, seed, pixels, err));
}

ganglion_status ganglion_classify(ganglion_network *network, int count,
                                  const ganglion_picture *pictures, float *probabilities)
{
    GN_RETURN_GUARDED(network,
                      is_a(network, GANGLION_CLASSIFIER, err) && WITHIN(count, 0, INT32_MAX) &&
                          check_pictures(pictures, count, err) && GIVEN(probabilities) &&
                          gn_network_classify(network, count, pictures, probabilities, err));
}
