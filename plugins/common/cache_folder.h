/* Where a backend keeps what it can make again. */
#ifndef RT_PLUGINS_CACHE_FOLDER_H
#define RT_PLUGINS_CACHE_FOLDER_H

#include "rt/config.h"

/* The path of a file in the folder that an option with the words "auto|none" names, in new memory.
 * `auto` is rt in the user's cache folder. NULL if there is none, or no memory. */
char *cache_folder_path(rt_setting folder, const char *name);

/* Makes the folders on the way to the file, as far as it can. */
void cache_folder_make(const char *path);

#endif
