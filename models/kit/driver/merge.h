/* rt merge: joins the shards of one file of a job, by their provenance files. */
#ifndef RT_KIT_MERGE_H
#define RT_KIT_MERGE_H

#include "formats/buffer.h"
#include "rt/family.h"

/* A family's own format whose pieces cannot just follow each other. `combine` gets them checked and
 * in order. */
typedef struct merge_format {
    const char *name; /* as in driver_file; NULL ends a list */
    rt_status (*combine)(const char *const *pieces, size_t count, buffer *whole, rt_error *error);
} merge_format;

/* For rt_family.merge. It joins text, folders and every format of the kit's. */
rt_status merge_plain(const rt_merge_request *request, bool *is_own, rt_error *error);

/* The same with further formats */
rt_status merge_with(const merge_format *formats, const rt_merge_request *request, bool *is_own,
                     rt_error *error);

#endif
