#include "formats/cells.h"

#include <ctype.h>
#include <fnmatch.h>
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

/* Headings */

enum { LONGEST_NAME = 256 };

/* Separators are kept, so that a line which was split at the wrong one matches nothing. Returns
 * false if nothing is left, or too much. */
static bool fold(const char *text, size_t size, bool keeps_stars, char folded[LONGEST_NAME]) {
    size_t count = 0;
    for (size_t i = 0; i < size && count < LONGEST_NAME - 1; i++) {
        const unsigned char letter = (unsigned char)text[i];
        if (isalnum(letter) || letter >= 0x80 || strchr("%,;\t", letter) != NULL ||
            (keeps_stars && letter == '*')) {
            folded[count++] = (char)tolower(letter);
        }
    }
    folded[count] = '\0';
    return count > 0 && count < LONGEST_NAME - 1;
}

static bool is_among(const char *text, size_t size, const char *const *words) {
    while (*words != NULL && (strlen(*words) != size || strncmp(*words, text, size) != 0)) {
        words++;
    }
    return *words != NULL;
}

static heading_unit unit_of(const char *text, size_t size) {
    static const char *const bases[] = {"bp", "nt", "bases", "basepairs", "nucleotides", NULL};
    static const char *const percent[] = {"%", "percent", "percentage", "pct", NULL};
    return is_among(text, size, bases)     ? UNIT_BASES
           : is_among(text, size, percent) ? UNIT_PERCENT
                                           : UNIT_NONE;
}

/* The unit that makes up the rest of a heading, after the name or before it */
static heading_unit unit_beside(const char *heading, const char *name) {
    const size_t size = strlen(name);
    if (strncmp(heading, name, size) == 0) {
        const char *rest = heading + size + (heading[size] == ',');
        rest += strncmp(rest, "in", 2) == 0 ? 2 : 0;
        return unit_of(rest, strlen(rest));
    }
    const size_t lead = strlen(heading) > size ? strlen(heading) - size : 0;
    return strcmp(heading + lead, name) == 0 ? unit_of(heading, lead) : UNIT_NONE;
}

heading_match heading_find(const char *heading, const char *names) {
    char text[LONGEST_NAME];
    char name[LONGEST_NAME];
    const bool is_name = fold(heading, strlen(heading), false, text);
    for (int32_t rank = 0; is_name && *names != '\0';) {
        const size_t size = strcspn(names, "|=");
        if (fold(names, size, true, name)) {
            const heading_unit unit = unit_beside(text, name);
            if (unit != UNIT_NONE || fnmatch(name, text, 0) == 0) {
                return (heading_match){rank, unit, strchr(name, '*') != NULL};
            }
        }
        rank += names[size] == '|';
        names += size + (names[size] != '\0');
    }
    return (heading_match){.rank = NO_RANK};
}

static void fold_blanks(const char *text, size_t size, char folded[LONGEST_NAME]) {
    snprintf(folded, LONGEST_NAME, "%.*s", (int)size, text);
    for (; *folded != '\0'; folded++) {
        *folded = (char)(*folded == ' ' ? '_' : tolower((unsigned char)*folded));
    }
}

int32_t heading_first_rank(const char *heading, const char *names) {
    char text[LONGEST_NAME];
    char name[LONGEST_NAME];
    heading += strspn(heading, "# ");
    fold_blanks(heading, strlen(heading), text);
    for (int32_t rank = 0; *names != '\0';) {
        const size_t size = strcspn(names, "|=");
        fold_blanks(names, size, name);
        if (name[0] == '*' ? fnmatch(name, text, 0) == 0 : strcmp(name, text) == 0) {
            return rank;
        }
        rank += names[size] == '|';
        names += size + (names[size] != '\0');
    }
    return NO_RANK;
}
