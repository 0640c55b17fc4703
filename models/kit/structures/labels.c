#include "structures/labels.h"

#include "formats/names.h"
#include "formats/table.h"

#include <inttypes.h>
#include <strings.h>

enum { CANDIDATES = 5, MOST_POINTS = 100 };

typedef struct reader {
    const char *name;
    table *file;
    chains *set;
    int32_t letters, numbers; /* columns, or −1 */
    int32_t count, columns[MOST_POINTS][3];

    uint64_t unnamed, first_unnamed; /* rows whose resname is no base, and the line of the first */

    /* Of the row */
    buffer id;
    int32_t number;
    point points[MOST_POINTS];
} reader;

/* Sets *fault if the row cannot be used. */
typedef rt_status row_taker(reader *from, const table_row *row, const char **fault,
                            rt_error *error);

static bool is_missing(const char *cell) {
    static const char *const words[] = {"",     "nan",  "-nan", "na", "n/a",
                                        "#n/a", "null", "none", "-",  "."};
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        if (strcasecmp(cell, words[i]) == 0) {
            return true;
        }
    }
    return false;
}

/* No molecule is a thousand ångströms from its origin in whole numbers, so a comma is a decimal
 * one. Spreadsheets and word processors may write U+2212 for the minus. */
static bool read_number(const char *cell, double *number) {
    char plain[400];
    const bool is_negative = strncmp(cell, "\xE2\x88\x92", 3) == 0;
    if (snprintf(plain, sizeof plain, "%s%s", is_negative ? "-" : "",
                 cell + (is_negative ? 3 : 0)) >= (int)sizeof plain) {
        return false;
    }
    char *comma = strchr(plain, ',');
    if (comma != NULL) {
        *comma = '.';
    }
    char *end;
    *number = strtod(plain, &end);
    return end != plain && *end == '\0' && plain[strspn(plain, "+-.0123456789eE")] == '\0';
}

static const char *read_points(reader *from, const table_row *row) {
    static const double farthest = 1e7, missing = 1e17;
    for (int32_t i = 0; i < from->count; i++) {
        int32_t known = 0;
        for (int32_t axis = 0; axis < 3; axis++) {
            const char *cell = table_cell(from->file, row->text, from->columns[i][axis]);
            double number = -missing;
            if ((!is_missing(cell) && !read_number(cell, &number)) ||
                (fabs(number) > farthest && number > -missing)) {
                return "a coordinate is no number of ångströms";
            }
            known += number > -missing;
            from->points[i].at[axis] = number > -missing ? (float)number : NAN;
        }
        if (known % 3 != 0) {
            return "a point lacks some of its coordinates";
        }
    }
    return NULL;
}

static const char *read_row(reader *from, const table_row *row) {
    const char *mark = strrchr(row->key, '_');
    double number;
    if (row->is_too_wide) {
        return "it has more cells than the header";
    }
    if (mark == NULL || mark == row->key || !read_number(mark + 1, &number) ||
        number != floor(number) || fabs(number) > 1e9) {
        return "its ID is not like NAME_12";
    }
    from->number = (int32_t)number;
    from->id.size = 0;
    /* As buffer_add_cell guards what looks like a formula */
    const char *start = row->key + (row->key[0] == '\'' && strchr("=+-@", row->key[1]) != NULL);
    buffer_add(&from->id, start, (size_t)(mark - start));
    buffer_add(&from->id, "", 1);
    if (from->numbers >= 0 &&
        read_number(table_cell(from->file, row->text, from->numbers), &number) &&
        number != from->number) {
        return "its ID does not end in its resid";
    }
    return read_points(from, row);
}

static rt_status read_rows(reader *from, row_taker *take, skips *skipped, rt_error *error) {
    from->numbers = table_column(from->file, "resid");
    for (table_row row;;) {
        RT_TRY(table_read(from->file, &row, error));
        if (row.text == NULL) {
            return RT_OK;
        }
        const char *fault = read_row(from, &row);
        RT_TRY(from->id.failed ? RT_FAIL_MEMORY(error)
               : fault == NULL ? take(from, &row, &fault, error)
                               : RT_OK);
        RT_TRY(fault != NULL
                   ? skips_add(skipped, error, "%s:%" PRIu64 ": %s", from->name, row.line, fault)
                   : RT_OK);
    }
}

/* Adds a point's columns, named by `before`, an axis's letter and `after`, if all three are there.
 */
static bool find_point(reader *from, const char *before, const char *after) {
    for (int32_t axis = 0; axis < 3; axis++) {
        char name[32];
        snprintf(name, sizeof name, "%s%c%s", before, "xyz"[axis], after);
        if ((from->columns[from->count][axis] = table_column(from->file, name)) < 0) {
            return false;
        }
    }
    from->count++;
    return true;
}

static rt_status open_table(reader *from, const char *path, const skips *skipped, rt_error *error) {
    from->name = input_name(path);
    return table_open(source_file(path),
                      (table_key){.names = "ID", .is_required = true, .rules = skipped->rules}, ',',
                      skipped->observer, &from->file, error);
}

static rt_status close_table(reader *from, rt_status status) {
    table_close(from->file);
    buffer_free(&from->id);
    return status;
}

static rt_status take_residue(reader *from, const table_row *row, const char **fault,
                              rt_error *error) {
    chain *to = chains_find(from->set, from->id.data);
    RT_TRY(to == NULL ? chains_add(from->set, from->id.data, from->count, &to, error) : RT_OK);
    to->is_numbered_on = true;
    const int32_t index = chain_place(to, from->number);
    if (index < to->count && chain_residue(to, index)->number == from->number) {
        *fault = "its ID has come before";
        return RT_OK;
    }
    if (to->count == CHAIN_MOST_RESIDUES) {
        return RT_FAIL(error, RT_ERROR_INPUT, "%s:%" PRIu64 ": a chain has over %d residues",
                       from->name, row->line, CHAIN_MOST_RESIDUES);
    }
    const char letter = chain_letter_named(table_cell(from->file, row->text, from->letters));
    if (letter == 0 && from->unnamed++ == 0) {
        from->first_unnamed = row->line;
    }
    RT_TRY(chain_insert(to, index, from->number, chain_letter(letter), error));
    memcpy(chain_point(to, index, 0), from->points, (size_t)from->count * sizeof(point));
    return RT_OK;
}

static rt_status find_labels(reader *from, rt_error *error) {
    for (bool is_found = true; is_found && from->count < MOST_POINTS;) {
        char ending[16];
        snprintf(ending, sizeof ending, "_%d", from->count + 1);
        is_found = find_point(from, "", ending);
    }
    from->letters = table_column(from->file, "resname");
    if (from->letters < 0 || (from->count == 0 && !find_point(from, "", ""))) {
        return RT_FAIL(error, RT_ERROR_INPUT,
                       "%s: it needs the columns ID, resname, x_1, y_1 and z_1", from->name);
    }
    return RT_OK;
}

rt_status labels_read(const char *path, chains *set, skips *skipped, rt_error *error) {
    reader from = {.set = set};
    rt_status status = open_table(&from, path, skipped, error);
    status = status == RT_OK ? find_labels(&from, error) : status;
    status = status == RT_OK ? read_rows(&from, take_residue, skipped, error) : status;
    if (from.unnamed > 0) {
        rt_say(skipped->observer, RT_WARNING,
               "%s:%" PRIu64 ": its resname is no base; %" PRIu64 " such become N", from.name,
               from.first_unnamed, from.unnamed);
    }
    return close_table(&from, status);
}

/* Rows of other chains are no fault, since the labels may be a selection. */
static rt_status take_atoms(reader *from, const table_row *row, const char **fault,
                            rt_error *error) {
    static const double longest_span = 4;
    (void)row;
    (void)error;
    const chain *to = chains_find(from->set, from->id.data);
    const int32_t index = to != NULL ? chain_place(to, from->number) : 0;
    if (to == NULL || index == to->count || chain_residue(to, index)->number != from->number) {
        return RT_OK;
    }
    const point centre = *chain_point(to, index, 0);
    if (point_distance(centre, from->points[0]) > longest_span) {
        *fault = "its C4' is far from the C1' of that ID";
        return RT_OK;
    }
    chain_residue(to, index)->sugar = from->points[0];
    chain_residue(to, index)->base =
        point_distance(centre, from->points[1]) < longest_span / 2 ? from->points[1] : NO_POINT;
    from->set->has_frame_atoms = true;
    return RT_OK;
}

rt_status labels_read_frame_atoms(const char *path, chains *set, skips *skipped, rt_error *error) {
    reader from = {.set = set};
    rt_status status = open_table(&from, path, skipped, error);
    if (status == RT_OK && (!find_point(&from, "c4p_", "") || !find_point(&from, "n_", ""))) {
        status = RT_FAIL(error, RT_ERROR_INPUT,
                         "%s: it needs the columns ID, c4p_x to c4p_z and n_x to n_z", from.name);
    }
    status = status == RT_OK ? read_rows(&from, take_atoms, skipped, error) : status;
    if (status == RT_OK && !set->has_frame_atoms) {
        status =
            RT_FAIL(error, RT_ERROR_INPUT, "%s: it has none of the labels' residues", from.name);
    }
    return close_table(&from, status);
}

const char labels_header[] =
    "ID,resname,resid,x_1,y_1,z_1,x_2,y_2,z_2,x_3,y_3,z_3,x_4,y_4,z_4,x_5,y_5,z_5\n";

void labels_write(buffer *text, const char *id, const char *letters, const point *points) {
    buffer key = {0};
    for (int32_t index = 0; letters[index] != '\0'; index++) {
        key.size = 0;
        buffer_print(&key, "%s_%d%c", id, index + 1, '\0');
        buffer_add_field(text, key.failed ? "" : key.data, ',');
        buffer_print(text, ",%c,%d", letters[index], index + 1);
        const float *at = points[index].at;
        char numbers[64];
        snprintf(numbers, sizeof numbers, ",%.9g,%.9g,%.9g", (double)at[0], (double)at[1],
                 (double)at[2]);
        for (int32_t i = 0; i < CANDIDATES; i++) {
            buffer_add(text, numbers, strlen(numbers));
        }
        buffer_add(text, "\n", 1);
    }
    text->failed = text->failed || key.failed;
    buffer_free(&key);
}
