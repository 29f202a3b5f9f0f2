/* Recomputation, by playing the timeline through with limited memory (after Kirisame et al. 2021,
 * Dynamic Tensor Rematerialization; here the future is known, and it all happens at compile time).
 *
 * When a task lacks room, the tensor that goes is the one that frees the most bytes for longest at
 * the least cost of making it again. When a task lacks an input, that input's maker is repeated
 * first. So pointwise results go first, then the slices that wait longest, then whole layers. */
#include "compile/stages.h"

enum {
    SMALL_SHARE = 4096, /* tensors below this share of the limit are simply kept */
    SEARCH = 96,        /* tasks looked at in pricing one tensor */
    MOST_WORK = 3,      /* times the original's cost */
};

/* A dropped input that is needed anyway will be made anyway, but a long run of them must not look
 * free: it has to fit in memory when it is made again. */
static const double SHARED_WORK = 0.25;

typedef struct {
    int maker;     /* task, or -1 */
    int copy;      /* the tensor of the result that holds it now, or -1 */
    int next, end; /* its remaining readers, as a range of `reads` */
    int locks;
    bool kept; /* never dropped, and not counted */
} tensor_state;

typedef struct {
    const gn_timeline *source;
    const double *costs;
    gn_timeline *result;
    tensor_state *tensors;
    int *reads; /* tasks, grouped by the tensor that they read */
    GN_LIST(int) resident;
    int *visits, stamp; /* per task */
    int now;
    int64_t limit, used;
    double allowance;
} player;

static int64_t arena_bytes(const gn_timeline *timeline, int tensor)
{
    if (tensor < 0 || timeline->tensors.at[tensor].address.space != GN_IN_ARENA)
        return 0;
    return timeline->tensors.at[tensor].bytes;
}

int64_t gn_arena_floor(const gn_timeline *timeline)
{
    int64_t most = 0;
    GN_EACH (task, timeline->tasks) {
        int64_t bytes = arena_bytes(timeline, task->scratch);
        for (int i = 0; i < GN_MAX_INPUTS; i++)
            bytes += arena_bytes(timeline, task->in[i]);
        for (int i = 0; i < GN_MAX_OUTPUTS; i++)
            bytes += arena_bytes(timeline, task->out[i]);
        most = GN_MAX(most, bytes);
    }
    return most;
}

static void index_reads(player *p)
{
    const gn_timeline *source = p->source;
    GN_EACH (task, source->tasks)
        for (int i = 0; i < GN_MAX_INPUTS && task->in[i] >= 0; i++)
            p->tensors[task->in[i]].end++;
    int total = 0;
    for (int t = 0; t < source->tensors.count; t++) {
        int count = p->tensors[t].end;
        p->tensors[t] = (tensor_state){.maker = -1, .copy = -1, .next = total, .end = total};
        p->tensors[t].kept = arena_bytes(source, t) <= p->limit / SMALL_SHARE;
        total += count;
    }
    p->reads = GN_NEW(int, total);
    for (int at = 0; at < source->tasks.count; at++) {
        const gn_task *task = &source->tasks.at[at];
        for (int i = 0; i < GN_MAX_INPUTS && task->in[i] >= 0; i++)
            p->reads[p->tensors[task->in[i]].end++] = at;
        for (int i = 0; i < GN_MAX_OUTPUTS && task->out[i] >= 0; i++) {
            p->tensors[task->out[i]].maker = at;
            p->tensors[task->out[i]].kept |= task->unrepeatable;
        }
        p->allowance += MOST_WORK * p->costs[task->kernel];
    }
}

/* The next task that reads it, or -1. */
static int next_read(player *p, int tensor)
{
    tensor_state *t = &p->tensors[tensor];
    while (t->next < t->end && p->reads[t->next] < p->now)
        t->next++;
    return t->next < t->end ? p->reads[t->next] : -1;
}

/* Adding up the cost of making a tensor again for the task at `when`. */
typedef struct {
    int when, tasks_left;
    double cost, ceiling; /* above which the exact sum does not matter */
} pricing;

static void price(player *p, int tensor, pricing *sum)
{
    const tensor_state *own = &p->tensors[tensor];
    if (p->visits[own->maker] == p->stamp || sum->tasks_left-- <= 0)
        return;
    p->visits[own->maker] = p->stamp;
    const gn_task *task = &p->source->tasks.at[own->maker];
    bool shared = own->copy < 0 && p->reads[own->end - 1] >= sum->when;
    sum->cost += p->costs[task->kernel] * (shared ? SHARED_WORK : 1);
    for (int i = 0; i < GN_MAX_INPUTS && task->in[i] >= 0 && sum->cost < sum->ceiling; i++) {
        const tensor_state *input = &p->tensors[task->in[i]];
        if (!input->kept && (input->copy < 0 || p->reads[input->end - 1] < sum->when))
            price(p, task->in[i], sum);
    }
}

static void drop(player *p, int position)
{
    int tensor = p->resident.at[position];
    p->resident.at[position] = p->resident.at[--p->resident.count];
    p->tensors[tensor].copy = -1;
    p->used -= arena_bytes(p->source, tensor);
}

static void make_room(player *p, int64_t bytes)
{
    while (p->used + bytes > p->limit) {
        int best = -1;
        double least = INFINITY;
        for (int i = 0; i < p->resident.count && least > 0; i++) {
            int tensor = p->resident.at[i], when = next_read(p, tensor);
            if (p->tensors[tensor].locks > 0)
                continue;
            p->stamp++;
            double gain = (double)arena_bytes(p->source, tensor) * (when - p->now + 1);
            pricing sum = {when, SEARCH, .ceiling = least * gain};
            if (when >= 0)
                price(p, tensor, &sum);
            double score = when < 0 ? 0 : sum.cost / gain;
            if (score < least) {
                least = score;
                best = i;
            }
        }
        if (best < 0)
            return; /* everything is in use: the arena comes out above the limit */
        drop(p, best);
    }
}

static int copy_of(player *p, int tensor)
{
    GN_PUSH(p->result->tensors, p->source->tensors.at[tensor]);
    return p->result->tensors.count - 1;
}

/* Runs the task at `at`: for the first time if `wanted` is -1, else again, to make `wanted`. */
static bool play(player *p, int at, int wanted)
{
    const gn_task *original = &p->source->tasks.at[at];
    gn_task task = *original;
    task.repeated = wanted >= 0;
    if ((p->allowance -= p->costs[task.kernel]) < 0)
        return false;

    int inputs = 0;
    for (; inputs < GN_MAX_INPUTS && original->in[inputs] >= 0; inputs++) {
        int tensor = original->in[inputs];
        tensor_state *input = &p->tensors[tensor];
        if (input->copy < 0 && input->maker < 0)
            input->copy = copy_of(p, tensor);
        if (input->copy < 0 && !play(p, input->maker, tensor))
            return false;
        input->locks++;
        task.in[inputs] = input->copy;
    }

    /* A repeat skips state, and what is in memory or will not be read. */
    int64_t bytes = arena_bytes(p->source, task.scratch);
    for (int i = 0; i < GN_MAX_OUTPUTS && original->out[i] >= 0; i++) {
        int tensor = original->out[i];
        const tensor_state *output = &p->tensors[tensor];
        if (task.repeated && tensor != wanted &&
            (output->kept || output->copy >= 0 || next_read(p, tensor) < 0))
            task.out[i] = -1;
        else if (!output->kept)
            bytes += arena_bytes(p->source, tensor);
    }
    make_room(p, bytes);
    for (int i = 0; i < GN_MAX_OUTPUTS; i++) {
        int tensor = task.out[i];
        if (tensor < 0)
            continue;
        task.out[i] = p->tensors[tensor].copy = copy_of(p, tensor);
        if (!p->tensors[tensor].kept) {
            GN_PUSH(p->resident, tensor);
            p->used += arena_bytes(p->source, tensor);
        }
    }
    if (task.scratch >= 0)
        task.scratch = copy_of(p, task.scratch);
    GN_PUSH(p->result->tasks, task);
    for (int i = 0; i < inputs; i++)
        p->tensors[original->in[i]].locks--;
    return true;
}

bool gn_recompute(const gn_timeline *timeline, const double *costs, int64_t limit,
                  gn_timeline *result)
{
    *result = (gn_timeline){0};
    player p = {.source = timeline,
                .costs = costs,
                .result = result,
                .limit = limit,
                .tensors = GN_NEW(tensor_state, timeline->tensors.count),
                .visits = GN_NEW(int, timeline->tasks.count)};
    index_reads(&p);
    bool played = true;
    while (played && p.now < timeline->tasks.count) {
        played = play(&p, p.now, -1);
        p.now++;
        for (int i = p.resident.count - 1; i >= 0; i--)
            if (next_read(&p, p.resident.at[i]) < 0)
                drop(&p, i);
    }
    if (!played)
        gn_timeline_free(result);
    free(p.tensors);
    free(p.visits);
    free(p.reads);
    free(p.resident.at);
    return played;
}
