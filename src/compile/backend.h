/* backend.h: a device, as a table of functions. One thread makes all calls.
 *
 * Work is queued in order and may still be running when a call returns. A fault after start-up
 * cannot be recovered from, so calls without a gn_error report it through gn_cluster.fatal. */
#ifndef GN_COMPILE_BACKEND_H
#define GN_COMPILE_BACKEND_H

#include <stddef.h>

#include "base/error.h"
#include "compile/target.h"
#include "compile/variant.h"

/* The other ranks. Exchanges are collective, and take host memory. */
typedef struct {
    int rank, ranks, local_rank, local_ranks;
    void *context;
    bool (*agree)(void *context, gn_error *err);
    void (*broadcast)(void *context, void *bytes, size_t size); /* from rank 0 */
    void (*gather)(void *context, const void *mine, size_t size, void *all);

    /* A collective op on `count` floats: a rank's part, or for an all-reduce the whole. One in
     * the background is in place, advances in `progress` and is finished by `join`. */
    void (*exchange)(void *context, gn_op op, const float *in, float *out, int64_t count,
                     bool background);
    void (*progress)(void *context);
    void (*join)(void *context);

    /* Starts to send or receive a part of an exchange among bands. `settle` waits for all such. */
    void (*post)(void *context, int peer, bool sends, void *bytes, int64_t size);
    void (*settle)(void *context);

    /* Around a library's call that may block for ever. Should it, the job ends with `advice`.
     * Both texts are literals. */
    void (*begin_wait)(void *context, const char *phase, const char *advice);
    void (*end_wait)(void *context);

    /* Prints the message from this rank and ends the whole job. */
    void (*fatal)(void *context, const char *message);
    void (*warn)(void *context, const char *message);
} gn_cluster;

typedef struct {
    gn_cluster cluster;
    gn_precision precision;
    bool precision_chosen; /* else a card without bf16 stays in float32 */
    bool tf32;             /* in the float32 layers of a 16-bit precision too */
    int threads;
    bool graphs;          /* replay programs as CUDA Graphs */
    bool overlap;         /* let background collectives run beside kernels */
    double stall_seconds; /* longest wait for the device */
} gn_backend_request;

typedef struct {
    gn_target target;
    int64_t free_bytes;               /* on a GPU; the runtime works out a CPU's */
    int64_t driver_bytes, nccl_bytes; /* in use on a GPU before NCCL's start, and by that */
    char description[192];
} gn_backend_info;

/* A kernel with its addresses. Operands of maps and collectives are aligned to their element, all
 * others to 16 bytes, and scratch to 256. An output that is not wanted is NULL. */
typedef struct {
    int kernel;
    void *in[GN_MAX_INPUTS], *out[GN_MAX_OUTPUTS], *scratch;
    bool joins; /* it may run at the same time as those before, back to one that does not join */
    int variant;
} gn_launch;

typedef struct {
    double seconds;
    bool interpreted; /* a GPU had no compiled code for this map */
} gn_launch_profile;

typedef struct gn_executable gn_executable;

typedef struct {
    /* Collective. If any rank fails, every rank returns NULL with the same message. */
    gn_backend_state *(*open)(const gn_backend_request *request, gn_backend_info *info,
                              gn_error *err);
    void (*close)(gn_backend_state *state);

    /* The rank's one block, zeroed and aligned to 256 bytes. A second call replaces the first. */
    void *(*allocate)(gn_backend_state *state, int64_t bytes, gn_error *err);

    /* Both arrays are borrowed until `unload`. Many launches may share a kernel. */
    gn_executable *(*load)(gn_backend_state *state, const char *name, const gn_kernel *kernels,
                           int kernel_count, const gn_launch *launches, int launch_count,
                           gn_error *err);
    void (*unload)(gn_backend_state *state, gn_executable *executable);

    /* Collective where the launches hold a collective. `profile` runs them one by one, waits,
     * and adds each launch's time to its entry. */
    void (*run)(gn_backend_state *state, gn_executable *executable);
    void (*profile)(gn_backend_state *state, gn_executable *executable, gn_launch_profile *entries);

    /* The host's memory is free for reuse on return. `upload` does not wait for earlier work
     * unless the host is far ahead; `download` does. */
    void (*upload)(gn_backend_state *state, void *to, const void *from, size_t bytes);
    void (*download)(gn_backend_state *state, void *to, const void *from, size_t bytes);
    void (*wait)(gn_backend_state *state);

    /* Marks the work so far, and waits for the mark before. NULL where work is never queued. */
    void (*pace)(gn_backend_state *state);

    /* Time so far in which the device did nothing but wait for collectives. */
    double (*comm_seconds)(gn_backend_state *state);

    /* All that is in use on a GPU, the driver's and the libraries' share included. NULL on a CPU.
     */
    int64_t (*used_bytes)(gn_backend_state *state);

    const gn_variants *variants; /* NULL on a CPU */
} gn_backend;

#endif
