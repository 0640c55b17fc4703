/* One line of a table, and the numbers in it. */
#ifndef RT_COMMON_CELLS_H
#define RT_COMMON_CELLS_H

#include <stdbool.h>
#include <stdint.h>

enum { MOST_CELLS = 64 };

typedef struct cells {
    const char *text[MOST_CELLS]; /* without quotes or blanks around them; "" past the last */
    int32_t count;                /* up to the last that is not empty */
    char separator;               /* a tab or ';' if the line has one, else ',', else ' ' */
} cells;

/* Cuts the line up in place, without any comment. Cells past MOST_CELLS are left off. */
cells cells_split(char *line);

/* Reads a finite decimal number. It takes a percent sign, and a decimal comma where that can be
 * nothing else. It refuses "1,234", and "1.234" between semicolons, which may each be a thousand
 * times what they seem. */
bool cells_number(const cells *row, int32_t column, double *number);

/* Whether the cell is like 1,234 or 1.234 with this mark, which may part thousands or decimals. */
bool cells_may_be_grouped(const char *cell, char mark);

#endif
