#include "metrics/extractor.h"

#include <nettle/sha2.h>
#include <nettle/version.h>
#include <stdarg.h>
#include <string.h>

#include "base/files.h"
#include "store/safetensors.h"
#include "store/torch_file.h"

/* The network compiled for one batch size. Its state is the weights, the input and the output. */
typedef struct {
    int batch;
    gn_feature_builder builder;
    int64_t input, output;
    gn_program *program;
    gn_footprint footprint;
} layout;

struct gn_extractor {
    gn_extractor_info about;
    gn_tensors file;
    layout resident;
    gn_machine *guest;
    int program;
};

static int64_t reserve(gn_feature_builder *builder, gn_shape shape)
{
    int64_t offset = builder->state_bytes;
    builder->state_bytes += gn_round_up(gn_elements(shape) * (int64_t)sizeof(float), GN_ALIGNMENT);
    return offset;
}

gn_val gn_feature_weight(gn_feature_builder *builder, const char *format, ...)
{
    gn_text name;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(name.s, sizeof name.s, format, arguments);
    va_end(arguments);
    const gn_host_tensor *tensor = gn_tensors_find(builder->file, name.s);
    if (!tensor || tensor->shape.rank > GN_RANK || gn_dims_count(tensor->shape) <= 0)
        return gn_graph_refuse(builder->graph, "it has no usable tensor %s", name.s);
    gn_shape shape = GN_SCALAR;
    int rank = tensor->shape.rank;
    memcpy(shape.d + (rank == 2 ? 0 : GN_RANK - rank), tensor->shape.dim, rank * sizeof *shape.d);
    int64_t offset = reserve(builder, shape);
    GN_PUSH(builder->placed, (gn_placed_weight){tensor, offset});
    return gn_load(builder->graph, (gn_type){shape, GN_F32}, offset);
}

static void layout_free(layout *l)
{
    gn_graph_free(l->builder.graph);
    free(l->builder.placed.at);
    if (l->program)
        gn_program_free(l->program);
    *l = (layout){0};
}

/* Builds the graph, and gives the features' width. */
static int trace(const gn_extractor *extractor, int batch, layout *l)
{
    const gn_feature_net *net = extractor->about.net;
    *l = (layout){batch, {gn_graph_new(1), &extractor->file}};
    gn_type input = {gn_nhwc(batch, net->side, net->side, 3), GN_F32};
    l->input = reserve(&l->builder, input.shape);
    gn_val features = net->build(&l->builder, gn_load(l->builder.graph, input, l->input));
    l->output = reserve(&l->builder, gn_shape_of(features));
    gn_store(l->output, features);
    return (int)gn_dim(features, GN_C);
}

static layout compile(const gn_extractor *extractor, const gn_target *target, int batch)
{
    layout l;
    trace(extractor, batch, &l);
    l.program = gn_compile(l.builder.graph, target, (gn_compile_options){0});
    l.footprint.state_bytes = l.builder.state_bytes;
    gn_footprint_add(&l.footprint, l.program);
    return l;
}

static int best_batch(const gn_target *target)
{
    return target->gpu ? 64 : 2;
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
    bool read = file && gn_torch_tensors(file, tensors, err);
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

    layout trial;
    extractor->about.width = trace(extractor, 1, &trial);
    bool sound =
        gn_graph_check(trial.builder.graph, err) ||
        gn_error_prefix(err, "%s is not a whole %s network", path, extractor->about.net->name);
    layout_free(&trial);
    return sound;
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
    gn_extractor_leave(extractor);
    gn_tensors_free(&extractor->file);
    free(extractor);
}

const gn_extractor_info *gn_extractor_about(const gn_extractor *extractor)
{
    return &extractor->about;
}

int64_t gn_extractor_arena(const gn_extractor *extractor, const gn_target *target, bool roomy)
{
    layout l = compile(extractor, target, roomy ? best_batch(target) : 1);
    int64_t bytes = gn_footprint_total(l.footprint);
    layout_free(&l);
    return bytes;
}

bool gn_extractor_enter(gn_extractor *extractor, gn_machine *host, const gn_target *target,
                        gn_error *err)
{
    layout *l = &extractor->resident;
    for (int batch = best_batch(target); batch >= 1 && !extractor->guest; batch /= 2) {
        layout_free(l);
        *l = compile(extractor, target, batch);
        extractor->guest = gn_machine_borrow(host, l->footprint);
    }
    GN_ASSERT(extractor->guest);
    extractor->program =
        gn_machine_load(extractor->guest, extractor->about.net->name, l->program, err);
    return extractor->program >= 0;
}

void gn_extractor_leave(gn_extractor *extractor)
{
    if (!extractor->guest)
        return;
    gn_machine_free(extractor->guest);
    extractor->guest = NULL;
    layout_free(&extractor->resident);
}

static size_t input_floats(const gn_extractor *extractor)
{
    return (size_t)extractor->about.net->side * extractor->about.net->side * 3;
}

int gn_extractor_appetite(const gn_extractor *extractor)
{
    return GN_MAX(4 * extractor->resident.batch, 32);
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
    const layout *l = &extractor->resident;
    gn_machine *guest = extractor->guest;
    int64_t size = (int64_t)input_floats(extractor), width = extractor->about.width;
    float *inputs = gn_alloc(gn_round_up(count, l->batch) * size, sizeof(float));
    if (!prepare_inputs(extractor, pictures, chosen, first, count, inputs, err)) {
        free(inputs);
        return false;
    }
    gn_machine_restore_tables(guest);
    GN_EACH (weight, l->builder.placed)
        gn_machine_write(guest, weight->offset, weight->tensor->data,
                         4 * gn_dims_count(weight->tensor->shape));
    for (int done = 0; done < count; done += l->batch) {
        gn_machine_write(guest, l->input, inputs + done * size, 4 * size * l->batch);
        gn_machine_run(guest, extractor->program);
        gn_machine_read(guest, l->output, features + done * width,
                        4 * width * GN_MIN(l->batch, count - done));
    }
    free(inputs);
    return true;
}
