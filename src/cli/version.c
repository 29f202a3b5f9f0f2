#include "cli/version.h"

#include <archive.h>
#include <dnnl.h>
#include <hdf5.h>
#include <mpi.h>
#include <png.h>
#include <string.h>
#include <tiffio.h>
#include <webp/decode.h>
#include <zlib.h>

#include <jpeglib.h> /* needs stdio.h first */

#ifdef GN_HAVE_LIBHEIF
#include <libheif/heif.h>
#endif
#ifdef GN_HAVE_LIBAVIF
#include <avif/avif.h>
#endif
#ifdef GN_HAVE_LIBOPENJP2
#include <openjpeg.h>
#endif
#ifdef GN_HAVE_LCMS2
#include <lcms2.h>
#endif
#ifdef GN_HAVE_LMDB
#include <lmdb.h>
#endif

#include "base/log.h"

/* Reduces a banner such as "Open MPI v4.1.4, package: ..." to its first number. */
static void add_banner(json_t *all, const char *library, const char *banner)
{
    const char *number = banner + strcspn(banner, "0123456789");
    json_object_set_new(all, library, json_stringn(number, strcspn(number, ", \n")));
}

static void add_numbers(json_t *all, const char *library, unsigned major, unsigned minor,
                        unsigned patch)
{
    json_object_set_new(all, library, json_sprintf("%u.%u.%u", major, minor, patch));
}

json_t *gn_library_versions(void)
{
    json_t *all = json_object();
    char mpi[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    MPI_Get_library_version(mpi, &(int){0});
    add_banner(all, "Open MPI", mpi);
    unsigned major = 0, minor = 0, patch = 0;
    H5get_libversion(&major, &minor, &patch);
    add_numbers(all, "HDF5", major, minor, patch);
    add_numbers(all, "oneDNN", dnnl_version()->major, dnnl_version()->minor, dnnl_version()->patch);
#ifdef LIBJPEG_TURBO_VERSION_NUMBER
    int turbo = LIBJPEG_TURBO_VERSION_NUMBER;
    add_numbers(all, "jpeg-turbo", turbo / 1000000, turbo / 1000 % 1000, turbo % 1000);
#endif
    add_banner(all, "libpng", png_get_libpng_ver(NULL));
    int webp = WebPGetDecoderVersion();
    add_numbers(all, "libwebp", webp >> 16, webp >> 8 & 255, webp & 255);
    add_banner(all, "libtiff", TIFFGetVersion());
#ifdef GN_HAVE_LIBHEIF
    add_banner(all, "libheif", heif_get_version());
#endif
#ifdef GN_HAVE_LIBAVIF
    add_banner(all, "libavif", avifVersion());
#endif
#ifdef GN_HAVE_LIBOPENJP2
    add_banner(all, "OpenJPEG", opj_version());
#endif
#ifdef GN_HAVE_LCMS2
    int lcms = cmsGetEncodedCMMversion();
    add_numbers(all, "Little CMS", lcms / 1000, lcms / 10 % 100, lcms % 10);
#endif
#ifdef GN_HAVE_LMDB
    add_numbers(all, "LMDB", MDB_VERSION_MAJOR, MDB_VERSION_MINOR, MDB_VERSION_PATCH);
#endif
    add_banner(all, "libarchive", archive_version_string());
    add_banner(all, "zlib", zlibVersion());
    add_banner(all, "Jansson", jansson_version_str());
    add_banner(all, "C compiler", __VERSION__);
    return all;
}

void gn_print_version(void)
{
    gn_info("ganglion %s", GN_VERSION);
    json_t *all = gn_library_versions(), *version;
    const char *library;
    json_object_foreach (all, library, version)
        gn_info("  %-11s %s", library, json_string_value(version));
    json_decref(all);
}
