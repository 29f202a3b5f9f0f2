/* film.h: the files of an animation: a WebP, and an MP4 through ffmpeg. For one rank. */
#ifndef GN_CLI_FILM_H
#define GN_CLI_FILM_H

#include "base/options.h"
#include "image/image.h"

typedef struct gn_film gn_film;

/* From --output, or else interpolation.webp in --outdir and, where ffmpeg is on the PATH,
 * interpolation.mp4 beside it. Writes nothing yet. NULL on failure. */
gn_film *gn_film_new(const gn_options *options, gn_error *err);
void gn_film_free(gn_film *film); /* accepts NULL. Of an unfinished film nothing stays */

const char *gn_film_path(const gn_film *film, int index); /* NULL past the last */

/* Frames have 8 bits, 1, 3 or 4 channels, and the shape of the first. */
bool gn_film_add(gn_film *film, const gn_image *frame, gn_error *err);
bool gn_film_finish(gn_film *film, gn_error *err);

#endif
