/* draft.h: a file is written under a name of its writer's own, and renamed once whole. So two
 * writers to one name cannot mix, on any file system: the one that ends last wins. */
#ifndef GN_BASE_DRAFT_H
#define GN_BASE_DRAFT_H

/* Matches every draft, and nothing that a user would name. */
#define GN_ANY_DRAFT "*.draft-????????????.partial"

/* A fresh name beside `path`. The caller frees it. */
char *gn_draft_name(const char *path);

/* For a file that is large and long in the making. Removes the drafts of `path` whose writers
 * died, creates a new one and gives its name, which the caller frees. The draft counts as alive
 * while the returned descriptor is open, for reading and writing. -1 with errno set on failure. */
int gn_draft_create(const char *path, char **name);

#endif
