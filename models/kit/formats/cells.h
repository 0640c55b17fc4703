/* What a table's cell holds: a number, or a spreadsheet's error. */
#ifndef RT_KIT_CELLS_H
#define RT_KIT_CELLS_H

#include <stdbool.h>

/* Reads a finite decimal number. It takes a percent sign, and a decimal comma where that can be
 * nothing else. It refuses "1,234", and "1.234" where the table's separator is ';', which may each
 * be a thousand times what they seem. */
bool cells_number(const char *cell, char separator, double *number);

/* Whether the cell is like 1,234 or 1.234 with this mark, which may part thousands or decimals. */
bool cells_may_be_grouped(const char *cell, char mark);

/* Whether it is like #N/A, #DIV/0! or #NAME?, in any language. */
bool cells_is_error(const char *cell);

#endif
