#include "cli/version.h"

#include <archive.h>
#include <dnnl.h>
#include <hdf5.h>
#include <jansson.h>
#include <mpi.h>
#include <png.h>
#include <string.h>
#include <tiffio.h>
#include <webp/decode.h>
#include <zlib.h>

#include <jpeglib.h> /* needs stdio.h first */

#include "base/log.h"

/* Reduces a banner such as "Open MPI v4.1.4, package: ..." to its first number. */
static void print_banner(const char *library, const char *banner)
{
    const char *number = banner + strcspn(banner, "0123456789");
    gn_info("  %-11s %.*s", library, (int)strcspn(number, ", \n"), number);
}

static void print_numbers(const char *library, unsigned major, unsigned minor, unsigned patch)
{
    gn_info("  %-11s %u.%u.%u", library, major, minor, patch);
}

void gn_print_version(void)
{
    gn_info("ganglion %s", GN_VERSION);

    char mpi[MPI_MAX_LIBRARY_VERSION_STRING] = "";
    MPI_Get_library_version(mpi, &(int){0});
    print_banner("Open MPI", mpi);
    unsigned major = 0, minor = 0, patch = 0;
    H5get_libversion(&major, &minor, &patch);
    print_numbers("HDF5", major, minor, patch);
    print_numbers("oneDNN", dnnl_version()->major, dnnl_version()->minor, dnnl_version()->patch);
#ifdef LIBJPEG_TURBO_VERSION_NUMBER
    int turbo = LIBJPEG_TURBO_VERSION_NUMBER;
    print_numbers("jpeg-turbo", turbo / 1000000, turbo / 1000 % 1000, turbo % 1000);
#endif
    print_banner("libpng", png_get_libpng_ver(NULL));
    int webp = WebPGetDecoderVersion();
    print_numbers("libwebp", webp >> 16, webp >> 8 & 255, webp & 255);
    print_banner("libtiff", TIFFGetVersion());
    print_banner("libarchive", archive_version_string());
    print_banner("zlib", zlibVersion());
    print_banner("Jansson", jansson_version_str());
    print_banner("C compiler", __VERSION__);
}
