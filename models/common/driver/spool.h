/* Where a task's results go. A file is written as NAME.rt-spool and takes its final name only when
 * whole. A name that ends in .gz or .bgz gets BGZF, which any gzip reader opens. */
#ifndef RT_COMMON_SPOOL_H
#define RT_COMMON_SPOOL_H

#include "rt/observer.h"

typedef struct spool spool;

/* Makes the output at `path` from what was written, which it reads from `written`. */
typedef rt_status spool_assembler(void *context, FILE *written, const char *path, rt_error *error);

/* With no assembler, what is written is the output. */
typedef struct spool_assembly {
    spool_assembler *assemble;
    void *context;
    const char
        *tag; /* part of the spool's name, so that several jobs can share a folder; or NULL */
} spool_assembly;

/* With no path, or "-", the results go to the observer. A device or a pipe is written directly. */
rt_status spool_open(const char *path, const rt_observer *observer, spool_assembly assembly,
                     spool **output, rt_error *error);
rt_status spool_write(spool *output, const void *data, size_t size, rt_error *error);

/* Puts the file on disk and gives it its name. */
rt_status spool_finish(spool *output, rt_error *error);

/* Removes the spool, unless it has become the output. */
void spool_close(spool *output);

/* Fails if writing to `path` would replace the file `input`. Either may be NULL. */
rt_status spool_check_input(const char *path, const char *input, rt_error *error);

/* Whether the name ends in `suffix`, in either case, before any .gz or .bgz. `path` may be NULL. */
bool spool_has_suffix(const char *path, const char *suffix);

#endif
