/* Where a task's results go. A file is written as NAME.rt-spool and takes its final name only when
 * whole. A name that ends in .gz or .bgz gets BGZF, which any gzip reader opens. */
#ifndef RT_COMMON_SPOOL_H
#define RT_COMMON_SPOOL_H

#include "rt/observer.h"

typedef struct spool spool;

/* With no path, or "-", the results go to the observer. A device or a pipe is written directly. */
rt_status spool_open(const char *path, const rt_observer *observer, spool **output,
                     rt_error *error);
rt_status spool_write(spool *output, const void *data, size_t size, rt_error *error);

/* Puts the file on disk and gives it its name. */
rt_status spool_finish(spool *output, rt_error *error);

/* Removes the spool if it was not finished. */
void spool_close(spool *output);

/* Whether writing to `path`, which may be NULL, would replace the file `input`. */
bool spool_would_replace(const char *path, const char *input);

/* Whether the name ends in `suffix`, in either case, before any .gz or .bgz. `path` may be NULL. */
bool spool_has_suffix(const char *path, const char *suffix);

#endif
