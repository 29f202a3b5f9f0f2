/* source_cifar.c: the batches of CIFAR-10 and CIFAR-100. A picture is three planes of 32x32. The
 * Python version pickles a dict with the array "data" and the list "labels" or "fine_labels". In
 * the binary version each picture follows its label, or its coarse and its fine one. */
#include "data-tools/source_kind.h"
#include "weights/pickle.h"

enum { SIDE = 32, PLANE = SIDE * SIDE, PICTURE_BYTES = 3 * PLANE, MOST_CLASSES = 1 << 20 };
enum { PICKLE_MARK = 0x80, MOST_NAMES_BYTES = 1 << 20 };

static const char *const globals[] = {"numpy.*", "_codecs.encode", NULL};

const char *gn_cifar_split(const char *name, const void *head, size_t size)
{
    const char *base = gn_base_name(name);
    bool pickled = size > 0 && *(const uint8_t *)head == PICKLE_MARK;
    bool is_batch =
        (pickled && gn_name_matches("@(data_batch_+([0-9])|test_batch|train|test)", base)) ||
        gn_name_matches("@(data_batch_+([0-9])|test_batch).bin", base) ||
        gn_name_matches("*cifar-100-binary/@(train|test).bin", name);
    return !is_batch ? NULL : gn_name_matches("test*", base) ? "test/" : "train/";
}

/* Under protocol 2, Python 3 writes bytes as a call that encodes a text in Latin-1. */
static const gn_pickled *text_of(const gn_pickled *value)
{
    value = gn_pickled_calls(value, "_codecs.encode") ? gn_pickled_item(value, 0) : value;
    return gn_pickled_is(value, GN_PICKLED_TEXT) ? value : NULL;
}

static const gn_pickled *find(const gn_pickled *dict, const char *key, const char *other_key)
{
    for (int i = 0; gn_pickled_is(dict, GN_PICKLED_DICT) && i < dict->items.count; i += 2)
        if (gn_pickled_says(text_of(dict->items.at[i]), key) ||
            gn_pickled_says(text_of(dict->items.at[i]), other_key))
            return gn_pickled_item(dict, i + 1);
    return NULL;
}

/* From UTF-8, in place. Gives the new size. */
static size_t to_latin1(uint8_t *text, size_t size)
{
    size_t out = 0;
    for (size_t in = 0; in < size; in++, out++) {
        bool two = text[in] >= 0xc0 && in + 1 < size;
        text[out] = two ? (uint8_t)(text[in] << 6 | (text[in + 1] & 0x3f)) : text[in];
        in += two;
    }
    return out;
}

/* An array's bytes are the last of its state, or under protocol 5 its first argument. */
static size_t find_pixels(const gn_pickled *array, gn_cifar_batch *batch)
{
    const gn_pickled *stored =
        array && array->state ? gn_pickled_item(array->state, 4) : gn_pickled_item(array, 0);
    const gn_pickled *text = text_of(stored);
    if (!text)
        return 0;
    batch->first = (const uint8_t *)text->text.at;
    return text == stored ? text->text.size : to_latin1((uint8_t *)text->text.at, text->text.size);
}

static bool parse_pickle(const char *bytes, size_t size, gn_cifar_batch *batch)
{
    gn_unpickler reader = {globals};
    const gn_pickled *dict = gn_unpickle(&reader, &(gn_bytes){bytes, size}, &(gn_error){0});
    const gn_pickled *labels = find(dict, "labels", "fine_labels");
    int count = gn_pickled_is(labels, GN_PICKLED_LIST) ? labels->items.count : 0;
    bool sound = count > 0 &&
                 find_pixels(find(dict, "data", "data"), batch) == (size_t)count * PICTURE_BYTES;
    batch->pictures.count = count;
    batch->labels = GN_NEW(int, count);
    for (int i = 0; sound && i < count; i++) {
        int64_t label = gn_pickled_int(labels->items.at[i], -1);
        sound = label >= 0 && label < MOST_CLASSES;
        batch->labels[i] = (int)label;
    }
    gn_unpickler_free(&reader);
    return sound;
}

static bool parse_binary(const uint8_t *bytes, size_t size, int label_bytes, gn_cifar_batch *batch)
{
    size_t record = PICTURE_BYTES + (size_t)label_bytes, count = size / record;
    batch->pictures.count = (int64_t)count;
    batch->pictures.picture_step = (int64_t)record;
    batch->first = bytes + label_bytes;
    batch->labels = GN_NEW(int, count);
    for (size_t i = 0; i < count; i++)
        batch->labels[i] = bytes[i * record + (size_t)label_bytes - 1];
    return count > 0 && size % record == 0;
}

bool gn_cifar_parse(const char *name, void *bytes, size_t size, gn_cifar_batch *batch,
                    gn_error *err)
{
    batch->pictures =
        (gn_npy_pictures){.type = {'u', 1},
                          .header = {.width = SIDE, .height = SIDE, .channels = 3, .depth = 8},
                          .picture_step = PICTURE_BYTES,
                          .row_step = SIDE,
                          .column_step = 1,
                          .channel_step = PLANE,
                          .span = PICTURE_BYTES};
    int label_bytes = gn_name_matches("*_batch*", gn_base_name(name)) ? 1 : 2;
    return (gn_name_matches("*.bin", name) ? parse_binary(bytes, size, label_bytes, batch)
                                           : parse_pickle(bytes, size, batch)) ||
           gn_fail(err,
                   "it is named like a batch of CIFAR, and is cut short or holds something else");
}

bool gn_cifar_note_names(gn_source *source, const gn_entry *entry)
{
    const char *base = gn_base_name(entry->name);
    if (!gn_name_matches("@(batches.meta?(.txt)|meta|fine_label_names.txt)", base) ||
        entry->size > MOST_NAMES_BYTES)
        return false;
    char *bytes = gn_source_read_whole(source, entry, &(gn_error){0}), *rest = NULL;
    json_t *names = json_array();
    gn_unpickler reader = {globals};
    if (bytes && gn_name_matches("*.txt", base)) {
        for (char *at = bytes, *name; (name = strtok_r(at, "\r\n", &rest)); at = NULL)
            json_array_append_new(names, json_string(name));
    } else if (bytes) {
        gn_bytes input = {bytes, (size_t)entry->size};
        const gn_pickled *list =
            find(gn_unpickle(&reader, &input, &(gn_error){0}), "label_names", "fine_label_names");
        for (const gn_pickled *name;
             (name = text_of(gn_pickled_item(list, (int)json_array_size(names))));)
            if (json_array_append_new(names, json_stringn(name->text.at, name->text.size)) != 0)
                break;
    }
    gn_unpickler_free(&reader);
    free(bytes);
    bool found = json_array_size(names) > 0;
    json_decref(found ? source->class_names : names);
    source->class_names = found ? names : source->class_names;
    return found;
}
