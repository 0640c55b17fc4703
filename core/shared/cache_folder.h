/* Where rt keeps what it can make again. */
#ifndef RT_SHARED_CACHE_FOLDER_H
#define RT_SHARED_CACHE_FOLDER_H

#include "rt/config.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* The path of a file in the folder that an option with the words "auto|none" names, in new memory.
 * `auto` is rt in the user's cache folder. NULL if there is none, or no memory. */
static inline char *cache_folder_path(rt_setting folder, const char *name) {
    const char *cache = secure_getenv("XDG_CACHE_HOME");
    const char *home = secure_getenv("HOME");
    const bool has_cache = cache != NULL && cache[0] == '/';
    const char *base = folder.word < 0 ? folder.text : has_cache ? cache : home;
    if (folder.word == 1 || base == NULL || base[0] == '\0') {
        return NULL;
    }
    const char *within = folder.word < 0 ? "" : has_cache ? "/rt" : "/.cache/rt";
    char *path;
    return asprintf(&path, "%s%s/%s", base, within, name) < 0 ? NULL : path;
}

/* Makes the folders on the way to the file, as far as it can. */
static inline void cache_folder_make(const char *path) {
    char folder[PATH_MAX];
    snprintf(folder, sizeof folder, "%s", path);
    for (char *slash = folder; (slash = strchr(slash + 1, '/')) != NULL; *slash = '/') {
        *slash = '\0';
        mkdir(folder, 0700);
    }
}

#endif
