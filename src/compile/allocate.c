/* Placement: largest tensor first, each at the lowest offset that is free throughout its life. */
#include "compile/stages.h"

typedef struct {
    int first, last; /* launches */
    int64_t offset, bytes;
    int tensor;
} span;

static void touch(span *spans, int tensor, int at)
{
    if (tensor < 0)
        return;
    if (spans[tensor].first < 0)
        spans[tensor].first = at;
    spans[tensor].last = at;
}

static int larger_first(const void *left, const void *right)
{
    const span *a = left, *b = right;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    int longer = (b->last - b->first) - (a->last - a->first);
    return longer != 0 ? longer : a->tensor - b->tensor;
}

/* The lifetimes of the arena's tensors, largest first. */
static span *find_spans(const gn_timeline *timeline, int *count)
{
    span *spans = GN_NEW(span, timeline->tensors.count);
    for (int t = 0; t < timeline->tensors.count; t++)
        spans[t] = (span){.first = -1, .bytes = timeline->tensors.at[t].bytes, .tensor = t};
    int at = -1;
    GN_EACH (task, timeline->tasks) {
        at += !task->joins;
        for (int i = 0; i < GN_MAX_INPUTS; i++)
            touch(spans, task->in[i], at);
        for (int i = 0; i < GN_MAX_OUTPUTS; i++)
            touch(spans, task->out[i], at);
        touch(spans, task->scratch, at);
    }
    *count = 0;
    for (int t = 0; t < timeline->tensors.count; t++)
        if (spans[t].first >= 0 && timeline->tensors.at[t].address.space == GN_IN_ARENA)
            spans[(*count)++] = spans[t];
    qsort(spans, (size_t)*count, sizeof *spans, larger_first);
    return spans;
}

/* Placed spans, by offset. So that a search need not see them all, each stretch of PERIOD tasks has
 * a shelf for the brief ones that touch it, and the lasting ones share one more. */
typedef struct {
    GN_LIST(span) spans;
    int cursor; /* how far the current search has come */
} shelf;

enum { PERIOD = 256 };

/* Raises s->offset past what the shelf occupies during s, and says whether it had to. */
static bool make_way(shelf *placed, span *s)
{
    int64_t before = s->offset;
    for (; placed->cursor < placed->spans.count; placed->cursor++) {
        const span *other = &placed->spans.at[placed->cursor];
        if (other->offset >= s->offset + s->bytes)
            break;
        if (other->first <= s->last && s->first <= other->last)
            s->offset = GN_MAX(s->offset, other->offset + other->bytes);
    }
    return s->offset != before;
}

static void insert(shelf *placed, span s)
{
    GN_PUSH(placed->spans, s);
    span *at = &placed->spans.at[placed->spans.count - 1];
    for (; at > placed->spans.at && at[-1].offset > s.offset; at--)
        at[0] = at[-1];
    *at = s;
}

static void allocate(shelf *periods, shelf *lasting, span *s)
{
    shelf *first = &periods[s->first / PERIOD], *last = &periods[s->last / PERIOD];
    lasting->cursor = 0;
    for (shelf *period = first; period <= last; period++)
        period->cursor = 0;
    for (bool moved = true; moved;) {
        moved = make_way(lasting, s);
        for (shelf *period = first; period <= last; period++)
            moved |= make_way(period, s);
    }
    if (last - first > 1)
        insert(lasting, *s);
    else
        for (shelf *period = first; period <= last; period++)
            insert(period, *s);
}

int64_t gn_allocate_tensors(gn_timeline *timeline)
{
    int count = 0, periods = timeline->tasks.count / PERIOD + 1;
    span *spans = find_spans(timeline, &count);
    shelf *shelves = GN_NEW(shelf, periods + 1);
    int64_t arena = 0;
    for (span *s = spans; s < spans + count; s++) {
        allocate(shelves, &shelves[periods], s);
        timeline->tensors.at[s->tensor].address.offset = s->offset;
        arena = GN_MAX(arena, s->offset + s->bytes);
    }
    for (int i = 0; i <= periods; i++)
        free(shelves[i].spans.at);
    free(shelves);
    free(spans);
    return arena;
}
