/* folder.h: a run's folder, with its lock, checkpoints, options.json, log.txt and stats.jsonl.
 *
 * Every rank makes every call. Rank 0 alone keeps the files, and failures reach all ranks. */
#ifndef GN_TRAIN_FOLDER_H
#define GN_TRAIN_FOLDER_H

#include "store/checkpoint.h"

typedef struct gn_folder gn_folder;

/* Collective. Creates the folder, takes its lock and clears what a killed run left half written.
 * `keep` is how many checkpoints stay. `comm` must outlive the result. NULL on failure. */
gn_folder *gn_folder_open(gn_comm *comm, const char *path, int keep, gn_error *err);

/* Waits for a pending checkpoint and gives up the lock. Removes the folder if it was made for a run
 * that never began. Accepts NULL. */
void gn_folder_close(gn_folder *folder);

/* Collective. Gives the newest sound checkpoint, verified, or NULL for a new run; the caller closes
 * it. Damaged ones are named. Fails if there are checkpoints and none is sound. */
bool gn_folder_newest(gn_folder *folder, gn_checkpoint **newest, gn_error *err);

/* Collective; call it once the flags are accepted. Opens log.txt, writes `options` to
 * options.json, and forgets what came after `images`: lines of stats.jsonl, damaged checkpoints. */
bool gn_folder_begin(gn_folder *folder, const json_t *options, int64_t images, gn_error *err);

/* Appends one object, which has the key "images", to stats.jsonl: wholly or, with a warning, not
 * at all. Add a tick's line before saving that tick's checkpoint. */
void gn_folder_add_stats(gn_folder *folder, const json_t *line);

/* Collective. Writes checkpoint-<images>.h5, after which `state` is free again. Beside training, a
 * thread then syncs, verifies and renames it, points latest.h5 (and best.h5, if `best`) at it,
 * and prunes. False after a failure, such as a full disk: that is a warning, the earlier
 * checkpoints stay, and training should go on. */
bool gn_folder_save(gn_folder *folder, int64_t images, gn_checkpoint_state state, bool best);

/* Collective. Waits for that thread. Fails if the last save, at either stage, did. */
bool gn_folder_wait(gn_folder *folder, gn_error *err);

/* The path of a file in the folder. The caller frees it. */
char *gn_folder_file(const gn_folder *folder, const char *name);

#endif
