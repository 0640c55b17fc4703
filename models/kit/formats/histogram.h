/* A table of fragments' lengths: one a line, or each with its count or share.
 *
 * With no header, the first column has the lengths and any second one the counts. A header may name
 * them in any order, among others. The layouts of `uniq -c`, samtools, Picard, deepTools and
 * FinaleToolkit are known too.
 */
#ifndef RT_KIT_HISTOGRAM_H
#define RT_KIT_HISTOGRAM_H

#include "formats/rule_set.h"
#include "rt/observer.h"

#include <stdint.h>

/* Set the first three, and leave the rest zero. */
typedef struct histogram {
    int64_t most;
    double *weights; /* by length, with most + 1 places */
    rule_set *rules; /* or NULL */

    double inside, outside; /* the weights of the lengths in [1, most], and of the others */
    uint64_t outside_line;  /* of the first of those others */
    double first_outside;
} histogram;

/* Adds each length's weight. It fails if there is none at all. */
rt_status histogram_read(const char *path, histogram *found, const rt_observer *observer,
                         rt_error *error);

#endif
