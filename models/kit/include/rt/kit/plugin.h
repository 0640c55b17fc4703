/* The entry point of a model plugin that links to the kit, librt-kit. */
#ifndef RT_KIT_PLUGIN_H
#define RT_KIT_PLUGIN_H

#include "rt/plugin.h"

void kit_use_host(const rt_host *host);

/* In place of RT_PLUGIN. `family` points to an rt_family. */
#define KIT_PLUGIN(name, summary, family)                                                          \
    RT_PLUGIN_WITH(kit_use_host(host), RT_PLUGIN_MODEL, name, summary, family)

#endif
