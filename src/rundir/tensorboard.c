#include "rundir/tensorboard.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/protobuf.h"

/* Field numbers of TensorFlow's event.proto and summary.proto. */
enum { EVENT_TIME = 1, EVENT_STEP = 2, EVENT_VERSION = 3, EVENT_SUMMARY = 5, EVENT_LOG = 7 };
enum { LOG_STATUS = 1, STATUS_START = 1, SUMMARY_VALUE = 1 };
enum { VALUE_TAG = 1, VALUE_SCALAR = 2, VALUE_IMAGE = 4 };
enum { IMAGE_HEIGHT = 1, IMAGE_WIDTH = 2, IMAGE_CHANNELS = 3, IMAGE_PNG = 4 };

struct gn_events {
    char *path;
    int fd;
    int64_t size;
};

/* CRC-32C, masked as a TFRecord has it. */
static uint32_t checksum(const void *bytes, size_t size)
{
    uint32_t table[256], crc = ~0U;
    for (uint32_t i = 0; i < 256; i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++)
            table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0x82F63B78U : 0);
    }
    for (size_t i = 0; i < size; i++)
        crc = crc >> 8 ^ table[(crc ^ ((const uint8_t *)bytes)[i]) & 255];
    return (~crc >> 15 | ~crc << 17) + 0xA282EAD8U;
}

static void give_up(gn_events *events)
{
    gn_warn("cannot write %s: %s. Training goes on without it.", events->path, strerror(errno));
    if (events->fd >= 0)
        close(events->fd);
    events->fd = -1;
}

static bool append_checked(gn_events *events, const void *bytes, size_t size)
{
    uint32_t crc = checksum(bytes, size);
    int64_t at = events->size;
    events->size += (int64_t)(size + sizeof crc);
    return gn_write_at(events->fd, bytes, size, at) &&
           gn_write_at(events->fd, &crc, sizeof crc, at + (int64_t)size);
}

/* An event with `content` in one field, as a TFRecord. */
static void write_event(gn_events *events, int64_t step, int field, const void *content,
                        size_t size)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    gn_proto event = {0};
    gn_proto_double(&event, EVENT_TIME, (double)now.tv_sec + 1e-9 * (double)now.tv_nsec);
    gn_proto_int(&event, EVENT_STEP, step);
    gn_proto_bytes(&event, field, content, size);
    uint64_t length = event.size;
    if (events->fd >= 0 && !(append_checked(events, &length, sizeof length) &&
                             append_checked(events, event.bytes, event.size)))
        give_up(events);
    free(event.bytes);
}

gn_events *gn_events_open(const char *folder, int64_t step)
{
    /* TensorBoard reads a folder's files in the order of their names. */
    gn_events *events = GN_NEW(gn_events, 1);
    events->path = gn_format("%s/events.out.tfevents.%lld.%010lld.%d", folder,
                             (long long)time(NULL), (long long)step, (int)getpid());
    events->fd = open(events->path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (events->fd < 0)
        give_up(events);

    const char *version = "brain.Event:2";
    write_event(events, 0, EVENT_VERSION, version, strlen(version));
    gn_proto log = {0};
    gn_proto_int(&log, LOG_STATUS, STATUS_START);
    write_event(events, step ? step + 1 : 0, EVENT_LOG, log.bytes, log.size);
    free(log.bytes);
    return events;
}

void gn_events_close(gn_events *events)
{
    if (!events)
        return;
    if (events->fd >= 0)
        close(events->fd);
    free(events->path);
    free(events);
}

void gn_events_add_scalars(gn_events *events, int64_t step, const json_t *values)
{
    gn_proto summary = {0}, value = {0};
    const char *key;
    json_t *number;
    json_object_foreach ((json_t *)values, key, number) {
        if (!json_is_number(number))
            continue;
        gn_proto_text(&value, VALUE_TAG, key);
        gn_proto_float(&value, VALUE_SCALAR, (float)json_number_value(number));
        gn_proto_nest(&summary, SUMMARY_VALUE, &value);
    }
    write_event(events, step, EVENT_SUMMARY, summary.bytes, summary.size);
    free(summary.bytes);
}

void gn_events_add_image(gn_events *events, int64_t step, const char *tag, const gn_image *image)
{
    size_t size = 0;
    void *png = gn_image_encode_png(image, &size);
    gn_proto summary = {0}, value = {0}, picture = {0};
    gn_proto_int(&picture, IMAGE_HEIGHT, image->height);
    gn_proto_int(&picture, IMAGE_WIDTH, image->width);
    gn_proto_int(&picture, IMAGE_CHANNELS, image->channels);
    gn_proto_bytes(&picture, IMAGE_PNG, png, size);
    gn_proto_text(&value, VALUE_TAG, tag);
    gn_proto_nest(&value, VALUE_IMAGE, &picture);
    gn_proto_nest(&summary, SUMMARY_VALUE, &value);
    write_event(events, step, EVENT_SUMMARY, summary.bytes, summary.size);
    free(summary.bytes);
    free(png);
}
