/* Fusion: pointwise nodes, with their windows and reductions, become maps.
 *
 * A value reaches memory only if something other than a map of its own shape reads it; those
 * values are the roots. Each root joins a recent map that touches the same large tensors, if the
 * order allows, so that they pass over memory once. Between roots, a value that derives from just
 * one large tensor is cheap: every reader derives it again, and it is never kept. Any other is
 * computed by the first map that needs it, which keeps it if a later one does too.
 *
 * Where launches cost more than arithmetic, a map also derives the values that it broadcasts: a
 * norm's factors come from its sums in the pass that applies them. */
#include <string.h>

#include "compile/stages.h"

enum {
    REACH = 48,         /* how many kernels back a root looks for a map to join */
    CHEAP_STEPS = 24,   /* the longest derivation that is repeated rather than kept */
    INLINED_STEPS = 32, /* the longest derivation that a wider map repeats */
    TINY = 1 << 14,     /* elements of a map whose time is all in its launch */
    SPARE = 2,          /* inputs and steps left free in a lone root's map */
};

typedef struct {
    bool stored, cheap;
    bool pinned;   /* stored to keep maps small, so never inlined */
    bool inlines;  /* a wider map can derive it */
    bool from_sum; /* a reduction lies behind it, so its own launch could not go ahead of time */
    int group;     /* that computes it, or -1 */
} fact;

typedef struct {
    const gn_graph *graph;
    int64_t inlining_elements;
    fact *facts;
    gn_groups groups;
    GN_LIST(int) order; /* of groups; always a valid order of execution */
    int *marks, stamp;  /* per group */
} fuser;

static const gn_node *node_at(const fuser *f, int id)
{
    return &f->graph->nodes.at[id];
}

static bool is_fusible(gn_op op)
{
    return op == GN_OP_POINTWISE || op == GN_OP_WINDOW;
}

static int source_of(const fuser *f, gn_leaf leaf)
{
    return gn_base_node(f->graph, leaf.windowed ? node_at(f, leaf.node)->in[0] : leaf.node);
}

static bool is_large(const fuser *f, const gn_group *group, gn_leaf leaf)
{
    return leaf.windowed || gn_same_shape(node_at(f, leaf.node)->shape, group->space);
}

static bool computes(const gn_group *group, int id)
{
    for (int i = 0; i < group->members; i++)
        if (group->member[i] == id)
            return true;
    for (int i = 0; i < group->leaves; i++)
        if (group->leaf[i].node == id)
            return true;
    return false;
}

static bool add_leaf(gn_group *group, gn_leaf leaf)
{
    if (group->leaves == GN_MAX_INPUTS || group->leaves + group->members == GN_MAX_STEPS)
        return false;
    group->leaf[group->leaves++] = leaf;
    return true;
}

static bool obtain(const fuser *f, gn_group *group, int id, bool reuse);

/* Makes the group compute node `id` itself. False if that outgrows a map. */
static bool derive(const fuser *f, gn_group *group, int id, bool reuse)
{
    const gn_node *node = node_at(f, id);
    if (node->op == GN_OP_WINDOW)
        return add_leaf(group, (gn_leaf){id, true});
    for (int i = 0; i < node->inputs; i++)
        if (!obtain(f, group, node->in[i], reuse))
            return false;
    if (node->op == GN_OP_REDUCE)
        return true;
    if (group->leaves + group->members == GN_MAX_STEPS)
        return false;
    group->member[group->members++] = id;
    return true;
}

static bool inlines_into(const fuser *f, int id, gn_shape space)
{
    const fact *known = &f->facts[id];
    int64_t most = known->from_sum ? f->inlining_elements : GN_MIN(f->inlining_elements, TINY);
    return known->inlines && gn_elements(space) <= most;
}

/* Gives the group the value of node `id`. With `reuse`, by reading what another map computed. */
static bool obtain(const fuser *f, gn_group *group, int id, bool reuse)
{
    if (computes(group, id))
        return true;
    const fact *known = &f->facts[id];
    const gn_node *node = node_at(f, id);
    bool constant = node->op == GN_OP_POINTWISE && node->inputs == 0;
    bool narrower = !gn_same_shape(node->shape, group->space);
    if (narrower && !known->pinned && (!known->stored || inlines_into(f, id, group->space)))
        return derive(f, group, id, reuse);
    if (!constant && (known->stored || (reuse && known->group >= 0)))
        return add_leaf(group, (gn_leaf){id, false});
    return derive(f, group, id, reuse);
}

static gn_group map_for(const fuser *f, int root)
{
    const gn_node *node = node_at(f, root);
    return (gn_group){.is_map = true,
                      .space =
                          node->op == GN_OP_REDUCE ? node_at(f, node->in[0])->shape : node->shape};
}

/* Adds the pointwise nodes behind `id` to the group's members. False if a wider map could not
 * derive them all: a window does not broadcast. */
static bool collect(const fuser *f, gn_group *group, int id)
{
    const gn_node *node = node_at(f, id);
    if (node->op != GN_OP_POINTWISE || computes(group, id))
        return node->op != GN_OP_WINDOW;
    if (group->members == INLINED_STEPS)
        return false;
    group->member[group->members++] = id;
    for (int i = 0; i < node->inputs; i++)
        if (!collect(f, group, node->in[i]))
            return false;
    return true;
}

static void find_inlining(fuser *f, int id)
{
    const gn_node *node = node_at(f, id);
    fact *known = &f->facts[id];
    gn_group behind = {0};
    known->inlines = node->op == GN_OP_POINTWISE && collect(f, &behind, id);
    known->from_sum = node->op == GN_OP_REDUCE || gn_op_is_collective(node->op);
    for (int i = 0; i < node->inputs && !gn_op_is_kernel(node->op); i++)
        known->from_sum |= f->facts[node->in[i]].from_sum;
}

static void mark_stored(fuser *f)
{
    for (int id = 0; id < f->graph->nodes.count; id++) {
        const gn_node *node = node_at(f, id);
        f->facts[id] = (fact){.stored = !is_fusible(node->op), .group = -1};
        if (f->inlining_elements > 0)
            find_inlining(f, id);
        for (int i = 0; i < node->inputs && node->op != GN_OP_REDUCE; i++) {
            const gn_node *input = node_at(f, node->in[i]);
            bool inlined = node->op == GN_OP_POINTWISE &&
                           (gn_same_shape(input->shape, node->shape) || input->inputs == 0 ||
                            inlines_into(f, node->in[i], node->shape));
            f->facts[node->in[i]].stored |= !inlined;
        }
    }
}

static int large_leaves(const fuser *f, const gn_group *group)
{
    int count = 0;
    for (int i = 0; i < group->leaves; i++)
        count += is_large(f, group, group->leaf[i]);
    return count;
}

/* Cuts derivations that would outgrow a map, and finds the cheap ones. */
static void measure(fuser *f)
{
    for (int id = 0; id < f->graph->nodes.count; id++) {
        const gn_node *node = node_at(f, id);
        for (int cut = 0; is_fusible(node->op); cut++) {
            gn_group alone = map_for(f, id);
            if (derive(f, &alone, id, false) && alone.leaves + SPARE <= GN_MAX_INPUTS &&
                alone.leaves + alone.members + SPARE <= GN_MAX_STEPS) {
                f->facts[id].cheap = large_leaves(f, &alone) <= 1 && alone.members <= CHEAP_STEPS;
                break;
            }
            f->facts[node->in[cut]].stored = f->facts[node->in[cut]].pinned = true;
        }
    }
}

static int input_count(const fuser *f, const gn_group *group)
{
    return group->is_map ? group->leaves : (int)node_at(f, group->root[0])->inputs;
}

/* The group that makes input i of `group`, or -1. */
static int supplier(const fuser *f, const gn_group *group, int i)
{
    gn_leaf leaf = group->is_map ? group->leaf[i] : (gn_leaf){node_at(f, group->root[0])->in[i]};
    return f->facts[source_of(f, leaf)].group;
}

static bool reads_marked(const fuser *f, const gn_group *group)
{
    for (int i = 0; i < input_count(f, group); i++) {
        int from = supplier(f, group, i);
        if (from >= 0 && f->marks[from] == f->stamp)
            return true;
    }
    return false;
}

/* Whether joining `other` would save `alone` from reading a large tensor. */
static bool related(const fuser *f, const gn_group *alone, const gn_group *other)
{
    if (!other->is_map || !gn_same_shape(alone->space, other->space))
        return false;
    for (int i = 0; i < alone->leaves; i++)
        if (is_large(f, alone, alone->leaf[i]) && computes(other, alone->leaf[i].node))
            return true;
    return false;
}

/* Whether every value that `group` reads is in memory, or its maker has an output to spare. */
static bool can_read_leaves(const fuser *f, const gn_group *group)
{
    for (int i = 0; i < group->leaves; i++) {
        if (group->leaf[i].windowed || f->facts[group->leaf[i].node].stored)
            continue;
        int from = supplier(f, group, i), needed = 0;
        for (int j = 0; j < group->leaves; j++)
            needed +=
                !f->facts[source_of(f, group->leaf[j])].stored && supplier(f, group, j) == from;
        if (f->groups.at[from].roots + needed > GN_MAX_OUTPUTS)
            return false;
    }
    return true;
}

static void commit(fuser *f, int index, gn_group group, int root)
{
    group.root[group.roots++] = root;
    f->groups.at[index] = group;
    f->facts[root].group = index;
    for (int i = 0; i < group.members; i++) {
        fact *member = &f->facts[group.member[i]];
        if (member->group < 0 && !member->cheap &&
            gn_same_shape(node_at(f, group.member[i])->shape, group.space))
            member->group = index;
    }
    for (int i = 0; i < group.leaves; i++) {
        fact *leaf = &f->facts[group.leaf[i].node];
        if (!group.leaf[i].windowed && !leaf->stored) {
            gn_group *maker = &f->groups.at[leaf->group];
            maker->root[maker->roots++] = group.leaf[i].node;
            leaf->stored = true;
        }
    }
}

/* Moves the map at `position`, and what depends on it, behind the last kernel that it now reads. */
static void sink(fuser *f, int position, const gn_group *joined)
{
    int last = position;
    for (int at = position + 1; at < f->order.count; at++)
        for (int i = 0; i < joined->leaves; i++)
            if (supplier(f, joined, i) == f->order.at[at])
                last = at;
    int moved[REACH], count = 0, kept = position;
    for (int at = position; at <= last; at++) {
        int index = f->order.at[at];
        if (f->marks[index] == f->stamp)
            moved[count++] = index;
        else
            f->order.at[kept++] = index;
    }
    memcpy(&f->order.at[kept], moved, (size_t)count * sizeof *moved);
}

static bool join(fuser *f, int position, int root)
{
    int index = f->order.at[position];
    gn_group joined = f->groups.at[index];
    if (joined.roots + 1 >= GN_MAX_OUTPUTS || !derive(f, &joined, root, true) ||
        !can_read_leaves(f, &joined))
        return false;

    /* It cannot read what depends on the map itself. */
    f->marks[index] = ++f->stamp;
    for (int at = position + 1; at < f->order.count; at++)
        if (reads_marked(f, &f->groups.at[f->order.at[at]]))
            f->marks[f->order.at[at]] = f->stamp;
    if (reads_marked(f, &joined))
        return false;
    sink(f, position, &joined);
    commit(f, index, joined, root);
    return true;
}

static void append(fuser *f, gn_group group, int root)
{
    GN_PUSH(f->order, f->groups.count);
    GN_PUSH(f->groups, group);
    commit(f, f->groups.count - 1, group, root);
}

static void place_root(fuser *f, int root)
{
    gn_group alone = map_for(f, root);
    bool reusing = derive(f, &alone, root, true);
    for (int at = f->order.count - 1; at >= GN_MAX(f->order.count - REACH, 0); at--)
        if (related(f, &alone, &f->groups.at[f->order.at[at]]) && join(f, at, root))
            return;
    bool fits = reusing && can_read_leaves(f, &alone);
    for (int cut = 0; !fits; cut++) {
        alone = map_for(f, root);
        fits = derive(f, &alone, root, false);
        /* Values stored since it was measured are more inputs, so it may need cutting after all. */
        int operand = node_at(f, root)->in[cut];
        f->facts[operand].pinned |= !fits;
        if (!fits && !f->facts[operand].stored) {
            f->facts[operand].stored = true;
            place_root(f, operand);
        }
    }
    append(f, alone, root);
}

/* A stored value is not read where the map reads what it derives from anyway: a norm's backward
 * pass gets the rectifier's mask from the norm's input, and the rectified copy can die. */
static void derive_instead_of_reading(const fuser *f, gn_group *group)
{
    for (int i = group->leaves - 1; i >= 0; i--) {
        gn_leaf leaf = group->leaf[i];
        if (leaf.windowed || !f->facts[leaf.node].cheap || !is_large(f, group, leaf) ||
            node_at(f, leaf.node)->op != GN_OP_POINTWISE)
            continue;
        gn_group trial = *group;
        memmove(&trial.leaf[i], &trial.leaf[i + 1], (size_t)(--trial.leaves - i) * sizeof leaf);
        if (derive(f, &trial, leaf.node, false) && large_leaves(f, &trial) < large_leaves(f, group))
            *group = trial;
    }
}

gn_groups gn_fuse(const gn_graph *graph, int64_t inlining_elements)
{
    int count = graph->nodes.count;
    fuser f = {.graph = graph,
               .inlining_elements = inlining_elements,
               .facts = GN_NEW(fact, count),
               .marks = GN_NEW(int, count)};
    mark_stored(&f);
    measure(&f);
    for (int id = 0; id < count; id++) {
        const gn_node *node = node_at(&f, id);
        if (is_fusible(node->op) || node->op == GN_OP_REDUCE) {
            if (f.facts[id].stored)
                place_root(&f, id);
        } else if (node->op == GN_OP_SIGNS) {
            int index = f.facts[node->in[0]].group;
            GN_ASSERT(f.groups.at); /* its node came earlier */
            commit(&f, index, f.groups.at[index], id);
        } else if (gn_op_is_kernel(node->op)) {
            append(&f, (gn_group){0}, id);
        }
    }

    gn_groups ordered = {0};
    GN_EACH (index, f.order) {
        derive_instead_of_reading(&f, &f.groups.at[*index]);
        GN_PUSH(ordered, f.groups.at[*index]);
    }
    free(f.groups.at);
    free(f.order.at);
    free(f.marks);
    free(f.facts);
    return ordered;
}
