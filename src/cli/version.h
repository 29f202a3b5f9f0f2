/* version.h: what `ganglion --version` prints. */
#ifndef GN_CLI_VERSION_H
#define GN_CLI_VERSION_H

/* Ours on the first line, then those of the libraries in use. */
void gn_print_version(void);

#endif
