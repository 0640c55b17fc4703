#include "formats/histogram.h"

#include "formats/cells.h"
#include "formats/table.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define LENGTH_NAMES                                                                               \
    "length=size=fragment length=fragment size=insert size|*length*=*size*=tlen=len=bp"
#define COUNT_NAMES                                                                                \
    "count=counts|*count*=*reads*=*occurrences*=*fragments*=*pairs*=n|"                            \
    "*freq*=*weight*=*share*=*fraction*=*proportion*=*percent*=*prob*=*density*=%"

#define FIRST_LENGTH_NAMES "*length*=*size*|tlen=len=bp"
#define FIRST_COUNT_NAMES "*count*=*freq*=*reads*=*weight*=*share*=*fraction*=*percent*=*prob*=n"

enum { LONGEST_LINE = 4096, MOST_COUNTS = 3, NO_COLUMN = -1 };

/* What tools write round their histograms */

typedef struct selection {
    bool is_samtools, in_picard_metrics;
    bool has_numbers, is_uniq; /* by the first line of numbers */
} selection;

static bool starts_with(const char *line, const char *start) {
    return strncmp(line, start, strlen(start)) == 0;
}

/* `uniq -c` pads its count to seven places, and puts one blank after it. */
static bool has_uniq_layout(const char *line) {
    const size_t blanks = strspn(line, " ");
    const size_t end = blanks + strspn(line + blanks, "0123456789");
    return end == 7 && blanks < end && line[end] == ' ' && line[end + 1] != ' ';
}

static char *select_line(void *context, char *line) {
    selection *state = context;
    char *const nothing = strchr(line, '\0');
    if (starts_with(line, "## METRICS CLASS") || starts_with(line, "## HISTOGRAM")) {
        state->in_picard_metrics = starts_with(line, "## METRICS CLASS");
        return nothing;
    }
    state->is_samtools = state->is_samtools || starts_with(line, "IS\t") ||
                         starts_with(line, "CHK\t") || starts_with(line, "SN\t");
    if (state->is_samtools || state->in_picard_metrics) {
        return starts_with(line, "IS\t") ? line + strlen("IS\t") : nothing;
    }
    /* A '#' with a word right after it may be a spreadsheet's error. */
    char *comment = strstr(line + strspn(line, " "), " #");
    if (comment != NULL && !cells_is_error(comment + 1)) {
        *comment = '\0';
    }
    if (!state->has_numbers && line[strspn(line, " -0123456789")] == '\0' &&
        strpbrk(line, "0123456789") != NULL) {
        state->has_numbers = true;
        state->is_uniq = has_uniq_layout(line);
    }
    return line;
}

/* What a column's numbers are like, to tell lengths from counts where no header does */

enum { SHORTEST_LIKELY = 20, PLASMA_LEAST = 100, PLASMA_MOST = 400, LONGEST_LIKELY = 1 << 14 };

typedef struct series {
    uint64_t count;
    double last, least, most;
    bool rises, falls, repeats;
    bool skips;     /* a number is not one more than the last */
    bool is_unlike; /* a number could be no length */
    uint8_t seen[LONGEST_LIKELY / 8];
} series;

static void series_add(series *column, double number) {
    const bool is_first = column->count++ == 0;
    column->rises = column->rises || (!is_first && number > column->last);
    column->falls = column->falls || (!is_first && number < column->last);
    column->skips = column->skips || (!is_first && number != column->last + 1);
    column->least = is_first ? number : fmin(column->least, number);
    column->most = is_first ? number : fmax(column->most, number);
    column->last = number;
    if (number < 0 || number >= LONGEST_LIKELY || number != floor(number)) {
        column->is_unlike = true;
        return;
    }
    const int32_t place = (int32_t)number;
    column->repeats = column->repeats || (column->seen[place / 8] >> place % 8 & 1) != 0;
    column->seen[place / 8] |= (uint8_t)(1 << place % 8);
}

/* Whether the columns look swapped. A histogram gives each length once and mostly in order, while
 * counts repeat and go up and down. Failing that evidence, two of three weaker signs are needed. */
static bool may_be_swapped(const series *lengths, const series *counts) {
    if (counts->is_unlike || counts->repeats) {
        return false;
    }
    const bool are_small = lengths->least < SHORTEST_LIKELY && counts->least >= SHORTEST_LIKELY;
    const bool fit_plasma = lengths->least < PLASMA_LEAST && counts->least >= PLASMA_LEAST &&
                            counts->most <= PLASMA_MOST;
    return lengths->repeats || (lengths->rises && lengths->falls && !counts->falls) ||
           (int)lengths->falls + (int)are_small + (int)fit_plasma >= 2;
}

/* As R and pandas write a list of lengths */
static bool may_be_numbered(const series *lengths, const series *counts) {
    return lengths->count > 1 && !lengths->skips && lengths->least <= 1 && !counts->is_unlike &&
           counts->least >= SHORTEST_LIKELY;
}

/* Reading */

typedef struct reading {
    const char *path;
    const rt_observer *observer;
    table *file;
    histogram *found;
    selection selected;
    bool has_header;

    int32_t length_column, sample_column;
    int32_t last_column; /* where a row is a bin of lengths, that of its longest */
    int32_t count_columns[MOST_COUNTS], counts;
    bool is_split_by_strand; /* as by samtools: the count, and then its three parts */

    series lengths, weights;
    double last_length;
    char sample[64];
    /* Among whole counts and no other fraction, 1.500 is likely to be fifteen hundred. */
    uint64_t doubtful_line;
    bool has_whole, has_fraction;
} reading;

static rt_status fail_columns(rt_error *error) {
    return RT_FAIL(error, RT_ERROR_INPUT,
                   "cannot tell what the columns hold; head one 'length' and one 'count', or give "
                   "only the lengths");
}

static void add_count_column(reading *state, int32_t column) {
    if (column != NO_COLUMN) {
        state->count_columns[state->counts++] = column;
    }
}

static void find_named_columns(reading *state) {
    static const char *const picard[MOST_COUNTS] = {"All_Reads.fr_count", "All_Reads.rf_count",
                                                    "All_Reads.tandem_count"};
    table *file = state->file;
    state->length_column =
        table_measure(file, LENGTH_NAMES, FIRST_LENGTH_NAMES, UNIT_BASES, &(bool){false});
    if (state->length_column == NO_COLUMN) {
        state->last_column = table_column(file, "max");
        state->length_column =
            state->last_column != NO_COLUMN ? table_column(file, "min") : NO_COLUMN;
    }
    for (int32_t i = 0; i < MOST_COUNTS; i++) {
        add_count_column(state, table_measure(file, picard[i], i == 0 ? picard[0] : "", UNIT_NONE,
                                              &(bool){false}));
    }
    if (state->counts == 0) {
        add_count_column(state, table_measure(file, COUNT_NAMES, FIRST_COUNT_NAMES, UNIT_PERCENT,
                                              &(bool){false}));
    }
    state->sample_column = table_column(file, "sample|sample id|sample name|library|file");
    if (table_width(file) == 1 + state->counts && state->length_column == NO_COLUMN &&
        state->counts <= 1) {
        state->length_column = state->counts == 0 ? 0 : 1 - state->count_columns[0];
        state->sample_column = NO_COLUMN;
        table_use_column(file, state->length_column);
        rt_say(state->observer, RT_WARNING, "%s: taking the column headed '%.60s' for the lengths",
               state->path, table_cell(file, table_header(file), state->length_column));
    }
}

static void find_columns(reading *state) {
    enum { SAMTOOLS_WIDTH = 5 };
    const int32_t width = table_width(state->file);
    state->length_column = state->last_column = state->sample_column = NO_COLUMN;
    if (state->has_header) {
        find_named_columns(state);
        return;
    }
    state->is_split_by_strand = width == SAMTOOLS_WIDTH;
    if (width <= 2 || state->is_split_by_strand) {
        state->length_column =
            width == 2 && state->selected.is_uniq &&
            !rules_keep_first(state->found->rules, "took the counts of uniq -c for lengths");
        add_count_column(state, width > 1 ? 1 - state->length_column : NO_COLUMN);
    }
    for (int32_t column = 0; column < width; column++) {
        table_use_column(state->file, column);
    }
}

/* The functions that take a row leave it to their caller to put the file and line before an error.
 */

static rt_status check_columns(reading *state, rt_error *error) {
    /* The other column of "id,length" holds no counts, and nothing but its name could say so. */
    if (state->length_column == NO_COLUMN || (state->counts == 0 && table_width(state->file) > 1)) {
        return fail_columns(error);
    }
    const char *heading =
        table_cell(state->file, table_header(state->file), state->count_columns[0]);
    if (state->counts > 0 && heading_find(heading, "cum*=*cumul*=*cumsum*=log*").rank != NO_RANK &&
        !rules_keep_first(state->found->rules, "took sums or logarithms for counts")) {
        return RT_FAIL(error, RT_ERROR_INPUT, "the column '%.60s' holds no plain counts", heading);
    }
    return RT_OK;
}

static rt_status read_length(reading *state, const table_row *row, int32_t column, double *length,
                             rt_error *error) {
    const char *cell = table_cell(state->file, row->text, column);
    return cells_number(cell, table_separator(state->file), length) && *length == floor(*length) &&
                   strchr(cell, '%') == NULL
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT, "'%.40s' is not a whole number", cell);
}

static rt_status add_count(reading *state, const table_row *row, int32_t column, double *sum,
                           rt_error *error) {
    const char *cell = table_cell(state->file, row->text, column);
    double count;
    if (cell[0] == '\0') {
        return RT_FAIL(error, RT_ERROR_INPUT, "the count is missing");
    }
    if (!cells_number(cell, table_separator(state->file), &count) || count < 0) {
        return RT_FAIL(
            error, RT_ERROR_INPUT,
            "'%.40s' is not a plain count; write a number with no sign or thousands separator",
            cell);
    }
    if (cells_may_be_grouped(cell, '.')) {
        state->doubtful_line = state->doubtful_line > 0 ? state->doubtful_line : row->line;
    } else if (count > 0) {
        *(cell[strspn(cell, "0123456789")] == '\0' ? &state->has_whole : &state->has_fraction) =
            true;
    }
    *sum += count;
    return RT_OK;
}

static rt_status read_weight(reading *state, const table_row *row, double *weight,
                             rt_error *error) {
    *weight = state->counts == 0;
    for (int32_t i = 0; i < state->counts; i++) {
        RT_TRY(add_count(state, row, state->count_columns[i], weight, error));
    }
    double parts = 0;
    for (int32_t i = 2; state->is_split_by_strand && i < table_width(state->file); i++) {
        RT_TRY(add_count(state, row, i, &parts, error));
    }
    return !state->is_split_by_strand || parts == *weight ? RT_OK : fail_columns(error);
}

static rt_status check_sample(reading *state, const table_row *row, rt_error *error) {
    char sample[sizeof state->sample];
    const char *cell = table_cell(state->file, row->text, state->sample_column);
    /* Paths differ at their ends. */
    const size_t size = strlen(cell);
    snprintf(sample, sizeof sample, "%s",
             cell + (size < sizeof sample ? 0 : size - sizeof sample + 1));
    if (state->sample[0] == '\0') {
        memcpy(state->sample, sample, sizeof sample);
    }
    return sample[0] == '\0' || strcmp(sample, state->sample) == 0 ||
                   rules_keep_first(state->found->rules, "pooled several samples")
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT,
                         "'%s' is a second sample, after '%s'; keep one sample's rows, or remove "
                         "the column to pool them",
                         sample, state->sample);
}

/* A bin's weight is shared evenly among its lengths. */
static void add_bin(histogram *found, double first, double last, double weight, uint64_t line) {
    const double each = weight / (last - first + 1);
    const double low = fmax(first, 1);
    const double high = fmin(last, (double)found->most);
    const double inside = fmax(high - low + 1, 0);
    for (int64_t i = 0; i < (int64_t)inside; i++) {
        found->weights[(int64_t)low + i] += each;
    }
    found->inside += each * inside;
    if (weight > 0 && (first < low || last > high)) {
        found->outside += weight - each * inside;
        if (found->outside_line == 0) {
            found->outside_line = line;
            found->first_outside = first < low ? first : fmax(first, high + 1);
        }
    }
}

static rt_status take_row(reading *state, const table_row *row, rt_error *error) {
    double first;
    double weight;
    RT_TRY(state->lengths.count == 0 ? check_columns(state, error) : RT_OK);
    RT_TRY(read_length(state, row, state->length_column, &first, error));
    if (row->is_too_wide) {
        return RT_FAIL(error, RT_ERROR_INPUT, "the row has more cells than the lines above");
    }
    RT_TRY(read_weight(state, row, &weight, error));
    if (table_row_is_unaligned(state->file)) {
        return RT_FAIL(error, RT_ERROR_INPUT, "the row has fewer cells than the header");
    }
    RT_TRY(check_sample(state, row, error));
    double last = first;
    if (state->last_column != NO_COLUMN) {
        RT_TRY(read_length(state, row, state->last_column, &last, error));
        if (last < first || (state->lengths.count > 0 && first <= state->last_length)) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "the bins overlap or are out of order; each holds its min and its max");
        }
    }
    state->last_length = last;
    series_add(&state->lengths, first);
    series_add(&state->weights, weight);
    /* samtools gives the size 0 to pairs that have none, as when a mate is not mapped. */
    if (first != 0 || !state->is_split_by_strand) {
        add_bin(state->found, first, last, weight, row->line);
    }
    return RT_OK;
}

static rt_status conclude(const reading *state, rt_error *error) {
    const double total = state->found->inside + state->found->outside;
    if (state->doubtful_line > 0 && state->has_whole && !state->has_fraction) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s:%" PRIu64
                       ": the other counts are whole, so the point in this one could separate "
                       "thousands; leave it out, or add a 0 if it is a decimal point",
                       state->path, state->doubtful_line);
    }
    if (!state->has_header && table_width(state->file) == 2 &&
        (may_be_swapped(&state->lengths, &state->weights) ||
         may_be_numbered(&state->lengths, &state->weights)) &&
        !rules_keep_first(state->found->rules, "took the first column for the lengths")) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: either column could hold the lengths; head one 'length' and one "
                       "'count', or give only the lengths",
                       state->path);
    }
    return total > 0 && isfinite(total)
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT, "%s: found no length with a usable count",
                         state->path);
}

static rt_status read_rows(reading *state, rt_error *error) {
    find_columns(state);
    for (table_row row;;) {
        RT_TRY(table_read(state->file, &row, error));
        if (row.text == NULL) {
            return conclude(state, error);
        }
        if (take_row(state, &row, error) != RT_OK) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s:%" PRIu64 ": %s", state->path, row.line,
                           error->message);
        }
    }
}

rt_status histogram_read(const char *path, histogram *found, const rt_observer *observer,
                         rt_error *error) {
    reading state = {.path = path, .observer = observer, .found = found};
    const table_numbers layout = {LENGTH_NAMES "|" COUNT_NAMES, LONGEST_LINE, select_line,
                                  &state.selected, found->rules};
    rt_status status =
        table_open_numbers(path, layout, observer, &state.file, &state.has_header, error);
    status = status == RT_OK ? read_rows(&state, error) : status;
    table_close(state.file);
    return status;
}
