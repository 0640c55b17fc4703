/* Stands in for the backend at the path RT_PAUSE_IN, under its name, and stops the process with
 * SIGSTOP just before it runs a program for the RT_PAUSE_AT-th time. A test can then signal or
 * disturb a job at a known step. With RT_PAUSE_AT=0 it prints how many steps the job took. */
#include "rt/plugin.h"

#include <dlfcn.h>
#include <signal.h>

static rt_backend real, table;
static long steps, pause_at;

static rt_status run(rt_context *context, rt_executable *executable, rt_error *error) {
    if (++steps == pause_at) {
        raise(SIGSTOP);
    }
    return real.run(context, executable, error);
}

static void close_device(rt_context *context) {
    if (pause_at == 0) {
        fprintf(stderr, "took %ld steps\n", steps);
    }
    real.close(context);
}

const rt_plugin *rt_plugin_query(const rt_host *host) {
    static rt_plugin plugin;
    const char *path = getenv("RT_PAUSE_IN"), *step = getenv("RT_PAUSE_AT");
    if (path == NULL || step == NULL) {
        return NULL;
    }
    const rt_plugin *(*query)(const rt_host *);
    void *symbol = dlsym(dlopen(path, RTLD_NOW | RTLD_LOCAL), "rt_plugin_query");
    memcpy(&query, &symbol, sizeof query);
    pause_at = strtol(step, NULL, 10);
    plugin = *query(host);
    table = real = *(const rt_backend *)plugin.table;
    table.run = run;
    table.close = close_device;
    plugin.table = &table;
    return &plugin;
}
