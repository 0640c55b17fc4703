/* The kit calls rt as a plugin does, through the table that the first family passes on. */
#include "rt/kit/plugin.h"

static const rt_host *rt_plugin_host;
RT_HOST_FUNCTIONS(RT_HOST_FORWARD)

__attribute__((visibility("default"))) void kit_use_host(const rt_host *host) {
    if (rt_plugin_host != host) {
        rt_plugin_host = host;
    }
}
