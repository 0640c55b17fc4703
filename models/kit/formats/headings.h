/* Whether a column's heading is one of the names that a task knows. Only letters and digits count,
 * in either case, so `GC content`, `gc-content` and `gcContent` are one name. */
#ifndef RT_KIT_HEADINGS_H
#define RT_KIT_HEADINGS_H

#include <stdbool.h>
#include <stdint.h>

/* As in `Length (bp)`, `length_nt`, `GC [%]` and `percent GC` */
typedef enum heading_unit { UNIT_NONE, UNIT_BASES, UNIT_PERCENT } heading_unit;

enum { NO_RANK = INT32_MAX };

typedef struct heading_match {
    int32_t rank; /* from 0, which is best; NO_RANK if it has none of the names */
    heading_unit unit;
    bool is_loose; /* the name has a '*' */
} heading_match;

/* Between `names`, '|' means "or else" and '=' "or just as well". A '*' stands for any text. */
heading_match heading_find(const char *heading, const char *names);

/* The rank that rt 0.1.0 gave it. It took a blank for '_', and knew no units and no other spelling.
 * A name may have a '*' only at both ends. */
int32_t heading_first_rank(const char *heading, const char *names);

#endif
