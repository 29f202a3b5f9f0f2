/* files.h: whole files and folders. Messages name the path and the system's reason. */
#ifndef GN_BASE_FILES_H
#define GN_BASE_FILES_H

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

bool gn_path_exists(const char *path);
bool gn_is_folder(const char *path);
bool gn_is_plain_file(const char *path); /* and no symbolic link to one */

/* The folder that holds `path`, "." if it names none. The caller frees it. */
char *gn_parent_folder(const char *path);

/* `path`, or the nearest of its parents that exists. The caller frees it. */
char *gn_nearest_existing(const char *path);

/* Creates `path` and its parents where missing, and checks that files can be made in it. */
bool gn_make_folder(const char *path, gn_error *err);

/* Removes the files in `folder` whose names match the shell pattern, which may use @(a|b). */
void gn_remove_files(const char *folder, const char *pattern);

/* Of the names in `folder` that match such a pattern and lead to a file, the last in order; or "".
 */
gn_text gn_find_file(const char *folder, const char *pattern);

/* The file's bytes followed by a zero byte, or NULL. The caller frees them. */
void *gn_read_file(const char *path, size_t *size, gn_error *err);

/* Reads or writes all `size` bytes at `offset`. False with errno set; a short file gives EIO. */
bool gn_read_at(int fd, void *bytes, size_t size, int64_t offset);
bool gn_write_at(int fd, const void *bytes, size_t size, int64_t offset);

/* Replaces `path` atomically: a failure leaves the old file, or none, and no partial one. */
bool gn_write_file(const char *path, const void *bytes, size_t size, gn_error *err);

/* Syncs `temporary`, renames it to `path` and syncs the folder, so it survives a power cut. */
bool gn_commit_file(const char *temporary, const char *path, gn_error *err);

#endif
