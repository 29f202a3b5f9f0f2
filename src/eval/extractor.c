#include "eval/extractor.h"

#include <nettle/sha2.h>
#include <nettle/version.h>
#include <string.h>

#include "base/files.h"
#include "engine/variables.h"
#include "weights/safetensors.h"
#include "weights/torch_file.h"

#define NETWORK "features"

struct gn_extractor {
    gn_extractor_info about;
    gn_tensors file;
    gn_engine *guest;
    int routine, slots;
};

static gn_val features_of(gn_scope *scope, const gn_extractor *extractor)
{
    const gn_feature_net *net = extractor->about.net;
    gn_graph_keep_float32(scope->graph); /* or scores would depend on the model's precision */
    gn_val input = gn_input(scope, "input", (gn_type){gn_nhwc(1, net->side, net->side, 3), GN_F32});
    return net->build((gn_pretrained){gn_net_of(scope, NETWORK), &extractor->file}, input);
}

static void build(gn_scope *scope, const void *extractor)
{
    gn_output(scope, "output", features_of(scope, extractor));
}

/* Builds the network once, which checks every shape and tells the features' width. */
static bool measure(gn_extractor *extractor, gn_error *err)
{
    gn_registry registry = {0};
    gn_scope *scope = gn_scope_new((gn_scope_spec){.name = NETWORK,
                                                   .draws = NETWORK,
                                                   .registry = &registry,
                                                   .ranks = 1,
                                                   .split = {1, 1},
                                                   .micro_batch = 1});
    extractor->about.width = (int)gn_dim(features_of(scope, extractor), GN_C);
    bool sound = gn_scope_finish(scope, err);
    gn_scope_free(scope);
    gn_state_free(&registry.state);
    return sound;
}

static void hash_start(gn_bytes bytes, char hex[17])
{
    struct sha256_ctx hash;
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_init(&hash);
    sha256_update(&hash, bytes.size, (const uint8_t *)bytes.at);
#if NETTLE_VERSION_MAJOR < 4
    sha256_digest(&hash, sizeof digest, digest);
#else
    sha256_digest(&hash, digest);
#endif
    for (int i = 0; i < 8; i++)
        snprintf(hex + 2 * i, 3, "%02x", digest[i]);
}

static bool parse(gn_bytes bytes, gn_tensors *tensors, gn_error *err)
{
    if (!gn_is_torch_file(bytes))
        return gn_safetensors_parse(bytes.at, bytes.size, tensors, err);
    gn_torch_file *file = gn_torch_open(bytes, err);
    bool read = file && gn_torch_tensors(file, tensors, NULL, err);
    gn_torch_close(file);
    return read;
}

static bool read_weights(gn_extractor *extractor, const char *path, gn_error *err)
{
    size_t size = 0;
    char *bytes = gn_read_file(path, &size, err);
    if (!bytes)
        return false;
    if (parse((gn_bytes){bytes, size}, &extractor->file, err))
        hash_start((gn_bytes){bytes, size}, extractor->about.sha256);
    else
        gn_error_prefix(err, "%s is no .pth or .safetensors file of weights", path);
    free(bytes);
    return !gn_failed(err);
}

static bool recognise(gn_extractor *extractor, const char *path, gn_error *err)
{
    const gn_feature_net *nets[] = {&gn_inception, &gn_dinov2};
    for (size_t i = 0; i < GN_COUNT(nets); i++)
        if (gn_tensors_find(&extractor->file, nets[i]->telltale))
            extractor->about.net = nets[i];
    if (!extractor->about.net || gn_tensors_find(&extractor->file, "embeddings.register_tokens"))
        return gn_fail(err,
                       "%s holds neither Inception nor DINOv2 without registers. The usual files "
                       "are %s and %s.",
                       path, gn_inception.standard_file, gn_dinov2.standard_file);
    GN_EACH (tensor, extractor->file.list)
        gn_host_tensor_floats(tensor);
    extractor->about.net->adapt(&extractor->file);
    return measure(extractor, err) ||
           gn_error_prefix(err, "%s is not a whole %s network", path, extractor->about.net->name);
}

gn_extractor *gn_extractor_open(gn_comm *comm, const char *path, gn_error *err)
{
    gn_extractor *extractor = GN_NEW(gn_extractor, 1);
    gn_extractor_info *about = &extractor->about;
    if (read_weights(extractor, path, err) && recognise(extractor, path, err))
        about->standard = gn_starts_with(about->sha256, about->net->standard_sha256);
    if (!gn_comm_agree(comm, err)) {
        gn_extractor_close(extractor);
        return NULL;
    }
    return extractor;
}

void gn_extractor_close(gn_extractor *extractor)
{
    if (!extractor)
        return;
    gn_tensors_free(&extractor->file);
    free(extractor);
}

const gn_extractor_info *gn_extractor_about(const gn_extractor *extractor)
{
    return &extractor->about;
}

void gn_extractor_add(gn_extractor *extractor, gn_engine *host, const gn_target *target, bool roomy)
{
    int slots = extractor->slots = !target->gpu ? 2 : roomy ? 64 : 32;
    extractor->guest = gn_engine_guest(host);
    gn_engine_let_grow(extractor->guest, roomy ? slots : 1);
    extractor->routine =
        gn_engine_add(extractor->guest, (gn_routine){.name = extractor->about.net->name,
                                                     .build = build,
                                                     .user = extractor,
                                                     .split = {slots, slots}});
}

static size_t input_floats(const gn_extractor *extractor)
{
    return (size_t)extractor->about.net->side * extractor->about.net->side * 3;
}

int gn_extractor_appetite(const gn_extractor *extractor)
{
    return GN_MAX(4 * extractor->slots, 32);
}

static bool prepare_inputs(const gn_extractor *extractor, const gn_pictures *pictures,
                           int64_t chosen, int64_t first, int count, float *inputs, gn_error *err)
{
    for (int done = 0; done < count; done += pictures->batch) {
        int now = GN_MIN(pictures->batch, count - done);
        uint8_t *pixels = gn_pictures_read(pictures, chosen, first + done, now, err);
        if (!pixels)
            return false;
#pragma omp parallel for
        for (int i = 0; i < now; i++) {
            gn_image picture = gn_picture_at(pictures, pixels, i);
            gn_image colour = gn_image_crop(&picture, gn_image_box(&picture));
            gn_image_convert(&colour, 3, 8);
            extractor->about.net->prepare(&colour, inputs + (done + i) * input_floats(extractor));
            gn_image_free(&colour);
        }
        free(pixels);
    }
    return true;
}

bool gn_extractor_run(gn_extractor *extractor, const gn_pictures *pictures, int64_t chosen,
                      int64_t first, int count, float *features, gn_error *err)
{
    gn_engine *guest = extractor->guest;
    int slots = extractor->slots;
    int64_t size = (int64_t)input_floats(extractor), width = extractor->about.width;
    float *inputs = gn_alloc(gn_round_up(count, slots) * size, sizeof(float));
    if (!prepare_inputs(extractor, pictures, chosen, first, count, inputs, err)) {
        free(inputs);
        return false;
    }
    gn_engine_enter(guest);
    GN_EACH (variable, gn_engine_state(guest)->variables) {
        const char *name = variable->name.s + strlen(NETWORK ".");
        gn_variable_set(guest, variable, gn_tensors_find(&extractor->file, name)->data);
    }
    float *output = gn_alloc(slots * width, sizeof *output);
    for (int done = 0; done < count; done += slots) {
        gn_engine_put(guest, "input", inputs + done * size);
        gn_engine_run(guest, extractor->routine);
        gn_engine_get(guest, "output", output);
        memcpy(features + done * width, output,
               GN_MIN(slots, count - done) * width * sizeof *output);
    }
    free(output);
    free(inputs);
    return true;
}
