#include "library/guard.h"

#include <omp.h>

#include "base/host.h"

_Thread_local gn_guard gn_thread_guard;

static void say(const char *line)
{
    const ganglion_settings *settings = &gn_thread_guard.network->settings;
    if (settings->log)
        settings->log(settings->log_context, line);
}

/* What the call had allocated is lost. No jump may leave a parallel region, so kernels neither
 * allocate nor fail inside one. */
static void fault(const char *message)
{
    gn_guard *guard = &gn_thread_guard;
    if (omp_get_level() != guard->host_level)
        return;
    guard->network->broken = true;
    gn_fail(&guard->err, "%s", message);
    longjmp(guard->way_out, 1);
}

void gn_guard_enter(ganglion_network *network)
{
    gn_guard *guard = &gn_thread_guard;
    guard->err.status = GN_EXIT_DONE;
    guard->err.message[0] = '\0';
    guard->network = network && network->hosted ? network : NULL;
    if (!guard->network)
        return;
    gn_thread_host = (gn_host){say, fault};
    guard->own_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    guard->host_locale = uselocale(guard->own_locale);
    guard->host_level = omp_get_level();
    guard->host_threads = omp_get_max_threads();
    if (network->model && network->model->device && !network->model->device->target.gpu)
        omp_set_num_threads(network->model->device->target.threads);
}

ganglion_status gn_guard_leave(void)
{
    gn_guard *guard = &gn_thread_guard;
    if (guard->network) {
        omp_set_num_threads(guard->host_threads);
        uselocale(guard->host_locale);
        if (guard->own_locale)
            freelocale(guard->own_locale);
        gn_thread_host = (gn_host){0};
    }
    return guard->err.status == GN_EXIT_USAGE ? GANGLION_MISUSE
           : gn_failed(&guard->err)           ? GANGLION_FAILED
                                              : GANGLION_OK;
}

bool gn_network_ok(ganglion_status status, gn_error *err)
{
    if (status != GANGLION_OK)
        gn_error_set(err, gn_thread_guard.err.status, "%s", gn_thread_guard.err.message);
    return status == GANGLION_OK;
}
