/* version.h: what `ganglion --version` prints. */
#ifndef GN_CLI_VERSION_H
#define GN_CLI_VERSION_H

#include <jansson.h>

/* By library. The caller owns the result. */
json_t *gn_library_versions(void);

/* Ours on the first line, then those of the libraries in use. */
void gn_print_version(void);

#endif
