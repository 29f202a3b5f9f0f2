/* worker.h: a job on a thread of its own. */
#ifndef GN_BASE_WORKER_H
#define GN_BASE_WORKER_H

typedef struct gn_worker gn_worker;

/* Runs job(context) once. */
gn_worker *gn_worker_start(void (*job)(void *), void *context);

/* Runs job(context) again and again, each time after a pause of `seconds`. */
gn_worker *gn_worker_repeat(void (*job)(void *), void *context, double seconds);

/* Cuts a pause short, waits for a running job, and frees the worker. Accepts NULL. */
void gn_worker_finish(gn_worker *worker);

#endif
