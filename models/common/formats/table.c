#include "formats/table.h"

#include "formats/names.h"
#include "rt/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LONGEST_ROW = 1 << 24, MOST_LEADING_LINES = 1000, NO_COLUMN = -1 };

/* In the order that they are tried. The last leaves a line whole. */
static const char separators[] = {'\t', ';', ',', ' ', '\0'};

struct table {
    rt_text *text;
    const char *name;
    char separator, joiner;
    int32_t width, column;
    uint64_t line_number;
    buffer line, header, joined, key;
    /* Lines that were read in search of the header: each its number and its text. Those from
     * `replayed` on are read again. */
    buffer kept;
    size_t replayed;
};

typedef struct cell {
    const char *text;
    size_t size;
} cell;

/* A quote counts only at the start of a cell. This gives its partner, or the end of the text. */
static const char *skip_quoted(const char *at) {
    for (at++; *at != '\0' && (at[0] != '"' || at[1] == '"'); at++) {
        at += at[0] == '"';
    }
    return at;
}

/* The cursor becomes NULL after the last cell, and empty ones follow. */
static cell next_cell(const char **cursor, char separator, bool *is_open) {
    if (*cursor == NULL) {
        return (cell){"", 0};
    }
    const char *start = *cursor + strspn(*cursor, " ");
    const char *end = *start == '"' ? skip_quoted(start) : start;
    *is_open = *start == '"' && *end == '\0';
    end = strchrnul(end, separator);
    *cursor = *end != '\0' ? end + 1 : NULL;
    while (end > start && end[-1] == ' ') {
        end--;
    }
    return (cell){start, (size_t)(end - start)};
}

static const char *bare_text(table *file, cell raw) {
    while (raw.size > 0 && strchr("\" \t", raw.text[0]) != NULL) {
        raw = (cell){raw.text + 1, raw.size - 1};
    }
    while (raw.size > 0 && strchr("\" \t", raw.text[raw.size - 1]) != NULL) {
        raw.size--;
    }
    file->key.size = 0;
    buffer_add(&file->key, raw.text, raw.size);
    buffer_add(&file->key, "", 1);
    return file->key.failed ? "" : file->key.data;
}

/* The place of `name` among the key's; INT32_MAX if it is none. */
static int32_t rank_of(const char *name, const char *names) {
    name += strspn(name, "# ");
    for (int32_t rank = 0; *names != '\0'; rank++) {
        const size_t size = strcspn(names, "|");
        if (strlen(name) == size && strncasecmp(name, names, size) == 0) {
            return rank;
        }
        names += size + (names[size] == '|');
    }
    return INT32_MAX;
}

typedef struct survey {
    int32_t width;
    int32_t named, fitting, fitting_count;
    bool is_open; /* its last cell goes on in the next line */
} survey;

static survey survey_line(table *file, const char *line, char separator, const table_key *key) {
    survey found = {.named = NO_COLUMN, .fitting = NO_COLUMN};
    for (int32_t best = INT32_MAX; line != NULL; found.width++) {
        const cell raw = next_cell(&line, separator, &found.is_open);
        const char *text = key != NULL ? bare_text(file, raw) : NULL;
        if (text != NULL && rank_of(text, key->names) < best) {
            best = rank_of(text, key->names);
            found.named = found.width;
        }
        if (text != NULL && key->fits(text)) {
            found.fitting = found.width;
            found.fitting_count++;
        }
    }
    return found;
}

static rt_status check_memory(const table *file, rt_error *error) {
    const bool failed = file->line.failed || file->kept.failed || file->header.failed ||
                        file->joined.failed || file->key.failed;
    return failed ? RT_FAIL_MEMORY(error) : RT_OK;
}

static char *kept_line(const table *file, size_t place) {
    return file->kept.data + place + sizeof(uint64_t);
}

static size_t after_kept(const table *file, size_t place) {
    return place + sizeof(uint64_t) + strlen(kept_line(file, place)) + 1;
}

/* Keeps file->line, and gives its place. */
static size_t keep_line(table *file) {
    const size_t place = file->kept.size;
    buffer_add(&file->kept, &file->line_number, sizeof file->line_number);
    buffer_add(&file->kept, file->line.data, file->line.size);
    file->replayed = file->kept.size;
    return place;
}

static rt_status read_line(table *file, char **line, uint64_t *number, rt_error *error) {
    if (file->replayed < file->kept.size) {
        memcpy(number, file->kept.data + file->replayed, sizeof *number);
        *line = kept_line(file, file->replayed);
        file->replayed = after_kept(file, file->replayed);
        return RT_OK;
    }
    const rt_status status = rt_text_read(file->text, line, error);
    *number = rt_text_line_number(file->text);
    return status;
}

/* Adds the next line that is not blank, or with `continues` any line, to file->line. */
static rt_status take_line(table *file, bool continues, bool *end, rt_error *error) {
    char *line;
    uint64_t number;
    do {
        RT_TRY(read_line(file, &line, &number, error));
    } while (line != NULL && !continues && line[strspn(line, " \t,;\"\x1A")] == '\0');
    *end = line == NULL;
    if (*end) {
        return RT_OK;
    }
    size_t size = strlen(line);
    while (!continues && size > 0 && line[size - 1] == ' ') {
        size--;
    }
    if (continues) {
        file->line.data[file->line.size - 1] = '\n';
    } else {
        file->line.size = 0;
        file->line_number = number;
    }
    buffer_add(&file->line, line, size);
    buffer_add(&file->line, "", 1);
    return check_memory(file, error);
}

static bool is_comment(const char *line) { return line[strspn(line, " ")] == '#'; }

/* Rewrites a line with the header's number of cells, and says whether it had more. */
static bool join_cells(table *file, const char *line, buffer *joined) {
    bool is_open;
    cell key = {"", 0};
    joined->size = 0;
    for (int32_t column = 0; column < file->width; column++) {
        const cell raw = next_cell(&line, file->separator, &is_open);
        const bool needs_quotes =
            raw.size > 0 && raw.text[0] != '"' && memchr(raw.text, file->joiner, raw.size) != NULL;
        buffer_add(joined, &file->joiner, column > 0);
        buffer_add(joined, "\"", needs_quotes);
        buffer_add(joined, raw.text, raw.size);
        buffer_add(joined, "\"", needs_quotes);
        key = column == file->column ? raw : key;
    }
    buffer_add(joined, "", 1);
    bool has_more = false;
    while (line != NULL) {
        has_more =
            bare_text(file, next_cell(&line, file->separator, &is_open))[0] != '\0' || has_more;
    }
    bare_text(file, key);
    return has_more;
}

static void settle(table *file, char separator, int32_t width, int32_t column) {
    const bool is_own = width > 1 && separator != ' ';
    file->separator = (char)(width > 1 ? separator : '\0');
    file->joiner = (char)(is_own ? separator : file->joiner);
    file->width = width;
    file->column = column;
}

/* Blanks part a header only if the first word is the column's name. */
static bool take_as_header(table *file, const table_key *key) {
    for (size_t i = 0; i < sizeof separators; i++) {
        const survey found = survey_line(file, file->line.data, separators[i], key);
        if (found.named == 0 || (found.named > 0 && separators[i] != ' ')) {
            settle(file, separators[i], found.width, found.named);
            join_cells(file, file->line.data + strspn(file->line.data, "# "), &file->header);
            return true;
        }
    }
    return false;
}

/* A header with no separator of its own may be a title that starts with the column's name. If so,
 * the line below it is a header too. */
static rt_status look_below_header(table *file, const table_key *key, rt_error *error) {
    while (file->separator != file->joiner) {
        bool end;
        RT_TRY(take_line(file, false, &end, error));
        if (end || !take_as_header(file, key)) {
            const size_t place = end ? file->replayed : keep_line(file);
            file->replayed = place;
            break;
        }
    }
    return check_memory(file, error);
}

/* With no header of a known name, a row shows the column. */
static rt_status take_as_row(table *file, const table_key *key, rt_error *error) {
    for (size_t i = 0; i < sizeof separators && file->width == 0; i++) {
        const survey found = survey_line(file, file->line.data, separators[i], key);
        if (found.width == 1 && separators[i] != '\0') {
            continue;
        }
        if (found.fitting_count > 1 && separators[i] != ' ') {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s:%" PRIu64 ": cannot tell which column to read; head it '%.*s'",
                           file->name, file->line_number, (int)strcspn(key->names, "|"),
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
            buffer_add(&file->header, key->names, strcspn(key->names, "|"));
        } else {
            buffer_print(&file->header, "column%d", column + 1);
        }
    }
    buffer_add(&file->header, "", 1);
}

/* The rows start after the last kept line that is none, which is the header if it has their width.
 */
static void sort_kept_lines(table *file, const table_key *key, size_t row_place,
                            const rt_observer *observer) {
    const char *last = NULL;
    int32_t passed = 0;
    file->replayed = 0;
    for (size_t place = 0; place < row_place; place = after_kept(file, place)) {
        join_cells(file, kept_line(file, place), &file->joined);
        if (!file->key.failed && !key->may_fit(file->key.data)) {
            last = kept_line(file, place);
            file->replayed = after_kept(file, place);
            passed++;
        }
    }
    const bool has_header = last != NULL && file->width > 1 &&
                            survey_line(file, last, file->separator, NULL).width == file->width;
    if (has_header) {
        join_cells(file, last, &file->header);
    } else {
        make_header(file, key);
    }
    if (passed > has_header) {
        rt_say(observer, RT_WARNING, "%s: passing over the text above the %s", file->name,
               has_header ? "header" : "first row");
    }
}

static rt_status find_header(table *file, const table_key *key, const rt_observer *observer,
                             rt_error *error) {
    for (int32_t lines = 0; lines < MOST_LEADING_LINES && file->kept.size < LONGEST_ROW; lines++) {
        bool end;
        RT_TRY(take_line(file, false, &end, error));
        if (end) {
            break;
        }
        if (take_as_header(file, key)) {
            return look_below_header(file, key, error);
        }
        if (is_comment(file->line.data) || key->is_required) {
            continue;
        }
        const size_t place = keep_line(file);
        RT_TRY(check_memory(file, error));
        RT_TRY(take_as_row(file, key, error));
        if (file->width > 0) {
            sort_kept_lines(file, key, place, observer);
            return check_memory(file, error);
        }
    }
    return RT_FAIL(error, RT_ERROR_INPUT, "%s: found no column '%.*s'", file->name,
                   (int)strcspn(key->names, "|"), key->names);
}

rt_status table_open(const char *path, table_key key, char separator, const rt_observer *observer,
                     table **made, rt_error *error) {
    table *file = *made = calloc(1, sizeof *file);
    if (file == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    file->name = input_name(path);
    file->joiner = separator;
    RT_TRY(rt_text_open(path, LONGEST_ROW, &file->text, error));
    return find_header(file, &key, observer, error);
}

void table_close(table *file) {
    if (file == NULL) {
        return;
    }
    rt_text_close(file->text);
    buffer_free(&file->line);
    buffer_free(&file->kept);
    buffer_free(&file->header);
    buffer_free(&file->joined);
    buffer_free(&file->key);
    free(file);
}

const char *table_header(const table *file) { return file->header.data; }
char table_separator(const table *file) { return file->joiner; }

static bool never_fits(const char *text) {
    (void)text;
    return false;
}

int32_t table_column(table *file, const char *names) {
    const table_key key = {.names = names, .fits = never_fits};
    return survey_line(file, file->header.data, file->joiner, &key).named;
}

const char *table_cell(table *file, const char *text, int32_t column) {
    bool is_open;
    cell found = {"", 0};
    for (int32_t i = 0; i <= column; i++) {
        found = next_cell(&text, file->joiner, &is_open);
    }
    return bare_text(file, found);
}

static rt_status take_rest_of_row(table *file, rt_error *error) {
    enum { MOST_LINES = 1000 };
    for (int32_t lines = 1; survey_line(file, file->line.data, file->separator, NULL).is_open;
         lines++) {
        bool end;
        RT_TRY(take_line(file, true, &end, error));
        if (end || lines == MOST_LINES || file->line.size > LONGEST_ROW) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s:%" PRIu64 ": a quote is not closed",
                           file->name, file->line_number);
        }
    }
    return RT_OK;
}

rt_status table_read(table *file, table_row *row, rt_error *error) {
    for (*row = (table_row){.text = NULL};;) {
        bool end;
        RT_TRY(take_line(file, false, &end, error));
        if (end) {
            return RT_OK;
        }
        /* In a table of several columns, a first cell such as #N/A or #1 is data. */
        const bool is_whole =
            file->width > 1 && file->separator != ' ' && file->column > 0 &&
            survey_line(file, file->line.data, file->separator, NULL).width == file->width;
        if (is_comment(file->line.data) && !is_whole) {
            continue;
        }
        RT_TRY(take_rest_of_row(file, error));
        const bool is_too_wide = join_cells(file, file->line.data, &file->joined);
        RT_TRY(check_memory(file, error));
        if (strcmp(file->joined.data, file->header.data) != 0) {
            *row = (table_row){file->joined.data, file->key.data, file->line_number, is_too_wide};
            return RT_OK;
        }
    }
}
