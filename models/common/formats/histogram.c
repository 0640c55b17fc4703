#include "formats/histogram.h"

#include "rt/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_LINE = 4096, MOST_CELLS = 3 };

typedef struct row {
    char *cells[MOST_CELLS];
    int32_t count; /* of cells that are not empty, up to MOST_CELLS */
    bool by_spaces;
} row;

static char *trim(char *cell) {
    cell += strspn(cell, " \"");
    size_t length = strlen(cell);
    while (length > 0 && strchr(" \"", cell[length - 1]) != NULL) {
        length--;
    }
    cell[length] = '\0';
    return cell;
}

static row split(char *line) {
    line[strcspn(line, "#")] = '\0';
    const char *separators = strpbrk(line, "\t;") != NULL ? "\t;"
                             : strchr(line, ',') != NULL  ? ","
                                                          : " ";
    row found = {.by_spaces = separators[0] == ' '};
    char *rest;
    for (char *cell = strtok_r(line, separators, &rest); cell != NULL && found.count < MOST_CELLS;
         cell = strtok_r(NULL, separators, &rest)) {
        cell = trim(cell);
        if (cell[0] != '\0') {
            found.cells[found.count++] = cell;
        }
    }
    return found;
}

/* "1,234" and "1.234" may each be a thousand times what they seem. */
static bool may_be_grouped(const char *cell, char mark) {
    const size_t lead = strspn(cell, "0123456789");
    return lead >= 1 && lead <= 3 && cell[0] != '0' && cell[lead] == mark &&
           strspn(cell + lead + 1, "0123456789") == 3 && cell[lead + 4] == '\0';
}

/* Takes a decimal comma where it can be nothing else, and a percent sign. */
static bool read_number(const char *cell, double *number) {
    char plain[64];
    if (strlen(cell) >= sizeof plain || may_be_grouped(cell, ',')) {
        return false;
    }
    snprintf(plain, sizeof plain, "%s", cell);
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

typedef struct reading {
    const char *what;
    int64_t most;
    double *weights;
    int32_t columns;  /* 0 until the first row of numbers */
    bool count_first; /* as the header says */
    bool semicolons;  /* as where '.' groups thousands */
    double total;
} reading;

static bool is_numeric(const char *cell) {
    return cell[strspn(cell, "0123456789.,+-eE% ")] == '\0';
}

/* A title or a header: it starts with a word, or it is a number and then words with no digits. */
static bool is_heading(const row *cells) {
    return !is_numeric(cells->cells[0]) ||
           (cells->by_spaces && cells->count > 1 && strpbrk(cells->cells[1], "0123456789") == NULL);
}

static bool names_a_count(const char *cell) {
    static const char *const words[] = {"count", "freq", "reads", "weight", "share"};
    bool found = strcasecmp(cell, "n") == 0;
    for (size_t i = 0; i < sizeof words / sizeof words[0]; i++) {
        found = found || strcasestr(cell, words[i]) != NULL;
    }
    return found;
}

/* The caller puts the file and line before the error. */
static rt_status take_row(reading *state, row *cells, rt_error *error) {
    if (cells->count == 0) {
        return RT_OK;
    }
    if (state->columns == 0 && is_heading(cells)) {
        state->count_first =
            cells->count == 2 && names_a_count(cells->cells[0]) && !names_a_count(cells->cells[1]);
        return RT_OK;
    }
    if (state->count_first && cells->count == 2) {
        *cells = (row){{cells->cells[1], cells->cells[0]}, 2, cells->by_spaces};
    }
    double value;
    double weight = 1;
    if (!read_number(cells->cells[0], &value) || value != floor(value)) {
        return RT_FAIL(error, RT_ERROR_INPUT, "'%.40s' is not a whole number", cells->cells[0]);
    }
    if (cells->count == MOST_CELLS) {
        return RT_FAIL(error, RT_ERROR_INPUT, "expected only a %s, or a %s and its count",
                       state->what, state->what);
    }
    if (state->columns != 0 && cells->count != state->columns) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "the lines above have %d column%s, and this one has %d", state->columns,
                       state->columns == 1 ? "" : "s", cells->count);
    }
    state->columns = cells->count;
    if (cells->count == 2 && (!read_number(cells->cells[1], &weight) || weight < 0 ||
                              (state->semicolons && may_be_grouped(cells->cells[1], '.')))) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "'%.40s' is not a plain count; write it with no sign or thousands separator",
                       cells->cells[1]);
    }
    if (weight > 0 && (value < 1 || value > (double)state->most)) {
        return RT_FAIL(error, RT_ERROR_INPUT, "the %s must be from 1 to %" PRId64 ", not %.40s",
                       state->what, state->most, cells->cells[0]);
    }
    if (weight > 0) {
        state->weights[(int64_t)value] += weight;
        state->total += weight;
    }
    return RT_OK;
}

rt_status histogram_read(const char *path, const char *what, int64_t most, double *weights,
                         rt_error *error) {
    rt_text *text;
    RT_TRY(rt_text_open(path, LONGEST_LINE, &text, error));
    reading state = {.what = what, .most = most};
    state.weights = weights;
    rt_status status;
    char *line;
    while ((status = rt_text_read(text, &line, error)) == RT_OK && line != NULL) {
        state.semicolons = strchr(line, ';') != NULL;
        row cells = split(line);
        if (take_row(&state, &cells, error) != RT_OK) {
            status = RT_FAIL(error, RT_ERROR_INPUT, "%s:%" PRIu64 ": %s", path,
                             rt_text_line_number(text), error->message);
            break;
        }
    }
    rt_text_close(text);
    if (status == RT_OK && !(state.total > 0 && isfinite(state.total))) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: found no %s with a usable count", path, what);
    }
    return status;
}
