#include "data-tools/look.h"

#include <fnmatch.h>
#include <string.h>

#include "data-tools/layout.h"
#include "data-tools/splits.h"
#include "image/content.h"

enum { FIRST_LOOK = 2, SECOND_LOOK = 64, SEAMS = 16, TEXTURES = GN_CONTINUOUS + 1 };

typedef struct {
    gn_fit_part part;
    int64_t textures[SECOND_LOOK]; /* of each picture, plus one; 0 if it was not seen here */
    gn_seam seams[SEAMS];
} look;

/* Visits `count` pictures: the first, or some from all over. `errand->item` counts them. */
static void visit_some(gn_source *source, gn_comm *comm, const gn_items *items, int count,
                       bool spread, gn_visit visit)
{
    gn_errand errands[SECOND_LOOK];
    count = GN_MIN(count, items->count);
    for (int i = 0; i < count; i++)
        errands[i] =
            (gn_errand){items->at[spread ? (int64_t)i * items->count / count : i].entry, .item = i};
    visit.doing = "looking at";
    gn_source_visit(source, comm, errands, count, &visit, &(gn_error){0});
}

static void note_texture(void *context, const gn_errand *errand, const void *bytes, size_t size,
                         gn_error *err)
{
    look *l = context;
    gn_image image = {0};
    if (bytes && gn_image_decode(bytes, size, &image, err))
        l->textures[errand->item] =
            1 + gn_image_texture(&image, gn_fit_part_box(l->part, image.width, image.height));
    gn_image_free(&image);
    err->status = GN_EXIT_DONE;
}

static bool is_named(const char *pattern, const char *name)
{
    return fnmatch(pattern, name, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static bool folder_says_labels(const gn_item *item)
{
    char *folder = gn_format("%.*s", (int)(item->name - item->entry->name), item->entry->name);
    bool says = is_named("*@(label|mask|seg|annot)*([!/])/?(*([!/])/)", folder);
    free(folder);
    return says;
}

bool gn_look_for_label_maps(gn_source *source, gn_comm *comm, const gn_catalogue *catalogue,
                            int domain, int threads)
{
    const gn_items *items = gn_catalogue_items(catalogue, domain);
    if (is_named("*.@(jpg|jpeg|heic|avif)", items->at[0].name)) /* lossy, and so blended */
        return false;
    look l = {gn_catalogue_part(catalogue, domain)};
    int seen[TEXTURES + 1] = {0}, *count = seen + 1;
    for (int round = 0; round < 2 && count[GN_CONTINUOUS] == 0; round++) {
        memset(l.textures, 0, sizeof l.textures);
        memset(seen, 0, sizeof seen);
        visit_some(source, comm, items, round ? SECOND_LOOK : FIRST_LOOK, round > 0,
                   (gn_visit){.threads = threads, .each = note_texture, .context = &l});
        gn_comm_reduce_ints(comm, l.textures, SECOND_LOOK, GN_COMM_MAX);
        for (int i = 0; i < SECOND_LOOK; i++)
            seen[l.textures[i]]++;
    }
    bool named = gn_catalogue_lists(catalogue) == 2 && folder_says_labels(&items->at[0]);
    return count[GN_CONTINUOUS] == 0 && (named || count[GN_PATCHES] > count[GN_FEW_VALUES]);
}

static void note_seam(void *context, const gn_errand *errand, const void *bytes, size_t size,
                      gn_error *err)
{
    look *l = context;
    gn_image image = {0};
    if (bytes && gn_image_decode(bytes, size, &image, err))
        l->seams[errand->item] = gn_image_seam(&image);
    gn_image_free(&image);
    err->status = GN_EXIT_DONE;
}

/* A seam shows halves, and a middle as smooth as its surroundings shows one picture. Where there is
 * neither, as between white borders, the shape of two squares has to do. */
static bool are_halves(const gn_seam *seams, int count, bool two_squares)
{
    int cut = 0, whole = 0;
    for (const gn_seam *s = seams; s < seams + count; s++) {
        cut += s->middle > 2 * s->beside;
        whole += s->middle <= 2 * s->beside && s->edges > 3 * s->middle;
    }
    return two_squares ? 2 * whole <= count : 4 * cut >= 3 * count;
}

bool gn_look_for_halves(gn_source *source, gn_comm *comm, const gn_catalogue *catalogue,
                        int threads, gn_error *err)
{
    const gn_items *items = &catalogue->lists[0];
    const gn_entry *first = items->at[0].entry;
    look l = {0};
    visit_some(source, comm, items, SEAMS, true,
               (gn_visit){.threads = threads, .each = note_seam, .context = &l});
    gn_comm_reduce_reals(comm, (double *)l.seams, SEAMS * sizeof(gn_seam) / sizeof(double),
                         GN_COMM_SUM);
    bool namesakes = gn_have_namesakes(items);
    int width = first->header.width, height = first->header.height;
    if (are_halves(l.seams, GN_MIN(items->count, SEAMS),
                   !namesakes && abs(width - 2 * height) <= height / 16))
        return true;
    json_t *folders = gn_top_folders(items);
    char *names = gn_folders_text(folders);
    if (namesakes)
        gn_fail(err,
                "the folders %s of %s hold pictures of the same names. If they are pairs, which "
                "is A, the input? Give --domains=INPUT,TARGET with the two folders' names. If "
                "each picture holds A and B, give --layout=side-by-side.",
                names, source->path);
    else
        gn_fail(err,
                "this model learns from pairs, and the pictures of %s, such as %s of %dx%d, do "
                "not look like A and B side by side. If they are, give --layout=side-by-side. "
                "Otherwise put pairs under the same names in A/ and B/%s%s.",
                source->path, first->name, width, height, *names ? "; it has " : "", names);
    free(names);
    json_decref(folders);
    return false;
}
