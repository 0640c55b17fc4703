/* Finds a table's header, its separator and the key's column. */
#include "formats/cells.h"
#include "formats/table_lines.h"

#include <inttypes.h>

enum { MOST_LEADING_LINES = 1000 };

/* In the order that they are tried. The last leaves a line whole. */
static const char separators[] = {'\t', ';', ',', ' ', '\0'};

static void settle(table *file, char separator, int32_t width, int32_t column) {
    const bool is_own = width > 1 && separator != ' ';
    file->separator = (char)(width > 1 ? separator : '\0');
    file->joiner = (char)(is_own ? separator : file->joiner);
    file->width = width;
    file->column = column;
}

/* Blanks part a header only if the first word is the column's name. Returns the separator's place,
 * which is past the last if the line is no header. */
static size_t survey_header(table *file, const char *line, const table_key *key, survey *found) {
    size_t i = 0;
    for (; i < sizeof separators; i++) {
        *found = table_survey(file, line, separators[i], key);
        if (found->named == 0 || (found->named > 0 && separators[i] != ' ')) {
            break;
        }
    }
    return i;
}

bool table_is_header(const char *line, const char *names) {
    table scratch = {.width = 0};
    survey found;
    const size_t i =
        survey_header(&scratch, line + strspn(line, "# "), &(table_key){.names = names}, &found);
    buffer_free(&scratch.key);
    return i < sizeof separators && (separators[i] != ' ' || found.width == 1);
}

/* Takes file->line, if it is a header whose name for the key is no worse than *rank. */
static bool take_as_header(table *file, const table_key *key, char joiner, int32_t *rank) {
    survey found;
    const char *line = file->line.data + strspn(file->line.data, "# ");
    const size_t i = survey_header(file, line, key, &found);
    if (i == sizeof separators || found.rank > *rank) {
        return false;
    }
    const bool was_header =
        table_first_column(file, line, separators[i], key_first_names(key)) != NO_COLUMN &&
        file->separator != file->joiner;
    if (!was_header && rules_keep_first(file->rules, "did not know this header")) {
        return false;
    }
    file->joiner = joiner;
    settle(file, separators[i], found.width, found.named);
    table_join_cells(file, line, &file->header);
    *rank = found.rank;
    return true;
}

static bool is_number(const char *text) {
    return strpbrk(text, "0123456789") != NULL && text[strspn(text, "0123456789.,+-eE% ")] == '\0';
}

/* A row may hold the column's name as a value, as "K2del,0.5,mutant" does. */
static bool is_row_with_name(table *file, const table_key *key, int32_t rank) {
    const survey found = table_survey(file, file->line.data, file->separator,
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
        const survey found = table_survey(file, file->line.data, separators[i], key);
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
            settle(file, separators[i], found.width, found.fitting);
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

/* The rows start after the last kept line that is none, which is the header if it has their width.
 */
static void sort_kept_lines(table *file, const table_key *key, size_t row_place) {
    const char *last = NULL;
    int32_t passed = 0;
    file->replayed = 0;
    for (size_t place = 0; place < row_place; place = table_after_kept(file, place)) {
        table_join_cells(file, table_kept_line(file, place), &file->joined);
        if (!file->key.failed && !key->may_fit(file->key.data) &&
            (!cells_is_error(file->key.data) ||
             rules_keep_first(file->rules, "took a row such as #N/A for a heading"))) {
            last = table_kept_line(file, place);
            file->replayed = table_after_kept(file, place);
            passed++;
        }
    }
    const bool has_header = last != NULL && file->width > 1 &&
                            table_survey(file, last, file->separator, NULL).width == file->width;
    if (has_header) {
        table_join_cells(file, last, &file->header);
    } else {
        make_header(file, key);
    }
    if (passed > has_header) {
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

/* The first separator that parts the line */
static char separator_of(table *file, const char *line) {
    size_t i = 0;
    while (separators[i] != '\0' && table_survey(file, line, separators[i], NULL).width == 1) {
        i++;
    }
    return separators[i];
}

/* A title has no number at all, or has one among words, as in "2024 cohort". "16 bp" is a row with
 * a fault, and so is a line that has a cell for each of the header's. */
static bool has_numbers(table *file, int32_t header_width) {
    const char *line = file->line.data;
    const char separator = separator_of(file, line);
    const survey found =
        table_survey(file, line, separator, &(table_key){.names = "", .fits = is_number});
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

/* The last heading counts, but a row of units does not undo a header, nor a remark a heading. */
static void take_heading(table *file, heading_line *last) {
    const char *line = file->line.data + strspn(file->line.data, "# ");
    const char separator = separator_of(file, line);
    const survey found =
        table_survey(file, line, separator, &(table_key){.names = file->layout.names});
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

static void settle_numbers(table *file, const heading_line *above, bool *has_header) {
    const char own = separator_of(file, file->line.data);
    const int32_t width = table_survey(file, file->line.data, own, NULL).filled;
    /* A row may leave out its last cells, but a title of several words is no header. */
    *has_header = above->width == width ||
                  (above->width > width && above->is_named && above->separator != ' ');
    const char separator = (char)(own == '\0' && *has_header ? above->separator : own);
    settle(file, separator, *has_header ? above->width : width, 0);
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
        settle_numbers(file, &above, has_header);
    }
    buffer_free(&above.text);
    return status == RT_OK ? table_check_memory(file, error) : status;
}
