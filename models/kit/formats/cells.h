/* What a table's cell holds: a number, a spreadsheet's error, or a column's name. */
#ifndef RT_KIT_CELLS_H
#define RT_KIT_CELLS_H

#include <stdbool.h>
#include <stdint.h>

/* Reads a finite decimal number. It takes a percent sign, and a decimal comma where that can be
 * nothing else. It refuses "1,234", and "1.234" where the table's separator is ';', which may each
 * be a thousand times what they seem. */
bool cells_number(const char *cell, char separator, double *number);

/* Whether the cell is like 1,234 or 1.234 with this mark, which could be a thousands separator or a
 * decimal point. */
bool cells_may_be_grouped(const char *cell, char mark);

/* Whether it is like #N/A, #DIV/0! or #NAME?, in any language. */
bool cells_is_error(const char *cell);

/* As in `Length (bp)`, `length_nt`, `GC [%]` and `percent GC` */
typedef enum heading_unit { UNIT_NONE, UNIT_BASES, UNIT_PERCENT } heading_unit;

enum { NO_RANK = INT32_MAX };

typedef struct heading_match {
    int32_t rank; /* from 0, which is best; NO_RANK if it has none of the names */
    heading_unit unit;
    bool is_loose; /* the name has a '*' */
} heading_match;

/* Whether a column's heading is one of the names that a task knows. Only letters and digits count,
 * in either case, so `GC content`, `gc-content` and `gcContent` are one name. Between `names`, '|'
 * means "or else" and '=' "or just as well". A '*' stands for any text. */
heading_match heading_find(const char *heading, const char *names);

/* The rank that rt 0.1.0 gave it. It took a blank for '_', and knew no units and no other spelling.
 * A name may have a '*' only at both ends. */
int32_t heading_first_rank(const char *heading, const char *names);

#endif
