/* Reads a table as people save it. Each cell is kept as it was written, so that a row can be passed
 * through with columns added. Names of columns are written as for heading_find.
 *
 * If two columns fit a name equally well, the table is refused: by table_open for the key, and else
 * by the next table_read. The first table_read also names the columns that nobody has asked for.
 *
 * Of records in memory, each field is a column, and a cell with no value reads
 * "NA". Every record is a row.
 */
#ifndef RT_KIT_TABLE_H
#define RT_KIT_TABLE_H

#include "formats/buffer.h"
#include "formats/cells.h"
#include "formats/rule_set.h"
#include "formats/source.h"
#include "rt/observer.h"

typedef struct table table;

/* The column that a task reads */
typedef struct table_key {
    const char *names;
    bool is_required; /* false: failing those names, it is the only column that `fits` */
    bool (*fits)(const char *cell); /* both may be NULL if it is required */
    /* A weaker test than `fits`: it cannot find the column, but tells a row in it from a title. */
    bool (*may_fit)(const char *cell);
    rule_set *rules;         /* for the whole table; or NULL */
    const char *first_names; /* those that rt 0.1.0 knew, if they differ */
} table_key;

/* It lasts until the next read. */
typedef struct table_row {
    const char *text; /* as many cells as the header has, joined; NULL after the last row */
    const char *key;  /* without quotes or blanks around it */
    uint64_t line;
    bool is_too_wide; /* the cells that have no column are quoted together with the last that has */
} table_row;

/* Finds the header, below any title, and the separator: a tab, ';', ',' or blanks. A table of one
 * column or separated by blanks is joined by `separator`. One with no header is given one. Close it
 * whatever happens. */
rt_status table_open(record_source from, table_key key, char separator, const rt_observer *observer,
                     table **opened, rt_error *error);

/* A table that starts at its first row of numbers, and has no key. */
typedef struct table_numbers {
    const char *names; /* that tell a header from a title or a row of units */
    size_t longest_line;
    /* Sees each line first, and may change it. Gives the part to read, which may be empty. */
    char *(*select)(void *context, char *line);
    void *context;
    rule_set *rules; /* or NULL */
} table_numbers;

/* Sets *has_header. A file with no numbers has no columns and no rows. */
rt_status table_open_numbers(const char *path, table_numbers layout, const rt_observer *observer,
                             table **opened, bool *has_header, rt_error *error);
void table_close(table *file);

/* Whether table_open would take this line for a header that has one of the names. */
bool table_is_header(const char *line, const char *names);

/* From now on the header and the rows are joined by this separator. Call it first. */
void table_join_by(table *file, char separator);

/* For a task that passes its rows through, and so ignores no column. Leaves out the columns with
 * these names, so that an earlier run's results make way for new ones. Call it before
 * asking for a column. */
rt_status table_drop_columns(table *file, const char *names, const rt_observer *observer,
                             rt_error *error);

const char *table_header(const table *file);
char table_separator(const table *file);
int32_t table_width(const table *file);
int32_t table_key_column(const table *file);

/* The column with the best of these names; −1 if there is none. A name with a '*' finds only a
 * column that has not been asked for. */
int32_t table_column(table *file, const char *names);

/* The same, where the heading may also state this unit. Sets *has_unit if it does. The first rules
 * know `first_names` instead. */
int32_t table_measure(table *file, const char *names, const char *first_names, heading_unit unit,
                      bool *has_unit);

/* The next column past `after` that has one of the names and has not been asked for; or −1. */
int32_t table_next_unused(table *file, const char *names, int32_t after);

/* Asks for a column by its place. */
void table_use_column(table *file, int32_t column);

/* A cell of a row's text or of the header, without quotes or blanks around it. It takes the place
 * of the row's key. */
const char *table_cell(table *file, const char *text, int32_t column);

/* Adds the next cell of a row's text or of the header to `text`, with a terminator. A quoted cell
 * loses its quotes, and the doubling of those inside it. The cursor becomes NULL after the last. */
void table_take_cell(const char **cursor, char separator, buffer *text);

/* Skips blank lines, comments and repeats of the header. */
rt_status table_read(table *file, table_row *row, rt_error *error);

/* Whether the last row has too few cells in a table separated by blanks, where nothing shows which
 * cell is missing. */
bool table_row_is_unaligned(const table *file);

#endif
