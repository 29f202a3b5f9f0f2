/* gif.c: reading the first frame of a GIF with giflib. */
#include <gif_lib.h>

#include "base/memory.h"
#include "image/codec.h"

typedef struct {
    gn_decoding *job;
    size_t at;
} reader;

static int read_bytes(GifFileType *gif, GifByteType *out, int wanted)
{
    reader *in = gif->UserData;
    size_t count = GN_MIN((size_t)wanted, in->job->size - in->at);
    memcpy(out, in->job->bytes + in->at, count);
    in->at += count;
    return (int)count;
}

static bool fail(gn_decoding *job, int code)
{
    if (code == D_GIF_ERR_READ_FAILED)
        return gn_decoding_cut_short(job);
    return gn_fail(job->err, "%s", GifErrorString(code) ? GifErrorString(code) : "it has no frame");
}

/* Reads up to the first frame's pixels. Sets `clear` to its transparent index, if it has one. */
static bool find_frame(GifFileType *gif, int *clear)
{
    GifRecordType record;
    while (DGifGetRecordType(gif, &record) && record != TERMINATE_RECORD_TYPE) {
        if (record == IMAGE_DESC_RECORD_TYPE)
            return DGifGetImageDesc(gif);
        int code = 0;
        GifByteType *block = NULL;
        GraphicsControlBlock control;
        if (!DGifGetExtension(gif, &code, &block))
            return false;
        if (code == GRAPHICS_EXT_FUNC_CODE && block &&
            DGifExtensionToGCB(block[0], block + 1, &control))
            *clear = control.TransparentColor;
        while (block)
            if (!DGifGetExtensionNext(gif, &block))
                return false;
    }
    return false;
}

static bool read_rows(GifFileType *gif, gn_image *indices)
{
    /* The first row and the step of each pass; the last entry is a plain picture's only pass. */
    static const int passes[5][2] = {{0, 8}, {4, 8}, {2, 4}, {1, 2}, {0, 1}};
    const GifImageDesc *frame = &gif->Image;
    for (int p = frame->Interlace ? 0 : 4; p < (frame->Interlace ? 4 : 5); p++)
        for (int y = passes[p][0]; y < frame->Height; y += passes[p][1])
            if (!DGifGetLine(gif, gn_image_at(indices, frame->Left, frame->Top + y), frame->Width))
                return false;
    return true;
}

static bool read_picture(GifFileType *gif, gn_decoding *job)
{
    int clear = NO_TRANSPARENT_COLOR;
    if (!find_frame(gif, &clear))
        return fail(job, gif->Error);
    const GifImageDesc *frame = &gif->Image;
    const ColorMapObject *map = frame->ColorMap ? frame->ColorMap : gif->SColorMap;
    if (!map || frame->Width < 1 || frame->Height < 1)
        return gn_fail(job->err, "its first frame is empty");
    gn_palette palette = {0};
    for (int i = 0; i < map->ColorCount; i++)
        memcpy(palette.rgb[i], &map->Colors[i], 3);
    if (clear >= 0)
        palette.clarity[clear] = UINT8_MAX;
    if (!gn_decoding_begin(job, GN_MAX(gif->SWidth, frame->Left + frame->Width),
                           GN_MAX(gif->SHeight, frame->Top + frame->Height),
                           gn_palette_channels(&palette), 8))
        return gn_decoding_ok(job);

    gn_image indices = gn_image_new(job->image.width, job->image.height, 1, 8);
    memset(indices.pixels, clear >= 0 ? clear : gif->SBackGroundColor, gn_image_bytes(&indices));
    bool read = read_rows(gif, &indices) || fail(job, gif->Error);
    if (read)
        gn_palette_expand(&palette, indices.pixels, indices.width * indices.height,
                          job->image.channels, job->image.pixels);
    gn_image_free(&indices);
    return read;
}

bool gn_decode_gif(gn_decoding *job)
{
    reader in = {job};
    int code = 0;
    GifFileType *gif = DGifOpen(&in, read_bytes, &code);
    if (!gif)
        return fail(job, code);
    bool read = read_picture(gif, job);
    DGifCloseFile(gif, &code);
    return read;
}
