/* Lowering: each group becomes a kernel and its values tensors. A store costs no kernel where the
 * kernel that makes its value can write straight into state. */
#include <string.h>

#include "compile/stages.h"

typedef struct {
    int64_t weights;
    gn_shape shape;
    double gain;
    uint64_t layout;
} filter_key;

typedef struct {
    int readers;   /* kernels and stores */
    int last_read; /* position of the last group that reads it, or -1 */
    int tensor;    /* or -1 */
    int stores;    /* the first store of it, or -1; and in a store, the next of the same value */
    bool changed;  /* a load that the program overwrites, or the store that does so */
    bool accumulates;
} node_state;

typedef struct {
    const gn_graph *graph;
    const gn_target *target;
    gn_program *program;
    gn_timeline timeline;
    node_state *nodes;
    GN_LIST(int) loads, deferred;
    GN_LIST(filter_key) filters;
    GN_LIST(int) filter_tensors;
    gn_index known_kernels, known_filters;
} lowering;

gn_task gn_task_of(int kernel)
{
    gn_task task = {.kernel = kernel, .scratch = -1};
    memset(task.in, -1, sizeof task.in);
    memset(task.out, -1, sizeof task.out);
    return task;
}

void gn_timeline_free(gn_timeline *timeline)
{
    free(timeline->tasks.at);
    free(timeline->tensors.at);
    *timeline = (gn_timeline){0};
}

static const gn_node *node_at(const lowering *l, int id)
{
    return &l->graph->nodes.at[id];
}

static node_state *base_state(const lowering *l, int id)
{
    return &l->nodes[gn_base_node(l->graph, id)];
}

static int input_count(const lowering *l, const gn_group *group)
{
    return group->is_map ? group->leaves : (int)node_at(l, group->root[0])->inputs;
}

static int input_node(const lowering *l, const gn_group *group, int i)
{
    if (!group->is_map)
        return node_at(l, group->root[0])->in[i];
    return group->leaf[i].windowed ? node_at(l, group->leaf[i].node)->in[0] : group->leaf[i].node;
}

static int new_tensor(lowering *l, gn_space space, gn_location location, int64_t bytes)
{
    GN_PUSH(l->timeline.tensors,
            (gn_tensor){{space, location.offset}, location.pass_stride, bytes});
    return l->timeline.tensors.count - 1;
}

static int arena_tensor(lowering *l, int64_t bytes)
{
    return new_tensor(l, GN_IN_ARENA, (gn_location){0}, gn_round_up(bytes, GN_ALIGNMENT));
}

static int state_tensor(lowering *l, const gn_node *node)
{
    return new_tensor(l, GN_IN_STATE, node->attrs.state.location,
                      gn_type_bytes(gn_node_type(node)));
}

static int table_tensor(lowering *l, const gn_node *node)
{
    gn_program *program = l->program;
    int64_t offset = program->table_bytes, bytes = gn_type_bytes(gn_node_type(node));
    program->table_bytes = gn_round_up(offset + bytes, GN_ALIGNMENT);
    program->tables = gn_realloc(program->tables, (size_t)program->table_bytes, 1);
    memset(program->tables + offset, 0, (size_t)(program->table_bytes - offset));
    memcpy(program->tables + offset, l->graph->tables.at[node->attrs.table].values, (size_t)bytes);
    return new_tensor(l, GN_IN_TABLES, (gn_location){offset}, bytes);
}

static bool overlap(const gn_node *a, const gn_node *b)
{
    int64_t start_a = a->attrs.state.location.offset, start_b = b->attrs.state.location.offset;
    return start_a < start_b + gn_type_bytes(gn_node_type(b)) &&
           start_b < start_a + gn_type_bytes(gn_node_type(a));
}

static void survey(lowering *l, gn_groups groups)
{
    for (int id = 0; id < l->graph->nodes.count; id++) {
        const gn_node *node = node_at(l, id);
        l->nodes[id] = (node_state){.last_read = -1, .tensor = -1, .stores = -1};
        if (node->op == GN_OP_TABLE)
            l->nodes[id].tensor = table_tensor(l, node);
        if (node->op == GN_OP_LOAD) {
            l->nodes[id].tensor = state_tensor(l, node);
            GN_PUSH(l->loads, id);
        }
    }
    for (int id = l->graph->nodes.count - 1; id >= 0; id--) {
        if (node_at(l, id)->op != GN_OP_STORE)
            continue;
        node_state *value = base_state(l, node_at(l, id)->in[0]);
        value->readers++;
        l->nodes[id].stores = value->stores;
        value->stores = id;
        GN_EACH (load, l->loads)
            if (overlap(node_at(l, *load), node_at(l, id)))
                l->nodes[*load].changed = l->nodes[id].changed = true;
    }
    for (int position = 0; position < groups.count; position++) {
        for (int i = 0; i < input_count(l, &groups.at[position]); i++) {
            node_state *input = base_state(l, input_node(l, &groups.at[position], i));
            input->readers++;
            input->last_read = position;
        }
    }
}

/* Whether the group at `position` may overwrite what `store` covers as it makes `root`. */
static bool may_overwrite(const lowering *l, const gn_group *group, int position, int root,
                          const gn_node *store)
{
    GN_EACH (load, l->loads)
        if (l->nodes[*load].last_read > position && overlap(node_at(l, *load), store))
            return false;
    for (int i = 0; i < input_count(l, group); i++) {
        int id = input_node(l, group, i);
        const gn_node *base = node_at(l, gn_base_node(l->graph, id));
        if (base->op != GN_OP_LOAD || !overlap(base, store))
            continue;
        bool in_place = group->is_map && !group->leaf[i].windowed &&
                        gn_same_shape(node_at(l, id)->shape, group->space) &&
                        node_at(l, root)->op != GN_OP_REDUCE && base->dtype == store->dtype &&
                        base->attrs.state.location.offset == store->attrs.state.location.offset;
        if (!in_place)
            return false;
    }
    return true;
}

/* Gives `root` its tensor: in state, taking over its first store, where that is safe. */
static void bind_output(lowering *l, const gn_group *group, int position, int root)
{
    node_state *value = &l->nodes[root];
    if (value->stores >= 0) {
        const gn_node *store = node_at(l, value->stores);
        gn_state_attrs attrs = store->attrs.state;
        bool alone = value->readers == 1;
        bool aligned = (attrs.location.offset | attrs.location.pass_stride) % GN_VECTOR_BYTES == 0;
        bool can_add = alone && (group->is_map || node_at(l, root)->op == GN_OP_CONV_DW);
        if ((aligned || (alone && group->is_map)) && (!attrs.accumulate || can_add) &&
            (!l->nodes[value->stores].changed || may_overwrite(l, group, position, root, store))) {
            value->tensor = state_tensor(l, store);
            value->accumulates = attrs.accumulate;
            value->stores = l->nodes[value->stores].stores;
            return;
        }
    }
    value->tensor = arena_tensor(l, gn_type_bytes(gn_node_type(node_at(l, root))));
}

static void add_task(lowering *l, gn_kernel *kernel, gn_task task)
{
    kernel->scratch_bytes = l->target->scratch_bytes(l->target, kernel);
    if (kernel->scratch_bytes > 0)
        task.scratch = arena_tensor(l, kernel->scratch_bytes);
    int last = l->program->kernels.count;
    GN_PUSH(l->program->kernels, *kernel);
    memcpy(&l->program->kernels.at[last], kernel, sizeof *kernel); /* padding too */
    task.kernel = gn_index_intern(&l->known_kernels, l->program->kernels.at, sizeof *kernel, last);
    l->program->kernels.count -= task.kernel != last;
    GN_PUSH(l->timeline.tasks, task);
}

static void set_type(gn_type *type, gn_shape shape, gn_dtype dtype)
{
    type->shape = shape;
    type->dtype = dtype;
}

static void blank_kernel(gn_kernel *kernel, gn_op op, int inputs, int outputs)
{
    memset(kernel, 0, sizeof *kernel); /* kernels are compared by their bytes */
    kernel->op = op;
    kernel->inputs = inputs;
    kernel->outputs = outputs;
}

static void copy_to_state(lowering *l, int id)
{
    const gn_node *store = node_at(l, id);
    gn_kernel kernel;
    blank_kernel(&kernel, GN_OP_MAP, 1, 1);
    kernel.map.space = gn_nhwc(1, 1, 1, gn_elements(store->shape));
    kernel.map.steps = 1;
    set_type(&kernel.in[0], kernel.map.space, store->dtype);
    set_type(&kernel.out[0], kernel.map.space, store->dtype);
    kernel.accumulate[0] = store->attrs.state.accumulate;
    gn_task task = gn_task_of(0);
    task.in[0] = base_state(l, store->in[0])->tensor;
    task.out[0] = state_tensor(l, store);
    add_task(l, &kernel, task);
}

/* Appends the steps for node `id`, operands first, unless `made` shows it done. Gives its step. */
static int emit_steps(const lowering *l, const gn_group *group, int id, gn_map *map, int *made)
{
    for (int i = 0; i < map->steps; i++)
        if (made[i] == id)
            return i;
    gn_map_step step = {{GN_FN_INPUT}};
    while (step.arg[0] < group->leaves && group->leaf[step.arg[0]].node != id)
        step.arg[0]++;
    if (step.arg[0] == group->leaves) {
        const gn_node *node = node_at(l, id);
        step = (gn_map_step){node->attrs.function};
        for (int i = 0; i < node->inputs; i++)
            step.arg[i] = (uint8_t)emit_steps(l, group, node->in[i], map, made);
        if (step.function.fn == GN_FN_COPY)
            return step.arg[0];
    }
    made[map->steps] = id;
    map->step[map->steps] = step;
    return (int)map->steps++;
}

static void describe_map(const lowering *l, const gn_group *group, gn_map *map)
{
    int made[GN_MAX_STEPS] = {0};
    map->space = group->space;
    for (int i = 0; i < group->leaves; i++) {
        map->in[i].windowed = group->leaf[i].windowed;
        if (group->leaf[i].windowed)
            memcpy(map->in[i].offset, node_at(l, group->leaf[i].node)->attrs.offset,
                   sizeof map->in[i].offset);
    }
    for (int i = 0; i < group->roots; i++) {
        const gn_node *root = node_at(l, group->root[i]);
        bool reduces = root->op == GN_OP_REDUCE;
        map->out[i].value = emit_steps(l, group, reduces ? root->in[0] : group->root[i], map, made);
        if (reduces)
            map->out[i].reduce = root->attrs.reduce;
    }
}

static void describe_conv(gn_kernel *kernel)
{
    gn_shape a = kernel->in[0].shape, b = kernel->in[1].shape, out = kernel->out[0].shape;
    gn_dtype dtype = kernel->in[0].dtype;
    if (kernel->op == GN_OP_CONV)
        kernel->conv = (gn_conv_problem){.x = a, .w = b, .y = out, kernel->op, dtype};
    else if (kernel->op == GN_OP_CONV_DX)
        kernel->conv = (gn_conv_problem){.x = out, .w = b, .y = a, kernel->op, dtype};
    else
        kernel->conv = (gn_conv_problem){.x = a, .w = out, .y = b, kernel->op, dtype};
}

/* Replaces a convolution's weights by the backend's form of them, made once. */
static void use_filter(lowering *l, gn_kernel *conv, gn_task *task)
{
    gn_weight_form form = l->target->weight_form(l->target, &conv->conv, conv->attrs.conv);
    if (form.bytes == 0)
        return;
    int last = l->filters.count;
    GN_PUSH(l->filters,
            (filter_key){task->in[1], conv->conv.w, conv->attrs.conv.gain, form.layout});
    int known = gn_index_intern(&l->known_filters, l->filters.at, sizeof(filter_key), last);
    l->filters.count -= known != last;
    set_type(&conv->in[1], gn_nhwc(1, 1, 1, form.bytes), GN_U8);
    if (known == last) {
        gn_kernel kernel;
        blank_kernel(&kernel, GN_OP_PACK_WEIGHTS, 1, 1);
        kernel.conv = conv->conv;
        kernel.attrs = conv->attrs;
        set_type(&kernel.in[0], conv->conv.w, GN_F32);
        set_type(&kernel.out[0], conv->in[1].shape, GN_U8);
        gn_task making = gn_task_of(0);
        making.unrepeatable = task->unrepeatable;
        making.in[0] = task->in[1];
        making.out[0] = arena_tensor(l, form.bytes);
        GN_PUSH(l->filter_tensors, making.out[0]);
        add_task(l, &kernel, making);
    }
    task->in[1] = l->filter_tensors.at[known];
}

/* A gradient in the backend's form is unpacked by a task of its own, which may join others. */
static void add_weight_gradient(lowering *l, gn_kernel *conv, gn_task task)
{
    gn_weight_form form = l->target->weight_form(l->target, &conv->conv, conv->attrs.conv);
    if (form.bytes == 0) {
        add_task(l, conv, task);
        return;
    }
    gn_kernel kernel;
    blank_kernel(&kernel, GN_OP_UNPACK_WEIGHTS, 1, 1);
    kernel.conv = conv->conv;
    kernel.attrs = conv->attrs;
    kernel.accumulate[0] = conv->accumulate[0];
    set_type(&kernel.in[0], gn_nhwc(1, 1, 1, form.bytes), GN_U8);
    set_type(&kernel.out[0], conv->conv.w, GN_F32);
    gn_task unpacking = gn_task_of(0);
    unpacking.out[0] = task.out[0];
    unpacking.in[0] = task.out[0] = arena_tensor(l, form.bytes);

    conv->accumulate[0] = false;
    set_type(&conv->out[0], kernel.in[0].shape, GN_U8);
    add_task(l, conv, task);
    add_task(l, &kernel, unpacking);
}

static void lower_group(lowering *l, const gn_group *group, int position)
{
    const gn_node *first = node_at(l, group->root[0]);
    gn_kernel kernel;
    blank_kernel(&kernel, group->is_map ? GN_OP_MAP : first->op, input_count(l, group),
                 group->roots);
    gn_task task = gn_task_of(0);
    task.unrepeatable = gn_op_is_collective(kernel.op);
    for (int i = 0; i < kernel.inputs; i++) {
        int id = input_node(l, group, i);
        set_type(&kernel.in[i], node_at(l, id)->shape, node_at(l, id)->dtype);
        task.in[i] = base_state(l, id)->tensor;
        task.unrepeatable |= base_state(l, id)->changed;
        GN_ASSERT(task.in[i] >= 0);
    }
    for (int i = 0; i < kernel.outputs; i++) {
        int id = group->root[i];
        bind_output(l, group, position, id);
        set_type(&kernel.out[i], node_at(l, id)->shape, node_at(l, id)->dtype);
        kernel.accumulate[i] = l->nodes[id].accumulates;
        task.out[i] = l->nodes[id].tensor;
    }

    if (group->is_map)
        describe_map(l, group, &kernel.map);
    else
        kernel.attrs = first->attrs;
    if (gn_op_is_conv(kernel.op))
        describe_conv(&kernel);
    if (kernel.op == GN_OP_CONV || kernel.op == GN_OP_CONV_DX)
        use_filter(l, &kernel, &task);
    if (kernel.op == GN_OP_CONV_DW)
        add_weight_gradient(l, &kernel, task);
    else
        add_task(l, &kernel, task);

    for (int i = 0; i < group->roots; i++) {
        for (int id = l->nodes[group->root[i]].stores; id >= 0; id = l->nodes[id].stores) {
            if (l->nodes[id].changed)
                GN_PUSH(l->deferred, id);
            else
                copy_to_state(l, id);
        }
    }
}

gn_timeline gn_lower(const gn_graph *graph, gn_groups groups, const gn_target *target,
                     gn_program *program)
{
    lowering l = {.graph = graph,
                  .target = target,
                  .program = program,
                  .nodes = GN_NEW(node_state, graph->nodes.count)};
    survey(&l, groups);
    for (int position = 0; position < groups.count; position++)
        lower_group(&l, &groups.at[position], position);
    GN_EACH (store, l.deferred) /* every reader of the old contents has run by now */
        copy_to_state(&l, *store);

    free(l.nodes);
    free(l.loads.at);
    free(l.deferred.at);
    free(l.filters.at);
    free(l.filter_tensors.at);
    free(l.known_kernels.slots);
    free(l.known_filters.slots);
    return l.timeline;
}
