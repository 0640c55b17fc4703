/* What the parts of the table reader share: its lines, their cells, and the search for a header. */
#ifndef RT_KIT_TABLE_LINES_H
#define RT_KIT_TABLE_LINES_H

#include "formats/buffer.h"
#include "formats/table.h"
#include "rt/text.h"

enum { LONGEST_ROW = 1 << 24, NO_COLUMN = -1 };

struct table {
    rt_text *text;             /* or NULL, */
    const rt_records *records; /* if the rows are these */
    const char *name;
    const rt_observer *observer;
    table_numbers layout; /* zeroed unless it was opened so */
    rule_set *rules;
    bool (*fits)(const char *cell);
    char separator, joiner;
    int32_t width, column;
    int32_t row_width; /* of the last row, as it was written */
    uint64_t line_number;
    buffer line, header, joined, key;
    /* Lines that were read in search of the header: each its number and its text. Those from
     * `replayed` on are read again. */
    buffer kept;
    size_t replayed;
    buffer dropped, used; /* each has a byte for each column, or none at all */
    bool passes_rows, has_named_unused, has_told_of_quote;
    rt_error ambiguity;
};

typedef struct cell {
    const char *text;
    size_t size;
} cell;

/* The cursor becomes NULL after the last cell, and empty ones follow. */
cell table_next_cell(const table *file, const char **cursor, char separator, bool *is_open);
/* Without quotes or blanks around it. It is kept in file->key. */
const char *table_bare_text(table *file, cell raw);

typedef struct line_summary {
    int32_t width;
    int32_t filled; /* the cells up to the last that is not empty */
    int32_t named, rank, named_count, fitting, fitting_count;
    bool is_open; /* its last cell goes on in the next line */
} line_summary;

static inline bool is_comment(const char *line) { return line[strspn(line, " ")] == '#'; }
bool table_starts_with_error(table *file, const char *line);

line_summary table_summarise(table *file, const char *line, char separator, const table_key *key);
rt_status table_check_memory(const table *file, rt_error *error);
char *table_kept_line(const table *file, size_t place);
size_t table_after_kept(const table *file, size_t place);
/* Keeps file->line, and gives its place. */
size_t table_keep_line(table *file);
/* Adds the next line that is not blank, or with `continues` any line, to file->line. */
rt_status table_take_line(table *file, bool continues, bool *end, rt_error *error);
/* Rewrites a line with the header's number of cells, and says whether it had more. */
bool table_join_cells(table *file, const char *line, buffer *joined);

rt_status table_find_header(table *file, const table_key *key, rt_error *error);
rt_status table_find_numbers(table *file, bool *has_header, rt_error *error);

/* Fails if a name was ambiguous. The first time, it names the columns that are not used. */
rt_status table_check_columns(table *file, rt_error *error);
/* The key's heading may state any unit. */
void table_claim_key(table *file, const table_key *key);

#endif
