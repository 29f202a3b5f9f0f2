/* json.h: what we add to Jansson. */
#ifndef GN_BASE_JSON_H
#define GN_BASE_JSON_H

#include <jansson.h>

/* A string, even of a name from a file system or archive that is not UTF-8: see gn_escape. */
json_t *gn_json_text(const char *text);

#endif
