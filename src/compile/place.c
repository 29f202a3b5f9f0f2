/* Placement: largest tensor first, each at the lowest offset that is free throughout its life. */
#include "compile/stages.h"

typedef struct {
    int first, last; /* tasks */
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
static span *find_spans(const gn_schedule *schedule, int *count)
{
    span *spans = GN_NEW(span, schedule->tensors.count);
    for (int t = 0; t < schedule->tensors.count; t++)
        spans[t] = (span){.first = -1, .bytes = schedule->tensors.at[t].bytes, .tensor = t};
    for (int at = 0; at < schedule->tasks.count; at++) {
        const gn_task *task = &schedule->tasks.at[at];
        for (int i = 0; i < GN_MAX_INPUTS; i++)
            touch(spans, task->in[i], at);
        for (int i = 0; i < GN_MAX_OUTPUTS; i++)
            touch(spans, task->out[i], at);
        touch(spans, task->scratch, at);
    }
    *count = 0;
    for (int t = 0; t < schedule->tensors.count; t++)
        if (spans[t].first >= 0 && schedule->tensors.at[t].address.space == GN_IN_ARENA)
            spans[(*count)++] = spans[t];
    qsort(spans, (size_t)*count, sizeof *spans, larger_first);
    return spans;
}

/* The spans that are alive in one stretch of tasks, by offset. */
typedef GN_LIST(span) period;
enum { PERIOD = 128 };

/* The lowest offset from s->offset on that nothing in the period occupies during s. */
static int64_t first_gap(const period *placed, const span *s)
{
    int64_t offset = s->offset;
    GN_EACH (other, *placed) {
        if (other->offset >= offset + s->bytes)
            break;
        if (other->first <= s->last && s->first <= other->last)
            offset = GN_MAX(offset, other->offset + other->bytes);
    }
    return offset;
}

static void insert(period *placed, span s)
{
    GN_PUSH(*placed, s);
    int at = placed->count - 1;
    for (; at > 0 && placed->at[at - 1].offset > s.offset; at--)
        placed->at[at] = placed->at[at - 1];
    placed->at[at] = s;
}

int64_t gn_place_tensors(gn_schedule *schedule)
{
    int count = 0, period_count = schedule->tasks.count / PERIOD + 1;
    span *spans = find_spans(schedule, &count);
    period *periods = GN_NEW(period, period_count);
    int64_t arena = 0;
    for (span *s = spans; s < spans + count; s++) {
        int first = s->first / PERIOD, spanned = s->last / PERIOD - first + 1;
        for (int turn = 0, agreed = 0; agreed < spanned; turn++) {
            int64_t offset = first_gap(&periods[first + turn % spanned], s);
            agreed = offset == s->offset ? agreed + 1 : 1;
            s->offset = offset;
        }
        for (int i = 0; i < spanned; i++)
            insert(&periods[first + i], *s);
        schedule->tensors.at[s->tensor].address.offset = s->offset;
        arena = GN_MAX(arena, s->offset + s->bytes);
    }
    for (int i = 0; i < period_count; i++)
        free(periods[i].at);
    free(periods);
    free(spans);
    return arena;
}
