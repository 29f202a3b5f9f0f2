#include "image/webp_writer.h"

#include <math.h>
#include <string.h>
#include <webp/encode.h>
#include <webp/mux.h>

#include "base/memory.h"
#include "base/software.h"

struct gn_animation {
    WebPAnimEncoder *encoder;
    WebPConfig config;
    double frames_per_second;
    int frames;
    bool sound;
};

gn_animation *gn_animation_new(int width, int height, double frames_per_second, int quality)
{
    gn_animation *animation = GN_NEW(gn_animation, 1);
    animation->encoder = WebPAnimEncoderNew(width, height, NULL);
    animation->frames_per_second = frames_per_second;
    animation->sound = animation->encoder && WebPConfigInit(&animation->config);
    animation->config.lossless = quality == 100;
    animation->config.quality = quality == 100 ? 25 : (float)quality; /* lossless: the effort */
    animation->config.method = 2;
    return animation;
}

static int milliseconds(const gn_animation *animation)
{
    return (int)lround(1000 * animation->frames / animation->frames_per_second);
}

void gn_animation_add(gn_animation *animation, const gn_image *frame)
{
    WebPPicture picture;
    if (!animation->sound || !WebPPictureInit(&picture))
        return;
    gn_image rgba = gn_image_crop(frame, gn_image_box(frame));
    gn_image_convert(&rgba, 4, 8);
    picture.use_argb = 1;
    picture.width = rgba.width;
    picture.height = rgba.height;
    animation->sound = WebPPictureImportRGBA(&picture, rgba.pixels, 4 * rgba.width) &&
                       WebPAnimEncoderAdd(animation->encoder, &picture, milliseconds(animation),
                                          &animation->config);
    animation->frames++;
    WebPPictureFree(&picture);
    gn_image_free(&rgba);
}

/* Replaces the file in `data` by one that names its software. */
static bool add_software(WebPData *data)
{
    static const char xmp[] =
        "<x:xmpmeta xmlns:x=\"adobe:ns:meta/\">"
        "<rdf:RDF xmlns:rdf=\"http://www.w3.org/1999/02/22-rdf-syntax-ns#\">"
        "<rdf:Description rdf:about=\"\" xmlns:xmp=\"http://ns.adobe.com/xap/1.0/\" "
        "xmp:CreatorTool=\"" GN_BY_GENERATE "\"/></rdf:RDF></x:xmpmeta>";
    WebPData chunk = {(const uint8_t *)xmp, strlen(xmp)}, named = {0};
    WebPMux *mux = WebPMuxCreate(data, 0);
    bool added = mux && WebPMuxSetChunk(mux, "XMP ", &chunk, 0) == WEBP_MUX_OK &&
                 WebPMuxAssemble(mux, &named) == WEBP_MUX_OK;
    WebPMuxDelete(mux);
    WebPDataClear(data);
    *data = named;
    return added;
}

void *gn_animation_finish(gn_animation *animation, size_t *size, gn_error *err)
{
    WebPData data = {0};
    void *bytes = NULL;
    if (animation->sound &&
        WebPAnimEncoderAdd(animation->encoder, NULL, milliseconds(animation), NULL) &&
        WebPAnimEncoderAssemble(animation->encoder, &data) && add_software(&data))
        bytes = gn_clone(data.bytes, data.size);
    else
        gn_fail(err, "the pictures do not fit into a WebP file; use fewer or smaller ones");
    *size = data.size;
    WebPDataClear(&data);
    WebPAnimEncoderDelete(animation->encoder);
    free(animation);
    return bytes;
}
