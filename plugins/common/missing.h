#ifndef RT_PLUGINS_MISSING_H
#define RT_PLUGINS_MISSING_H

#include "rt/status.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

/* After dlopen or dlsym has failed. The loader's own words are added unless the file is just
 * absent. */
static inline rt_status fail_missing(const char *what, const char *file, rt_error *error) {
    const char *reason = dlerror();
    const bool is_absent = reason == NULL || (strncmp(reason, file, strlen(file)) == 0 &&
                                              strstr(reason, "No such file") != NULL);
    return is_absent ? RT_FAIL(error, RT_ERROR_UNAVAILABLE, "this machine has no %s", what)
                     : RT_FAIL(error, RT_ERROR_UNAVAILABLE,
                               "this machine has no %s that loads (%s)", what, reason);
}

#endif
