#include "convert/unwrap.h"

#include <string.h>

#define WRAPPER "@(module|_orig_mod|_@(fsdp|checkpoint)_wrapped_module)"
#define NETWORK                                                                                    \
    "@([CDGS]?(E|_ema|_[AB]|_aug|_cl|_logit)|GAN|[012])" /* TensorFlow's are a tuple               \
                                                          */
#define SAVED_AS(names) "?(net|net_|model_)@(" names ")?(_state_dict|_state|_model|_net)"
#define GENERATOR "@([gG]|gen|generator)"
#define DISCRIMINATOR "@([dD]|dis|disc|discriminator)"

static const struct {
    const char *theirs, *ours;
} aliases[] = {
    {SAVED_AS(GENERATOR), "G"},
    {SAVED_AS(GENERATOR "_@(ema|EMA)|ema_" GENERATOR "|Gs"), "G_ema"},
    {SAVED_AS(GENERATOR "?(_)A?(B|2B|toB)"), "G_A"},
    {SAVED_AS(GENERATOR "?(_)B?(A|2A|toA)"), "G_B"},
    {SAVED_AS(DISCRIMINATOR), "D"},
    {SAVED_AS(DISCRIMINATOR "?(_)A"), "D_A"},
    {SAVED_AS(DISCRIMINATOR "?(_)B"), "D_B"},
};

/* The name after its first `parts`, or NULL if it has no more. */
static const char *after(const char *name, int parts)
{
    for (; name && parts > 0; parts--) {
        name = strchr(name, '.');
        name = name ? name + 1 : NULL;
    }
    return name;
}

static gn_text part_at(const char *name)
{
    return gn_textf("%.*s", (int)strcspn(name, "."), name);
}

static void remove_wrappers(char *name)
{
    for (char *end = NULL; (end = strchr(name, '.'));) {
        if (gn_matches(WRAPPER, part_at(name).s))
            memmove(name, end + 1, strlen(end + 1) + 1);
        else
            name = end + 1;
    }
}

static bool any_starts_with(const gn_weight_file *file, const char *prefix)
{
    GN_EACH (tensor, file->tensors->list)
        if (gn_starts_with(tensor->name, prefix))
            return true;
    return false;
}

static void rename_alias(gn_weight_file *file, const char *name, int depth)
{
    const char *part = after(name, depth);
    for (size_t i = 0; after(part, 1) && i < GN_COUNT(aliases); i++) {
        if (!gn_matches(aliases[i].theirs, part_at(part).s))
            continue;
        gn_text from = gn_textf("%.*s", (int)(after(part, 1) - name), name);
        gn_text to = gn_textf("%.*s%s.", (int)(part - name), name, aliases[i].ours);
        if (!any_starts_with(file, to.s))
            gn_rename_tensors(file, from.s, to.s);
        return;
    }
}

void gn_remove_wrappers(gn_weight_file *file)
{
    GN_EACH (module, file->modules)
        remove_wrappers(module->name.s);
    GN_EACH (tensor, file->tensors->list)
        remove_wrappers(tensor->name);
}

void gn_rename_aliases(gn_weight_file *file, int depth)
{
    GN_EACH (tensor, file->tensors->list)
        rename_alias(file, tensor->name, depth);
}

static const char *marked_part(const char *name, const char *mark, int depth)
{
    const char *rest = after(name, depth);
    return rest && gn_matches(mark, rest) ? rest : NULL;
}

bool gn_is_marked(const gn_weight_file *file, const char *mark, int depth)
{
    GN_EACH (tensor, file->tensors->list)
        if (marked_part(tensor->name, mark, depth))
            return true;
    return false;
}

/* A key under which the mark was found. */
typedef struct {
    gn_text key;
    gn_text owner; /* the key and one more part, inside which the mark means no other network */
    bool named;    /* that part is a network's name, so others may lie beside it */
} find;

typedef GN_LIST(find) finds;

static void note_find(finds *found, const char *name, const char *rest)
{
    GN_EACH (earlier, *found)
        if (gn_starts_with(name, earlier->owner.s))
            return;
    GN_PUSH(*found, {.key = gn_textf("%.*s", (int)(rest - name), name),
                     .owner = gn_textf("%.*s%s.", (int)(rest - name), name, part_at(rest).s),
                     .named = gn_matches(NETWORK, part_at(rest).s)});
}

static bool is_average(const find *f)
{
    return gn_matches("?(*[._])@(ema|EMA|avg|average?(d))[._]*", f->key.s);
}

static const find *choose(const finds *found, gn_error *err)
{
    const find *chosen = found->at;
    GN_EACH (other, *found)
        chosen = is_average(other) ? other : chosen;
    GN_EACH (other, *found)
        if (strcmp(other->key.s, chosen->key.s) != 0 && is_average(other) == is_average(chosen))
            gn_fail(err,
                    "it holds a network under %s* and another under %s*. Save the one that you "
                    "mean by itself.",
                    chosen->owner.s, other->owner.s);
    return gn_failed(err) ? NULL : chosen;
}

/* rosinality's mean latent lies outside the networks, and stays. */
static void keep_only(gn_weight_file *file, const find *chosen)
{
    static const char kept[] = "\n";
    gn_rename_tensors(file, chosen->key.s, kept);
    gn_drop_tensors(file, "!(\n*|latent_avg)");
    gn_rename_tensors(file, kept, "");
    if (chosen->named)
        gn_drop_tensors(file, "!(" NETWORK ".*|latent_avg)");
}

bool gn_unwrap(gn_weight_file *file, const char *mark, gn_error *err)
{
    finds found = {0};
    for (int depth = 0; depth <= GN_MOST_WRAPPINGS; depth++)
        GN_EACH (tensor, file->tensors->list)
            if (marked_part(tensor->name, mark, depth))
                note_find(&found, tensor->name, after(tensor->name, depth));
    GN_ASSERT(found.at);
    const find *chosen = choose(&found, err);
    if (chosen)
        keep_only(file, chosen);
    free(found.at);
    return !gn_failed(err);
}
