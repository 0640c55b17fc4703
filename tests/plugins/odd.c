/* Backends made from the real CPU plugin by taking things away. NAME says which:
 *
 *   plain     primitives only, in a table that ends early; f32 only, small buffers
 *   software  the same, ranked as a software device
 *   weights   everything but an int8 cache
 *   cache     everything but int8 and int4 weights
 *   absent    finds no device
 *   stuck     finds a fast device and cannot open it
 *   hollow    lacks a required function
 *   future    was built for the next major ABI
 */
#include "rt/plugin.h"

#include <dlfcn.h>

static rt_backend real, table;

static bool is(const char *name) { return strcmp(NAME, name) == 0; }

static bool is_whole(void) { return is("weights") || is("cache"); }

static rt_status describe(const rt_device_request *request, rt_device_info *info, rt_error *error) {
    if (is("absent")) {
        return RT_FAIL(error, RT_ERROR_UNAVAILABLE, "no driver is installed");
    }
    RT_TRY(real.describe(request, info, error));
    if (is_whole()) {
        info->rank = RT_RANK_SOFTWARE;
        info->precisions = is("cache") ? 1U << RT_PRECISION_BF16 : info->precisions;
        info->cache_precisions = is("cache") ? info->cache_precisions : 0;
        return RT_OK;
    }
    info->rank = is("software") ? RT_RANK_SOFTWARE : is("stuck") ? RT_RANK_NATIVE : RT_RANK_CPU + 1;
    info->precisions = info->cache_precisions = 0;
    info->largest_buffer = 900000;
    return RT_OK;
}

static rt_status open_device(const rt_device_request *request, rt_context **context,
                             rt_error *error) {
    return is("stuck") ? RT_FAIL(error, RT_ERROR_UNAVAILABLE, "the device is busy")
                       : real.open(request, context, error);
}

const rt_plugin *rt_plugin_query(const rt_host *host) {
    static rt_plugin plugin;
    const rt_plugin *(*query)(const rt_host *);
    void *symbol = dlsym(dlopen(CPU_PLUGIN, RTLD_NOW | RTLD_LOCAL), "rt_plugin_query");
    memcpy(&query, &symbol, sizeof query);
    plugin = *query(host);
    table = real = *(const rt_backend *)plugin.table;
    if (!is_whole()) {
        table.size = offsetof(rt_backend, packed_bytes);
        table.accepts = NULL;
    }
    table.describe = describe;
    table.open = open_device;
    table.run = is("hollow") ? NULL : real.run;
    plugin.abi_major += is("future");
    plugin.name = NAME;
    plugin.table = &table;
    return &plugin;
}
