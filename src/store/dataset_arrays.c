/* dataset_arrays.c: finds the pictures and labels in another program's HDF5 file. */
#include <fnmatch.h>
#include <string.h>

#include "store/dataset_file.h"

enum { MOST_LINKS = 4096, LEAST_SIDE = 2 };

typedef struct {
    gn_text name;
    gn_dims shape;
} array;

typedef struct {
    GN_LIST(array) arrays; /* of numbers */
    int links;
} contents;

static herr_t note_link(hid_t root, const char *name, const H5L_info_t *link, void *context)
{
    contents *found = context;
    (void)link;
    hid_t object = H5Dopen2(root, name, H5P_DEFAULT), type = H5Dget_type(object);
    H5T_class_t kind = H5Tget_class(type);
    if ((kind == H5T_INTEGER || kind == H5T_FLOAT) && strlen(name) + 1 < sizeof(gn_text))
        GN_PUSH(found->arrays, (array){gn_textf("/%s", name), gn_h5_shape(object)});
    H5Tclose(type);
    H5Dclose(object);
    return ++found->links >= MOST_LINKS;
}

static contents list_arrays(hid_t file)
{
    contents found = {0};
    H5Lvisit(file, H5_INDEX_NAME, H5_ITER_INC, note_link, &found);
    return found;
}

static bool is_named(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static bool is_held_out(const char *name)
{
    return is_named("*[!a-z]@(test?(ing)|val?(id?(ation)))?([!a-z]*)", name);
}

/* Higher for a likelier array of training pictures; 0 for one that is none. */
static int likelihood(const array *a)
{
    const gn_dims *shape = &a->shape;
    if (shape->rank < 3 || shape->rank > 4 || shape->dim[2] < LEAST_SIDE)
        return 0;
    bool named = is_named("*[!a-z]@(image?(s)|img?(s)|x|data)?(_+([a-z]))", a->name.s);
    return 1 + named + 2 * !is_held_out(a->name.s);
}

bool gn_dataset_find_pictures(hid_t file, gn_text *name, gn_error *err)
{
    contents found = list_arrays(file);
    const array *best = NULL, *rival = NULL;
    GN_EACH (a, found.arrays) {
        int lead = likelihood(a) - (best ? likelihood(best) : 0);
        rival = lead > 0 ? NULL : lead == 0 && best && !rival ? a : rival;
        best = lead > 0 ? a : best;
    }
    if (!best)
        gn_fail(err, "it is an HDF5 file without the array /images, or any other of the shape [N, "
                     "height, width, channels].");
    else if (rival)
        gn_fail(err,
                "it has several arrays of pictures, such as %s and %s. Give one the name /images, "
                "as with h5py's file[\"images\"] = file[\"%s\"], which copies nothing; or give two "
                "the names /A/images and /B/images.",
                best->name.s, rival->name.s, best->name.s);
    else
        *name = best->name;
    free(found.arrays.at);
    return !gn_failed(err);
}

gn_text gn_dataset_find_labels(hid_t file, const char *pictures, int64_t count)
{
    contents found = list_arrays(file);
    gn_text name = {""};
    size_t group = (size_t)(strrchr(pictures, '/') - pictures) + 1;
    GN_EACH (a, found.arrays)
        if (!*name.s && strncmp(a->name.s, pictures, group) == 0 &&
            is_named("?(+([a-z])_)@(label?(s)|target?(s)|y)?(_+([a-z]))", a->name.s + group) &&
            is_held_out(a->name.s) == is_held_out(pictures) && a->shape.rank >= 1 &&
            a->shape.rank <= 2 && a->shape.dim[0] == count)
            name = a->name;
    free(found.arrays.at);
    return name;
}
