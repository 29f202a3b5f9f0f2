/* page.h: web pages of one file each. A template draws the JSON that is written into it, with the
 * style and the functions of page.css and page.js. */
#ifndef GN_RUNDIR_PAGE_H
#define GN_RUNDIR_PAGE_H

#include <jansson.h>

#include "base/text.h"
#include "image/image.h"

gn_text gn_sheet_name(int64_t images);

/* A run's sheet as a data URL, or NULL if it cannot be read. `preview` gets its pixels at the size
 * for a screen. The caller frees both. */
json_t *gn_page_sheet(const char *folder, const char *name, gn_image *preview);

/* Writes `template` with @STYLE@, @DATA@ and @SCRIPT@, in this order, filled in. */
bool gn_page_write(const char *path, const char *template, const json_t *data, gn_error *err);

#endif
