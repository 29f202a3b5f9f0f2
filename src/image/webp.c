/* webp.c: reading WebP with libwebp. */
#include <webp/decode.h>
#include <webp/demux.h>

#include "image/codec.h"

static bool read_first_frame(const WebPDemuxer *file, gn_decoding *job)
{
    WebPChunkIterator exif;
    if (WebPDemuxGetChunk(file, "EXIF", 1, &exif))
        job->orientation = gn_exif_orientation(exif.chunk.bytes, exif.chunk.size);
    WebPDemuxReleaseChunkIterator(&exif);

    WebPIterator frame;
    if (!WebPDemuxGetFrame(file, 1, &frame))
        return gn_fail(job->err, "it has no frame");
    int64_t width = WebPDemuxGetI(file, WEBP_FF_CANVAS_WIDTH);
    int64_t height = WebPDemuxGetI(file, WEBP_FF_CANVAS_HEIGHT);
    /* What a frame leaves of the canvas is clear. */
    bool alpha = frame.has_alpha || frame.width < width || frame.height < height;
    if (gn_decoding_begin(job, width, height, alpha ? 4 : 3, 8)) {
        uint8_t *corner = gn_image_at(&job->image, frame.x_offset, frame.y_offset);
        size_t room = gn_image_bytes(&job->image) - (size_t)(corner - (uint8_t *)job->image.pixels);
        if (!(alpha ? WebPDecodeRGBAInto : WebPDecodeRGBInto)(frame.fragment.bytes,
                                                              frame.fragment.size, corner, room,
                                                              (int)gn_row_bytes(&job->image)))
            gn_fail(job->err, "its pixels are damaged");
    }
    WebPDemuxReleaseIterator(&frame);
    WebPChunkIterator profile;
    if (WebPDemuxGetChunk(file, "ICCP", 1, &profile))
        gn_decoding_to_srgb(job, profile.chunk.bytes, profile.chunk.size);
    WebPDemuxReleaseChunkIterator(&profile);
    return gn_decoding_ok(job);
}

bool gn_decode_webp(gn_decoding *job)
{
    WebPData data = {job->bytes, job->size};
    WebPDemuxer *file = WebPDemux(&data);
    if (!file)
        return gn_fail(job->err, "the file is damaged or cut short");
    bool read = read_first_frame(file, job);
    WebPDemuxDelete(file);
    return read;
}
