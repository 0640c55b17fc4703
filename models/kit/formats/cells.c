#include "formats/cells.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool cells_may_be_grouped(const char *cell, char mark) {
    const size_t lead = strspn(cell, "0123456789");
    return lead >= 1 && lead <= 3 && cell[0] != '0' && cell[lead] == mark &&
           strspn(cell + lead + 1, "0123456789") == 3 && cell[lead + 4] == '\0';
}

bool cells_number(const char *cell, char separator, double *number) {
    char plain[64];
    if (snprintf(plain, sizeof plain, "%s", cell) >= (int)sizeof plain ||
        cells_may_be_grouped(cell, ',') || (separator == ';' && cells_may_be_grouped(cell, '.'))) {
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

bool cells_is_error(const char *cell) {
    if (strcasecmp(cell, "#N/A") == 0 || strcmp(cell, "#NV") == 0) {
        return true;
    }
    const size_t size = strlen(cell);
    if (size < 3 || cell[0] != '#' || strpbrk(cell, " abcdefghijklmnopqrstuvwxyz") != NULL) {
        return false;
    }
    return cell[size - 1] == '!' || cell[size - 1] == '?' ||
           (strchr(cell, '/') != NULL && strpbrk(cell, "0123456789") == NULL);
}
