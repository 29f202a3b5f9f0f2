/* source_archive.c: a zip or tar file, through libarchive. */
#include <archive.h>
#include <archive_entry.h>
#include <jansson.h>
#include <locale.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "data-tools/source_kind.h"

/* An archive may expand to this many times its size, or to this much if that is more. */
enum { MOST_EXPANSION = 200, FREE_EXPANSION = 256 << 20 };
enum { BLOCK_BYTES = 1 << 16, TAR_BLOCK = 512 };

typedef struct {
    struct archive *archive;
    int next;   /* the number of the header that comes next */
    int64_t at; /* in the member before that */

    /* While listing, the start of that member, which the stream has passed. */
    const char *head;
    size_t head_size;
} stream;

static const char *reason(struct archive *archive)
{
    const char *text = archive_error_string(archive);
    return text && *text ? text : "it ends too soon";
}

static void close_stream(gn_source *source)
{
    stream *in = source->reader;
    archive_read_free(in->archive);
    free(in);
    source->reader = NULL;
}

/* A zip is read through its directory, at the end, so that one which is cut short fails at once. */
static bool open_stream(gn_source *source)
{
    if (source->reader)
        close_stream(source);
    stream *in = source->reader = GN_NEW(stream, 1);
    in->archive = archive_read_new();
    GN_ASSERT(in->archive);
    archive_read_support_format_zip_seekable(in->archive);
    archive_read_support_format_tar(in->archive);
    archive_read_support_filter_gzip(in->archive);
    archive_read_support_filter_bzip2(in->archive);
    archive_read_support_filter_xz(in->archive);
    archive_read_support_filter_zstd(in->archive);
    archive_read_support_filter_lz4(in->archive);
    archive_read_set_format_option(in->archive, "zip", "mac-ext", NULL);
    return archive_read_open_filename(in->archive, source->path, BLOCK_BYTES) == ARCHIVE_OK;
}

static int next_header(stream *in, struct archive_entry **member)
{
    in->next++;
    in->at = 0;
    int status = archive_read_next_header(in->archive, member);
    return status == ARCHIVE_WARN ? ARCHIVE_OK : status; /* a name in an unknown encoding */
}

static bool read_data(struct archive *archive, char *bytes, size_t size)
{
    for (la_ssize_t got = 0; size > 0; bytes += got, size -= (size_t)got)
        if ((got = archive_read_data(archive, bytes, size)) <= 0)
            return false;
    return true;
}

static bool go_to(gn_source *source, int wanted, int64_t offset)
{
    stream *in = source->reader;
    bool ahead = in && (in->next <= wanted || (in->next == wanted + 1 && in->at <= offset));
    bool read = ahead || (!(in && in->head) && open_stream(source));
    in = source->reader;
    struct archive_entry *member = NULL;
    while (read && in->next <= wanted)
        read = next_header(in, &member) == ARCHIVE_OK;
    for (char passed[BLOCK_BYTES]; read && in->at < offset;) {
        size_t size = (size_t)GN_MIN(offset - in->at, BLOCK_BYTES);
        read = read_data(in->archive, passed, size);
        in->at += (int64_t)size;
    }
    return read;
}

static bool read_member(gn_source *source, const gn_entry *entry, int64_t offset, void *bytes,
                        size_t size, gn_error *err)
{
    stream *in = source->reader;
    if (in && in->head && offset < (int64_t)in->head_size) {
        size_t known = GN_MIN(size, in->head_size - (size_t)offset);
        bytes = mempcpy(bytes, in->head + offset, known);
        offset += (int64_t)known;
        size -= known;
    }
    if (size == 0)
        return true;
    bool read = go_to(source, entry->where.member, offset);
    in = source->reader;
    in->at = offset + (int64_t)size;
    /* Only a read past the end checks the member's CRC. */
    char more = 0;
    if (read && read_data(in->archive, bytes, size) &&
        (in->at < entry->where.bytes || archive_read_data(in->archive, &more, 1) == 0))
        return true;
    gn_fail(err, "the archive is damaged there (%s)", reason(in->archive));
    if (!in->head)
        close_stream(source); /* it may be unable to go on */
    return false;
}

/* With forward slashes, and without empty parts, ".", and ".." that follows a folder. */
static char *tidy_name(const char *folder, const char *name)
{
    char *joined = gn_format("%s/%s", folder, name), *tidy = GN_NEW(char, strlen(joined) + 2);
    char *end = tidy, *floor = tidy, *rest = NULL;
    for (char *part = strtok_r(joined, "/\\", &rest); part; part = strtok_r(NULL, "/\\", &rest)) {
        bool up = strcmp(part, "..") == 0;
        if (up && end > floor) {
            for (end--; end > floor && end[-1] != '/';)
                end--;
        } else if (strcmp(part, ".") != 0) {
            end = stpcpy(stpcpy(end, part), "/");
            floor = up ? end : floor;
        }
    }
    end[end > tidy ? -1 : 0] = '\0';
    free(joined);
    return tidy;
}

typedef struct {
    char *name, *target;
} link_member;

typedef struct {
    gn_source *source;
    GN_LIST(link_member) links;
    int64_t expanded, limit;
    int64_t modified; /* of the archive */
    char *head;
} listing;

static void note_link(listing *l, const char *name, struct archive_entry *member)
{
    const char *hard = archive_entry_hardlink(member), *soft = archive_entry_symlink(member);
    char *beside = gn_format("%s/..", name);
    GN_PUSH(l->links, (link_member){gn_strdup(name), hard ? tidy_name("", hard)
                                                          : tidy_name(beside, soft ? soft : "")});
    free(beside);
}

/* A link becomes a second entry with its target's place. */
static void resolve_links(listing *l)
{
    gn_source *source = l->source;
    json_t *known = json_object();
    for (int i = 0; l->links.count > 0 && i < source->entries.count; i++)
        json_object_set_new_nocheck(known, source->entries.at[i].name, json_integer(i));
    GN_EACH (link, l->links) {
        const json_t *target = json_object_get(known, link->target);
        if (target) {
            gn_entry entry = source->entries.at[json_integer_value(target)];
            entry.name = gn_strdup(link->name);
            GN_PUSH(source->entries, entry);
        } else {
            gn_source_consider(source, (gn_entry){link->name, .where.member = -1}, NULL, 0);
        }
        free(link->name);
        free(link->target);
    }
    json_decref(known);
    free(l->links.at);
}

static void list_file(listing *l, gn_entry entry, gn_error *err)
{
    stream *in = l->source->reader;
    size_t size = GN_MIN((size_t)entry.size, GN_HEAD_BYTES);
    gn_error later = {0}; /* a damaged member is named when it is read in full */
    if (!read_data(in->archive, l->head, size)) {
        const char *why = reason(in->archive);
        if (strstr(why, "Unsupported ZIP compression"))
            gn_fail(err,
                    "%s is compressed with a method that cannot be read: %s. Unpack it, as with "
                    "`unzip` or `7z x`, and pack the folder.",
                    l->source->path, strstr(why, "deflation-64") ? "Deflate64" : why);
        size = 0;
    }
    in->head = l->head;
    in->head_size = size;
    in->at = (int64_t)size;
    gn_image_probe(l->head, size, &entry.header, &later);
    gn_source_consider(l->source, entry, l->head, size);
}

static void list_member(listing *l, struct archive_entry *member, gn_error *err)
{
    const stream *in = l->source->reader;
    const char *path = l->source->path, *stored = archive_entry_pathname(member);
    char *name = tidy_name("", stored ? stored : "");
    int64_t size = archive_entry_size(member);
    mode_t type = archive_entry_filetype(member);
    if (size < 0 || size > l->limit - l->expanded)
        gn_fail(err,
                "%s expands to more than %s at %s, and the limit is %d times an archive's "
                "size. If it is sound, unpack it and pack the folder.",
                path, gn_bytes_text(l->limit).s, name, MOST_EXPANSION);
    else if (archive_entry_is_encrypted(member))
        gn_fail(err, "%s is protected by a password. Unpack it and pack the folder.", path);
    else if (!stored)
        gn_fail(err, "%s holds a name that cannot be read. Unpack it and pack the folder.", path);
    l->expanded += gn_failed(err) ? 0 : size + TAR_BLOCK;

    bool wanted = !gn_failed(err) && type != AE_IFDIR && !gn_is_clutter(name);
    if (wanted && (type == AE_IFLNK || archive_entry_hardlink(member)))
        note_link(l, name, member);
    else if (wanted)
        list_file(l,
                  (gn_entry){.name = name,
                             .size = size,
                             /* NumPy gives every member the same date. */
                             .modified = gn_ends_with(name, ".npy") ? l->modified
                                                                    : archive_entry_mtime(member),
                             .where.member = in->next - 1},
                  err);
    free(name);
}

static void list_members(listing *l, gn_error *err)
{
    stream *in = l->source->reader;
    struct archive_entry *member = NULL;
    int status = ARCHIVE_OK;
    while (!gn_failed(err) && (status = next_header(in, &member)) == ARCHIVE_OK)
        list_member(l, member, err);
    /* libarchive takes a tar that stops between two members for a whole one. */
    bool is_tar = (archive_format(in->archive) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR;
    if (status != ARCHIVE_EOF ||
        (is_tar && archive_filter_bytes(in->archive, 0) <
                       archive_read_header_position(in->archive) + TAR_BLOCK))
        gn_fail(err, "%s is cut short or damaged (%s). Download or copy it again.", l->source->path,
                reason(in->archive));
}

static bool list(gn_source *source, gn_error *err)
{
    struct stat info = {0};
    stat(source->path, &info);
    listing l = {source, .limit = GN_MAX(info.st_size * MOST_EXPANSION, FREE_EXPANSION),
                 .modified = info.st_mtim.tv_sec * 1000000 + info.st_mtim.tv_nsec / 1000,
                 .head = GN_NEW(char, GN_HEAD_BYTES)};
    /* Names come in the locale's encoding, and ours is otherwise ASCII. */
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0), before = uselocale(utf8);
    if (open_stream(source))
        list_members(&l, err);
    else
        gn_fail(err,
                "%s is cut short, or is no folder, zip, tar, picture, NumPy, IDX or HDF5 file.",
                source->path);
    close_stream(source);
    uselocale(before);
    if (utf8)
        freelocale(utf8);
    resolve_links(&l);
    free(l.head);
    return !gn_failed(err);
}

const gn_source_kind gn_archive_source = {list, read_member, close_stream};
