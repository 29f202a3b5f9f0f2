/* team.h: threads that share the kernels of one program.
 *
 * A barrier after each kernel would make all wait for a thread that has lost its core to another
 * process. So there is none: the leader offers each thread a share, does its own, and then takes
 * back those that nobody has begun. A share's result does not depend on who runs it. */
#ifndef GN_CPU_TEAM_H
#define GN_CPU_TEAM_H

typedef struct gn_team gn_team;

/* Calls `lead` on this thread, with `threads` - 1 others standing by. */
void gn_team_run(int threads, void (*lead)(gn_team *team, void *context), void *context);

/* For the leader: runs shares [0, count), at most one for each thread, and waits for them. */
void gn_team_share(gn_team *team, int count, void (*run)(const void *context, int share),
                   const void *context);

#endif
