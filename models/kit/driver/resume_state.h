/* What a job needs to go on, beside its first spool as NAME.rt-spool.state: a line of JSON, each
 * file's tail, the task's summary, and a CRC-32 of all that. */
#ifndef RT_KIT_RESUME_STATE_H
#define RT_KIT_RESUME_STATE_H

#include "driver/driver.h"
#include "driver/receipt.h"

#include <sys/types.h>

#define STATE_SUFFIX ".state"

typedef struct resume_state {
    account of;
    bool is_complete;    /* the spools are sealed, and have only to become the outputs */
    uint64_t text_bytes; /* of the first file, before compression; 0 if that is not known */
    size_t file_count;
    file_facts files[DRIVER_MOST_FILES]; /* their sizes and checksums are the spools' */
    rt_source tails[DRIVER_MOST_FILES];
    rt_source summary;
} resume_state;

/* The tails and the summary point into `data`. Free made->of whatever happens. */
rt_status resume_state_parse(const void *data, size_t size, resume_state *made, rt_error *error);

/* The same from a file, which it loads into `content`. */
rt_status resume_state_read(const char *path, buffer *content, resume_state *made, bool *exists,
                            rt_error *error);
rt_status resume_state_write(const char *path, const resume_state *from, mode_t most,
                             rt_error *error);

/* Where the state of a job with this first file is; in new memory. */
rt_status resume_state_name(const char *path, spool_assembly assembly, char **name,
                            rt_error *error);

#endif
