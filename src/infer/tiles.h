/* tiles.h: translating a picture that is too large, or too slow, for one device alone. */
#ifndef GN_INFER_TILES_H
#define GN_INFER_TILES_H

#include "infer/saved_model.h"
#include "infer/translator.h"

/* Gives the model a new engine that runs the translator, and starts it. With `bands` above 1, that
 * many consecutive ranks of the device share each picture. Where that does not fit the budget, each
 * rank takes the picture in tiles. The result is the whole picture's either way.
 *
 * Collective over the device's ranks, which must all ask for the same size. */
bool gn_translator_start(gn_picture_translator *translator, gn_saved_model *model, int bands,
                         gn_error *err);

/* How many of `ranks` should share each of `count` pictures, the largest of which has `size`.
 * Pictures that are not `alike` in size cannot be in bands at the same time. */
int gn_bands_for_pictures(int ranks, int count, gn_size size, bool alike);

#endif
