#include "formats/cells.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *trim(char *cell) {
    cell += strspn(cell, " \"");
    size_t length = strlen(cell);
    while (length > 0 && strchr(" \"", cell[length - 1]) != NULL) {
        length--;
    }
    cell[length] = '\0';
    return cell;
}

/* The first of `letters` outside quotes, or the line's end. */
static char *find_unquoted(char *at, const char *letters) {
    for (bool quoted = false; *at != '\0' && (quoted || strchr(letters, *at) == NULL); at++) {
        quoted = quoted != (*at == '"');
    }
    return at;
}

cells cells_split(char *line) {
    /* A '#' right after a separator is a spreadsheet's error, such as #N/A, and no comment. */
    line += strspn(line, " ");
    char *comment = line[0] == '#' ? line : strstr(line, " #");
    if (comment != NULL) {
        *comment = '\0';
    }
    cells row = {.separator = *find_unquoted(line, "\t;")};
    if (row.separator == '\0') {
        row.separator = *find_unquoted(line, ",") != '\0' ? ',' : ' ';
    }
    const char separator[] = {row.separator, '\0'};
    for (int32_t column = 0; column < MOST_CELLS; column++) {
        char *start = line + strspn(line, " ");
        char *end = find_unquoted(start, separator);
        line = end + (*end != '\0');
        *end = '\0';
        row.text[column] = trim(start);
        row.count = row.text[column][0] != '\0' ? column + 1 : row.count;
    }
    return row;
}

bool cells_may_be_grouped(const char *cell, char mark) {
    const size_t lead = strspn(cell, "0123456789");
    return lead >= 1 && lead <= 3 && cell[0] != '0' && cell[lead] == mark &&
           strspn(cell + lead + 1, "0123456789") == 3 && cell[lead + 4] == '\0';
}

bool cells_number(const cells *row, int32_t column, double *number) {
    const char *cell = row->text[column];
    char plain[64];
    if (snprintf(plain, sizeof plain, "%s", cell) >= (int)sizeof plain ||
        cells_may_be_grouped(cell, ',') ||
        (row->separator == ';' && cells_may_be_grouped(cell, '.'))) {
        return false;
    }
    char *comma = strchr(plain, ',');
    if (comma != NULL) {
        *comma = '.';
    }
    char *end;
    *number = strtod(plain, &end);
    const bool is_percent = strcmp(end + strspn(end, " "), "%") == 0;
    *number /= is_percent ? 100 : 1;
    return end != plain && (*end == '\0' || is_percent) && isfinite(*number) &&
           strpbrk(plain, "xX") == NULL;
}
