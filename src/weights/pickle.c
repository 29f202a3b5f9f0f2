#include "weights/pickle.h"

#include <fnmatch.h>
#include <string.h>

#include "weights/pickle_opcodes.h"

/* The largest networks take a tenth of these. */
enum { MOST_VALUES = 1 << 20, MOST_STEPS = 1 << 23, MOST_MEMO = 1 << 21, MOST_GLOBALS = 1 << 12 };

/* After a failure every operation still works, on a dummy value, and the main loop stops. */
typedef struct {
    gn_unpickler *owner;
    gn_bytes *input;
    gn_error *err;
    GN_LIST(gn_pickled *) stack, memo;
    GN_LIST(int) marks;
} machine;

static gn_pickled *make(machine *m, gn_pickled value)
{
    gn_pickled *made = gn_clone(&value, sizeof value);
    GN_PUSH(m->owner->values, made);
    return made;
}

static gn_pickled *damaged(machine *m, const char *how)
{
    gn_fail(m->err, "the pickle is damaged: %s.", how);
    return make(m, (gn_pickled){GN_PICKLED_NONE});
}

static gn_bytes take(machine *m, uint64_t size)
{
    if (size > m->input->size) {
        gn_fail(m->err, "the file is cut short. Copy it again.");
        size = 0;
    }
    gn_bytes taken = {m->input->at, size};
    m->input->at += size;
    m->input->size -= size;
    return taken;
}

/* Little-endian. */
static uint64_t take_number(machine *m, uint64_t width)
{
    uint64_t number = 0;
    gn_bytes bytes = take(m, width);
    memcpy(&number, bytes.at, GN_MIN(bytes.size, sizeof number));
    return number;
}

static int64_t take_signed(machine *m, uint64_t width)
{
    uint64_t number = take_number(m, width);
    bool negative = width > 0 && width < 8 && number >> (8 * width - 1);
    return (int64_t)(negative ? number | UINT64_MAX << 8 * width : number);
}

static gn_bytes take_line(machine *m)
{
    const char *end = memchr(m->input->at, '\n', m->input->size);
    gn_bytes line = take(m, end ? (uint64_t)(end - m->input->at) : UINT64_MAX);
    take(m, 1);
    return line;
}

static void push(machine *m, gn_pickled value)
{
    GN_PUSH(m->stack, make(m, value));
}

static void push_int(machine *m, int64_t integer)
{
    push(m, (gn_pickled){GN_PICKLED_INT, .integer = integer});
}

static void push_text(machine *m, uint64_t width)
{
    push(m, (gn_pickled){GN_PICKLED_TEXT, .text = take(m, take_number(m, width))});
}

static gn_pickled *top(machine *m)
{
    return m->stack.count > 0 ? m->stack.at[m->stack.count - 1] : damaged(m, "its stack runs out");
}

static gn_pickled *pop(machine *m)
{
    gn_pickled *value = top(m);
    m->stack.count -= m->stack.count > 0;
    return value;
}

/* How many values lie above the last mark, which is removed. */
static int pop_mark(machine *m)
{
    return m->marks.count > 0 ? m->stack.count - m->marks.at[--m->marks.count] : -1;
}

static void move_items(machine *m, int count, gn_pickled *container)
{
    m->stack.count -= count;
    for (int i = 0; i < count; i++)
        GN_PUSH(container->items, m->stack.at[m->stack.count + i]);
}

static void make_tuple(machine *m, int count)
{
    gn_pickled *tuple = make(m, (gn_pickled){GN_PICKLED_LIST});
    if (count < 0 || count > m->stack.count)
        damaged(m, "a tuple lacks its items");
    else
        move_items(m, count, tuple);
    GN_PUSH(m->stack, tuple);
}

/* Moves the top `count` values into the container beneath them. An object that is given items is
 * of some subclass of list or dict. */
static void extend(machine *m, int count, gn_pickled_kind kind)
{
    bool fits = count >= 0 && count < m->stack.count && (kind == GN_PICKLED_LIST || count % 2 == 0);
    gn_pickled *container = fits ? m->stack.at[m->stack.count - count - 1] : NULL;
    if (container && container->kind == GN_PICKLED_CALL) {
        container->kind = kind;
        container->items.count = 0;
    }
    if (container && container->kind == kind)
        move_items(m, count, container);
    else
        damaged(m, "items lack their container");
}

static void remember(machine *m, uint64_t index)
{
    if (index >= MOST_MEMO) {
        damaged(m, "its memo is too large");
        return;
    }
    for (; (uint64_t)m->memo.count <= index; m->owner->steps++)
        GN_PUSH(m->memo, NULL);
    m->memo.at[index] = top(m);
}

static void recall(machine *m, uint64_t index)
{
    gn_pickled *value = index < (uint64_t)m->memo.count ? m->memo.at[index] : NULL;
    GN_PUSH(m->stack, value ? value : damaged(m, "it recalls what it never stored"));
}

static bool is_allowed(const gn_unpickler *unpickler, const char *global)
{
    for (const char *const *pattern = unpickler->globals; *pattern; pattern++)
        if (fnmatch(*pattern, global, FNM_EXTMATCH) == 0)
            return true;
    return false;
}

static void push_global(machine *m, gn_bytes module, gn_bytes name)
{
    gn_text full =
        gn_textf("%.90s.%.90s", gn_pickled_text(&(gn_pickled){GN_PICKLED_TEXT, .text = module}).s,
                 gn_pickled_text(&(gn_pickled){GN_PICKLED_TEXT, .text = name}).s);
    gn_unpickler *owner = m->owner;
    int index = 0;
    while (index < owner->names.count && strcmp(owner->names.at[index], full.s) != 0)
        index++;
    owner->steps += index / 16;
    if (index == owner->names.count && index < MOST_GLOBALS && is_allowed(owner, full.s))
        GN_PUSH(owner->names, gn_strdup(full.s));
    if (index < owner->names.count)
        push(m, (gn_pickled){GN_PICKLED_GLOBAL, .global = owner->names.at[index]});
    else
        gn_fail(m->err,
                "the pickle asks for %s, which is not plain weights; nothing of it was run. "
                "Save the network's state_dict() instead.",
                full.s);
}

static gn_bytes pop_text(machine *m)
{
    const gn_pickled *value = pop(m);
    if (value->kind == GN_PICKLED_TEXT)
        return value->text;
    damaged(m, "a global has no name");
    return (gn_bytes){"", 0};
}

static void push_with_items(machine *m, gn_pickled value, const gn_pickled *tuple)
{
    if (tuple->kind != GN_PICKLED_LIST)
        damaged(m, "arguments are missing");
    GN_EACH (item, tuple->items)
        GN_PUSH(value.items, *item);
    m->owner->steps += tuple->items.count;
    push(m, value);
}

/* Python 2 passes an ordered dict its contents, as a list of pairs. */
static void push_dict(machine *m, const gn_pickled *pairs)
{
    gn_pickled dict = {GN_PICKLED_DICT};
    for (int i = 0; pairs && gn_pickled_item(gn_pickled_item(pairs, i), 1);
         i++, m->owner->steps += 2) {
        GN_PUSH(dict.items, pairs->items.at[i]->items.at[0]);
        GN_PUSH(dict.items, pairs->items.at[i]->items.at[1]);
    }
    push(m, dict);
}

/* A partial function's state is (function, arguments, keywords, attributes). */
static void record_partial_call(machine *m, const gn_pickled *partial)
{
    const gn_pickled *function = gn_pickled_item(partial->state, 0);
    if (gn_pickled_is(function, GN_PICKLED_GLOBAL))
        push(m, (gn_pickled){GN_PICKLED_CALL, .global = function->global,
                             .keywords = gn_pickled_item(partial->state, 2)});
    else
        damaged(m, "it calls what is no function");
}

static void record_call(machine *m, const gn_pickled *keywords)
{
    const gn_pickled *arguments = pop(m), *callee = pop(m);
    if (gn_pickled_calls(callee, "functools.partial"))
        record_partial_call(m, callee);
    else if (callee->kind != GN_PICKLED_GLOBAL)
        damaged(m, "it calls what is no function");
    else if (strcmp(callee->global, "collections.OrderedDict") == 0 ||
             gn_ends_with(callee->global, "EasyDict"))
        push_dict(m, gn_pickled_item(arguments, 0));
    else
        push_with_items(
            m, (gn_pickled){GN_PICKLED_CALL, .global = callee->global, .keywords = keywords},
            arguments);
}

static void set_state(machine *m)
{
    const gn_pickled *state = pop(m);
    top(m)->state = state;
}

static bool step_value(machine *m, opcode code)
{
    switch (code) {
    case NONE:
        push(m, (gn_pickled){GN_PICKLED_NONE});
        return true;
    case NEWTRUE:
    case NEWFALSE:
        push_int(m, code == NEWTRUE);
        return true;
    case BININT1:
    case BININT2:
        push_int(m, (int64_t)take_number(m, code == BININT1 ? 1 : 2));
        return true;
    case BININT:
    case LONG1:
        push_int(m, take_signed(m, code == BININT ? 4 : take_number(m, 1)));
        return true;
    case BINFLOAT: /* big-endian; the bits reach `real` through the union */
        push(m, (gn_pickled){GN_PICKLED_REAL,
                             .integer = (int64_t)__builtin_bswap64(take_number(m, 8))});
        return true;
    case SHORT_BINSTRING:
    case SHORT_BINUNICODE:
    case SHORT_BINBYTES:
        push_text(m, 1);
        return true;
    case BINSTRING:
    case BINUNICODE:
    case BINBYTES:
        push_text(m, 4);
        return true;
    case BINUNICODE8:
    case BINBYTES8:
    case BYTEARRAY8:
        push_text(m, 8);
        return true;
    default:
        return false;
    }
}

static bool step_container(machine *m, opcode code)
{
    switch (code) {
    case EMPTY_TUPLE:
    case EMPTY_LIST:
    case EMPTY_SET:
        make_tuple(m, 0);
        return true;
    case TUPLE1:
    case TUPLE2:
    case TUPLE3:
        make_tuple(m, (int)code - TUPLE1 + 1);
        return true;
    case TUPLE:
    case FROZENSET:
        make_tuple(m, pop_mark(m));
        return true;
    case EMPTY_DICT:
        push_dict(m, NULL);
        return true;
    case APPEND:
    case APPENDS:
    case ADDITEMS:
        extend(m, code == APPEND ? 1 : pop_mark(m), GN_PICKLED_LIST);
        return true;
    case SETITEM:
    case SETITEMS:
        extend(m, code == SETITEM ? 2 : pop_mark(m), GN_PICKLED_DICT);
        return true;
    default:
        return false;
    }
}

static bool step_object(machine *m, opcode code)
{
    switch (code) {
    case GLOBAL: {
        gn_bytes module = take_line(m);
        push_global(m, module, take_line(m));
        return true;
    }
    case STACK_GLOBAL: {
        gn_bytes name = pop_text(m);
        push_global(m, pop_text(m), name);
        return true;
    }
    case REDUCE:
    case NEWOBJ:
        record_call(m, NULL);
        return true;
    case NEWOBJ_EX:
        record_call(m, pop(m));
        return true;
    case BUILD:
        set_state(m);
        return true;
    case BINPERSID:
        push_with_items(m, (gn_pickled){GN_PICKLED_PERSISTENT}, pop(m));
        return true;
    default:
        return false;
    }
}

static bool step_bookkeeping(machine *m, opcode code)
{
    switch (code) {
    case PROTO:
    case FRAME:
        take(m, code == PROTO ? 1 : 8);
        return true;
    case MARK:
        GN_PUSH(m->marks, m->stack.count);
        return true;
    case POP:
        pop(m);
        return true;
    case MEMOIZE:
        remember(m, (uint64_t)m->memo.count);
        return true;
    case BINPUT:
    case LONG_BINPUT:
        remember(m, take_number(m, code == BINPUT ? 1 : 4));
        return true;
    case BINGET:
    case LONG_BINGET:
        recall(m, take_number(m, code == BINGET ? 1 : 4));
        return true;
    default:
        return false;
    }
}

const gn_pickled *gn_unpickle(gn_unpickler *unpickler, gn_bytes *input, gn_error *err)
{
    machine m = {unpickler, input, err};
    const gn_pickled *result = NULL;
    while (!result && !gn_failed(err)) {
        opcode code = (opcode)take_number(&m, 1);
        if (++unpickler->steps > MOST_STEPS || unpickler->values.count > MOST_VALUES)
            gn_fail(err, "the pickle holds far more objects than any network does.");
        else if (code == STOP)
            result = top(&m);
        else if (!step_value(&m, code) && !step_container(&m, code) && !step_object(&m, code) &&
                 !step_bookkeeping(&m, code))
            gn_fail(err, "the pickle is damaged, or holds more than weights (opcode %#x).", code);
    }
    free(m.stack.at);
    free(m.memo.at);
    free(m.marks.at);
    return gn_failed(err) ? NULL : result;
}

void gn_unpickler_free(gn_unpickler *unpickler)
{
    GN_EACH (value, unpickler->values) {
        free((*value)->items.at);
        free(*value);
    }
    free(unpickler->values.at);
    GN_EACH (name, unpickler->names)
        free(*name);
    free(unpickler->names.at);
}
