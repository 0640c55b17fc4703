/* Finds a table's header and separator, and its columns by name. */
#include "formats/table_lines.h"

#include <inttypes.h>

/* Columns */

const char *table_header(const table *file) { return file->header.data; }
char table_separator(const table *file) { return file->joiner; }
int32_t table_width(const table *file) { return file->width; }

int32_t table_key_column(const table *file) {
    int32_t column = file->column;
    for (int32_t i = 0; i < file->column && file->dropped.size > 0; i++) {
        column -= file->dropped.data[i];
    }
    return column;
}

const char *table_cell(table *file, const char *text, int32_t column) {
    bool is_open;
    cell found = {"", 0};
    for (int32_t i = 0; i <= column; i++) {
        found = table_next_cell(file, &text, file->joiner, &is_open);
    }
    return table_bare_text(file, found);
}

static const char *next_heading(table *file, const char **cursor) {
    bool is_open;
    return table_bare_text(file, table_next_cell(file, cursor, file->joiner, &is_open));
}

static bool is_used(const table *file, int32_t column) {
    return (size_t)column < file->used.size && file->used.data[column] != 0;
}

void table_use_column(table *file, int32_t column) {
    buffer_repeat(&file->used, 0, (size_t)file->width - file->used.size);
    if (column >= 0 && column < file->width && !file->used.failed) {
        file->used.data[column] = 1;
    }
}

static void note_ambiguity(table *file, const char *names, int32_t first, int32_t second) {
    char heading[64];
    snprintf(heading, sizeof heading, "%s", table_cell(file, file->header.data, first));
    rt_error_set(&file->ambiguity, RT_ERROR_INPUT,
                 "%s: cannot tell whether '%s' or '%.63s' is the column '%.*s'; remove one, or "
                 "give only one that name",
                 file->name, heading, table_cell(file, file->header.data, second),
                 (int)strcspn(names, "|="), names);
}

/* The column of a header that rt 0.1.0's rules find */
static int32_t first_rules_column(table *file, const char *line, char separator,
                                  const char *names) {
    int32_t best = NO_RANK;
    int32_t found = NO_COLUMN;
    bool is_open;
    for (int32_t column = 0; line != NULL; column++) {
        const int32_t rank = heading_first_rank(
            table_bare_text(file, table_next_cell(file, &line, separator, &is_open)), names);
        if (rank < best && (names[0] != '*' || !is_used(file, column))) {
            best = rank;
            found = column;
        }
    }
    return found;
}

/* `units` has a bit for each that the heading may state. */
static int32_t find_column(table *file, const char *names, const char *first_names, unsigned units,
                           bool *has_unit) {
    const char *cursor = file->header.data;
    heading_match best = {.rank = NO_RANK};
    int32_t found = NO_COLUMN;
    int32_t rival = NO_COLUMN;
    for (int32_t column = 0; cursor != NULL; column++) {
        const heading_match match = heading_find(next_heading(file, &cursor), names);
        if (match.rank == NO_RANK || (units >> match.unit & 1) == 0 ||
            (match.is_loose && is_used(file, column))) {
            continue;
        }
        if (match.rank < best.rank) {
            best = match;
            found = column;
            rival = NO_COLUMN;
        } else if (match.rank == best.rank && rival == NO_COLUMN) {
            rival = column;
        }
    }
    const int32_t first = first_rules_column(file, file->header.data, file->joiner, first_names);
    if ((first != found || rival != NO_COLUMN) &&
        rules_keep_first(file->rules, first == NO_COLUMN ? "ignored a heading that is now read"
                                                         : "took the first of two like columns")) {
        found = first;
        best.unit = UNIT_NONE;
    } else if (rival != NO_COLUMN && file->ambiguity.status == RT_OK) {
        note_ambiguity(file, names, found, rival);
    }
    *has_unit = best.unit != UNIT_NONE;
    table_use_column(file, found);
    return found;
}

int32_t table_measure(table *file, const char *names, const char *first_names, heading_unit unit,
                      bool *has_unit) {
    return find_column(file, names, first_names, 1U << UNIT_NONE | 1U << unit, has_unit);
}

int32_t table_column(table *file, const char *names) {
    return table_measure(file, names, names, UNIT_NONE, &(bool){false});
}

int32_t table_next_unused(table *file, const char *names, int32_t after) {
    const char *cursor = file->header.data;
    for (int32_t column = 0; cursor != NULL; column++) {
        const char *heading = next_heading(file, &cursor);
        if (column > after && !is_used(file, column) &&
            heading_find(heading, names).rank != NO_RANK) {
            return column;
        }
    }
    return NO_COLUMN;
}

static const char *key_first_names(const table_key *key) {
    return key->first_names != NULL ? key->first_names : key->names;
}

void table_claim_key(table *file, const table_key *key) {
    const int32_t named = find_column(file, key->names, key_first_names(key), ~0U, &(bool){false});
    file->column = named != NO_COLUMN ? named : file->column;
    table_use_column(file, file->column);
}

rt_status table_drop_columns(table *file, const char *names, const rt_observer *observer,
                             rt_error *error) {
    const char *cursor = file->header.data;
    bool is_open;
    int32_t count = 0;
    file->passes_rows = file->has_named_unused = true;
    file->joined.size = 0;
    for (int32_t column = 0; column < file->width; column++) {
        const cell raw = table_next_cell(file, &cursor, file->joiner, &is_open);
        const bool drops = column != file->column &&
                           heading_find(table_bare_text(file, raw), names).rank != NO_RANK;
        buffer_repeat(&file->dropped, (char)drops, 1);
        if (!drops) {
            buffer_add(&file->joined, &file->joiner, count++ > 0);
            buffer_add(&file->joined, raw.text, raw.size);
        }
    }
    buffer_add(&file->joined, "", 1);
    RT_TRY(table_check_memory(file, error));
    if (count < file->width) {
        const buffer shorter = file->joined;
        file->joined = file->header;
        file->header = shorter;
        file->used.size = 0;
        table_use_column(file, table_key_column(file));
        rt_say(observer, RT_NOTE, "%s: replacing the rt_ columns of an earlier run", file->name);
    }
    return RT_OK;
}

static void name_unused(table *file) {
    char list[RT_MESSAGE_SIZE / 2] = "";
    size_t size = 0;
    int32_t named = 0;
    int32_t more = 0;
    const char *cursor = file->header.data;
    for (int32_t column = 0; cursor != NULL; column++) {
        const char *heading = next_heading(file, &cursor);
        if (is_used(file, column) || heading[0] == '\0') {
            continue;
        }
        if (size + sizeof ", ''" + 60 > sizeof list) {
            more++;
        } else {
            size += (size_t)snprintf(list + size, sizeof list - size, "%s'%.60s'",
                                     named++ > 0 ? ", " : "", heading);
        }
    }
    if (more > 0) {
        rt_say(file->observer, RT_NOTE, "%s: ignoring the columns %s and %d more", file->name, list,
               more);
    } else if (named > 0) {
        rt_say(file->observer, RT_NOTE, "%s: ignoring the column%s %s", file->name,
               named > 1 ? "s" : "", list);
    }
}

rt_status table_check_columns(table *file, rt_error *error) {
    if (file->ambiguity.status != RT_OK) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s", file->ambiguity.message);
    }
    if (!file->has_named_unused) {
        file->has_named_unused = true;
        name_unused(file);
    }
    return RT_OK;
}

/* The header */

enum { MOST_LEADING_LINES = 1000 };

/* In the order that they are tried. The last leaves a line whole. */
static const char separators[] = {'\t', ';', ',', ' ', '\0'};

static void set_layout(table *file, char separator, int32_t width, int32_t column) {
    const bool keeps_separator = width > 1 && separator != ' ';
    file->separator = (char)(width > 1 ? separator : '\0');
    file->joiner = (char)(keeps_separator ? separator : file->joiner);
    file->width = width;
    file->column = column;
}

/* Blanks count as a header's separator only if its first word is the key's name. Returns an index
 * into `separators`, or their count if the line is no header. */
static size_t summarise_header(table *file, const char *line, const table_key *key,
                               line_summary *found) {
    size_t i = 0;
    for (; i < sizeof separators; i++) {
        *found = table_summarise(file, line, separators[i], key);
        if (found->named == 0 || (found->named > 0 && separators[i] != ' ')) {
            break;
        }
    }
    return i;
}

bool table_is_header(const char *line, const char *names) {
    table scratch = {.width = 0};
    line_summary found;
    const size_t i =
        summarise_header(&scratch, line + strspn(line, "# "), &(table_key){.names = names}, &found);
    buffer_free(&scratch.key);
    return i < sizeof separators && (separators[i] != ' ' || found.width == 1);
}

/* Takes file->line, if it is a header whose name for the key is no worse than *rank. */
static bool take_as_header(table *file, const table_key *key, char joiner, int32_t *rank) {
    line_summary found;
    const char *line = file->line.data + strspn(file->line.data, "# ");
    const size_t i = summarise_header(file, line, key, &found);
    if (i == sizeof separators || found.rank > *rank) {
        return false;
    }
    const bool was_header =
        first_rules_column(file, line, separators[i], key_first_names(key)) != NO_COLUMN &&
        file->separator != file->joiner;
    if (!was_header && rules_keep_first(file->rules, "did not know this header")) {
        return false;
    }
    file->joiner = joiner;
    set_layout(file, separators[i], found.width, found.named);
    table_join_cells(file, line, &file->header);
    *rank = found.rank;
    return true;
}

static bool is_number(const char *text) {
    return strpbrk(text, "0123456789") != NULL && text[strspn(text, "0123456789.,+-eE% ")] == '\0';
}

/* A row may hold the column's name as a value, as "K2del,0.5,mutant" does. */
static bool is_row_with_name(table *file, const table_key *key, int32_t rank) {
    const line_summary found =
        table_summarise(file, file->line.data, file->separator,
                        &(table_key){.names = key->names, .fits = is_number});
    return file->separator == file->joiner && found.width == file->width &&
           (found.fitting_count > 0 || (found.rank >= rank && found.named != file->column));
}

/* What was taken for the header may be a title or a remark that has the column's name, such as
 * "Name,Ada". If so, another header comes before the first row that fits. */
static rt_status look_below_header(table *file, const table_key *key, char joiner, int32_t rank,
                                   rt_error *error) {
    enum { MOST_LINES = 20 };
    size_t first_row = file->kept.size;
    for (int32_t lines = 0; lines < MOST_LINES && file->kept.size < LONGEST_ROW; lines++) {
        bool end;
        RT_TRY(table_take_line(file, false, &end, error));
        if (end) {
            break;
        }
        /* A line with no separator of its own gives way to any header. */
        rank = file->separator != file->joiner ? NO_RANK : rank;
        const bool is_remark = is_comment(file->line.data);
        if (!is_remark && !is_row_with_name(file, key, rank) &&
            take_as_header(file, key, joiner, &rank)) {
            first_row = file->kept.size;
            continue;
        }
        table_keep_line(file);
        table_join_cells(file, file->line.data, &file->joined);
        RT_TRY(table_check_memory(file, error));
        if (!is_remark && (key->fits == NULL || key->fits(file->key.data))) {
            break;
        }
    }
    file->replayed = first_row;
    return table_check_memory(file, error);
}

/* With no header of a known name, a row shows the column. */
static rt_status take_as_row(table *file, const table_key *key, rt_error *error) {
    for (size_t i = 0; i < sizeof separators && file->width == 0; i++) {
        const line_summary found = table_summarise(file, file->line.data, separators[i], key);
        if (found.width == 1 && separators[i] != '\0') {
            continue;
        }
        if (found.fitting_count > 1 && separators[i] != ' ') {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s:%" PRIu64 ": cannot tell which column to read; head it '%.*s'",
                           file->name, file->line_number, (int)strcspn(key->names, "|="),
                           key->names);
        }
        if (found.fitting_count == 1 && (separators[i] != ' ' || found.fitting == 0)) {
            set_layout(file, separators[i], found.width, found.fitting);
        }
    }
    return RT_OK;
}

static void make_header(table *file, const table_key *key) {
    for (int32_t column = 0; column < file->width; column++) {
        buffer_add(&file->header, &file->joiner, column > 0);
        if (column == file->column) {
            buffer_add(&file->header, key->names, strcspn(key->names, "|="));
        } else {
            buffer_print(&file->header, "column%d", column + 1);
        }
    }
    buffer_add(&file->header, "", 1);
}

/* The rows start after the last kept line that cannot be a row. That line is the header if it is as
 * wide as they are. */
static void sort_kept_lines(table *file, const table_key *key, size_t row_place) {
    const char *last = NULL;
    int32_t skipped = 0;
    file->replayed = 0;
    for (size_t place = 0; place < row_place; place = table_after_kept(file, place)) {
        table_join_cells(file, table_kept_line(file, place), &file->joined);
        if (!file->key.failed && !key->may_fit(file->key.data) &&
            (!cells_is_error(file->key.data) ||
             rules_keep_first(file->rules, "took a row such as #N/A for a heading"))) {
            last = table_kept_line(file, place);
            file->replayed = table_after_kept(file, place);
            skipped++;
        }
    }
    const bool has_header = last != NULL && file->width > 1 &&
                            table_summarise(file, last, file->separator, NULL).width == file->width;
    if (has_header) {
        table_join_cells(file, last, &file->header);
    } else {
        make_header(file, key);
    }
    if (skipped > has_header) {
        rt_say(file->observer, RT_WARNING, "%s: passing over the text above the %s", file->name,
               has_header ? "header" : "first row");
    }
}

rt_status table_find_header(table *file, const table_key *key, rt_error *error) {
    const char joiner = file->joiner;
    for (int32_t lines = 0; lines < MOST_LEADING_LINES && file->kept.size < LONGEST_ROW; lines++) {
        bool end;
        RT_TRY(table_take_line(file, false, &end, error));
        if (end) {
            break;
        }
        int32_t rank = NO_RANK;
        if (take_as_header(file, key, joiner, &rank)) {
            return look_below_header(file, key, joiner, rank, error);
        }
        if (key->is_required ||
            (is_comment(file->line.data) && !table_starts_with_error(file, file->line.data))) {
            continue;
        }
        const size_t place = table_keep_line(file);
        RT_TRY(table_check_memory(file, error));
        RT_TRY(take_as_row(file, key, error));
        if (file->width > 0) {
            sort_kept_lines(file, key, place);
            return table_check_memory(file, error);
        }
    }
    return RT_FAIL(error, RT_ERROR_INPUT, "%s: found no column '%.*s'", file->name,
                   (int)strcspn(key->names, "|="), key->names);
}

/* Tables of numbers */

/* The first separator that splits the line */
static char separator_of(table *file, const char *line) {
    size_t i = 0;
    while (separators[i] != '\0' && table_summarise(file, line, separators[i], NULL).width == 1) {
        i++;
    }
    return separators[i];
}

/* A title has no number at all, or has one among words, as in "2024 cohort". "16 bp" is a row with
 * a fault, and so is a line that has a cell for each of the header's. */
static bool has_numbers(table *file, int32_t header_width) {
    const char *line = file->line.data;
    const char separator = separator_of(file, line);
    const line_summary found =
        table_summarise(file, line, separator, &(table_key){.names = "", .fits = is_number});
    const size_t lead = strspn(line + strspn(line, " \t\""), "0123456789");
    if (is_comment(line)) {
        return table_starts_with_error(file, line);
    }
    if (lead >= 1 && lead <= 3) {
        return found.fitting_count > 0 || found.filled == 1;
    }
    return found.fitting_count > 0 && (separator != ' ' || found.fitting_count == found.filled ||
                                       found.filled == header_width);
}

typedef struct heading_line {
    buffer text;
    char separator;
    int32_t width;
    bool is_named;
} heading_line;

/* The last line of text above the numbers is the header. But a row of units does not replace a
 * header with a known name, and a comment counts only if it has two such names. */
static void take_heading(table *file, heading_line *last) {
    const char *line = file->line.data + strspn(file->line.data, "# ");
    const char separator = separator_of(file, line);
    const line_summary found =
        table_summarise(file, line, separator, &(table_key){.names = file->layout.names});
    const bool is_named = found.named != NO_COLUMN;
    const bool counts = is_comment(file->line.data)
                            ? found.named_count > 1 && !last->is_named
                            : is_named || !last->is_named || found.filled > last->width ||
                                  (found.filled < last->width && last->separator == ' ');
    if (counts) {
        last->text.size = 0;
        buffer_add(&last->text, line, strlen(line) + 1);
        *last = (heading_line){last->text, separator, found.filled, is_named};
    }
}

static void set_numbers_layout(table *file, const heading_line *above, bool *has_header) {
    const char of_row = separator_of(file, file->line.data);
    const int32_t width = table_summarise(file, file->line.data, of_row, NULL).filled;
    /* A row may leave out its last cells, but a title of several words is no header. */
    *has_header = above->width == width ||
                  (above->width > width && above->is_named && above->separator != ' ');
    const char separator = (char)(of_row == '\0' && *has_header ? above->separator : of_row);
    set_layout(file, separator, *has_header ? above->width : width, 0);
    file->separator = separator;
    if (*has_header) {
        file->separator = above->separator;
        table_join_cells(file, above->text.data, &file->header);
        file->separator = separator;
    } else {
        make_header(file, &(table_key){.names = "column1"});
    }
    if (!*has_header && above->width > 0 && (width > 1 || !above->is_named)) {
        rt_say(file->observer, RT_WARNING, "%s: passing over '%.60s' above the first row",
               file->name, above->text.data);
    }
    file->replayed = table_keep_line(file);
}

rt_status table_find_numbers(table *file, bool *has_header, rt_error *error) {
    heading_line above = {.width = 0};
    rt_status status;
    bool end;
    *has_header = false;
    while ((status = table_take_line(file, false, &end, error)) == RT_OK && !end &&
           !has_numbers(file, above.is_named ? above.width : 0)) {
        take_heading(file, &above);
    }
    status = status == RT_OK && above.text.failed ? RT_FAIL_MEMORY(error) : status;
    if (status == RT_OK && !end) {
        set_numbers_layout(file, &above, has_header);
    }
    buffer_free(&above.text);
    return status == RT_OK ? table_check_memory(file, error) : status;
}
