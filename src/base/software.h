/* software.h: the names that Ganglion leaves in files of common formats, by which it later tells
 * its own results from the user's files (store/file_kind.h). They are part of the formats. */
#ifndef GN_BASE_SOFTWARE_H
#define GN_BASE_SOFTWARE_H

#define GN_BY_GANGLION "ganglion"
#define GN_BY_COMPARE GN_BY_GANGLION " compare"
#define GN_BY_DOCTOR "ganglion doctor"
#define GN_BY_EVAL GN_BY_GANGLION " eval"
#define GN_BY_GENERATE GN_BY_GANGLION " generate"
#define GN_BY_PROJECT GN_BY_GANGLION " project"
#define GN_BY_TRANSLATE GN_BY_GANGLION " translate"

#endif
