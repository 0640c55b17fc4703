/* Which files a model was read from, so that no output replaces one. */
#ifndef RT_CHECKPOINT_ORIGINS_H
#define RT_CHECKPOINT_ORIGINS_H

#include "base/support.h"

#include <sys/stat.h>

typedef LIST(struct stat) origins;

/* A file that is not there is left out. */
rt_status origins_add(origins *files, const char *path, rt_error *error);

bool origins_have(const origins *files, const char *path);

#endif
