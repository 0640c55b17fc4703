#include "formats/histogram.h"

#include "formats/cells.h"
#include "rt/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_LINE = 4096, NO_COLUMN = -1 };

typedef struct reading {
    const char *what;
    int64_t most;
    double *weights;
    double total;

    /* From the last line above the numbers */
    int32_t header_width;
    int32_t named_value, named_count;
    bool is_title;

    /* Settled at the first row of numbers; until then `width` is 0. */
    int32_t width, value_column, count_column;

    /* Among whole counts and no other fraction, 1.500 is likely to be fifteen hundred. */
    uint64_t line, doubtful_line;
    bool has_whole, has_fraction;
} reading;

static bool has_named_columns(const reading *state) {
    return state->named_value != NO_COLUMN && state->named_count != NO_COLUMN;
}

/* A title or a header has no number at all, or has one among words, as in "2024 cohort". "16 bp" is
 * a row with a fault. */
static bool is_heading(const reading *state, const cells *row) {
    int32_t numbers = 0;
    for (int32_t column = 0; column < row->count; column++) {
        const char *cell = row->text[column];
        numbers +=
            strpbrk(cell, "0123456789") != NULL && cell[strspn(cell, "0123456789.,+-eE% ")] == '\0';
    }
    const double lead = strtod(row->text[0], NULL);
    if (lead >= 1 && lead <= (double)state->most) {
        return false;
    }
    const bool fits_header = has_named_columns(state) && row->count == state->header_width;
    return numbers == 0 || (row->separator == ' ' && row->count > numbers && !fits_header);
}

static bool names_a_count(const char *cell) {
    static const char *const words[] = {"count", "freq",     "reads",   "weight",
                                        "share", "fraction", "percent", "prob"};
    bool found = strcasecmp(cell, "n") == 0;
    for (size_t i = 0; i < sizeof words / sizeof words[0]; i++) {
        found = found || strcasestr(cell, words[i]) != NULL;
    }
    return found;
}

static void take_heading(reading *state, const cells *row) {
    reading next = *state;
    next.header_width = row->count;
    next.named_value = next.named_count = NO_COLUMN;
    for (int32_t column = row->count - 1; column >= 0; column--) {
        const char *name = row->text[column];
        if (strcasestr(name, state->what) != NULL || strcasestr(name, "size") != NULL) {
            next.named_value = column;
        } else if (names_a_count(name)) {
            next.named_count = column;
        }
    }
    /* "Read length" over one column is a title, and a row of units does not undo a header. */
    next.is_title = row->separator == ' ' && !has_named_columns(&next);
    if (has_named_columns(&next) || !has_named_columns(state) ||
        row->count != state->header_width) {
        *state = next;
    }
}

static rt_status settle_columns(reading *state, const cells *row, rt_error *error) {
    const bool has_header =
        state->header_width == row->count ||
        (state->header_width > row->count && !state->is_title && state->named_count != NO_COLUMN);
    state->width = has_header ? state->header_width : row->count;
    state->value_column = has_header ? state->named_value : 0;
    state->count_column = has_header ? state->named_count : 1;
    if (state->width == 1) {
        state->value_column = 0;
        state->count_column = NO_COLUMN;
        return RT_OK;
    }
    if (state->width == 2 && state->value_column == NO_COLUMN && state->count_column != NO_COLUMN) {
        state->value_column = 1 - state->count_column;
    }
    /* The other column of "id,length" holds no counts, and nothing but its name could say so. */
    if (state->value_column == NO_COLUMN || state->count_column == NO_COLUMN ||
        (state->width > 2 && !has_header)) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "cannot tell what the columns hold; head one '%s' and one 'count', or give "
                       "only the %ss",
                       state->what, state->what);
    }
    return RT_OK;
}

static void note_count(reading *state, const char *cell, double count) {
    if (cells_may_be_grouped(cell, '.')) {
        state->doubtful_line = state->doubtful_line > 0 ? state->doubtful_line : state->line;
    } else if (count > 0) {
        *(cell[strspn(cell, "0123456789")] == '\0' ? &state->has_whole : &state->has_fraction) =
            true;
    }
}

/* The caller puts the file and line before the error. */
static rt_status take_row(reading *state, const cells *row, rt_error *error) {
    if (state->width == 0) {
        RT_TRY(settle_columns(state, row, error));
    }
    double value;
    double weight = 1;
    if (!cells_number(row, state->value_column, &value) || value != floor(value)) {
        return RT_FAIL(error, RT_ERROR_INPUT, "'%.40s' is not a whole number",
                       row->text[state->value_column]);
    }
    if (row->count > state->width) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "the lines above have %d column%s, and this one has %d", state->width,
                       state->width == 1 ? "" : "s", row->count);
    }
    if (state->count_column != NO_COLUMN && row->text[state->count_column][0] == '\0') {
        return RT_FAIL(error, RT_ERROR_INPUT, "the count is missing");
    }
    if (state->count_column != NO_COLUMN &&
        (!cells_number(row, state->count_column, &weight) || weight < 0)) {
        return RT_FAIL(
            error, RT_ERROR_INPUT,
            "'%.40s' is not a plain count; write a number with no sign or thousands separator",
            row->text[state->count_column]);
    }
    if (state->count_column != NO_COLUMN) {
        note_count(state, row->text[state->count_column], weight);
    }
    if (weight > 0 && (value < 1 || value > (double)state->most)) {
        return RT_FAIL(error, RT_ERROR_INPUT, "the %s must be from 1 to %" PRId64 ", not %.40s",
                       state->what, state->most, row->text[state->value_column]);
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
    reading state = {
        .what = what, .most = most, .named_value = NO_COLUMN, .named_count = NO_COLUMN};
    state.weights = weights;
    rt_status status;
    char *line;
    while ((status = rt_text_read(text, &line, error)) == RT_OK && line != NULL) {
        const cells row = cells_split(line);
        state.line = rt_text_line_number(text);
        if (row.count > 0 && state.width == 0 && is_heading(&state, &row)) {
            take_heading(&state, &row);
        } else if (row.count > 0 && take_row(&state, &row, error) != RT_OK) {
            status = RT_FAIL(error, RT_ERROR_INPUT, "%s:%" PRIu64 ": %s", path, state.line,
                             error->message);
            break;
        }
    }
    rt_text_close(text);
    if (status == RT_OK && state.doubtful_line > 0 && state.has_whole && !state.has_fraction) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s:%" PRIu64 ": the other counts are whole, so this one's point may part "
                       "thousands; leave it out, or add a 0 if it is a decimal point",
                       path, state.doubtful_line);
    }
    if (status == RT_OK && !(state.total > 0 && isfinite(state.total))) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s: found no %s with a usable count", path, what);
    }
    return status;
}
