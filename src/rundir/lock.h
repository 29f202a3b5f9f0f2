/* lock.h: one trainer to a folder, even after kill -9 and on mounts where flock is missing or
 * reaches no other node.
 *
 * The file .lock names its owner, who rewrites it every second. An owner on this machine holds an
 * flock too, which dies with it. One elsewhere counts as dead once the file has stopped changing.
 */
#ifndef GN_RUNDIR_LOCK_H
#define GN_RUNDIR_LOCK_H

#include "base/error.h"

typedef struct gn_lock gn_lock;

/* May wait some seconds to learn whether an earlier owner is dead. NULL on failure. A process that
 * loses its lock, having been frozen for that long, ends itself. */
gn_lock *gn_lock_take(const char *folder, gn_error *err);

/* Accepts NULL. */
void gn_lock_release(gn_lock *lock);

#endif
