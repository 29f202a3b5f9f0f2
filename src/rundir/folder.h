/* folder.h: a run's folder, with its lock, checkpoints, networks, options.json, log.txt and
 * stats.jsonl.
 *
 * Every rank makes every call. Rank 0 alone keeps the files, and failures reach all ranks. */
#ifndef GN_RUNDIR_FOLDER_H
#define GN_RUNDIR_FOLDER_H

#include "store/checkpoint.h"

typedef struct gn_folder gn_folder;

/* Collective. Creates the folder, takes its lock and clears what a killed run left half written.
 * With `read_only` it only checks that it could, and nothing may be begun or saved.
 * `comm` must outlive the result. NULL on failure. */
gn_folder *gn_folder_open(gn_comm *comm, const char *path, bool read_only, gn_error *err);

/* Waits for a pending checkpoint and gives up the lock. Removes the folder if it was made for a run
 * that never began. Accepts NULL. */
void gn_folder_close(gn_folder *folder);

/* Collective. Gives the newest sound checkpoint, verified, or NULL for a new run; the caller closes
 * it. Damaged ones are named. Fails if there are checkpoints and none is sound, or if a new run
 * would replace trained weights or, unless `force`, a file that no run wrote. */
bool gn_folder_newest(gn_folder *folder, bool force, gn_checkpoint **newest, gn_error *err);

/* How many of the newest files stay. 0 keeps all. */
typedef struct {
    int checkpoints, networks;
} gn_keep;

/* Collective; call it once the flags are accepted. Opens log.txt, writes `options` to options.json,
 * and sets aside what came after `images`. `best` is the images seen at the best snapshot, or -1.
 */
bool gn_folder_begin(gn_folder *folder, const json_t *options, gn_keep keep, int64_t images,
                     int64_t best, gn_error *err);

/* Appends one object, which has the key "images", to stats.jsonl: wholly or, with a warning, not
 * at all. Add a tick's line before saving that tick's checkpoint. */
void gn_folder_add_stats(gn_folder *folder, const json_t *line);

typedef enum { GN_NO_SNAPSHOT, GN_SNAPSHOT, GN_BEST_SNAPSHOT } gn_save_kind;

/* Collective. Writes checkpoint-<images>.h5, and for a snapshot network-<images>.h5, after which
 * `state` is free again. Beside training, a thread then syncs, verifies and renames them, points
 * latest.h5 and perhaps best.h5 at the checkpoint, and prunes. False after a failure, such as a
 * full disk: that is a warning, the earlier checkpoints stay, and training should go on. */
bool gn_folder_save(gn_folder *folder, int64_t images, gn_checkpoint_state state,
                    gn_save_kind kind);

/* Keeps best.h5, which is from `images`, as best-<images>.h5. */
void gn_folder_retire_best(gn_folder *folder, int64_t images);

/* Collective. Waits for that thread. Fails if the last save, at either stage, did. */
bool gn_folder_wait(gn_folder *folder, gn_error *err);

/* The path of a file in the folder. The caller frees it. */
char *gn_folder_file(const gn_folder *folder, const char *name);

/* Collective. Whether that file exists. */
bool gn_folder_has(const gn_folder *folder, const char *name);

#endif
