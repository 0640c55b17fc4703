/* Records that a job passes over. The first are reported and all are counted, and only `--strict`
 * or a job with nothing left makes that an error. */
#ifndef RT_KIT_SKIPS_H
#define RT_KIT_SKIPS_H

#include "formats/rule_set.h"
#include "rt/family.h"

typedef struct skips {
    const rt_observer *observer;
    bool strict;
    bool muted; /* while input that has been reported on is read again */
    uint64_t count;
    char first[512]; /* the reason for the first */
    rule_set *rules; /* by which the input is read; or NULL */
} skips;

/* A task that may skip lists this among its options. */
extern const rt_option skips_strict;

skips skips_for(const rt_job *job, const char *task);

/* The text names the record and gives the reason. */
RT_PRINTF(3, 4) rt_status skips_add(skips *skipped, rt_error *error, const char *format, ...);

/* Sums up a job in which `used` records of `source` were not skipped. `unit` is a plural. If
 * none is left, the error gives the first reason, since a refused job's warnings may not be shown.
 */
rt_status skips_conclude(const skips *skipped, uint64_t used, const char *unit, const char *source,
                         rt_error *error);

#endif
