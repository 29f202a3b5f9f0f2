/* source_lmdb.c: an LMDB database whose values are picture files, as LSUN's are. Members are
 * numbered in the order of their keys. */
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "data-tools/source_kind.h"

bool gn_is_lmdb_file(const char *path)
{
    enum { MAGIC_AT = 16 };
    uint32_t magic = 0;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    bool is = fd >= 0 && gn_read_at(fd, &magic, sizeof magic, MAGIC_AT) && magic == 0xbeefc0de;
    if (fd >= 0)
        close(fd);
    return is;
}

#ifdef GN_HAVE_LMDB
#include <lmdb.h>

/* The library maps the file, and pages that were read count as ours until it is opened anew. */
enum { MOST_TOUCHED = 8 << 20, READ_AROUND = 64 << 10 };

typedef struct {
    MDB_env *file;
    MDB_txn *view;
    MDB_cursor *cursor;
    MDB_val key, value;
    int member; /* at the cursor; -1 before the first */
    size_t touched;
    int64_t bytes, modified; /* of the file */
} database;

static void close_file(database *db)
{
    if (db->cursor)
        mdb_cursor_close(db->cursor);
    if (db->view)
        mdb_txn_abort(db->view);
    if (db->file)
        mdb_env_close(db->file);
    *db = (database){.member = -1};
}

static void close_database(gn_source *source)
{
    close_file(source->reader);
    free(source->reader);
    source->reader = NULL;
}

/* Returns the library's status. It would crash on a file that is cut short. */
static int open_file(const char *path, database *db)
{
    struct stat file = {0};
    MDB_envinfo info = {0};
    MDB_stat pages = {0};
    MDB_dbi table = 0;
    stat(path, &file);
    *db = (database){.member = -1, .bytes = file.st_size, .modified = file.st_mtime};
    int status = mdb_env_create(&db->file);
    /* Writers ask for terabytes of room, which a limit on address space may deny. */
    status = status ? status : mdb_env_set_mapsize(db->file, (size_t)file.st_size);
    status =
        status ? status : mdb_env_open(db->file, path, MDB_RDONLY | MDB_NOLOCK | MDB_NOSUBDIR, 0);
    if (status != 0)
        return status;
    mdb_env_info(db->file, &info);
    mdb_env_stat(db->file, &pages);
    if (info.me_last_pgno >= (size_t)file.st_size / GN_MAX(pages.ms_psize, 1))
        return MDB_PAGE_NOTFOUND;
    status = mdb_txn_begin(db->file, NULL, MDB_RDONLY, &db->view);
    status = status ? status : mdb_dbi_open(db->view, NULL, 0, &table);
    return status ? status : mdb_cursor_open(db->view, table, &db->cursor);
}

static int reopen(const char *path, database *db)
{
    int member = db->member;
    MDB_val key = {db->key.mv_size, gn_clone(db->key.mv_data, db->key.mv_size)};
    close_file(db);
    int status = open_file(path, db);
    db->key = key;
    db->member = member;
    status = status ? status : mdb_cursor_get(db->cursor, &db->key, &db->value, MDB_SET_KEY);
    free(key.mv_data);
    return status;
}

static int go_to(gn_source *source, int member)
{
    database *db = source->reader;
    int status = 0;
    if (db && db->member > member)
        close_database(source);
    if (!source->reader) {
        db = source->reader = GN_NEW(database, 1);
        status = open_file(source->path, db);
    }
    while (status == 0 && db->member < member) {
        status = db->touched > MOST_TOUCHED ? reopen(source->path, db) : 0;
        status = status ? status : mdb_cursor_get(db->cursor, &db->key, &db->value, MDB_NEXT);
        db->member++;
        db->touched += GN_MIN(db->value.mv_size + db->key.mv_size, READ_AROUND);
    }
    if (status == 0 && db->value.mv_size > (size_t)db->bytes)
        status = MDB_CORRUPTED;
    if (status != 0)
        close_database(source);
    return status;
}

static bool read_value(gn_source *source, const gn_entry *entry, int64_t offset, void *bytes,
                       size_t size, gn_error *err)
{
    int status = go_to(source, entry->where.member);
    database *db = source->reader;
    if (status != 0 || db->value.mv_size != (size_t)entry->where.bytes)
        return gn_fail(err, "the database is damaged there, or has changed");
    memcpy(bytes, (const char *)db->value.mv_data + offset, size);
    db->touched += size;
    return true;
}

static bool list(gn_source *source, gn_error *err)
{
    int status = 0;
    for (int member = 0; (status = go_to(source, member)) == 0; member++) {
        const database *db = source->reader;
        gn_text name = gn_textf("%08d", member);
        gn_entry entry = {.name = name.s,
                          .size = (int64_t)db->value.mv_size,
                          .modified = db->modified,
                          .where.member = member};
        gn_image_probe(db->value.mv_data, db->value.mv_size, &entry.header, &(gn_error){0});
        gn_source_consider(source, entry, db->value.mv_data, db->value.mv_size);
    }
    return status == MDB_NOTFOUND ||
           gn_fail(err, "%s is cut short or damaged (%s). Download or copy it again.", source->path,
                   mdb_strerror(status));
}

const gn_source_kind gn_lmdb_source = {list, read_value, close_database};

#else

static bool list(gn_source *source, gn_error *err)
{
    return gn_fail(err, "%s needs LMDB, which this build of Ganglion lacks (see docs/install.md).",
                   source->path);
}

const gn_source_kind gn_lmdb_source = {list};

#endif
