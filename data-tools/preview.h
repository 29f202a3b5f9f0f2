/* preview.h: a look at a data set, through the reader that training uses. */
#ifndef GN_DATA_TOOLS_PREVIEW_H
#define GN_DATA_TOOLS_PREVIEW_H

#include "store/dataset.h"

/* Writes a PNG of up to 64 pictures from all over the data set, with A and B in alternate columns.
 * Those over 256 pixels a side are shrunk. Not collective. */
bool gn_preview_write(const gn_dataset *data, const char *path, gn_error *err);

#endif
