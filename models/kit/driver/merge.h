/* rt merge: joins the shards of one file of a job, by their receipts. */
#ifndef RT_KIT_MERGE_H
#define RT_KIT_MERGE_H

#include "formats/buffer.h"
#include "rt/family.h"

/* A format whose pieces cannot just follow each other. It has one of the two functions, which get
 * the pieces checked and in order. */
typedef struct merge_format {
    const char *name; /* as in driver_file; NULL ends a list */
    rt_status (*combine)(const char *const *pieces, size_t count, buffer *whole, rt_error *error);
    rt_status (*assemble)(const char *const *pieces, size_t count, const char *path,
                          const rt_observer *observer, rt_error *error);
} merge_format;

/* For rt_family.merge, in a family that writes only text and folders. */
rt_status merge_plain(const rt_merge_request *request, bool *is_own, rt_error *error);

/* The same with further formats */
rt_status merge_with(const merge_format *formats, const rt_merge_request *request, bool *is_own,
                     rt_error *error);

#endif
