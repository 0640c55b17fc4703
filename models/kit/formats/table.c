#include "formats/table.h"

#include "formats/names.h"
#include "formats/table_lines.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* A quote counts only at the start of a cell. Gives the closing quote, or the end of the text. */
static const char *skip_quoted(const char *at) {
    for (at++; *at != '\0' && (at[0] != '"' || at[1] == '"'); at++) {
        at += at[0] == '"';
    }
    return at;
}

static bool is_unit(const char *word) {
    const size_t size = strcspn(word, " ");
    return word[0] == '%'
               ? size == 1
               : size > 2 && strchr("([", word[0]) != NULL &&
                     strchr(")]", word[size - 1]) != NULL && strcspn(word, "0123456789.") >= size;
}

/* rt 0.1.0 took a unit for a cell. That difference is recorded only once blanks are known to be the
 * separator, and not while a line is merely being tried as a header. */
static bool joins_units(const table *file) {
    return file->separator == ' '
               ? !rules_keep_first(file->rules, "took a unit for a cell of its own")
               : file->rules == NULL || !file->rules->are_first;
}

cell table_next_cell(const table *file, const char **cursor, char separator, bool *is_open) {
    if (*cursor == NULL) {
        return (cell){"", 0};
    }
    const char *start = *cursor + strspn(*cursor, " ");
    const char *end = *start == '"' ? skip_quoted(start) : start;
    *is_open = *start == '"' && *end == '\0';
    end = strchrnul(end, separator);
    /* Between blanks, a unit belongs to the word before it, as in "Length (bp)". */
    if (separator == ' ' && *end == ' ' && is_unit(end + 1) && joins_units(file)) {
        end = strchrnul(end + 1, ' ');
    }
    *cursor = *end != '\0' ? end + 1 : NULL;
    while (end > start && end[-1] == ' ') {
        end--;
    }
    return (cell){start, (size_t)(end - start)};
}

void table_take_cell(const char **cursor, char separator, buffer *text) {
    static const table no_rules;
    const cell raw = table_next_cell(&no_rules, cursor, separator, &(bool){false});
    const char *at = raw.text;
    if (*at == '"') {
        const char *closing = skip_quoted(at++);
        for (; at < closing; at += 1 + (*at == '"')) {
            buffer_add(text, at, 1);
        }
        at += *at == '"';
    }
    buffer_add(text, at, at < raw.text + raw.size ? (size_t)(raw.text + raw.size - at) : 0);
    buffer_add(text, "", 1);
}

const char *table_bare_text(table *file, cell raw) {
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

line_summary table_summarise(table *file, const char *line, char separator, const table_key *key) {
    line_summary found = {.named = NO_COLUMN, .rank = NO_RANK, .fitting = NO_COLUMN};
    for (; line != NULL; found.width++) {
        const cell raw = table_next_cell(file, &line, separator, &found.is_open);
        found.filled = raw.size > 0 ? found.width + 1 : found.filled;
        if (key == NULL) {
            continue;
        }
        const char *text = table_bare_text(file, raw);
        const int32_t rank = heading_find(text, key->names).rank;
        found.named_count += rank != NO_RANK;
        if (rank < found.rank) {
            found.rank = rank;
            found.named = found.width;
        }
        if (key->fits != NULL && key->fits(text)) {
            found.fitting = found.width;
            found.fitting_count++;
        }
    }
    return found;
}

bool table_starts_with_error(table *file, const char *line) {
    line += strspn(line, " ");
    return cells_is_error(table_bare_text(file, (cell){line, strcspn(line, " \t;,")}));
}

rt_status table_check_memory(const table *file, rt_error *error) {
    const bool failed = file->line.failed || file->kept.failed || file->header.failed ||
                        file->joined.failed || file->key.failed || file->dropped.failed ||
                        file->used.failed;
    return failed ? RT_FAIL_MEMORY(error) : RT_OK;
}

char *table_kept_line(const table *file, size_t place) {
    return file->kept.data + place + sizeof(uint64_t);
}

size_t table_after_kept(const table *file, size_t place) {
    return place + sizeof(uint64_t) + strlen(table_kept_line(file, place)) + 1;
}

size_t table_keep_line(table *file) {
    const size_t place = file->kept.size;
    buffer_add(&file->kept, &file->line_number, sizeof file->line_number);
    buffer_add(&file->kept, file->line.data, file->line.size);
    file->replayed = file->kept.size;
    return place;
}

static rt_status read_line(table *file, char **line, uint64_t *number, rt_error *error) {
    if (file->replayed < file->kept.size) {
        memcpy(number, file->kept.data + file->replayed, sizeof *number);
        *line = table_kept_line(file, file->replayed);
        file->replayed = table_after_kept(file, file->replayed);
        return RT_OK;
    }
    RT_TRY(rt_text_read(file->text, line, error));
    *number = rt_text_line_number(file->text);
    if (*line != NULL && file->layout.select != NULL) {
        *line = file->layout.select(file->layout.context, *line);
    }
    return RT_OK;
}

rt_status table_take_line(table *file, bool continues, bool *end, rt_error *error) {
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
    return table_check_memory(file, error);
}

static void add_quoted(buffer *joined, cell raw) {
    buffer_add(joined, "\"", 1);
    for (size_t i = 0; i < raw.size; i++) {
        buffer_repeat(joined, raw.text[i], raw.text[i] == '"' ? 2 : 1);
    }
    buffer_add(joined, "\"", 1);
}

static bool is_dropped(const table *file, int32_t column) {
    return file->dropped.size > 0 && file->dropped.data[column] != 0;
}

bool table_join_cells(table *file, const char *line, buffer *joined) {
    bool is_open;
    cell key = {"", 0};
    const char *last = line; /* where the last cell that is kept starts, in the line */
    size_t last_place = 0;   /* and in `joined` */
    joined->size = 0;
    file->row_width = 0;
    for (int32_t column = 0, count = 0; column < file->width; column++) {
        file->row_width += line != NULL;
        const cell raw = table_next_cell(file, &line, file->separator, &is_open);
        if (is_dropped(file, column)) {
            continue;
        }
        buffer_add(joined, &file->joiner, count++ > 0);
        last = raw.text;
        last_place = joined->size;
        if (raw.size > 0 && raw.text[0] != '"' &&
            memchr(raw.text, file->joiner, raw.size) != NULL) {
            add_quoted(joined, raw);
        } else {
            buffer_add(joined, raw.text, raw.size);
        }
        key = column == file->column ? raw : key;
    }
    bool has_more = false;
    while (line != NULL && !has_more) {
        has_more = table_bare_text(
                       file, table_next_cell(file, &line, file->separator, &is_open))[0] != '\0';
    }
    if (has_more && !(file->passes_rows &&
                      rules_keep_first(file->rules, "dropped the cells that have no column"))) {
        joined->size = last_place;
        add_quoted(joined, (cell){last, strlen(last)});
    }
    buffer_add(joined, "", 1);
    table_bare_text(file, key);
    return has_more;
}

void table_join_by(table *file, char separator) {
    const char of_file = file->separator;
    file->separator = file->joiner;
    file->joiner = separator;
    table_join_cells(file, file->header.data, &file->joined);
    file->separator = of_file;
    if (!file->joined.failed) {
        const buffer header = file->joined;
        file->joined = file->header;
        file->header = header;
    }
}

/* Records in memory */

/* Writes the record on that line, or for line 0 the fields' names, as cells of file->line. */
static rt_status take_record(table *file, uint64_t line, rt_error *error) {
    file->line.size = 0;
    file->line_number = line;
    for (size_t i = 0; i < file->records->field_count; i++) {
        const rt_field *field = &file->records->fields[i];
        char digits[SOURCE_DIGITS];
        const char *text = line > 0 ? source_text(field, line - 1, digits) : field->name;
        const cell raw = text != NULL ? (cell){text, strlen(text)} : (cell){"NA", 2};
        buffer_add(&file->line, "\t", i > 0);
        if (strpbrk(raw.text, "\"\t\r\n") != NULL ||
            (raw.size > 0 && (raw.text[0] == ' ' || raw.text[raw.size - 1] == ' '))) {
            add_quoted(&file->line, raw);
        } else {
            buffer_add(&file->line, raw.text, raw.size);
        }
    }
    buffer_add(&file->line, "", 1);
    return table_check_memory(file, error);
}

/* If no field has one of the key's names, the first record with a value that fits shows which. */
static rt_status take_fields(table *file, const table_key *key, rt_error *error) {
    file->separator = file->joiner = '\t';
    RT_TRY(take_record(file, 0, error));
    buffer_add(&file->header, file->line.data, file->line.size);
    line_summary found = table_summarise(file, file->line.data, '\t', key);
    file->width = found.width;
    file->column = found.named;
    while (file->column == NO_COLUMN && !key->is_required &&
           file->line_number < (uint64_t)file->records->count) {
        RT_TRY(take_record(file, file->line_number + 1, error));
        found = table_summarise(file, file->line.data, '\t', key);
        if (found.fitting_count > 1) {
            return RT_FAIL(error, RT_ERROR_INPUT,
                           "%s: cannot tell which column to read; head it '%.*s'", file->name,
                           (int)strcspn(key->names, "|="), key->names);
        }
        file->column = found.fitting;
    }
    file->line_number = 0;
    RT_TRY(table_check_memory(file, error));
    return file->column != NO_COLUMN
               ? RT_OK
               : RT_FAIL(error, RT_ERROR_INPUT, "%s: found no column '%.*s'", file->name,
                         (int)strcspn(key->names, "|="), key->names);
}

static rt_status read_record(table *file, table_row *row, rt_error *error) {
    if (file->line_number < (uint64_t)file->records->count) {
        RT_TRY(take_record(file, file->line_number + 1, error));
        table_join_cells(file, file->line.data, &file->joined);
        *row = (table_row){file->joined.data, file->key.data, file->line_number, false};
    }
    return table_check_memory(file, error);
}

/* Opening and closing */

static rt_status open_lines(record_source from, size_t longest, const rt_observer *observer,
                            table **opened, rt_error *error) {
    table *file = *opened = calloc(1, sizeof *file);
    if (file == NULL) {
        return RT_FAIL_MEMORY(error);
    }
    file->name = input_name(from.path);
    file->observer = observer;
    file->records = from.records;
    return from.records != NULL ? RT_OK : rt_text_open(from.path, longest, &file->text, error);
}

rt_status table_open(record_source from, table_key key, char separator, const rt_observer *observer,
                     table **opened, rt_error *error) {
    RT_TRY(open_lines(from, LONGEST_ROW, observer, opened, error));
    table *file = *opened;
    file->joiner = separator;
    file->fits = key.fits;
    file->rules = key.rules;
    RT_TRY((from.records != NULL ? take_fields : table_find_header)(file, &key, error));
    table_claim_key(file, &key);
    return file->ambiguity.status != RT_OK ? table_check_columns(file, error)
                                           : table_check_memory(file, error);
}

rt_status table_open_numbers(const char *path, table_numbers layout, const rt_observer *observer,
                             table **opened, bool *has_header, rt_error *error) {
    RT_TRY(open_lines(source_file(path), layout.longest_line, observer, opened, error));
    (*opened)->layout = layout;
    (*opened)->rules = layout.rules;
    (*opened)->joiner = '\t';
    return table_find_numbers(*opened, has_header, error);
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
    buffer_free(&file->dropped);
    buffer_free(&file->used);
    free(file);
}

/* Quoted cells of several lines */

/* Where the cell starts that a line leaves open; NULL if it leaves none. */
static const char *open_cell(const table *file, const char *line) {
    bool is_open = false;
    cell last = {NULL, 0};
    while (line != NULL) {
        last = table_next_cell(file, &line, file->separator, &is_open);
    }
    return is_open ? last.text : NULL;
}

/* Whether its cell ends with this quote */
static bool ends_cell(const table *file, const char *quote) {
    quote += 1 + (file->separator != ' ' ? strspn(quote + 1, " ") : 0);
    return *quote == '\0' || *quote == file->separator;
}

/* Whether a line inside a quoted cell would be a whole row, were the quote a ditto or inch mark. */
static bool looks_like_row(table *file, const char *line, bool opens_alone, bool opens_last) {
    const char *ditto = open_cell(file, line);
    int32_t width = table_summarise(file, line, file->separator, NULL).width;
    if (opens_alone && ditto != NULL && ends_cell(file, ditto)) {
        for (; *ditto != '\0'; ditto++) {
            width += *ditto == file->separator;
        }
        return width == file->width;
    }
    /* After the closing quote come the row's own cells. */
    if (width != file->width || (!opens_last && strchr(line, '"') != NULL)) {
        return false;
    }
    table_join_cells(file, line, &file->joined);
    return file->fits != NULL && !file->key.failed ? file->fits(file->key.data) : opens_alone;
}

/* A stray quote stands alone, or is closed in the middle of a cell. Any other is sound CSV. */
static rt_status judge_quote(table *file, uint64_t row_line, bool is_stray, rt_error *error) {
    if (is_stray && !rules_keep_first(file->rules, "took the rows after a stray quote for text")) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s:%" PRIu64 ": a quote is not closed before line %" PRIu64
                       ", which looks like a row; if it is a ditto mark, write out its value",
                       file->name, file->line_number, row_line);
    }
    if (!file->has_told_of_quote) {
        file->has_told_of_quote = true;
        rt_say(file->observer, RT_WARNING,
               "%s:%" PRIu64 ": it looks like a row, but is read as part of a quoted cell",
               file->name, row_line);
    }
    return RT_OK;
}

static rt_status take_rest_of_row(table *file, rt_error *error) {
    enum { MOST_LINES = 1000 };
    const char *quote = open_cell(file, file->line.data);
    const bool opens_alone = quote != NULL && ends_cell(file, quote);
    const bool opens_last =
        quote != NULL &&
        table_summarise(file, file->line.data, file->separator, NULL).width == file->width;
    bool is_stray = opens_alone;
    uint64_t row_line = 0;
    for (uint64_t lines = 1; quote != NULL; lines++) {
        const size_t joint = file->line.size - 1;
        bool end;
        RT_TRY(table_take_line(file, true, &end, error));
        if (end || lines == MOST_LINES || file->line.size > LONGEST_ROW) {
            return RT_FAIL(error, RT_ERROR_INPUT, "%s:%" PRIu64 ": a quote is not closed",
                           file->name, file->line_number);
        }
        char *rest = file->line.data + joint;
        if (row_line == 0 && looks_like_row(file, rest + 1, opens_alone, opens_last)) {
            row_line = file->line_number + lines;
        }
        /* Only the new line is looked at, as if the quote opened at its start. */
        *rest = '"';
        const char *partner = skip_quoted(rest);
        is_stray = is_stray || (*partner != '\0' && !ends_cell(file, partner));
        quote = open_cell(file, rest);
        *rest = '\n';
    }
    return row_line > 0 ? judge_quote(file, row_line, is_stray, error) : RT_OK;
}

/* Rows */

/* A line that starts with '#' is a comment, with two exceptions: it starts with a spreadsheet's
 * error such as #N/A, or it has a cell for each column and the first is a label such as #1, or the
 * #### that a spreadsheet shows in a narrow column. */
static bool is_remark(table *file, const char *line) {
    if (!is_comment(line)) {
        return false;
    }
    const bool is_whole = file->width > 1 && file->separator != ' ' &&
                          table_summarise(file, line, file->separator, NULL).width == file->width;
    if (is_whole && file->column > 0) {
        return false;
    }
    const size_t marks = strspn(line, "#");
    const bool is_row = table_starts_with_error(file, line) ||
                        (is_whole && marks >= 3 && line[marks] == file->separator);
    return !is_row || rules_keep_first(file->rules, "took a row such as #N/A for a comment");
}

rt_status table_read(table *file, table_row *row, rt_error *error) {
    *row = (table_row){.text = NULL};
    RT_TRY(table_check_columns(file, error));
    if (file->records != NULL) {
        return read_record(file, row, error);
    }
    for (;;) {
        bool end;
        RT_TRY(table_take_line(file, false, &end, error));
        if (end) {
            return RT_OK;
        }
        if (is_remark(file, file->line.data)) {
            continue;
        }
        RT_TRY(take_rest_of_row(file, error));
        const bool is_too_wide = table_join_cells(file, file->line.data, &file->joined);
        RT_TRY(table_check_memory(file, error));
        if (strcmp(file->joined.data, file->header.data) != 0) {
            *row = (table_row){file->joined.data, file->key.data, file->line_number, is_too_wide};
            return RT_OK;
        }
    }
}

bool table_row_is_unaligned(const table *file) {
    return file->separator == ' ' && file->row_width < file->width &&
           !rules_keep_first(file->rules, "took a short row's cells for the first columns");
}
