/* Finds a table's columns by name, and keeps track of those that are used. */
#include "formats/table_lines.h"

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

void table_split(const table *file, const char *text, buffer *cells) {
    for (bool is_open; text != NULL;) {
        const cell raw = table_next_cell(file, &text, file->joiner, &is_open);
        bool is_quoted = raw.size > 0 && raw.text[0] == '"';
        for (size_t i = is_quoted; i < raw.size; i++) {
            if (is_quoted && raw.text[i] == '"') {
                is_quoted = i + 1 < raw.size && raw.text[i + 1] == '"';
                if (!is_quoted) {
                    continue;
                }
                i++;
            }
            buffer_add(cells, &raw.text[i], 1);
        }
        buffer_add(cells, "", 1);
    }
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

int32_t table_first_column(table *file, const char *line, char separator, const char *names) {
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
    const int32_t first = table_first_column(file, file->header.data, file->joiner, first_names);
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
